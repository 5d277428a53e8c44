"""Training labels for a run, from masks, Slicer markups or CVAT."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array, Curve
from intraop.geometry.transforms import translation
from intraop.io.annotations.curves import read_wire_labels
from intraop.io.annotations.cvat import read_cvat
from intraop.io.annotations.datasets import label_pictures
from intraop.io.annotations.markups import is_markups, place_markup, read_markups, slicer_spacings
from intraop.io.images.pictures import read_label_picture
from intraop.io.run import Run
from intraop.io.segment import Segment
from intraop.io.sources import Format, format_of, stem_of
from intraop.io.volumes.names import role_of
from intraop.io.volumes.segments import list_segments

LIVER, VESSEL, BOUNDARY, IGNORE = 1, 2, 3, 255
_CLASS_FOLDERS = {"liver": LIVER, "vessels": VESSEL, "boundary": BOUNDARY, "ignore": IGNORE}

Drawing = Callable[[], Array]
"""Makes a frame's mask when called, so that a data set is never in memory as a whole."""


def read_wire_truth(paths: tuple[Path, ...], run: Run) -> dict[int, Curve | None]:
    """The wire in each labelled frame; ``None`` where the label says that there is none."""
    curves: dict[int, Curve | None] = {}
    for path in paths:
        found = format_of(path)
        if found in (Format.FOLDER, Format.PICTURE):
            for frame, file in label_pictures(path, run.stems).items():
                curves[frame] = _centreline(file, _sized(file, run[frame].image) > 0)
        elif found in (Format.METAIMAGE_NRRD, Format.NIFTI):
            segments = list_segments(path)
            for segment in [each for each in segments if "wire" in each.name.lower()] or segments:
                for frame, draw in _planes(path, segment, run):
                    curves[frame] = _centreline(path, draw())
        else:
            curves |= read_wire_labels(path, run)
    return curves


def read_liver_truth(paths: tuple[Path, ...], run: Run) -> Iterator[tuple[Array, Array]]:
    """The image and label map of each labelled frame: 0 other, `LIVER`, and so on."""
    maps: dict[int, Path] = {}
    parts: dict[int, list[tuple[int, Drawing]]] = defaultdict(list)
    for path in paths:
        if format_of(path) in (Format.FOLDER, Format.PICTURE):
            maps |= label_pictures(path, run.stems)
        for frame, value, draw in _parts(path, run):
            if not 0 <= frame < len(run):
                raise InputError(f"{path} labels frame {frame}; the run has 0 to {len(run) - 1}.")
            parts[frame].append((value, draw))
    for frame in sorted({*maps, *parts}):
        image = run[frame].image
        labels = np.zeros(image.shape, np.int32)
        if frame in maps:
            labels = _sized(maps[frame], image)
            if not np.isin(labels, (0, LIVER, VESSEL, BOUNDARY, IGNORE)).all():
                raise InputError(
                    f"{maps[frame]} holds other values than 0 other, 1 liver, 2 vessel, "
                    "3 boundary and 255 ignore."
                )
        for value, draw in sorted(parts[frame], key=lambda part: part[0]):
            labels[draw()] = value
        yield image, labels


def _parts(path: Path, run: Run) -> Iterator[tuple[int, int, Drawing]]:
    """Each mask or outline in a source, with its frame and class."""
    found = format_of(path)

    def outline(frame: int, pixels: Array) -> Array:
        canvas = np.zeros(run[frame].image.shape, np.uint8)
        return cv2.fillPoly(canvas, [np.rint(pixels * 16).astype(np.int32)], (1,), shift=4) > 0

    def picture(frame: int, file: Path) -> Array:
        return _sized(file, run[frame].image) > 0

    if found is Format.FOLDER:
        for name, value in _CLASS_FOLDERS.items():
            files = label_pictures(path / name, run.stems) if (path / name).is_dir() else {}
            yield from ((n, value, partial(picture, n, file)) for n, file in files.items())
    elif found is Format.XML:
        for shape in read_cvat(
            path, "polygon", None if run.images.mixed_sizes else run.size, run.names
        ):
            if shape.pixels is not None:
                drawing = partial(outline, shape.frame, shape.pixels)
                yield shape.frame, _class(path, shape.label), drawing
    elif found is Format.JSON and is_markups(path):
        for markup in read_markups(path):
            if markup.type == "ClosedCurve":
                frame, pixels = place_markup(path, markup, run, None)
                yield (
                    frame,
                    _class(path, markup.name, stem_of(path)),
                    partial(outline, frame, pixels),
                )
    elif found in (Format.METAIMAGE_NRRD, Format.NIFTI):
        for segment in list_segments(path):
            value = _class(path, segment.name, segment.term) if segment.name else segment.value or 0
            if value not in _CLASS_FOLDERS.values():
                raise InputError(f"{path} has a segment without a name that says what it is.")
            yield from ((frame, value, draw) for frame, draw in _planes(path, segment, run))
    elif found is not Format.PICTURE:
        raise InputError(f"{path} is {found}; labels are masks, Slicer markups or CVAT XML.")


def _class(path: Path, *names: str) -> int:
    """By the first of a label's names that tells."""
    for name in names:
        for words, value in ((("ignore", "unsure"), IGNORE), (("boundary", "surface"), BOUNDARY)):
            if any(word in name.lower() for word in words):
                return value
        if role := role_of(name):
            return VESSEL if role == "vessels" else LIVER
    raise InputError(f"{path} has the label {names[0]!r}, not liver, vessel, boundary or ignore.")


def _sized(path: Path, image: Array) -> Array:
    labels = read_label_picture(path)
    if labels.shape != image.shape:
        sizes = ("{1}×{0}".format(*each.shape) for each in (labels, image))
        raise InputError("{} is {}, but its image is {}.".format(path, *sizes))
    return labels


def _planes(path: Path, segment: Segment, run: Run) -> Iterator[tuple[int, Drawing]]:
    """The frames of a segment painted on the run as Slicer loads it, as one volume."""
    mask = segment.load().cropped(0)
    placed = translation(np.negative(run.layout.slicer_origin)) @ mask.world_from_voxel
    ways = [placed[:3] / spacing[:, None] for spacing in slicer_spacings(run)]
    # A single slice has any thickness.
    axes = 3 if len(mask.array) > 1 or placed[2, 3] else 2
    fitting = [way for way in ways if np.allclose(way[:, :axes], np.eye(3, axes), atol=1e-3)]
    pixel_from_voxel = (fitting or ways)[0]
    x, y, first = np.rint(pixel_from_voxel[:, 3]).astype(int)
    depth, height, width = mask.array.shape
    inside = min(x, y, first) >= 0 and x + width <= run.size[0] and y + height <= run.size[1]
    if mask.array.any() and not (fitting and inside and first + depth <= len(run)):
        raise InputError(f"{path} does not lie on the pixels of {run.path}.")
    margins = (y, run.size[1] - y - height), (x, run.size[0] - x - width)
    for frame, plane in enumerate(mask.array, first):
        if plane.any():
            yield frame, partial(np.pad, plane, margins)


def _centreline(path: Path, mask: Array) -> Curve | None:
    """The way through a thin mask between its two farthest pixels, along its middle."""
    from scipy.ndimage import gaussian_filter1d
    from scipy.sparse import csgraph
    from scipy.spatial import KDTree

    pixels = np.argwhere(mask)[:, ::-1].astype(float)
    if len(pixels) < 2:
        return None
    if mask.mean() > 0.1:
        raise InputError(f"{path} marks {mask.mean():.0%} of the image, too much for a wire.")
    tree = KDTree(pixels)
    steps = tree.sparse_distance_matrix(tree, 2.9, output_type="coo_matrix").tocsr()
    start, before = len(pixels) // 2, np.empty(0, int)
    for _ in range(2):
        distances, before = csgraph.dijkstra(steps, indices=start, return_predecessors=True)
        start = int(np.where(np.isfinite(distances), distances, -1).argmax())
    way = [start]
    while before[way[-1]] >= 0:
        way.append(before[way[-1]])
    if len(way) < 5 or (KDTree(pixels[way]).query(pixels)[0] > 8).mean() > 0.05:
        raise InputError(
            f"{path} marks a wire that is broken, forked or looped; draw it as a curve."
        )
    middles = [pixels[near].mean(axis=0) for near in tree.query_ball_point(pixels[way], 5)]
    line = gaussian_filter1d(np.array(middles), 1, axis=0, mode="nearest")
    # Averaging pulls the ends in, so each goes back out along its tangent.
    for end, inner in ((0, 3), (-1, -4)):
        along = line[end] - line[inner]
        along /= np.hypot(*along) + 1e-9
        line[end] += along * max((pixels[way[end]] - line[end]) @ along - 1, 0)
    return Curve(line)
