"""CSV tables, as people and spreadsheets save them."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from itertools import islice
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io.sources import PathLike, read_document, reading

_TITLE_ROWS = 40
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+−]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_GAP = re.compile(r"|-+|#?n/?a|none|null|missing|[-+]?(nan(\(\w+\))?|inf|1\.#\w+)", re.IGNORECASE)
_FIGURE = re.compile(r"[-+−\d.,' %e]*", re.IGNORECASE)
_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|avg|median|st?d(ev)?|summe|gesamt|σ)\W*(\(.*\))?",
    re.IGNORECASE,
)

Line = tuple[int, list[str]]
"""A line's number and its cells."""


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]
    decimal_comma: bool
    titles: dict[str, str]
    """Each column's name as the file writes it."""

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {cause}.")

    def refusal(self, column: str, cause: str) -> InputError:
        return self.error(f"{self.titles.get(column, column)} is {self.text(column)!r}, {cause}")

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def file(self, column: str) -> Path:
        """A path relative to the table, with either kind of slash."""
        return self.path.parent / Path(self.text(column).replace("\\", "/")).expanduser()

    def number(self, column: str, *, gaps: bool = False) -> float:
        """With ``gaps``, an empty or NaN cell gives NaN."""
        text = self.text(column).replace("−", "-")
        if gaps and _GAP.fullmatch(text):
            return math.nan
        if self.decimal_comma:
            if "." in text:
                raise self.refusal(column, "but other numbers have a decimal comma")
            text = text.replace(",", ".")
        if not (_NUMBER.fullmatch(text) and math.isfinite(float(text))):
            raise self.refusal(column, "which is not a number")
        return float(text)

    def numbers(self, columns: Iterable[str], *, gaps: bool = False) -> Array:
        return np.array([self.number(column, gaps=gaps) for column in columns])

    def whole(self, column: str) -> int:
        value = self.number(column)
        if value < 0 or not value.is_integer():
            raise self.refusal(column, "but it must count from 0")
        return int(value)


@dataclass(frozen=True)
class Table:
    """Column names are in lower case, without spaces, punctuation or a bracketed unit."""

    path: Path
    columns: list[str]
    rows: list[Row]

    def find(self, *names: str) -> str | None:
        """The first of these names that is a column."""
        return next((name for name in names if name in self.columns), None)


@dataclass(frozen=True)
class Sheet:
    """A table's cells as they stand: the rows above its header, the header, and its data."""

    path: Path
    above: list[list[str]]
    titles: list[str]
    body: list[Line]

    @cached_property
    def decimal_comma(self) -> bool:
        return any(_DECIMAL_COMMA.fullmatch(cell) for _, cells in self.body for cell in cells)

    def rows(self, keys: list[str], *, ragged: bool = False) -> list[Row]:
        """The data, with a key for each column. ``ragged`` rows may be longer than the header."""
        titles = dict(zip(keys, self.titles, strict=True))
        rows = []
        for line, cells in self.body:
            keyed = dict(zip(keys, cells, strict=False))
            rows.append(Row(self.path, line, keyed, self.decimal_comma, titles))
            if any(cells[len(keys) :]) and not ragged:
                raise rows[-1].error(
                    "there are more values than columns, as when numbers hold commas"
                )
        return rows


def read_sheet(path: Path, is_header: Callable[[list[str]], bool], needs: str) -> Sheet:
    """Read from the first row that ``is_header`` accepts, with the delimiter that splits it."""
    with reading(path, "CSV"):
        # Slicer's .fcsv keeps its header in a comment.
        text = read_document(path).decode("utf-8-sig").replace("# columns = ", "", 1)
        found: list[tuple[list[list[str]], list[str], Iterator[Line]]] = []
        for delimiter in ",;\t ":
            if delimiter == " " and found:
                break
            lines = _lines(text, delimiter)
            above: list[list[str]] = []
            for _, cells in islice(lines, _TITLE_ROWS):
                if is_header(cells):
                    found.append((above, cells, lines))
                    break
                above.append(cells)
        if not found:
            raise InputError(f"{path} has no header row for {needs}.")
        above, titles, lines = max(found, key=lambda each: len(each[1]))
        body = [line for line in lines if _is_data(line[1], titles)]
    while body and _is_summary(body[-1][1]):
        body.pop()
    if not body:
        raise InputError(f"{path} has no rows below its header.")
    return Sheet(path, above, titles, body)


def read_table(path: PathLike, is_header: Callable[[list[str]], bool], needs: str) -> Table:
    """`read_sheet`, for a table whose columns have distinct names. ``is_header`` gets those."""
    path = Path(path)
    sheet = read_sheet(path, lambda cells: is_header([*map(_column_name, cells)]), needs)
    columns = [*map(_column_name, sheet.titles)]
    if repeated := [name for name in columns if name and columns.count(name) > 1]:
        raise InputError(f"{path} has more than one column {repeated[0]!r}.")
    return Table(path, columns, sheet.rows(columns, ragged=path.suffix.lower() == ".fcsv"))


def write_table(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """``None`` is an empty cell. Text that a spreadsheet would run gets a leading apostrophe."""
    with Path(path).open("w", encoding="utf-8", errors="replace", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(header)
        writer.writerows([_as_text(cell) for cell in row] for row in rows)


def format_rows(row: str, between: str, values: Array) -> str:
    """Each row of numbers in a ``%`` template. One call for all is several times as quick."""
    return between.join([row] * len(values)) % tuple(values.ravel().tolist())


def _lines(text: str, delimiter: str) -> Iterator[Line]:
    if delimiter == " ":  # A logger's aligned columns, whose header may be a comment.
        for number, line in enumerate(StringIO(text, newline=""), 1):
            cells = re.findall(r"[^\s(\[]+(?: ?[(\[]\S*)?", line)
            yield number, cells[1:] if cells[:1] == ["#"] and not cells[-1][-1].isdigit() else cells
    else:
        reader = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        yield from ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)


def _is_data(cells: list[str], titles: list[str]) -> bool:
    """Not an empty row, the header again, or a comment. ``#3`` is a name, and no comment."""
    filled = [cell for cell in cells if cell]
    if not filled or cells == titles:
        return False
    if not cells[0].startswith("#") or re.fullmatch(r"# ?\d\S*", cells[0]):
        return True
    spaced = re.match(r"#+( |$)", cells[0])
    if len(titles) == 1:
        return not spaced
    return len(filled) > 1 and not (spaced and not any(map(_FIGURE.fullmatch, filled[1:])))


def _is_summary(cells: list[str]) -> bool:
    """A spreadsheet's last rows: a word such as ``Total``, and nothing but figures."""
    words = [cell for cell in cells if not _FIGURE.fullmatch(cell)]
    return len(words) == 1 and bool(_SUMMARY.fullmatch(words[0]))


def _as_text(cell: object) -> object:
    if isinstance(cell, str):
        # Where the list separator is a semicolon, a spreadsheet starts a cell after each.
        return re.sub(r"(^|[;\t\r\n])(?=[ \"]*[-=+@])", r"\1'", cell)
    return cell


def _column_name(cell: str) -> str:
    return re.sub(r"[(\[](mm|px|s|pixels)[)\]]|[\W_]", "", cell.casefold())
