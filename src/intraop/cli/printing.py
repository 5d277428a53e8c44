"""Results as text on standard output."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from intraop.geometry import Status
from intraop.report.page import Section

STYLES = {Status.OK: "green", Status.UNCERTAIN: "yellow", Status.LOST: "red"}


def console(stderr: bool = False) -> Console:
    """Users' text stays text in it."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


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
