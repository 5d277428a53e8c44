"""Chooses the liver, its vessels or a tumour among a file's segments, by name."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array, Volume
from intraop.geometry.transforms import apply
from intraop.io.sources import PathLike
from intraop.io.volumes.files import read_placed_volume
from intraop.io.volumes.segments import Segment, list_segments

Role = Literal["liver", "vessels", "tumour"]

_OPTIONS = {"liver": "--liver-name", "vessels": "--vessels-name", "tumour": "--target-name"}
_ELSEWHERE = (
    r"lung|pulmon|kidney|renal|iliac|brachio|superior.?vena|jugular|cerebr|coronary|pancrea|"
    r"adrenal|breast|colon|arter|aort|duct|gall|spleen|stomach|heart|bone"
)
_ROLES: dict[Role, str] = {
    "tumour": r"tumou?r|lesion|metasta|neoplasm|nodule|target|\b(mass|hcc|gtv)\b",
    "vessels": r"vessel|vein|venous|vascul|portal|cava\b|\bivc\b",
    "liver": r"liver|hepar",
}
_WIDEST_VESSEL_MM = 20


def read_mask(path: PathLike, role: Role, name: str | None = None) -> Volume:
    """A boolean mask on the file's own grid.

    ``name`` picks segments by name or label value, with commas between several. Without it, all
    whose names suit ``role`` are joined.
    """
    return _read_mask(Path(path), role, name)[0]


def read_anatomy(
    *,
    liver: PathLike,
    ct: PathLike | None = None,
    vessels: PathLike | None = None,
    series: str | None = None,
    liver_name: str | None = None,
    vessels_name: str | None = None,
) -> tuple[Volume, Volume | None, Volume | None]:
    """The liver mask, vessel mask and CT, checked to lie in the same place."""
    with ThreadPoolExecutor(1) as pool:  # Inflating takes most of the time, and frees the GIL.
        scan = None if ct is None else pool.submit(read_placed_volume, Path(ct), series)
        liver_mask, liver_frame = _read_mask(Path(liver), "liver", liver_name)
        found = None if vessels is None else _read_mask(Path(vessels), "vessels", vessels_name)
    image, ct_frame = (None, None) if scan is None else scan.result()

    def check(path: PathLike, role: Role, mask: Volume, frame: str | None) -> None:
        if frame and ct_frame and frame != ct_frame:
            raise InputError(
                f"{path} was drawn on another scan: its frame of reference is not {ct}'s."
            )
        if image is not None and _share_inside(mask, image) < 0.5:
            raise InputError(f"The {role} mask in {path} lies outside the CT {ct}.")

    check(liver, "liver", liver_mask, liver_frame)
    if vessels is None or found is None:
        return liver_mask, None, image
    vessel_mask, vessel_frame = found
    check(vessels, "vessels", vessel_mask, vessel_frame)
    if _share_inside(vessel_mask, liver_mask.cropped()) < 0.05:
        raise InputError(f"The vessels in {vessels} lie outside the liver in {liver}.")
    if np.array_equal(vessel_mask.array, liver_mask.array):
        raise InputError(f"{vessels} gives the same mask as {liver}; it must hold the vessels.")
    return liver_mask, vessel_mask, image


def role_of(name: str) -> Role | None:
    """What a segment of this name is. ``liver_vessels`` is no liver, nor ``liver_tumor`` vessel."""
    words = _words(name)
    if re.search(_ELSEWHERE, words):
        return None
    return next((role for role, pattern in _ROLES.items() if re.search(pattern, words)), None)


def _words(name: str) -> str:
    return re.sub(r"[\W_\d]+", " ", name.casefold())


def _read_mask(path: Path, role: Role, name: str | None) -> tuple[Volume, str | None]:
    segments = list_segments(path)
    chosen = _choose(path, segments, role, name) if segments else []
    mask = _union(chosen)
    if mask is None or not mask.array.any():
        raise InputError(f"The {role} mask in {path} is empty.")
    if role == "liver" and name is None and chosen[0].label_map is not None:
        rest = [each for each in segments if each.label_map is chosen[0].label_map]
        _restore(
            mask, *(_union([s for s in rest if role_of(s.name) == r]) for r in _ROLES if r != role)
        )
    return mask, chosen[0].frame_of_reference


def _choose(path: Path, segments: list[Segment], role: Role, name: str | None) -> list[Segment]:
    listing = ", ".join(map(str, segments))
    if name is not None:
        chosen = []
        whole = any(each.name.casefold() == str(name).casefold() for each in segments)
        for part in [str(name)] if whole else str(name).split(","):
            wanted = part.strip().casefold()
            named = [each for each in segments if each.name.casefold() == wanted]
            matches = named or [each for each in segments if str(each.value) == wanted]
            if not matches:
                raise InputError(f"{path} has no segment {part.strip()!r}. It holds: {listing}.")
            chosen += matches
        return chosen
    chosen = [each for each in segments if role_of(each.name) == role]
    if role == "liver":
        chosen = [each for each in chosen if each.name.casefold() == "liver"] or chosen
    telling = "|".join([_ELSEWHERE, *_ROLES.values()])
    if not chosen and len(segments) == 1 and not re.search(telling, _words(segments[0].name)):
        return segments
    if not chosen:
        raise InputError(
            f"{path} has no segment named as the {role}. It holds: {listing}. "
            f"Choose with {_OPTIONS[role]}."
        )
    return chosen


def _union(segments: list[Segment]) -> Volume | None:
    joined = None
    for segment in segments:
        mask = segment.load()
        if joined is None or not joined.array.any():
            joined = mask
        elif mask.array.shape == joined.array.shape and np.allclose(
            mask.world_from_voxel, joined.world_from_voxel, atol=1e-3
        ):
            np.logical_or(joined.array, mask.array, out=joined.array)
        elif mask.array.any():
            parts = [joined.cropped(), mask.cropped()]
            finest = min(part.spacing_mm.min() for part in parts)
            grid = Volume.around(np.vstack([part.corners() for part in parts]), max(finest, 0.5))
            first, second = (part.resampled(grid).array > 0.5 for part in parts)
            joined = grid.with_array(first | second)
    return joined


def _restore(liver: Volume, tumour: Volume | None, vessels: Volume | None) -> None:
    """Give the liver back the voxels that its tumours and vessels took in a shared label map."""
    if tumour is not None:
        np.logical_or(liver.array, tumour.array, out=liver.array)
    if vessels is not None:
        width, height = (2 * np.ceil(_WIDEST_VESSEL_MM / 2 / liver.spacing_mm[:2]) + 1).astype(int)
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (min(width, 99), min(height, 99)))
        for plane, inside in zip(liver.array, vessels.array, strict=True):
            if plane.any() and inside.any():
                padded = np.pad(plane.astype(np.uint8), len(disc))
                closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, disc)
                plane |= inside & (closed[len(disc) : -len(disc), len(disc) : -len(disc)] > 0)


def _share_inside(mask: Volume, box: Volume) -> float:
    """The share of a mask that lies within another volume's grid."""
    step = 3 if mask.array[::3, ::3, ::3].any() else 1
    voxels: Array = np.argwhere(mask.array[::step, ::step, ::step])[:, ::-1] * step
    places = apply(box.voxel_from_world @ mask.world_from_voxel, voxels)
    return float(((places > -1) & (places < box.array.shape[::-1])).all(axis=1).mean())
