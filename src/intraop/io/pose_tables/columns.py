"""What each column of a pose table holds, and for which tool, from its title."""

import re
from dataclasses import dataclass, replace
from itertools import zip_longest

from intraop.io.tables import Sheet

MILLIMETRES = {
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1.0),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("m", "meter", "metre"), 1000.0),
    **dict.fromkeys(("in", "inch", "inche"), 25.4),
    **dict.fromkeys(("ft", "feet"), 304.8),
}
SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("ms", "msec", "milli", "millisecond"), 1e-3),
    **dict.fromkeys(("us", "μs", "usec", "micro", "microsecond"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanosec", "nanosecond"), 1e-9),
}
DEGREES = {
    "deg": 1.0,
    "degree": 1.0,
    "°": 1.0,
    "rad": 57.29577951308232,
    "radian": 57.29577951308232,
}
_UNITS = {*MILLIMETRES, *SECONDS, *DEGREES}

_TURN = "(?:q|quat|quaternion|orientation|ori)"
_PLACE = "(?:t|p|pos|position|trans|translation|loc|location)"
# Tried in order on a title's words. What stands before the match names the tool.
_FIELDS = [
    (re.compile(rf"(?:^|(.*?) )(?:{pattern})"), field)
    for pattern, field in (
        (rf"{_TURN} ?([wxyz0-4])", "q{}"),
        (rf"([wxyz]) {_TURN}", "q{}"),
        (r"(?:r|rot|rotation) ?([wxyz])", "r{}"),
        (rf"{_PLACE} ?([xyz])", "{}"),
        (rf"([xyz]) {_PLACE}", "{}"),
        (r"([wxyz])", "{}"),
        (r"(?:[a-z]|mat|matrix|transform)? ?([0-4]) ?([0-4])", "m{}{}"),
        (r"azimuth|azim|az", "azimuth"),
        (r"elevation|elev|el", "elevation"),
        (r"roll|ro", "roll"),
        (r"yaw", "yaw"),
        (r"pitch", "pitch"),
        (r"transform|matrix", "matrix"),
        (r"time ?stamp|time|stamp|date ?time|elapsed", "time"),
        (r"frame(?: (?:number|no|index|id))?", "frame"),
        (
            r"(?:tool|sensor|station|rigid body|body|port|device) ?(?:name|id|no|number|info)?",
            "tool",
        ),
    )
]
_PLAIN = {"t": "time", "times": "time", "file": "file", "filename": "file", "file name": "file"}
_PLAIN |= {"image": "file", "name": "file", "image file": "file", "image name": "file"}
_FILLER = {"field", "pose", "transform", "header"}
NDI_PORT = re.compile(r"port ?(0x[\da-f]+|\d+)(:.*)?", re.IGNORECASE)
_NDI_TOOL = re.compile(rf"{NDI_PORT.pattern}|tool ?info", re.IGNORECASE)

POSE_FIELDS = re.compile(r"[qr]?[wxyz]|q\d|m\d\d|azimuth|elevation|roll|yaw|pitch|matrix")


@dataclass(frozen=True)
class Column:
    """``key`` finds its cells in a row. ``field`` is empty if the title means nothing known."""

    key: str
    title: str
    words: str
    tool: str = ""
    field: str = ""
    unit: str | None = None


def is_pose_header(titles: list[str]) -> bool:
    columns = [_column(place, title) for place, title in enumerate(titles[:500])]
    fields = {column.field for column in columns}
    whole = any(column.field == "matrix" for column in columns) and len(titles) > 1
    return whole or {"x", "y", "z"} <= fields or {"m11", "m12", "m22"} <= fields


def is_ndi(sheet: Sheet) -> bool:
    return any(map(_NDI_TOOL.fullmatch, sheet.titles))


def read_columns(sheet: Sheet) -> list[Column]:
    if any("Rigid Body" in cells for cells in sheet.above):
        return _motive_columns(sheet)
    columns = [_column(place, title) for place, title in enumerate(sheet.titles)]
    if is_ndi(sheet) and sum(column.field == "x" for column in columns) > 1:
        return _ndi_columns(sheet, columns)
    return [column for column in columns if not _NDI_TOOL.fullmatch(column.title)]


def stated_length_unit(sheet: Sheet) -> str | None:
    """From a row above the header, such as Motive's ``Length Units,Meters`` or ``# units: cm``."""
    text = " ".join(cell for cells in sheet.above for cell in cells).casefold()
    named = map(unit_of, re.findall(r"\bunits?\W+(?:in (?=[a-z]))?([a-z]+)", text))
    return next((unit for unit in named if unit in MILLIMETRES), None)


def unit_of(word: str) -> str | None:
    return next((each for each in (word, word.removesuffix("s")) if each in _UNITS), None)


def words_of(title: str) -> str:
    """``ProbeToTracker_Qx`` gives ``probe to tracker qx``."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)
    return " ".join(re.findall(r"[^\W_]+|°", spaced.casefold()))


def _column(place: int, title: str) -> Column:
    words = words_of(title[:200]).split()
    unit = unit_of(words[-1]) if len(words) > 1 else None
    if unit:
        words = words[:-2] if len(words) > 2 and words[-2] == "in" else words[:-1]
    elif len(words) == 1 and (joined := re.fullmatch(r"([xyz])(mm|cm)", words[0])):
        words, unit = [joined[1]], joined[2]
    column = Column(str(place), title, " ".join(words), unit=unit)
    if len(words) == 1 and unit_of(words[0]) in SECONDS:
        return replace(column, field="time", unit=unit_of(words[0]))
    if column.words in _PLAIN:
        return replace(column, field=_PLAIN[column.words])
    for pattern, field in _FIELDS:
        if found := pattern.fullmatch(column.words):
            tool = " ".join(word for word in (found[1] or "").split() if word not in _FILLER)
            return replace(column, tool=tool, field=field.format(*found.groups()[1:]))
    return column


def _ndi_columns(sheet: Sheet, columns: list[Column]) -> list[Column]:
    """Each tool's columns follow its port's. Those of its single markers are left out."""
    kept: list[Column] = []
    tool, in_markers = "", False
    for place, column in enumerate(columns):
        if _NDI_TOOL.fullmatch(column.title):
            named = (
                column.title
                if NDI_PORT.match(column.title)
                else "".join(sheet.body[0][1][place : place + 1])
            )
            tool, in_markers = words_of(named) or "tool", False
            tool += f" {place}" * any(each.tool == tool for each in kept)
        elif column.words.endswith("markers"):
            in_markers = True
        elif tool and not in_markers and column.field != "tool":
            kept.append(replace(column, tool=tool))
    return kept


def _motive_columns(sheet: Sheet) -> list[Column]:
    """OptiTrack's Motive spreads a title over rows: type, name, id, quantity and axis."""
    rows = [cells for cells in sheet.above if any(cells)]
    first = next(place for place, cells in enumerate(rows) if "Rigid Body" in cells)
    stacked = zip_longest(rows[first], rows[first + 1], rows[-1], sheet.titles, fillvalue="")
    columns = []
    for place, (kind, name, quantity, axis) in enumerate(stacked):
        if place < 2:
            columns.append(_column(place, axis))
        elif kind == "Rigid Body" and axis:
            columns.append(replace(_column(place, f"{quantity} {axis}"), tool=words_of(name)))
    return columns
