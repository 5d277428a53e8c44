"""Turns a source's messages into frames, each with the poses of its moment."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from intraop.geometry import Array, Frame
from intraop.igtl.messages import Image, Message, Transform
from intraop.igtl.poses import Pose, Poses
from intraop.io import implausible, pixel_size_mm, to_grey

FROZEN_S = 0.3
"""X-ray video is frozen when it has not changed for this long. The liver has a rule of its own."""

_PATIENCE_S = 0.15
"""How long an image waits for its transforms."""

_TOOL_PATIENCE_S = 0.02
"""How long it waits for a needle's, which must never hold up the liver."""

_SETTLE_S = 0.02
"""How long the first image waits in any case, while the names of the transforms become known."""


@dataclass(frozen=True, eq=False)
class Arrival:
    """A frame as it came.

    Attributes
    ----------
    frame
        Its ``index`` counts every image received, and its ``time_s`` runs from the first.
    stamp
        The image's own timestamp, for the results to carry.
    received
        `time.perf_counter` at its last byte.
    world_from_pixel
        The matrix in the image, by which 3D Slicer places it.
    problem
        Why no result from it can be ``ok``.
    """

    frame: Frame
    stamp: int
    received: float
    world_from_pixel: Array
    problem: str | None = None


@dataclass(frozen=True, eq=False)
class _Waiting:
    arrival: Arrival
    pose_time_s: float
    until: float
    not_before: float


class FrameAssembler:
    """`add` messages as they come, and collect the frames that are `ready`.

    Parameters
    ----------
    poses
        For tracked ultrasound; ``None`` for X-ray.
    image_name
        The device name of the images to use. By default, the first one seen.
    lag_s
        How much later the video is stamped than the tracker.
    spacing_mm
        The pixel size of X-ray images, in place of what they state.
    """

    def __init__(
        self,
        poses: Poses | None = None,
        image_name: str | None = None,
        lag_s: float = 0.0,
        spacing_mm: tuple[float, float] | None = None,
    ) -> None:
        self.poses, self._wanted = poses, image_name
        self._lag_s, self._spacing_mm = lag_s, spacing_mm
        self._image_name = image_name
        self.refusal: str | None = None
        """Why the latest image was not taken."""
        self._waiting: deque[_Waiting] = deque()
        self._previous: Arrival | None = None
        self._clock_start_s = 0.0
        self._changed_at = 0.0

    @property
    def waiting(self) -> bool:
        return bool(self._waiting)

    def reconnected(self) -> None:
        self._image_name, self.refusal = self._wanted, None
        if self.poses:
            self.poses.forget()

    def add(self, message: Message, received: float) -> None:
        time_s = message.time_s or time.time()
        if isinstance(message.content, Transform) and self.poses:
            status = message.metadata.get("TransformStatus")
            if message.metadata.get("TransformValid", "").lower() in ("0", "false"):
                status = "INVALID"
            self.poses.add_transform(message.name, time_s, message.content.matrix, status)
        elif isinstance(message.content, Image) and self._image_name in (None, message.name):
            self.refusal = _refusal(message, message.content)
            if self.refusal is None:
                self._image_name = message.name
                self._add_image(message, message.content, time_s, received)

    def ready(self, now: float) -> Iterator[Arrival]:
        """The frames, in order, whose pose has come or has been waited for long enough."""
        while self._waiting:
            image = self._waiting[0]
            arrival = image.arrival
            if self.poses:
                pose = self.poses.at(image.pose_time_s)
                if now < (image.until if pose.awaited else image.not_before):
                    return
                tools, awaited = self.poses.tools_at(image.pose_time_s)
                if awaited and now < arrival.received + _TOOL_PATIENCE_S:
                    return
                arrival = _posed(arrival, pose, tools)
            self._waiting.popleft()
            yield arrival

    def _add_image(self, message: Message, image: Image, time_s: float, received: float) -> None:
        pixels, previous = image.pixels[0], self._previous
        matrix = image.world_from_pixel if np.isfinite(image.world_from_pixel).all() else np.eye(4)
        grey = to_grey(pixels[..., :3]) if pixels.shape[2] >= 3 else pixels[..., 0]
        before = None if self.poses or previous is None else _middle(previous.frame.image)
        if before is None or not np.array_equal(_middle(grey), before):
            self._changed_at = received
        frame = Frame(
            grey,
            previous.frame.index + 1 if previous else 0,
            self._session_time(time_s, received),
            None if self.poses else self._spacing_mm or _stated_spacing(matrix),
            depth_setting=_depth_setting(message, matrix) if self.poses else None,
        )
        problem = "The video is frozen." if received - self._changed_at > FROZEN_S else None
        arrival = Arrival(frame, message.stamp, received, matrix, problem=problem)
        if self.poses:
            self.poses.add_image(message.name, time_s, matrix, message.metadata)
        until = received + _PATIENCE_S + max(-self._lag_s, 0)
        not_before = received if previous else received + _SETTLE_S
        self._waiting.append(_Waiting(arrival, time_s - self._lag_s, until, not_before))
        self._previous = arrival

    def _session_time(self, time_s: float, received: float) -> float:
        """Seconds since the first image. They go on rising when the source's clock does not."""
        if self._previous is None:
            self._clock_start_s = time_s
        elif time_s - self._clock_start_s <= (before := self._previous.frame.time_s or 0.0) + 1e-6:
            self._clock_start_s = time_s - before - max(received - self._previous.received, 1e-3)
        return round(time_s - self._clock_start_s, 6)


def _posed(arrival: Arrival, pose: Pose, tools: dict[str, Array | None]) -> Arrival:
    matrix, problem = pose.reference_from_image, pose.problem
    rows, columns = arrival.frame.image.shape
    if matrix is not None and (fault := implausible(matrix, (columns, rows))):
        matrix, problem = None, f"The image's pose cannot be right: {fault}."
    frame = replace(
        arrival.frame,
        reference_from_image=matrix,
        spacing_mm=None if matrix is None else pixel_size_mm(matrix),
        reference=pose.reference,
        tools=tools,
    )
    return replace(arrival, frame=frame, problem=problem)


def _depth_setting(message: Message, world_from_pixel: Array) -> str | None:
    """A field named for the depth, as a recording of it is read; or else the stated pixel size."""
    for key, value in message.metadata.items():
        if "depth" in key.lower():
            return " ".join(value.split())[:40].upper()
    spacing = _stated_spacing(world_from_pixel) if message.name == "Image_Image" else None
    return spacing and f"{spacing[0]:.4f} {spacing[1]:.4f}"


def _refusal(message: Message, image: Image) -> str | None:
    if len(image.pixels) > 1:
        return f"{message.name} is a volume of {len(image.pixels)} slices, not a 2D frame."
    if message.metadata.get("ImageStatus", "OK").strip() != "OK":
        return f"The source marks {message.name} as not valid."
    return None


def _middle(image: Array) -> Array:
    """Without the margins, where a scanner's clock goes on ticking."""
    rows, columns = image.shape[0] // 8, image.shape[1] // 8
    return image[rows : image.shape[0] - rows : 2, columns : image.shape[1] - columns]


def _stated_spacing(world_from_pixel: Array) -> tuple[float, float] | None:
    """Senders that know no pixel size state 1 mm."""
    spacing = pixel_size_mm(world_from_pixel)
    return spacing if min(spacing) > 0 and not np.allclose(spacing, 1) else None
