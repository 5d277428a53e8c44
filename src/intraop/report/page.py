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


def page(sections: Sequence[Section]) -> str:
    html, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text(encoding="utf-8")
        for kind in ("html", "css", "js")
    )
    data = json.dumps([vars(s) for s in sections], separators=(",", ":"), allow_nan=False)
    return Template(html).substitute(
        style=style, script=script, version=__version__, data=data.replace("<", "\\u003c")
    )
