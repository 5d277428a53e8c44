"""The index page of a study."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal
from urllib.parse import quote

from intraop.report.page import assembled

_COLOURS = {"doubtful": "uncertain", "failed": "lost", "waiting": "", "ok": "ok"}
"""In the page's order."""


@dataclass(frozen=True)
class Row:
    """One case. The fields are the columns of ``summary.csv``."""

    name: str
    status: Literal["ok", "doubtful", "failed", "waiting"]
    frames: int | None = None
    ok: int | None = None
    uncertain: int | None = None
    lost: int | None = None
    mean_confidence: float | None = None
    median_latency_ms: float | None = None
    reason: str = ""

    @property
    def ok_share(self) -> float:
        return (self.ok or 0) / (self.frames or 1)


def headline(rows: Sequence[Row]) -> str:
    counts = Counter(row.status for row in rows)
    parts = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    return f"{len(rows)} case{'s' * (len(rows) != 1)}: {parts}."


def index_page(rows: Sequence[Row], reports: Collection[str]) -> str:
    """The cases that most need a look come first. Those named in ``reports`` link to theirs."""
    ranked = sorted(rows, key=lambda row: (list(_COLOURS).index(row.status), row.ok_share))
    return assembled(
        "study.html",
        ("base", "report", "study"),
        (),
        headline=headline(rows),
        rows="\n".join(_table_row(row, row.name in reports) for row in ranked),
    )


def _table_row(row: Row, linked: bool) -> str:
    name = escape(row.name)
    if linked:
        name = f'<a href="./{quote(row.name, errors="replace")}/report.html">{name}</a>'
    counts = {"ok": row.ok, "uncertain": row.uncertain, "lost": row.lost}
    bar = "".join(f'<i class="{kind}" style="flex:{n}"></i>' for kind, n in counts.items() if n)
    cells = [
        name,
        f"<b>{row.status}</b>",
        f'<div class="share">{bar}</div>',
        f"{row.ok} of {row.frames}" if row.frames else "",
        "" if row.mean_confidence is None else f"{row.mean_confidence:.2f}",
        escape(row.reason),
    ]
    return f'<tr class="{_COLOURS[row.status]}">{"".join(f"<td>{c}</td>" for c in cells)}</tr>'
