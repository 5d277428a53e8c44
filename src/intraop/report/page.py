"""One HTML file that opens offline."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from string import Template
from typing import Any

from intraop import __version__
from intraop.geometry import Status


@dataclass
class Section:
    """One result on the page. All of its text is shown as text, never as markup.

    Attributes
    ----------
    level, verdict
        How far to trust the result, as a colour and a sentence.
    tiles
        Headline figures: value and label.
    figures
        Still pictures: ``title``, ``image``, and optionally ``sides`` (left, top, right, bottom).
    legend
        What the figures' colours mean: CSS colour and label.
    player
        The frames to scrub through, from `timeline.Timeline.player`.
    facts
        Settings and sources: name and value.
    """

    title: str
    level: Status
    verdict: str
    tiles: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    figures: list[dict[str, Any]] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)
    player: dict[str, Any] | None = None
    facts: list[tuple[str, str]] = field(default_factory=list)


def page(sections: Sequence[Section], in_study: bool = False) -> str:
    """The report. One ``in_study`` shows its folder's name, and links to the study's index."""
    return assembled(
        "report.html",
        ("base", "report"),
        ("draw", "pane", "guidance", "plot", "strip", "corrections", "player", "report"),
        data=script_data({"sections": [vars(each) for each in sections], "in_study": in_study}),
    )


def assembled(template: str, styles: Sequence[str], scripts: Sequence[str], **markup: str) -> str:
    """A page from ``web/``, with its style sheets and scripts inside it, joined in order."""

    def read(name: str) -> str:
        return (files(__package__) / "web" / name).read_text(encoding="utf-8")

    return Template(read(template)).substitute(
        markup,
        style="\n".join(read(f"{name}.css") for name in styles),
        script="\n".join(['"use strict";', *(read(f"{name}.js") for name in scripts)]),
        version=__version__,
    )


def script_data(data: Any) -> str:
    """JSON that cannot end the script element that holds it."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
