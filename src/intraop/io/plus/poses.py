"""Gives the frames of a recording their poses, from its transforms and a calibration."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.geometry.transforms import affine
from intraop.io.plus.calibration import Link, find_chain, implausible, pixel_size_mm
from intraop.io.run import Run
from intraop.io.tables import Row, Table, read_table

_TIME = ("times", "time", "timestamp", "timestamps", "t")
_FILE = ("file", "filename", "image", "name")


def add_poses(
    run: Run,
    tracked: Mapping[Link, Array],
    fixed: Mapping[Link, Array],
    usable: Array,
    settings: Array | None = None,
) -> None:
    """Set the poses of ``run``, or the reason why it has none.

    ``tracked`` holds a matrix for each frame, NaN where invalid. Frames that are not ``usable``
    get no pose. Nor do those whose ``settings`` (depth or image size) differ from the first's,
    unless the pixel size changes with them.
    """
    run.transforms = tracked
    moving = {
        link: matrices
        for link, matrices in tracked.items()
        if _varies(matrices) or not (link in fixed or link[::-1] in fixed)
    }
    # PLUS keeps the calibration of the whole image when it crops a recording.
    start = "CroppedImage" if any("CroppedImage" in link for link in moving) else "Image"
    try:
        chain = find_chain(moving, fixed, start)
    except InputError as error:
        run.no_poses = str(error)
        return
    poses = np.full((len(run), 4, 4), np.nan)
    for index in np.flatnonzero(usable):
        poses[index] = chain.pose({link: moving[link][index] for link in chain.moving})
    valid = np.isfinite(poses).all(axis=(1, 2))
    if not valid.any():
        never = ["To".join(link) for link in chain.moving if np.isnan(moving[link]).all()]
        cause = f"{' and '.join(never)} is never valid" if never else "no frame is valid"
        run.no_poses = f"on the chain {chain}, {cause}"
        return
    faults = {index: implausible(poses[index], run.size) for index in np.flatnonzero(valid)}
    sound = [index for index, fault in faults.items() if fault is None]
    if not sound:
        run.no_poses = str(next(iter(faults.values())))
        return
    valid[[index for index, fault in faults.items() if fault]] = False
    if not valid.all():
        run.notes.append(f"{(~valid).sum()} of {len(run)} frames have no valid pose.")
    run.spacing_mm, run.spacing_source = pixel_size_mm(poses[sound[0]]), f"calibration ({chain})"
    if settings is not None:
        same_scale = np.isclose(np.linalg.norm(poses[:, :3, 1], axis=1), run.spacing_mm[1], 0.01)
        stale = valid & same_scale & (settings != settings[sound[0]])
        if stale.any():
            run.notes.append(
                f"The depth or image size changes at frame {stale.argmax()}, so the calibration "
                f"no longer holds: {stale.sum()} frames get no pose."
            )
        valid &= ~stale
    if chain.frames[-1] != "Reference":
        run.notes.append("There is no reference marker: poses are in the tracker's own frame.")
    poses[~valid] = np.nan
    run.poses, run.chain = poses, str(chain)


def add_pose_table(run: Run, path: Path, fixed: Mapping[Link, Array], sizes: Array) -> None:
    """Poses and times from a CSV with one row for each picture of ``run``.

    A rigid pose is the probe's, and needs a calibration; one with a scale is the image's own.
    """
    table = read_table(path, _is_pose_header, "a pose a row (m00 to m23, or x, y, z, qw to qz)")
    rows = _rows_by_frame(table, run)
    matrices = np.full((len(run), 4, 4), np.nan)
    for index, row in rows.items():
        if row.text("status").upper() in ("", "OK", "1", "TRUE", "VALID"):
            matrices[index] = _matrix(table, row)
    if len(rows) == len(run) and (time := table.find(*_TIME)):
        run.times_s = np.array([rows[index].number(time) for index in range(len(run))])
    scales = np.linalg.norm(matrices[np.isfinite(matrices).all(axis=(1, 2)), :3, :2], axis=1)
    source = "Probe" if scales.size and np.allclose(np.median(scales, 0), 1, 0.01) else "Image"
    add_poses(run, {(source, "Reference"): matrices}, fixed, np.ones(len(run), bool), sizes)


def _varies(matrices: Array) -> bool:
    valid = matrices[np.isfinite(matrices).all(axis=(1, 2))]
    return len(valid) > 0 and bool((valid != valid[0]).any())


def _matrix_columns(columns: list[str]) -> list[str]:
    """The columns of a matrix, row by row, numbered from 0 or from 1."""
    for prefix in dict.fromkeys(name[:-2] for name in columns if name.endswith("11")):
        for first in (0, 1):
            names = [f"{prefix}{r + first}{c + first}" for r in range(3) for c in range(4)]
            if set(names) <= set(columns):
                return names
    return []


def _is_pose_header(columns: list[str]) -> bool:
    return bool(_matrix_columns(columns)) or {"qw", "qx", "qy", "qz"} <= set(columns)


def _matrix(table: Table, row: Row) -> Array:
    if names := _matrix_columns(table.columns):
        return np.vstack([row.numbers(names, gaps=True).reshape(3, 4), (0, 0, 0, 1)])
    from scipy.spatial.transform import Rotation

    turn = row.numbers(["qx", "qy", "qz", "qw"], gaps=True)
    if not abs(np.linalg.norm(turn) - 1) < 0.01:
        return np.full((4, 4), np.nan)
    place = [table.find(axis, f"t{axis}", f"{axis}mm") or axis for axis in "xyz"]
    return affine(Rotation.from_quat(turn).as_matrix(), row.numbers(place, gaps=True))


def _rows_by_frame(table: Table, run: Run) -> dict[int, Row]:
    """Rows go with pictures by file name or, if there are as many of each, in order."""
    if column := table.find(*_FILE):
        frames = {
            name.casefold(): index
            for names in (run.stems, run.names or [])
            for index, name in enumerate(names)
        }
        rows: dict[int, Row] = {}
        for row in table.rows:
            name = row.file(column).name
            if name.casefold() not in frames:
                raise row.error(f"there is no picture {name!r}")
            if rows.setdefault(frames[name.casefold()], row) is not row:
                raise row.error(f"{name!r} has a pose already")
        return rows
    if len(table.rows) != len(run):
        raise InputError(
            f"{table.path} has {len(table.rows)} poses for {len(run)} pictures. "
            "Add a 'file' column that says which belongs to which."
        )
    if table.find("frame"):
        return dict(enumerate(sorted(table.rows, key=lambda row: row.number("frame"))))
    return dict(enumerate(table.rows))
