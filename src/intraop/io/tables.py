"""CSV tables, as people and spreadsheets save them."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io.sources import PathLike, read_document, reading

_TITLE_ROWS = 20
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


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
        if gaps and text.lower() in ("", "nan", "-nan", "na", "n/a", "inf", "-inf"):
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


def read_table(path: PathLike, is_header: Callable[[list[str]], bool], needs: str) -> Table:
    """Read from the first row that ``is_header`` accepts, with the delimiter that splits it."""
    path = Path(path)
    with reading(path, "CSV"):
        # Slicer's .fcsv keeps its header in a comment.
        text = read_document(path).decode("utf-8-sig").replace("# columns = ", "", 1)
        headers = []
        for delimiter in ",;\t":
            lines = csv.reader(
                StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
            )
            for cells in islice(lines, _TITLE_ROWS):
                if is_header(columns := [_column_name(cell) for cell in cells]):
                    headers.append((columns, dict(zip(columns, cells, strict=True)), lines))
                    break
        if not headers:
            raise InputError(f"{path} has no header row for {needs}.")
        columns, titles, lines = max(headers, key=lambda header: len(header[0]))
        body = [(lines.line_num, [cell.strip() for cell in cells]) for cells in lines]
    if repeated := [name for name in columns if name and columns.count(name) > 1]:
        raise InputError(f"{path} has more than one column {repeated[0]!r}.")
    body = [(line, cells) for line, cells in body if any(cells) and not cells[0].startswith("#")]
    comma = any(re.fullmatch(r"[-+−]?\d+,\d+([eE][-+]?\d+)?", c) for _, row in body for c in row)
    rows = [
        Row(path, line, dict(zip(columns, cells, strict=False)), comma, titles)
        for line, cells in body
    ]
    for row, (_, cells) in zip(rows, body, strict=True):
        if any(cells[len(columns) :]) and path.suffix.lower() != ".fcsv":
            raise row.error("there are more values than columns, as when numbers hold commas")
    if not rows:
        raise InputError(f"{path} has no rows below its header.")
    return Table(path, columns, rows)


def write_table(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """``None`` is an empty cell. Text that a spreadsheet would run gets a leading apostrophe."""
    with Path(path).open("w", encoding="utf-8", errors="replace", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(header)
        writer.writerows([_as_text(cell) for cell in row] for row in rows)


def format_rows(row: str, between: str, values: Array) -> str:
    """Each row of numbers in a ``%`` template. One call for all is several times as quick."""
    return between.join([row] * len(values)) % tuple(values.ravel().tolist())


def _as_text(cell: object) -> object:
    if isinstance(cell, str):
        # Where the list separator is a semicolon, a spreadsheet starts a cell after each.
        return re.sub(r"(^|[;\t\r\n])(?=[ \"]*[-=+@])", r"\1'", cell)
    return cell


def _column_name(cell: str) -> str:
    return re.sub(r"[(\[](mm|px|s|pixels)[)\]]|[\W_]", "", cell.casefold())
