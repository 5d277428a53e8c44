"""Finds the pose of an image, by its timestamp, among the transforms that a source has sent."""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.igtl.messages import NAME_BYTES
from intraop.io import Chain, find_chain, split_transform_name
from intraop.io.plus.calibration import Link
from intraop.io.plus.tools import no_tool, tool_chain

_TOOLS = "ablat|^rf|^mw|microwave|cryo|biopsy|needle|stylus|pointer|temp|gamma"
_ON_PROBE = re.compile(f"^(?!.*({_TOOLS})).*(image|probe|transducer)", re.IGNORECASE)
"""The names of frames that may move with the ultrasound probe."""

_MAX_LINKS = 64
_SAME_TIME_S = 0.002
_TOOL_HELD_S = 0.06
"""A tool's last pose serves for this long, until a slower tracker sends the next."""
_MOST_BEHIND_S, _MOST_AHEAD_S = 0.15, 2.0
"""By how much the stamps of transforms may differ from those of images that come with them."""


@dataclass(frozen=True, eq=False)
class Pose:
    """``reference_from_image`` in the frame ``reference``, or the ``problem`` that prevents it."""

    reference_from_image: Array | None = None
    reference: str | None = None
    problem: str | None = None
    awaited: bool = False
    """What is missing may still be on its way."""


class _History:
    """The latest values of one transform; ``None`` where its marker was hidden."""

    def __init__(self, link: Link) -> None:
        self.name = "To".join(link)
        self.constant = _is_constant(link)
        self.samples: deque[tuple[float, Array | None]] = deque(maxlen=2048)
        self.behind_s = 0.0
        """How much older than the newest image the last sample was when it came."""

    def add(self, time_s: float, matrix: Array | None) -> None:
        if matrix is not None and not np.isfinite(matrix).all():
            matrix = None
        if self.samples and time_s < self.samples[-1][0]:  # The source's clock began again.
            self.samples.clear()
        repeated = self.samples and time_s == self.samples[-1][0]
        if repeated and self.samples.pop()[1] is None:
            matrix = None
        self.samples.append((time_s, matrix))

    def reaches(self, time_s: float) -> bool:
        return bool(self.samples) and (self.constant or self.samples[-1][0] > time_s - _SAME_TIME_S)

    def clock_offset_s(self, time_s: float) -> float:
        """How far its clock is ahead of the images', if too far to pair with this one; else 0."""
        if self.constant or not self.samples:
            return 0.0
        if (ahead_s := self.samples[-1][0] - time_s) > _MOST_AHEAD_S:
            return ahead_s
        return -self.behind_s if self.behind_s > _MOST_BEHIND_S and not self.reaches(time_s) else 0

    def at(self, time_s: float) -> Array | None:
        """The value at a time that it `reaches`, between samples unless one is missing there."""
        if self.constant:
            return self.samples[-1][1]
        index = bisect_left(self.samples, time_s, key=itemgetter(0))
        recent = [self.samples[i] for i in range(max(index - 8, 0), len(self.samples))[:16]]
        nearest = min(recent, key=lambda sample: abs(sample[0] - time_s))
        if abs(nearest[0] - time_s) < _SAME_TIME_S:
            return nearest[1]
        if index == 0:
            return None
        (start, before), (end, after) = self.samples[index - 1], self.samples[index]
        usual_s = np.median(np.diff([time for time, _ in recent]))
        if before is None or after is None or end - start > min(max(1.75 * usual_s, 0.025), 0.25):
            return None
        # Over a few degrees, mixing the matrices is a turn to within 0.05%.
        return before + (after - before) * (time_s - start) / (end - start)


class Poses:
    """The transforms of one source. ``calibration`` holds those that never change.

    Separate transforms serve where they lead from the image to the reference; otherwise the pose
    embedded in the image does. PlusServer embeds a pose even while a marker is hidden, so that
    one counts only when every transform of the probe and the reference is valid at its time.

    ``tools`` names other frames to follow, such as a needle's tip.
    """

    def __init__(
        self, calibration: Mapping[Link, Array] | None = None, tools: Collection[str] = ()
    ) -> None:
        self._tools: dict[str, Chain | None] = dict.fromkeys(tools)
        self._calibration = dict(calibration or {})
        self._sent: dict[Link, _History] = {}
        self._embedded: dict[Link, _History] = {}
        self._stated: dict[Link, _History] = {}
        """Transforms of which only the status is sent."""
        self._chain: Chain | None = None
        self._needed: dict[Link, _History] = {}
        self._witnesses: list[_History] = []
        self._problem = ""
        self._cut_name: str | None = None
        self._image_time_s = -np.inf
        self._find_chain()

    @property
    def unwitnessed(self) -> bool:
        """Whether poses come with no word on whether their markers are in view."""
        embedded = any(history in self._embedded.values() for history in self._needed.values())
        return embedded and not self._witnesses

    def forget(self) -> None:
        """Drop the values. The names stay, so a marker hidden from now on is still missed."""
        self._image_time_s = -np.inf
        for history in (*self._sent.values(), *self._embedded.values(), *self._stated.values()):
            history.samples.clear()

    def add_transform(
        self, name: str, time_s: float, matrix: Array, status: str | None = None
    ) -> None:
        """Without a ``status``, identity is taken for what PlusServer sends of a hidden marker."""
        link = (
            self._completed(name)
            if len(name.encode()) == NAME_BYTES
            else split_transform_name(name)
        )
        valid = not _is_identity(matrix) if status is None else status.strip() == "OK"
        if link and not (link in self._calibration and _is_constant(link)):
            self._add(self._sent, link, time_s, matrix if valid else None)

    def add_image(self, name: str, time_s: float, matrix: Array, fields: Mapping[str, str]) -> None:
        """Take in an image's embedded pose, and the transforms among its metadata ``fields``."""
        self._image_time_s = time_s
        for key, status in fields.items():
            if key.endswith("TransformStatus"):
                self._add_field(key.removesuffix("TransformStatus"), time_s, status, fields)
        if frame := _embedded_frame(name, matrix):
            # A hidden probe's identity, times the calibration, is the calibration.
            unmoved = (np.eye(4), *(() if _ON_PROBE.search(frame) else self._calibration.values()))
            valid = not any(np.abs(matrix - each)[:3, [0, 1, 3]].max() < 1e-3 for each in unmoved)
            self._add(self._embedded, ("Image", frame), time_s, matrix if valid else None)

    def at(self, time_s: float) -> Pose:
        if self._chain is None:
            cut = self._cut_name and (
                f" The name {self._cut_name} seems to be cut at {NAME_BYTES} bytes: "
                "give that tool a shorter one, or send header version 2."
            )
            return Pose(problem=self._problem + (cut or ""), awaited=True)
        histories = [*self._needed.values(), *self._witnesses]
        for history in histories:
            if offset_s := history.clock_offset_s(time_s):
                problem = (
                    f"{history.name} is stamped {abs(offset_s):,.1f} s "
                    f"{'later' if offset_s > 0 else 'earlier'} than the images that come with it. "
                    "The tracker and the video must be stamped by one clock."
                )
                return Pose(problem=problem, awaited=True)
            if not history.reaches(time_s):
                problem = f"No {history.name} came for this image: is a marker hidden?"
                return Pose(problem=problem, awaited=True)
        values = {}
        for history in histories:
            if (value := history.at(time_s)) is None:
                return Pose(problem=f"{history.name} is not valid: is a marker hidden?")
            values[history] = value
        pose = self._chain.pose({link: values[history] for link, history in self._needed.items()})
        if pose is None:
            return Pose(problem="The transforms of this image do not make a pose.")
        return Pose(pose, self._chain.frames[-1])

    def tools_at(self, time_s: float) -> tuple[dict[str, Array | None], bool]:
        """Each tool's pose in the image's reference frame, and whether a newer one is due."""
        poses: dict[str, Array | None] = dict.fromkeys(self._tools)
        awaited = False
        for name, chain in self._tools.items():
            values = {}
            for link in chain.moving if chain else ():
                history, value = self._sent[link], None
                if history.reaches(time_s):
                    value = None if history.clock_offset_s(time_s) else history.at(time_s)
                elif history.samples and (age_s := time_s - history.samples[-1][0]) < 0.15:
                    awaited = True
                    value = history.samples[-1][1] if age_s < _TOOL_HELD_S else None
                if value is not None:
                    values[link] = value
            poses[name] = chain.pose(values) if chain else None
        return poses, awaited

    def missing_tool(self) -> str | None:
        """Why a tool has never been tracked, if one has not."""
        names = [name for name, chain in self._tools.items() if chain is None]
        return no_tool(names[0], self._sent, self._calibration) if names and self._chain else None

    def _completed(self, name: str) -> Link | None:
        """The link of a name that fills the header's field, and so may have lost its end."""
        link = split_transform_name(name)
        known = {"Tracker", "Reference"}.union(*self._calibration, (each[0] for each in self._sent))
        if link and link[1] in known:
            return link
        ends = [frame for frame in known if link and frame.startswith(link[1])]
        if link and len(ends) == 1:
            return link[0], ends[0]
        self._cut_name = name
        return link

    def _add_field(self, name: str, time_s: float, status: str, fields: Mapping[str, str]) -> None:
        try:
            matrix = np.array(fields[f"{name}Transform"].split(), float).reshape(4, 4)
        except (KeyError, ValueError):
            if link := split_transform_name(name):
                self._add(self._stated, link, time_s, np.eye(4) if status.strip() == "OK" else None)
        else:
            self.add_transform(name, time_s, matrix, status)

    def _add(
        self, histories: dict[Link, _History], link: Link, time_s: float, matrix: Array | None
    ) -> None:
        if link not in histories:
            if len(histories) == _MAX_LINKS:
                return
            histories[link] = _History(link)
            self._find_chain()
        histories[link].add(time_s, matrix)
        histories[link].behind_s = self._image_time_s - time_s

    def _find_chain(self) -> None:
        self._chain, self._needed, self._witnesses = None, {}, []
        for histories in (self._sent, self._embedded | self._sent):
            try:
                chain = find_chain(histories, self._calibration)
            except InputError as error:
                self._problem = f"The source gives no probe pose: {error}."
                continue
            if self._chain is None or self._chain.frames[-1] != chain.frames[-1]:
                self._chain, self._needed = chain, {link: histories[link] for link in chain.moving}
        for name in self._tools:
            goal = self._chain.frames[-1] if self._chain else "Reference"
            self._tools[name] = tool_chain(name, goal, self._sent, self._calibration)
        if self._chain and any(link not in self._sent for link in self._needed):
            places = {"Tracker", self._chain.frames[-1], *self._probe_frames()}
            self._witnesses = [
                history
                for link, history in (*self._sent.items(), *self._stated.items())
                if not history.constant and places.issuperset(link)
            ]

    def _probe_frames(self) -> set[str]:
        """Which frames are the imaging probe's. Where the names leave it open, all that may be."""
        links = [*self._calibration, *self._sent, *self._stated]
        alike = {frame for link in links for frame in link if _ON_PROBE.search(frame)}
        calibrated = {frame for link in links if "Image" in link for frame in link} & alike
        for link in filter(_is_constant, 2 * links):
            calibrated |= set(link) if calibrated.intersection(link) else set()
        moving = (link for link in (*self._sent, *self._stated) if not _is_constant(link))
        tracked = {frame for link in moving for frame in link} - {"Image"}
        likeliest = (calibrated, {"Image", "Probe"})
        return next((frames for frames in likeliest if frames & tracked), alike)


def _is_constant(link: Link) -> bool:
    return all(map(_ON_PROBE.search, link))


def _is_identity(matrix: Array) -> bool:
    return bool(np.abs(matrix - np.eye(4)).max() < 1e-6)


def _embedded_frame(name: str, matrix: Array) -> str | None:
    """Where an image's matrix leads. PlusServer names it, as in ``Image_Reference``."""
    frame = name.removeprefix("Image_")
    if frame == "Image":
        return None
    if frame == name:  # Any other sender: a matrix that does not turn is only a pixel size.
        turns = np.count_nonzero(matrix[:3, :3] - np.diag(np.diag(matrix)[:3]))
        return "Reference" if turns else None
    return frame if frame == "Tracker" or _ON_PROBE.search(frame) else "Reference"
