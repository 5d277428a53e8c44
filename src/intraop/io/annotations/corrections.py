"""What a user tells the wire tracker: drawn frames, and clicks on the wire's ends."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from intraop.errors import InputError
from intraop.geometry import Array, Curve
from intraop.io.annotations.curves import Curves, read_curves
from intraop.io.run import Layout, Run
from intraop.io.sources import Format, format_of, is_path, reading


@dataclass(eq=False)
class Corrections:
    """By frame, in pixels: ``curves``, and ``ends`` of shape (2, 2). ``notes`` are for the user."""

    curves: dict[int, Curve] = field(default_factory=dict)
    ends: dict[int, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def lines(self) -> list[dict[str, Any]]:
        """As ``corrections.jsonl`` holds them."""
        drawn = {i: {"points": curve.points.round(2).tolist()} for i, curve in self.curves.items()}
        clicked = {i: {"ends": ends.tolist()} for i, ends in self.ends.items()}
        return [{"frame": frame, **line} for frame, line in sorted((clicked | drawn).items())]


def read_corrections(
    source: Curves, run: Run | Layout | None = None, frame: int | None = None
) -> Corrections:
    """As `read_curves`, but a line of JSON may hold two ``ends`` in place of ``points``.

    A curve that is read here is trusted. So the lines of a result that are ``uncertain`` are left
    out, unless there is nothing else.
    """
    lines = _json_lines(Path(source)) if is_path(source) else []
    clicked = [line for line in lines if line.get("ends") is not None]
    doubtful = [line for line in lines if line.get("status") == "uncertain"]
    drawn = [line for line in lines if line.get("points") and line.get("status") != "uncertain"]
    if not clicked and not (doubtful and drawn):
        return Corrections(read_curves(source, run, frame))
    name = str(source)
    found = Corrections(_curves(name, drawn, "points", run))
    for index, line in _curves(name, clicked, "ends", run).items():
        if len(line.points) != 2:
            raise InputError(f'{name}, frame {index}: "ends" must be two points [x, y].')
        found.ends[index] = line.points
    if doubtful:
        found.notes.append(
            f"{len(doubtful):,} frames of the given wire are marked uncertain, so they were "
            'tracked again. To vouch for one, delete its "status".'
        )
    return found


def _json_lines(path: Path) -> list[dict[str, Any]]:
    """The objects in a file of JSON lines, or in a JSON list; none if it is anything else."""
    path = path / "frames.jsonl" if path.is_dir() else path
    if format_of(path) is not Format.JSON:
        return []
    with reading(path, "curves"):
        text = path.read_bytes()
    for parts in text.splitlines(), [text]:
        try:
            values = [json.loads(part) for part in parts if part.strip()]
        except (ValueError, RecursionError):
            continue
        values = values[0] if len(values) == 1 and isinstance(values[0], list) else values
        return values if all(isinstance(value, dict) for value in values) else []
    return []


def _curves(
    name: str, lines: list[dict[str, Any]], key: str, run: Run | Layout | None
) -> dict[int, Curve]:
    if not lines:
        return {}
    with reading(Path(name), "corrections"):
        frames = [float(line["frame"]) for line in lines]
    if not all(frame >= 0 and frame.is_integer() for frame in frames):
        raise InputError(f'{name} has a line whose "frame" is not a whole number from 0.')
    if len(set(frames)) < len(frames):
        raise InputError(f'{name} has several lines of "{key}" for one frame.')
    try:
        return read_curves({int(i): line[key] for i, line in zip(frames, lines, strict=True)}, run)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
