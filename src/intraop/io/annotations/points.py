"""Points in space: targets, and landmarks that pair the ultrasound with the CT."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.geometry.transforms import LPS_FROM_RAS, apply
from intraop.io.annotations.markups import read_markups
from intraop.io.run import Run
from intraop.io.sources import Format, PathLike, format_of, read_document
from intraop.io.tables import Row, Table, read_table
from intraop.io.volumes.files import Space
from intraop.io.volumes.masks import read_mask

_SPECK_MM3 = 10


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The same points in the tracker's reference frame and the CT, and when each was seen."""

    reference_mm: Array
    ct_mm: Array
    frames: Array | None = None


def read_points(path: PathLike, space: Space = "ct") -> Array:
    """Points of shape (n, 3) in mm, from Slicer markups, ``.fcsv`` or CSV.

    A CSV's ``x, y, z`` are taken as they are: LPS for the CT. The rest is as Slicer saves it.
    """
    path = Path(path)
    if format_of(path) is Format.JSON:
        lists = [each.points_mm for each in read_markups(path) if each.type == "Fiducial"]
        if not lists:
            raise InputError(f"{path} holds no point list.")
        lps = np.vstack(lists)
    else:
        table = read_table(path, lambda columns: bool(_axes(columns)), "the columns x, y and z")
        axes = _axes(table.columns)
        points = np.array([r.numbers(axes) for r in table.rows if r.text("defined") != "0"])
        system = re.search(rb"# *CoordinateSystem *= *(\w+)", read_document(path))
        if not system and axes[0][0] == "x":
            return points
        ras = axes[0] == "r" or (system is not None and system[1] in (b"RAS", b"0"))
        lps = apply(LPS_FROM_RAS, points) if ras else points
    return lps if space == "ct" else apply(LPS_FROM_RAS, lps)


def read_targets(path: PathLike, name: str | None = None) -> Array:
    """Targets in the CT: the points in a file, or the centre of each tumour, largest first."""
    if format_of(Path(path)) in (Format.JSON, Format.TABLE):
        return read_points(path)
    from scipy import ndimage

    mask = read_mask(path, "tumour", name).cropped()
    parts, _ = ndimage.label(mask.array, np.ones((3, 3, 3)))
    sizes = np.bincount(parts.ravel())[1:] * abs(np.linalg.det(mask.world_from_voxel))
    order = [part + 1 for part in np.argsort(-sizes) if sizes[part] >= min(_SPECK_MM3, sizes.max())]
    centres = np.array(ndimage.center_of_mass(mask.array, parts, order))
    return apply(mask.world_from_voxel, centres[:, ::-1])


def read_landmarks(path: PathLike, run: Run | None = None) -> Landmarks:
    """Pairs from a CSV, or from Slicer markups with two point lists, one with CT in its name.

    The CSV has ``ct_x, ct_y, ct_z``, and either ``reference_x, reference_y, reference_z`` or the
    ``frame, x, y`` of a pixel in ``run``.
    """
    path = Path(path)
    if format_of(path) is Format.JSON:
        return _paired_lists(path)
    table = read_table(path, lambda columns: bool(_axes(columns, "ct")), "ct_x, ct_y and ct_z")
    ct = np.array([row.numbers(_axes(table.columns, "ct")) for row in table.rows])
    frames = np.array([row.whole("frame") for row in table.rows]) if table.find("frame") else None
    if axes := _axes(table.columns, "reference"):
        return Landmarks(np.array([row.numbers(axes) for row in table.rows]), ct, frames)
    if frames is None or not table.find("x", "xpx"):
        raise InputError(
            f"{path} needs reference_x, reference_y and reference_z, or frame, x and y."
        )
    if run is None:
        raise InputError(f"{path} gives pixels, so it needs the recording that they are in.")
    run.require_poses()
    return Landmarks(np.array([_pixel_in_space(table, row, run) for row in table.rows]), ct, frames)


def _axes(columns: list[str], prefix: str = "") -> list[str]:
    for letters, unit in (
        ("xyz", ""),
        ("xyz", "mm"),
        *([] if prefix else [("lps", ""), ("ras", "")]),
    ):
        if set(axes := [f"{prefix}{letter}{unit}" for letter in letters]) <= set(columns):
            return axes
    return []


def _pixel_in_space(table: Table, row: Row, run: Run) -> Array:
    frame = row.whole("frame")
    pixel = row.numbers(("xpx", "ypx") if table.find("xpx") else ("x", "y"))
    if run.poses is None or frame >= len(run) or np.isnan(run.poses[frame]).any():
        raise row.error(f"{run.path} has no frame {frame} with a valid pose")
    if (pixel < -0.5).any() or (pixel > run.size).any():
        raise row.error(f"the pixel lies outside the {run.size[0]}×{run.size[1]} image")
    return apply(run.poses[frame], pixel)


def _paired_lists(path: Path) -> Landmarks:
    lists = [each for each in read_markups(path) if each.type == "Fiducial"]
    in_ct = [bool(re.search(r"(?<![a-z])ct(?![a-z])", each.name.lower())) for each in lists]
    if sorted(in_ct) != [False, True] or len(lists[0].points_mm) != len(lists[1].points_mm):
        raise InputError(f"{path} needs two point lists of equal length, one with CT in its name.")
    ct, reference = lists if in_ct[0] else lists[::-1]
    return Landmarks(apply(LPS_FROM_RAS, reference.points_mm), ct.points_mm)
