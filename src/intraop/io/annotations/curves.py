"""The wire's curve in some frames of a run, from any annotation format."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry import Array, Curve, WireEstimate
from intraop.io.annotations.cvat import read_cvat
from intraop.io.annotations.markups import is_markups, place_markup, read_markups
from intraop.io.results.estimates import estimate_from_json, read_estimates
from intraop.io.run import Layout, Run
from intraop.io.sources import Format, PathLike, as_numbers, format_of, is_path, read_json, reading
from intraop.io.tables import read_table

Curves = PathLike | Curve | ArrayLike | Mapping[int, Curve | ArrayLike | None]

Drawn = list[tuple[int, str, Array | None]]
"""The frame, label and pixels of each curve in a file."""


def read_curves(
    path: Curves, run: Run | Layout | None = None, frame: int | None = None
) -> dict[int, Curve]:
    """The curves in ``frames.jsonl`` lines, Slicer markups, CVAT XML or CSV, by frame, in pixels.

    Parameters
    ----------
    path
        A file or a result's folder. Or, in memory: a `Curve`, points ``(x, y)`` of shape (n, 2),
        or a dict of either by frame.
    run
        What the curves were drawn on. Each is checked to lie in it. Slicer markups are in
        millimetres, so they need it.
    frame
        For a curve that does not say which frame it was drawn on.

    Examples
    --------
    >>> curves = intraop.read_curves([(10, 20), (40, 60)], frame=3)
    >>> list(curves), curves[3].points.shape
    ([3], (2, 2))
    """
    labels = read_wire_labels(path, run, frame)
    curves = {index: curve for index, curve in labels.items() if curve is not None}
    if not curves:
        raise InputError(f"{_called(path)} holds no curve.")
    return curves


def read_wire_labels(
    path: Curves, run: Run | Layout | None = None, frame: int | None = None
) -> dict[int, Curve | None]:
    """As `read_curves`, with ``None`` for a frame that is marked as having no wire."""
    if is_path(path):
        path = Path(path, "frames.jsonl") if Path(path).is_dir() else Path(path)
        drawn = _drawn(path, run, frame)
    else:
        given = path if isinstance(path, Mapping) else {frame or 0: path}
        drawn = [(int(index), "", _given(curve)) for index, curve in given.items()]
    path = _called(path)
    if not drawn:
        raise InputError(f"{path} holds no curve.")
    drawn = [each for each in drawn if "wire" in each[1].lower()] or drawn
    labels: dict[int, Curve | None] = {}
    for index, _, pixels in sorted(drawn, key=lambda each: each[0]):
        if pixels is not None and labels.get(index) is not None:
            raise InputError(
                f"{path} holds several curves for frame {index}. Label just one as the wire, "
                "or name each after its frame, as in 'wire frame 12'."
            )
        try:
            labels[index] = labels.get(index) if pixels is None else Curve(pixels)
        except InputError as error:
            raise InputError(f"{path}, frame {index}: {error}") from error
        if run is not None:
            _check(path, index, pixels, run)
    return labels


def _called(source: Curves) -> str:
    return str(source) if is_path(source) else "The input"


def _given(curve: object) -> Array | None:
    if curve is None or isinstance(curve, Curve):
        return None if curve is None else curve.points
    return as_numbers(curve, 2, "A curve")


def _drawn(path: Path, run: Run | Layout | None, frame: int | None) -> Drawn:
    found = format_of(path)
    if found is Format.XML:
        names = run.names if isinstance(run, Run) else None
        shapes = read_cvat(path, "polyline", None if run is None else run.size, names)
        return [(shape.frame, shape.label, shape.pixels) for shape in shapes]
    if found is Format.TABLE:
        return _table(path, frame)
    if found is not Format.JSON:
        raise InputError(f"{path} is {found}; curves are JSON lines, Slicer markups, CVAT or CSV.")
    if is_markups(path):
        return _markups(path, run, frame)
    return _lines(path)


def _lines(path: Path) -> Drawn:
    with reading(path, "curves"):
        with path.open(encoding="utf-8-sig") as stream:
            first = next((line.strip() for line in stream if line.strip()), "{}")
        if first.startswith("{") and first.endswith("}"):
            estimates = list(read_estimates(path))
        else:  # One object over several lines, or a list of them.
            document = read_json(path)
            lines = document if isinstance(document, list) else [document]
            try:
                estimates = [estimate_from_json(line) for line in lines]
            except InputError as error:
                raise ValueError(error) from error
    drawn: Drawn = []
    for estimate in estimates:
        if not isinstance(estimate, WireEstimate):
            raise InputError(f"{path} is a result of the liver tracker, and holds no curve.")
        curve = estimate.curve
        drawn.append((estimate.frame, "", None if curve is None else curve.points))
    return drawn


def _markups(path: Path, run: Run | Layout | None, frame: int | None) -> Drawn:
    if run is None:
        raise InputError(f"{path} is in millimetres, so it needs the run that it was drawn on.")
    markups = read_markups(path)
    curves = [each for each in markups if each.type in ("Curve", "Line")]
    drawn: Drawn = []
    for markup in curves or [each for each in markups if each.type == "Fiducial"]:
        index, pixels = place_markup(path, markup, run, frame)
        drawn.append((index, markup.name, pixels))
    return drawn


def _table(path: Path, frame: int | None) -> Drawn:
    table = read_table(
        path,
        lambda columns: {"x", "y"} <= set(columns) or {"xpx", "ypx"} <= set(columns),
        "the columns frame, x and y",
    )
    axes = ("xpx", "ypx") if table.find("xpx") else ("x", "y")
    column = table.find("frame", "frameindex", "framenumber")
    rows = table.rows
    if table.find("point"):
        rows = sorted(rows, key=lambda row: row.number("point") if row.text("point") else 0)
    points: dict[int, list[Array]] = defaultdict(list)
    for row in rows:
        pixel = [row.numbers(axes)] if any(map(row.text, axes)) else []
        points[row.whole(column) if column else frame or 0] += pixel
    return [(index, "", np.array(pixels) if pixels else None) for index, pixels in points.items()]


def _check(path: str, frame: int, pixels: Array | None, run: Run | Layout) -> None:
    frames = len(run) if isinstance(run, Run) else run.frames
    if not 0 <= frame < frames:
        raise InputError(f"{path} has a curve on frame {frame}; the run has 0 to {frames - 1}.")
    size = np.array(run.size)
    if pixels is not None and (np.abs(pixels - size / 2) > 0.6 * size).any():
        raise InputError(
            f"{path} has a curve on frame {frame} that lies outside the {size[0]}×{size[1]} image."
        )
