"""Progress and results in the terminal. Only results go to standard output."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numba.core import event
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from intraop.cli.progress import Item, Progress
from intraop.geometry import Status
from intraop.report.page import Section

STYLES = {Status.OK: "green", Status.UNCERTAIN: "yellow", Status.LOST: "red"}


def console(stderr: bool = False) -> Console:
    """Users' text stays text in it."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


class Terminal(Progress, event.Listener):
    def __init__(self) -> None:
        self.console = console(stderr=True)
        self._compiled = False
        event.register("numba:compile", self)

    def steps(self, items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
        columns = bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn(True, True)
        with self._display(label, *columns) as display:
            task = display.add_task(label, total=total)
            for item in items:
                yield item
                display.advance(task)

    @contextmanager
    def stage(self, label: str) -> Iterator[None]:
        with self._display(label, bars.SpinnerColumn("line"), transient=True) as display:
            display.add_task(label, total=None)
            yield

    def note(self, text: str) -> None:
        self.console.print(text)

    def on_start(self, event: event.Event) -> None:
        if not self._compiled:
            self._compiled = True
            self.note("Compiling for this computer. Only the first run has to; allow a minute.")

    def on_end(self, event: event.Event) -> None:
        pass

    def _display(self, label: str, *columns: Any, transient: bool = False) -> bars.Progress:
        return bars.Progress(
            bars.TextColumn(f"{label:<24}"),
            *columns,
            console=self.console,
            transient=transient,
            refresh_per_second=4,
            disable=not self.console.is_terminal,
        )


def print_result(sections: Sequence[Section], out: Path) -> None:
    screen = console()
    for section in sections:
        screen.print(Text.assemble((f"{section.title}: ", STYLES[section.level]), section.verdict))
        if section.tiles:
            screen.print("  " + ", ".join(f"{value} {label}" for value, label in section.tiles))
        for note in section.notes:
            screen.print(f"  {note}")
    report = out / "report.html"
    screen.print(f"Results are in {out}" + (f". Open {report}" if report.exists() else ""))


def print_scores(scores: dict[str, Any], as_json: bool) -> None:
    """``scores`` holds a ``summary`` sentence, and ``metrics``: a row of figures for each name."""
    if as_json:
        print(json.dumps(_without_nan(scores), indent=2))
        return
    rows = scores["metrics"]
    table = Table("", box=None)
    for name in next(iter(rows.values())):
        table.add_column(name, justify="right")
    for name, row in rows.items():
        table.add_row(name, *("-" if math.isnan(v) else f"{v:.2f}" for v in row.values()))
    console().print(table)
    console().print(scores["summary"])


def _without_nan(value: Any) -> Any:
    return json.loads(json.dumps(value), parse_constant=lambda name: None)
