"""Points in space: targets, and landmarks that pair the ultrasound with the CT."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry import Array, Volume
from intraop.geometry.transforms import LPS_FROM_RAS, apply
from intraop.io.annotations.markups import is_markups, read_markups
from intraop.io.run import Run
from intraop.io.sources import (
    Format,
    PathLike,
    as_numbers,
    files_in,
    format_of,
    is_path,
    read_document,
    stem_of,
)
from intraop.io.tables import Row, Table, read_table
from intraop.io.volumes.files import Space
from intraop.io.volumes.masks import Say, part_names, read_mask

_CT = re.compile(r"(?<![a-z])(ct|mri?)(?![a-z])", re.IGNORECASE)
_POINT_FORMATS = Format.JSON, Format.TABLE


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The same points in the tracker's reference frame and the CT, and when each was seen."""

    reference_mm: Array
    ct_mm: Array
    frames: Array | None = None


def read_points(path: PathLike, space: Space = "ct") -> Array:
    """Points of shape (n, 3) in mm, from Slicer markups, ``.fcsv`` or CSV.

    A CSV's ``x, y, z`` are taken as they are: LPS for the CT. The rest is as Slicer saves it.

    Examples
    --------
    >>> _ = Path("points.csv").write_text("label,r,a,s\\n#1,10,20,30\\n")
    >>> read_points("points.csv").tolist()
    [[-10.0, -20.0, 30.0]]
    """
    return _labelled_points(Path(path), space)[0]


def _labelled_points(path: Path, space: Space) -> tuple[Array, list[str]]:
    if format_of(path) is Format.JSON:
        lists = [each for each in read_markups(path) if each.type == "Fiducial"]
        if not lists:
            raise InputError(f"{path} holds no point list.")
        lps = np.vstack([each.points_mm for each in lists])
        labels = [label for each in lists for label in each.labels]
    else:
        table = read_table(path, lambda columns: bool(_axes(columns)), "the columns x, y and z")
        axes = _axes(table.columns)
        rows = [row for row in table.rows if row.text("defined") != "0"]
        points = np.array([row.numbers(axes) for row in rows])
        labels = [row.text("label") or row.text("name") for row in rows]
        if (
            len(points) > 2
            and points[-1].all()
            and np.allclose(points[:-1].sum(0), points[-1], atol=0.02)
        ):
            raise table.rows[-1].error("this row is the sum of those above it. Delete it")
        system = re.search(rb"# *CoordinateSystem *= *(\w+)", read_document(path))
        if not system and axes[0][0] == "x":
            return points, labels
        ras = axes[0] == "r" or (system is not None and system[1] in (b"RAS", b"0"))
        lps = apply(LPS_FROM_RAS, points) if ras else points
    return lps if space == "ct" else apply(LPS_FROM_RAS, lps), labels


def read_targets(
    path: PathLike | Volume | ArrayLike, name: str | None = None, *, say: Say | None = None
) -> Array | Volume:
    """Targets in the CT: points of shape (n, 3) in LPS mm, or a mask of tumours.

    ``name`` and ``say`` are as for `read_mask`.

    Examples
    --------
    >>> read_targets(Volume(np.ones((3, 3, 5), bool), np.eye(4))).centres().tolist()
    [[2.0, 1.0, 1.0]]
    """
    if not (is_path(path) or isinstance(path, Volume)):
        return as_numbers(path, 3, "`target`")
    if is_path(path) and format_of(Path(path)) in _POINT_FORMATS:
        return read_points(path)
    return read_mask(path, "tumour", name, say=say)


def read_target_names(path: PathLike, name: str | None = None) -> list[str]:
    """For each of `read_targets`: its point's label, or its tumour's segment. It may be empty."""
    if format_of(Path(path)) in _POINT_FORMATS:
        return _labelled_points(Path(path), "ct")[1]
    return part_names(Path(path), "tumour", name)


def read_landmarks(
    path: PathLike | Landmarks | Sequence[PathLike] | Sequence[ArrayLike], run: Run | None = None
) -> Landmarks:
    """Points that pair the tracker's reference frame with the CT, each of shape (n, 3) in mm.

    Parameters
    ----------
    path
        A CSV of ``ct_x, ct_y, ct_z`` with either ``reference_x, reference_y, reference_z`` or the
        ``frame, x, y`` of a pixel. Or Slicer's point lists, where those in the CT have CT in their
        file's name or their labels: one file, two, or a folder of two. Or the two arrays
        ``(reference_mm, ct_mm)``.
    run
        The recording that pixels are in.

    Examples
    --------
    >>> _ = Path("pairs.csv").write_text(
    ...     "ct_x,ct_y,ct_z,reference_x,reference_y,reference_z\\n1,2,3,4,5,6\\n"
    ... )
    >>> read_landmarks("pairs.csv").reference_mm.tolist()
    [[4.0, 5.0, 6.0]]
    """
    if isinstance(path, Landmarks):
        return path
    if not is_path(path):
        if files := [Path(each) for each in path if is_path(each)]:
            return _paired_lists(files[0].parent, files)
        arrays = [as_numbers(each, 3, "Each side of `landmarks`") for each in path]
        if len(arrays) != 2 or len(arrays[0]) != len(arrays[1]):
            raise InputError(
                "`landmarks` must be two arrays of one length: reference_mm and ct_mm."
            )
        return Landmarks(*arrays)
    path = Path(path)
    if format_of(path) is Format.FOLDER:
        files = [f for f in files_in(path) if format_of(f) is Format.JSON and is_markups(f)]
        return _paired_lists(path, files)
    if format_of(path) is Format.JSON:
        return _paired_lists(path, [path])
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


def _paired_lists(path: Path, files: list[Path]) -> Landmarks:
    """Slicer saves one list a file, and keeps its name only in the file's and in the labels."""
    lists = [(f, each) for f in files for each in read_markups(f) if each.type == "Fiducial"]
    points = np.vstack([np.empty((0, 3)), *(each.points_mm for _, each in lists)])
    for names in (
        [stem_of(file) for file, each in lists for _ in each.labels],
        [each.name for _, each in lists for _ in each.labels],
        [label for _, each in lists for label in each.labels],
    ):
        in_ct = np.array([bool(_CT.search(name)) for name in names])
        if names and 2 * in_ct.sum() == len(names):
            return Landmarks(apply(LPS_FROM_RAS, points[~in_ct]), points[in_ct])
    raise InputError(
        f"{path} needs two point lists of equal length, one with CT in its name. Slicer saves a "
        "list a file, so give a folder with just those two; or use one list, with CT in the "
        "labels of the points on the CT."
    )
