"""Results as text on standard output."""

import math

from rich.console import Console
from rich.table import Table
from rich.text import Text

from intraop.cli.options import with_flags
from intraop.geometry import Status
from intraop.workflows.progress import Progress
from intraop.workflows.result import Result, Scores

STYLES = {
    Status.OK: "green",
    Status.UNCERTAIN: "yellow",
    Status.LOST: "red",
    Status.REGISTERING: "blue",
}


def console(stderr: bool = False) -> Console:
    """Users' text stays text in it."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


class Notes(Progress):
    def note(self, text: str) -> None:
        print(with_flags(text), flush=True)


def print_result(result: Result) -> None:
    screen = console()
    for section in result.sections:
        title = (f"{section.title}: ", STYLES[section.level])
        screen.print(Text.assemble(title, with_flags(section.verdict)))
        if section.tiles:
            screen.print("  " + ", ".join(f"{value} {label}" for value, label in section.tiles))
        for note in section.notes:
            screen.print(f"  {with_flags(note)}")
    report = f". Open {result.path / 'report.html'}" if result.path and result.report else ""
    screen.print(f"Results are in {result.path}{report}")


def print_scores(scores: Scores, as_json: bool) -> None:
    if as_json:
        print(with_flags(scores.to_json()))
        return
    if scores.metrics:
        table = Table("", box=None)
        for name in next(iter(scores.metrics.values())):
            table.add_column(name, justify="right")
        for name, row in scores.metrics.items():
            table.add_row(name, *("-" if math.isnan(v) else f"{v:.2f}" for v in row.values()))
        console().print(table)
    console().print(with_flags(scores.summary))
