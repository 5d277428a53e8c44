"""Reads a pose table into each tool's matrices, in millimetres and seconds."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io import limits
from intraop.io.pose_tables.columns import (
    DEGREES,
    MILLIMETRES,
    NDI_PORT,
    POSE_FIELDS,
    SECONDS,
    Column,
    is_ndi,
    is_pose_header,
    read_columns,
    stated_length_unit,
    unit_of,
    words_of,
)
from intraop.io.pose_tables.status import vouched_for
from intraop.io.tables import Row, Sheet, read_sheet

_NEEDS = "a pose a row (m00 to m23, or x, y, z with qw, qx, qy, qz)"
_QUATERNIONS = ("qx qy qz qw", "qx qy qz q0", "q1 q2 q3 q0", "rx ry rz rw", "qx qy qz w")
_FARTHEST_MM = 1e6  # NDI writes -3.7e28 for a tool that it does not see.
_NEAREST_MM = 50
_LONGEST_STEP_S = 3


@dataclass(frozen=True, eq=False)
class Tool:
    """One tool's rows, with a matrix for each, NaN where it is not valid.

    ``rigid`` is false for matrices that hold a pixel size. ``file`` and ``frame`` are the keys of
    the columns that name each row's image, if the table has them. ``fault`` names a status
    that is never good.
    """

    name: str
    rows: list[Row]
    matrices: Array
    rigid: bool
    times_s: Array | None
    file: str | None
    frame: str | None
    fault: InputError | None


def read_tools(path: Path) -> list[Tool]:
    """The tools of a table, whether they stand side by side or have rows of their own."""
    sheet = read_sheet(path, is_pose_header, _NEEDS)
    columns = read_columns(sheet)
    if is_ndi(sheet):
        sheet = _aligned(sheet)
    rows = sheet.rows([str(place) for place in range(len(sheet.titles))], ragged=is_ndi(sheet))
    names = [*dict.fromkeys(c.tool for c in columns if c.field in ("x", "m11", "matrix"))]
    parts = [
        (name, [c for c in columns if _owner(c, names) in (name, None)], rows) for name in names
    ]
    by = next((c for c in columns if c.field == "tool"), None)
    if by and len(names) == 1:
        groups = defaultdict(list)
        for row in rows:
            groups[row.text(by.key)].append(row)
        parts = [(words_of(name), columns, own) for name, own in groups.items()]
    if len(parts) > limits.TRANSFORMS:
        raise InputError(f"{path} is over the limit of {limits.TRANSFORMS} tools.")
    whole = [part for part in parts if _rotation_stated(part[1])]
    if not whole:
        raise InputError(f"{path} has positions but no rotations. It needs {_NEEDS}.")
    return [_tool(sheet, *part) for part in whole]


def _aligned(sheet: Sheet) -> Sheet:
    """An NDI row is as long as the markers that were seen, which moves the next tool's cells."""
    starts = [place for place, title in enumerate(sheet.titles) if NDI_PORT.fullmatch(title)]
    body = []
    for line, cells in sheet.body:
        found = [place for place, cell in enumerate(cells) if NDI_PORT.fullmatch(cell)]
        aligned = cells
        if len(found) == len(starts):
            for start, place in zip(starts, found, strict=True):
                aligned = (aligned + [""] * start)[:start] + cells[place:]
        body.append((line, aligned))
    return replace(sheet, body=body)


def _owner(column: Column, names: list[str]) -> str | None:
    """The tool that a column belongs to, or ``None`` for one that all share."""
    if POSE_FIELDS.fullmatch(column.field) or (column.tool and column.tool in names):
        return column.tool
    named = [name for name in names if name and f" {name} " in f" {column.words} "]
    return max(named, key=len, default=None)


def _rotation_stated(columns: list[Column]) -> bool:
    return any(POSE_FIELDS.fullmatch(c.field) and c.field not in "xyz" for c in columns)


def _tool(sheet: Sheet, name: str, columns: list[Column], rows: list[Row]) -> Tool:
    fields: dict[str, Column] = {}
    for column in columns:
        if fields.setdefault(column.field, column) != column and POSE_FIELDS.fullmatch(
            column.field
        ):
            raise InputError(
                f"{sheet.path} has more than one column {column.title!r}. Put each tool's name "
                "before its columns, as in probe_x and reference_x."
            )
    magnetic = "azimuth" in fields
    others = [column for column in columns if not column.field]
    passed = vouched_for(rows, others, zero_is_good=magnetic)
    valid = np.all([np.ones(len(rows), bool), *passed.values()], axis=0)
    never = next((column for column, good in passed.items() if not good.any()), None)
    fault = rows[0].refusal(never.key, "and is never good, as OK or 1 is") if never else None
    matrices = np.full((len(rows), 4, 4), np.nan)
    if valid.any():
        matrices[valid] = _matrices(sheet.path, fields, [rows[n] for n in np.flatnonzero(valid)])
    # Some loggers fill in zeros, or identity, for a tool that they do not see.
    at_origin = ~matrices[:, :3, 3].any(axis=1) & np.isclose(matrices, np.eye(4)).all(axis=(1, 2))
    valid &= (np.abs(matrices) < _FARTHEST_MM).all(axis=(1, 2)) & (at_origin.all() | ~at_origin)
    matrices[~valid] = np.nan
    scales = np.linalg.norm(matrices[valid, :3, :2], axis=1)
    rigid = not valid.any() or np.allclose(np.median(scales, axis=0), 1, 0.01)
    place = fields.get("x") or fields.get("m14") or fields.get("m03") or fields.get("matrix")
    unit = (place.unit if place else None) or _length_unit(sheet, columns, rows)
    if unit in MILLIMETRES:
        matrices[:, :3, slice(3 if rigid else 0, 4)] *= MILLIMETRES[unit]
    elif rigid and valid.any() and not at_origin.all():
        _check_millimetres(sheet.path, matrices[valid, :3, 3], magnetic)
    file, frame = (fields[each].key if each in fields else None for each in ("file", "frame"))
    times_s = _times(fields["time"], rows) if "time" in fields else None
    return Tool(name, rows, matrices, rigid, times_s, file, frame, fault)


def _matrices(path: Path, fields: dict[str, Column], rows: list[Row]) -> Array:
    from scipy.spatial.transform import Rotation

    def numbers(names: str) -> Array | None:
        if not set(names.split()) <= set(fields):
            return None
        keys = [fields[name].key for name in names.split()]
        return np.array([row.numbers(keys, gaps=True) for row in rows])

    def grid(first: int, height: int, width: int) -> Array | None:
        found = numbers(" ".join(f"m{r + first}{c + first}" for r, c in np.ndindex(height, width)))
        return None if found is None else found.reshape(-1, height, width)

    matrices = np.tile(np.eye(4), (len(rows), 1, 1))
    first = int("m00" not in fields)
    if "matrix" in fields:
        return np.array([_matrix_in_cell(row, fields["matrix"].key) for row in rows])
    if (whole := grid(first, 4, 4)) is not None:
        by_column = np.nanmax(np.abs(whole[:, 3, :3])) > 0 and not np.nanmax(abs(whole[:, :3, 3]))
        return whole.transpose(0, 2, 1) if by_column else whole
    if (top := grid(first, 3, 4)) is not None:
        matrices[:, :3] = top
        return matrices
    if (places := numbers("x y z")) is None:
        raise InputError(f"{path} lacks a column of the position. It needs {_NEEDS}.")
    matrices[:, :3, 3], matrices[:, :3, :3] = places, np.nan
    angles = next((n for n in ("azimuth elevation roll", "yaw pitch roll", "rz ry rx")
                   if set(n.split()) <= set(fields)), "")  # fmt: skip
    if (turns := next((q for q in map(numbers, _QUATERNIONS) if q is not None), None)) is not None:
        sound = np.abs(np.linalg.norm(turns.clip(-9, 9), axis=1) - 1) < 0.01
        if sound.any():
            matrices[sound, :3, :3] = Rotation.from_quat(turns[sound]).as_matrix()
    elif (turns := grid(first, 3, 3)) is not None:
        matrices[:, :3, :3] = turns
    elif _is_z_y_x(angles, fields) and (turns := numbers(angles)) is not None:
        sound = (np.abs(turns) <= 360).all(axis=1)
        turns = turns[sound] * _degrees(path, fields[angles.split()[0]], turns[sound])
        if sound.any():
            matrices[sound, :3, :3] = Rotation.from_euler("ZYX", turns, degrees=True).as_matrix()
    else:
        raise InputError(
            f"The rotations in {path} could be meant in several orders. Export quaternions, "
            "and name their columns qw, qx, qy and qz."
        )
    return matrices


def _is_z_y_x(angles: str, fields: dict[str, Column]) -> bool:
    """Ascension, Polhemus and NDI turn about z, the new y and the new x, and list them so."""
    places = [int(fields[name].key) for name in angles.split()]
    return bool(angles) and (angles != "rz ry rx" or places == sorted(places))


def _degrees(path: Path, column: Column, angles: Array) -> float:
    if column.unit in DEGREES:
        return DEGREES[column.unit]
    if angles.size and 0 < np.abs(angles).max() <= 2 * np.pi:
        raise InputError(
            f"The angles in {path} may be in radians or degrees. State the unit in the header, "
            f"as in '{column.title} [rad]'."
        )
    return 1.0


def _matrix_in_cell(row: Row, key: str) -> Array:
    """Sixteen numbers, row by row, as PLUS writes a transform."""
    cells = dict(enumerate(row.text(key).split() or [""] * 16))
    if len(cells) != 16:
        raise row.refusal(key, "which is not 16 numbers")
    parts = replace(row, cells={str(place): cell for place, cell in cells.items()}, titles={})
    return parts.numbers(parts.cells, gaps=True).reshape(4, 4)


def _length_unit(sheet: Sheet, columns: list[Column], rows: list[Row]) -> str | None:
    for column in columns:
        if re.search(r"\bunits?$", column.words):
            return unit_of(rows[0].text(column.key).casefold())
    return stated_length_unit(sheet) or ("mm" if is_ndi(sheet) else None)


def _check_millimetres(path: Path, places: Array, magnetic: bool) -> None:
    """Ascension and Polhemus start out in inches; nor does any tool stay so near its origin."""
    farthest = np.linalg.norm(places, axis=1).max()
    if farthest < _NEAREST_MM * (3 if magnetic else 1):
        likely, unit = ("metres", "m") if farthest < 5 else ("inches or centimetres", "in")
        raise InputError(
            f"{path} states no unit of length, and its positions stay within {farthest:.2g} of "
            f"the origin, as in {likely}, not millimetres. Add a first line such as "
            f"'# units: {unit}' (mm, cm, m or in), or name the columns 'x [{unit}]'."
        )


def _times(column: Column, rows: list[Row]) -> Array | None:
    texts = [row.text(column.key) for row in rows]
    if not any(texts):
        return None
    if ":" in texts[0]:
        return _clock_times(column.key, rows)
    times = np.array([row.number(column.key) for row in rows])
    if column.unit in SECONDS:
        return times * SECONDS[column.unit]
    for scale in (1, 1e-3, 1e-6, 1e-9):  # Since 1970, which shows the unit.
        if 1e9 < times[0] * scale < 5e9:
            return times * scale
    if len(times) > 1 and (step := np.median(np.abs(np.diff(times)))) > _LONGEST_STEP_S:
        raise InputError(
            f"The times in {rows[0].path} state no unit, and are {step:g} apart, which is long "
            f"for seconds. Name the column '{column.title} [ms]' (s, ms, us or ns)."
        )
    return times


def _clock_times(key: str, rows: list[Row]) -> Array:
    """Seconds since 1970. A time of day gets any date, unless it counts up from zero."""
    moments, day = (
        [],
        "1970-01-01" if re.match(r"[0:]+([.,]|$)", rows[0].text(key)) else "2000-01-01",
    )
    for row in rows:
        text = re.sub(r"^(\d:)", r"0\1", row.text(key))
        try:
            moments.append(datetime.fromisoformat(f"{day} {text}" if text[2:3] == ":" else text))
        except ValueError:
            raise row.refusal(key, "which is not a time such as 13:45:10.250") from None
    return np.array([each.replace(tzinfo=each.tzinfo or UTC).timestamp() for each in moments])
