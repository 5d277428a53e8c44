"""3D Slicer's markups files."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array, Curve
from intraop.geometry.transforms import LPS_FROM_RAS, apply
from intraop.io.metaimage_nrrd import read_header
from intraop.io.run import PLUS_IN_SLICER, Layout, Run
from intraop.io.sources import read_json, reading, stem_of
from intraop.io.tables import format_rows

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/"
    "Resources/Schema/markups-schema-v1.0.3.json#"
)
_SPARSE_PX = 8


@dataclass(frozen=True, eq=False)
class Markup:
    """A Slicer node. Slicer does not save its ``name``, so it is what the points' labels carry."""

    type: str
    name: str
    points_mm: Array
    """In LPS."""
    labels: list[str]
    alone: bool
    """Whether it is as Slicer saves a node: the only one in its file, and without a name."""


def is_markups(path: Path) -> bool:
    """Whether a JSON file is Slicer's, from its start."""
    with reading(path), path.open("rb") as stream:
        start = stream.read(4096)
    return path.name.lower().endswith(".mrk.json") or b'"markups"' in start or b"@schema" in start


def read_markups(path: Path) -> list[Markup]:
    """The markups that have points, with only those points that have been placed."""
    found = []
    with reading(path, "Slicer markups"):
        stored = read_json(path)["markups"]
        for markup in stored:
            points = [point for point in markup.get("controlPoints") or [] if _is_placed(point)]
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
            labels = [str(point.get("label", "")) for point in points]
            pattern = re.sub(r"%[A-Za-z]", "", str(markup.get("labelFormat", ""))).strip("- ")
            name = markup.get("name") or pattern or re.sub(r"-\d+$", "", labels[0])
            lps = apply(LPS_FROM_RAS, places) if system == "RAS" else places
            alone = len(stored) == 1 and "name" not in markup
            found.append(Markup(markup["type"], str(name), lps, labels, alone))
    return found


def _is_placed(point: dict[str, object]) -> bool:
    status = str(point.get("positionStatus", "defined")).strip().lower()
    if status not in ("defined", "undefined", "preview", "missing"):
        raise ValueError(f"a point has the unknown positionStatus {status!r}")
    return status == "defined"


def place_markup(
    path: Path, markup: Markup, run: Run | Layout, frame: int | None
) -> tuple[int, Array]:
    """The frame that a markup was drawn on, and its pixels as Slicer draws it.

    The frame is the picture that its file or it is named after; else ``frame 12`` in either
    name; else ``frame``; else its slice.
    """
    layout = run.layout if isinstance(run, Run) else run
    pictures = run.stems if isinstance(run, Run) and run.names else []
    from_origin = markup.points_mm - layout.slicer_origin
    places = from_origin / _spacing_drawn_at(path, from_origin, run)
    if np.ptp(places[:, 2]) > 0.5:
        raise InputError(f"{path} holds a curve that does not lie in one frame.")
    # Slicer names a file after its one node, whose points may keep the labels of an older name.
    names = [stem_of(path), markup.name][:: 1 if markup.alone else -1]
    if own := [name for name in names if name in pictures]:
        frame = pictures.index(own[0])
    elif named := re.search(r"frame[ _-]*(\d+)", " ".join(names), re.IGNORECASE):
        frame = int(named[1])
    pixels = places[:, :2]
    widest_gap = np.hypot(*np.diff(pixels, axis=0).T).max(initial=0)
    if markup.type == "Curve" and _SPARSE_PX < widest_gap < 2 * max(layout.size):
        pixels = Curve(pixels).spline(2.0).points
    return round(places[0, 2]) if frame is None else frame, pixels


def slicer_spacings(run: Run | Layout) -> list[Array]:
    """The steps between columns, rows and frames for each way in which Slicer loads the run."""
    ways = run.images.slicer_spacings if isinstance(run, Run) else [run.slicer_spacing]
    plain = [(1.0, 1.0, 1.0)] if tuple(ways[0]) == PLUS_IN_SLICER else []
    return [np.array(way) for way in (*ways, *plain)]


def _spacing_drawn_at(path: Path, points_mm: Array, run: Run | Layout) -> Array:
    """The usual spacing that puts the points in the image, unless there is a sign of another.

    A segmentation beside the file records how the image was loaded, and whole numbers are pixels.
    """
    ways, size = slicer_spacings(run), np.array(run.size)
    fitting = [w for w in ways if (np.abs(points_mm[:, :2] / w[:2] - size / 2) < 0.55 * size).all()]
    if len({tuple(way[:2]) for way in fitting}) > 1:
        signs = [np.ones(2)] if not (points_mm % 1).any() else []
        for file in path.parent.glob("*.seg.nrrd"):
            with suppress(InputError):
                signs.insert(0, np.diag(read_header(file).world_from_voxel())[:2])
        fitting = [w for sign in signs for w in fitting if np.allclose(w[:2], sign)] or fitting
    return (fitting or ways)[0]


def curve_markups_text(
    curves: Iterable[tuple[int, Curve | None]], layout: Layout, *, on_slices: bool = False
) -> Iterator[str]:
    """A file with a curve for each frame, named after it. Only the first is shown at first.

    The curves lie in the one slice of a sequence or, ``on_slices``, each in its frame of a volume.
    """
    yield f'{{"@schema": "{_SCHEMA}", "markups": ['
    first = True
    for frame, curve in curves:
        if curve is None:
            yield ""
            continue
        dense = curve if np.diff(curve.arc).max() < _SPARSE_PX - 1 else curve.resampled(4.0)
        positions = dense.points * layout.slicer_spacing[:2] + layout.slicer_origin[:2]
        z = layout.slicer_origin[2] + (frame * layout.slicer_spacing[2] if on_slices else 0)
        points = format_rows(f'{{"position": [%.4f, %.4f, {z:.8g}]}}', ", ", positions)
        markup = {
            "type": "Curve",
            "name": f"wire frame {frame}",
            "labelFormat": f"wire frame {frame}-%d",  # Slicer saves this, but not the name.
            "coordinateSystem": "LPS",
            "locked": True,
            "display": {"visibility": first, "glyphScale": 0.5, "textScale": 0},
        }
        yield f'{"" if first else ","}\n{json.dumps(markup)[:-1]}, "controlPoints": [{points}]}}'
        first = False
    yield "\n]}\n"
