"""3D Slicer's markups files."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array, Curve
from intraop.geometry.transforms import LPS_FROM_RAS, apply
from intraop.io.run import Layout, Run
from intraop.io.sources import read_json, reading, stem_of
from intraop.io.tables import format_rows

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/"
    "Resources/Schema/markups-schema-v1.0.3.json#"
)
_SPARSE_PX = 8


@dataclass(frozen=True, eq=False)
class Markup:
    """``name`` is that of the Slicer node, which its points' labels carry if the file does not."""

    type: str
    name: str
    points_mm: Array
    """In LPS."""


def is_markups(path: Path) -> bool:
    """Whether a JSON file is Slicer's, from its start."""
    with reading(path), path.open("rb") as stream:
        start = stream.read(4096)
    return path.name.lower().endswith(".mrk.json") or b'"markups"' in start or b"@schema" in start


def read_markups(path: Path) -> list[Markup]:
    """The markups that have points, with only those points that have been placed."""
    found = []
    with reading(path, "Slicer markups"):
        for markup in read_json(path)["markups"]:
            points = [
                point
                for point in markup.get("controlPoints") or []
                if point.get("positionStatus", "defined") == "defined"
            ]
            if not points:
                continue
            units = markup.get("coordinateUnits", "mm")
            unit = units if isinstance(units, str) else units[0]
            system = markup.get("coordinateSystem", "LPS").upper()
            if unit not in ("mm", "um") or system not in ("LPS", "RAS"):
                raise ValueError(f"its coordinates are {system} in {unit}, not LPS or RAS in mm")
            places = np.array([point["position"] for point in points], dtype=float)
            if places.shape != (len(points), 3) or not np.isfinite(places).all():
                raise ValueError("a position is not three numbers")
            places = places * (1e-3 if unit == "um" else 1)
            name = markup.get("name") or re.sub(r"-\d+$", "", str(points[0].get("label", "")))
            lps = apply(LPS_FROM_RAS, places) if system == "RAS" else places
            found.append(Markup(markup["type"], str(name), lps))
    return found


def place_markup(
    path: Path, markup: Markup, run: Run | Layout, frame: int | None
) -> tuple[int, Array]:
    """The frame that a markup was drawn on, and its pixels as Slicer draws it.

    The frame is the picture that it or its file is named after; else ``frame 12`` in either
    name; else ``frame``; else its slice.
    """
    layout = run.layout if isinstance(run, Run) else run
    pictures = run.stems if isinstance(run, Run) and run.names else []
    places = markup.points_mm / layout.slicer_spacing
    if np.ptp(places[:, 2]) > 0.5:
        raise InputError(f"{path} holds a curve that does not lie in one frame.")
    if own := [name for name in (markup.name, stem_of(path)) if name in pictures]:
        frame = pictures.index(own[0])
    elif named := re.search(r"frame[ _-]*(\d+)", f"{markup.name} {path.name}", re.IGNORECASE):
        frame = int(named[1])
    pixels = places[:, :2]
    widest_gap = np.hypot(*np.diff(pixels, axis=0).T).max(initial=0)
    if markup.type == "Curve" and _SPARSE_PX < widest_gap < 2 * max(layout.size):
        pixels = Curve(pixels).spline(2.0).points
    return round(places[0, 2]) if frame is None else frame, pixels


def curve_markups_text(curves: Iterable[tuple[int, Curve | None]], layout: Layout) -> Iterator[str]:
    """A file with a curve for each frame, named after it. Only the first is shown at first."""
    yield f'{{"@schema": "{_SCHEMA}", "markups": ['
    first = True
    for frame, curve in curves:
        if curve is None:
            yield ""
            continue
        dense = curve if np.diff(curve.arc).max() < _SPARSE_PX - 1 else curve.resampled(4.0)
        positions = dense.points * layout.slicer_spacing[:2]
        points = format_rows('{"position": [%.4f, %.4f, 0]}', ", ", positions)
        markup = {
            "type": "Curve",
            "name": f"wire frame {frame}",
            "coordinateSystem": "LPS",
            "locked": True,
            "display": {"visibility": first, "glyphScale": 0.5, "textScale": 0},
        }
        yield f'{"" if first else ","}\n{json.dumps(markup)[:-1]}, "controlPoints": [{points}]}}'
        first = False
    yield "\n]}\n"
