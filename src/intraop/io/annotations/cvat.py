"""CVAT XML 1.1. Its coordinates start at a pixel's corner; ours at its centre."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array, Curve
from intraop.io.run import Run
from intraop.io.sources import natural_order, read_xml, reading
from intraop.io.tables import format_rows


@dataclass(frozen=True, eq=False)
class Shape:
    """A polyline or polygon that a person drew. ``pixels`` is ``None`` where it is ``outside``."""

    frame: int
    label: str
    pixels: Array | None


def read_cvat(
    path: Path, tag: str, size: tuple[int, int] | None, names: list[str] | None
) -> list[Shape]:
    """The shapes with this ``tag`` on key frames, for a run of ``size`` with these pictures."""
    root = read_xml(path)
    if root.tag != "annotations":
        raise InputError(f"{path} is not CVAT XML 1.1: it has no <annotations>.")
    shapes = []
    with reading(path, "CVAT XML"):
        images = root.findall("image")
        for image, frame in zip(images, _frames(images, names), strict=True):
            drawn = image.findall(tag)
            if drawn and frame is None:
                raise InputError(f"{path} labels {image.get('name')}, which is not in the run.")
            if drawn:
                _check_size(path, image.get("width"), image.get("height"), size)
            shapes += [Shape(frame or 0, each.get("label", ""), _pixels(each)) for each in drawn]
        stated = [root.findtext(f"meta//original_size/{side}") for side in ("width", "height")]
        _check_size(path, stated[0], stated[1], size)
        # A task made from pictures, and not from a video, counts them in lexical order.
        pictures = names if names and root.findtext("meta//mode") == "annotation" else []
        lexical = sorted(range(len(pictures)), key=pictures.__getitem__)
        for track in root.findall("track"):
            for each in track.findall(tag):
                if each.get("keyframe", "1") == "1":
                    frame = int(each.attrib["frame"])
                    frame = lexical[frame] if 0 <= frame < len(lexical) else frame
                    pixels = None if each.get("outside") == "1" else _pixels(each)
                    shapes.append(Shape(frame, track.get("label", ""), pixels))
    return shapes


def cvat_text(curves: Iterable[tuple[int, Curve | None]], run: Run) -> Iterator[str]:
    """A file with one track, ``outside`` where there is no curve.

    CVAT would put pictures named 1, 2, 10 in another order, so those are labelled by name.
    """
    width, height = run.size
    names = run.names if run.names and run.names != sorted(run.names) else None
    yield (
        '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n'
        f"<meta><task><size>{len(run)}</size>"
        f"<mode>{'annotation' if names else 'interpolation'}</mode>"
        "<labels><label><name>wire</name><type>polyline</type></label></labels>"
        f"<original_size><width>{width}</width><height>{height}</height></original_size>"
        "</task></meta>\n" + ("" if names else '<track id="0" label="wire" source="auto">\n')
    )
    ids = {name: place for place, name in enumerate(sorted(names or []))}
    points = "0.00,0.00;1.00,1.00"  # A shape that is outside still needs some.
    for frame, curve in curves:
        if curve is not None:
            points = format_rows("%.2f,%.2f", ";", curve.points + 0.5)
        shape = f'occluded="0" z_order="0" points="{points}"/>'
        if names:
            yield (
                f'<image id="{ids[names[frame]]}" name="{escape(names[frame])}" '
                f'width="{width}" height="{height}">'
                + ("" if curve is None else f'<polyline label="wire" source="auto" {shape}')
                + "</image>\n"
            )
        else:
            yield f'<polyline frame="{frame}" keyframe="1" outside="{int(curve is None)}" {shape}\n'
    yield ("" if names else "</track>\n") + "</annotations>\n"


def _frames(images: list[Element], names: list[str] | None) -> list[int | None]:
    """Each image's frame: by name if any is one of the run's, else by the names' natural order."""
    stems = [Path(image.attrib["name"].replace("\\", "/")).stem.casefold() for image in images]
    known = {Path(name).stem.casefold(): index for index, name in enumerate(names or [])}
    numbered = all(
        stem == f"frame_{int(i.attrib['id']):06d}" for stem, i in zip(stems, images, strict=True)
    )
    if known and (not numbered or all(stem in known for stem in stems)):
        return [known.get(stem) for stem in stems]
    ids = sorted(int(image.attrib["id"]) for image in images)
    frames = dict(zip(sorted(stems, key=natural_order), ids, strict=True))
    return [frames[stem] for stem in stems]


def _pixels(shape: Element) -> Array:
    pairs = [pair.split(",") for pair in shape.attrib["points"].strip("; ").split(";")]
    return np.array(pairs, dtype=float).reshape(len(pairs), 2) - 0.5


def _check_size(
    path: Path, width: str | None, height: str | None, size: tuple[int, int] | None
) -> None:
    if size and width and height and (int(width), int(height)) != size:
        raise InputError(
            f"{path} was drawn on images of {width}×{height}; the run's are {size[0]}×{size[1]}."
        )
