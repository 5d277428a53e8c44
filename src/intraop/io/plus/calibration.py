"""From a tracker's transforms and a probe's calibration to the pose of an image.

This is Eq. 1 of Wei et al., for any graph of named coordinate frames.
"""

import re
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io.run import Link, pixel_size_mm
from intraop.io.sources import PathLike, as_matrix, is_path, read_xml, reading


def split_transform_name(name: str) -> Link | None:
    """``ToolToTracker`` gives ``("Tool", "Tracker")``."""
    found = re.fullmatch(r"(.+?)To([A-Z].*)", name)
    return None if found is None else (found[1], found[2])


def read_calibration(path: PathLike | ArrayLike) -> dict[Link, Array]:
    """The fixed 4×4 transforms of a PLUS configuration file, by the frames that they link.

    A matrix in place of the path is ImageToProbe, from pixels to millimetres.

    Examples
    --------
    >>> list(read_calibration(np.diag([0.3, 0.3, 0.3, 1])))
    [('Image', 'Probe')]
    """
    if not is_path(path):
        return {("Image", "Probe"): as_matrix(path, "`calibration`")}
    path = Path(path)
    links = {}
    with reading(path, "a PLUS configuration"):
        for group in read_xml(path).iter("CoordinateDefinitions"):
            for entry in group.iter("Transform"):
                link = entry.attrib["From"], entry.attrib["To"]
                numbers = np.array(entry.attrib["Matrix"].split(), dtype=float)
                if numbers.size != 16:
                    raise ValueError(f"{'To'.join(link)} has {numbers.size} numbers, not 16")
                links[link] = numbers.reshape(4, 4)
    if not links:
        raise InputError(f"{path} holds no calibration: no Transform in CoordinateDefinitions.")
    return links


def read_calibration_error(path: PathLike) -> float | None:
    """The ``Error`` in mm of a PLUS configuration's calibration of the image, if it states one."""
    path = Path(path)
    with reading(path, "a PLUS configuration"):
        errors = [
            float(entry.get("Error") or 0)
            for entry in read_xml(path).iterfind(".//CoordinateDefinitions/Transform")
            if {entry.get("From"), entry.get("To")} == {"Image", "Probe"}
        ]
    return next((error for error in errors if 0 < error < np.inf), None)


@dataclass(frozen=True, eq=False)
class Chain:
    """A way from the image to the reference: each step's link as stored, and the fixed ones."""

    frames: tuple[str, ...]
    links: tuple[Link, ...]
    fixed: Mapping[Link, Array]

    def __str__(self) -> str:
        return " > ".join(self.frames)

    @property
    def moving(self) -> list[Link]:
        """The links that each frame must bring."""
        return [link for link in self.links if link not in self.fixed]

    def pose(self, moving: Mapping[Link, Array]) -> Array | None:
        """``reference_from_image``, or ``None`` if a link is absent or unsound."""
        pose = np.eye(4)
        for source, link in zip(self.frames, self.links, strict=False):
            step = self.fixed.get(link, moving.get(link))
            if step is None or not _is_affine(step):
                return None
            if link[0] != source:
                if np.linalg.det(step) == 0:
                    return None
                step = np.linalg.inv(step)
            pose = step @ pose
        normal = np.cross(pose[:3, 0], pose[:3, 1])
        if not normal.any():
            return None
        if not pose[:3, 2].any():  # A flat calibration: give it depth, so that it can be inverted.
            pose[:3, 2] = normal / np.sqrt(np.linalg.norm(normal))
        return pose


def find_chain(
    moving: Collection[Link], fixed: Mapping[Link, Array], start: str = "Image"
) -> Chain:
    """The shortest chain to ``Reference`` that moves with the probe, or failing that ``Tracker``.

    A fixed calibration of the image is used in preference to a pose stored with it. A link that
    is both moving and fixed counts as moving. The error names no file: the caller adds that.
    """
    fixed = {
        link: matrix
        for link, matrix in fixed.items()
        if link not in moving and link[::-1] not in moving
    }
    beyond_image = [link for link in moving if start not in link]
    for goal in ("Reference", "Tracker"):
        for usable in (beyond_image, moving):
            if chain := _shortest(start, goal, usable, fixed):
                return chain
    seen = ", ".join("To".join(link) for link in [*moving, *fixed])
    if not moving:
        raise InputError("it holds no tracked transforms")
    linked = {end for link in [*moving, *fixed] if {start, "Image"} & set(link) for end in link}
    if linked <= {start, "Image"}:
        raise InputError(
            f"the calibration (ImageToProbe) is missing; there is only {seen}. "
            "Give the PLUS configuration as `calibration`"
        )
    raise InputError(f"no chain of {seen} leads from {start} to Reference or Tracker")


def implausible(reference_from_image: Array, size: tuple[int, int]) -> str | None:
    """Why this cannot be the pose of an ultrasound image of ``size``, if it cannot."""
    x, y = pixel_size_mm(reference_from_image)
    cosine = reference_from_image[:3, 0] @ reference_from_image[:3, 1] / (x * y)
    skew = np.degrees(np.arcsin(min(abs(cosine), 1)))
    unit_scale = abs(x - 1) < 0.01 and abs(y - 1) < 0.01
    if not 3 <= y * size[1] <= (400 if unit_scale else 1000):
        return (
            f"the calibration makes a pixel {y:.3g} mm and the image {y * size[1]:.3g} mm deep; "
            "it must map pixels to millimetres"
        )
    if max(x / y, y / x) > 4 or skew > 20:
        return (
            f"the calibration gives pixels of {x:.3g}×{y:.3g} mm that are {skew:.0f}° from "
            "square, which no probe has"
        )
    return None


def _is_affine(matrix: Array) -> bool:
    return bool(np.isfinite(matrix).all() and np.abs(matrix[3] - (0, 0, 0, 1)).max() < 1e-4)


def _shortest(
    start: str, goal: str, moving: Collection[Link], fixed: Mapping[Link, Array]
) -> Chain | None:
    steps: dict[str, dict[str, Link]] = {}
    for link in [*moving, *fixed]:
        for source, target in (link, link[::-1]):
            steps.setdefault(source, {}).setdefault(target, link)
    queue: deque[tuple[tuple[str, ...], bool]] = deque([((start,), False)])
    visited = set()
    while queue:
        frames, moves = queue.popleft()
        if frames[-1] == goal and moves:
            return Chain(frames, tuple(steps[a][b] for a, b in pairwise(frames)), fixed)
        for target, link in steps.get(frames[-1], {}).items():
            state = target, moves or link not in fixed
            if target not in frames and state not in visited:
                visited.add(state)
                queue.append(((*frames, target), state[1]))
    return None
