"""Which rows of a pose table the tracker vouches for."""

import re

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io.pose_tables.columns import Column, words_of
from intraop.io.tables import Row

_GOOD = re.compile(
    r"ok(ay)?|good|(is )?(valid|tracked|tracking|visible|enabled|detected|found|seen)|in view|"
    r"in (volume|range)|valid status|no errors?|success|tracking ok"
)
_BAD = re.compile(
    r"\b(missing|invalid|lost|occluded|hidden|untracked|disabled|failed|bad fit|too few|"
    r"saturated|interference|out of (view|volume|range)|not (ok|tracked|tracking|visible|valid|"
    r"found|detected|seen)|no (data|signal))\b"
)
_YES = re.compile(r"true|yes|y|wahr|vrai|1( 0+)?")
_NO = re.compile(r"false|no|n|none|falsch|faux|0( 0+)?|0x0+")
# Titles: true means that the pose is bad, that it is good, or that the column is a status.
_NAMES_FAULT = re.compile(
    r"missing|invalid|lost|occlu|hidden|untracked|out of|\bnot |dropped|fault"
)
_NAMES_STATUS = re.compile(
    r"status|state|valid|visib|tracked|tracking$|in view|\bok\b|enabled|detected|found|\bgood\b"
)
_NAMES_CODE = re.compile(r"\b(flags?|codes?|err|error|warnings?)$")
_NAMES_SCORE = re.compile(r"quality|confidence")
_HARMLESS = re.compile(r"button|switch|trigger|sync|face|index|\bid\b|number|count|gpio|^$")


def vouched_for(
    rows: list[Row], columns: list[Column], *, zero_is_good: bool
) -> dict[Column, Array]:
    """Which rows each of ``columns`` passes, if it may be a status by its title or its content.

    Ascension and Polhemus give an error code as the status; for them ``zero_is_good``.
    """
    passed = {}
    for column in columns:
        cells = [row.text(column.key) for row in rows]
        values = {cell: "-" * cell.startswith("-") + words_of(cell) for cell in set(cells)}
        if (good := _good_values(rows, column, set(values.values()), zero_is_good)) is not None:
            passed[column] = np.array([values[cell] in good for cell in cells])
    return passed


def _good_values(
    rows: list[Row], column: Column, values: set[str], zero_is_good: bool
) -> set[str] | None:
    yes, no = ({*filter(pattern.fullmatch, values)} for pattern in (_YES, _NO))
    good = {*filter(_GOOD.fullmatch, values)}
    binary = values <= yes | no | {""}
    numeric = all(re.fullmatch(r"[-\de ]*|0x\w+", value) for value in values)
    if _NAMES_FAULT.search(column.words):
        return no | good | {""}
    if _NAMES_STATUS.search(column.words):
        coded = any(value.startswith("0x") for value in values)
        if coded or (zero_is_good and numeric and re.search("status|state", column.words)):
            return no
        if numeric and not binary:
            raise _unclear(rows, column)
        # An empty cell is good only where the tracker writes nothing but its complaints.
        return good | yes or {""}
    if _NAMES_CODE.search(column.words) and (binary or not any(" " in v for v in values - no)):
        if "flag" in column.words and yes:
            raise _unclear(rows, column)
        return no | good | {""} if no or not numeric else None
    if _NAMES_SCORE.search(column.words) and numeric:
        return None if zero_is_good or values <= no else values - no
    if bad := {*filter(_BAD.search, values)}:
        return values - bad
    if good and len(values) > 1:
        return good
    if binary and yes and no and not _HARMLESS.search(column.words):
        raise _unclear(rows, column)
    return None


def _unclear(rows: list[Row], column: Column) -> InputError:
    values = ", ".join(sorted({row.text(column.key) for row in rows})[:5])
    return InputError(
        f"The column {column.title!r} of {rows[0].path} may say which poses are valid, but it is "
        f"not clear what its values ({values}) mean. Name it 'valid' if 1 is a good pose, or "
        "'missing' if 0 is; delete it if it is no status."
    )
