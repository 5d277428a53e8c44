"""One frame of a tracked liver, as the report and the live page show it."""

from functools import partial

from intraop.geometry import Array, Frame, LiverEstimate
from intraop.geometry.transforms import apply
from intraop.liver import Anatomy
from intraop.report.marks import Layer, Mark, Shot, mark, millimetres, pointer
from intraop.report.pictures import data_url
from intraop.report.slices import Slice, Slicer

_CT_SIDE = 192
_MOST_OUTLINES, _MOST_TARGETS = 60, 20
_MOST_NOTES = 4


class LiverView:
    """Makes shots of the ultrasound, the CT in its plane and, given ``start``, the CT unmoved."""

    def __init__(self, anatomy: Anatomy, start: Array | None = None) -> None:
        self._slicer, self._start = Slicer(anatomy), start

    def shot(
        self, frame: Frame, picture: Array, estimate: LiverEstimate, most_bytes: int = 2**20
    ) -> Shot:
        """``picture`` is the frame's image as it may be shown."""
        size, pose = frame.image.shape[::-1], frame.reference_from_image
        images: list[str | None] = [data_url(picture, most_bytes * 6 // 10), None, None]
        outlines: list[Mark] = []
        views: list[tuple[int, Layer, Array | None]] = [
            (2, "other", self._start),
            (1, "result", estimate.ct_from_reference),
        ]
        for pane, layer, ct_from_reference in views:
            if ct_from_reference is not None and pose is not None:
                plane = Slice(partial(apply, ct_from_reference @ pose), frame.image.shape, _CT_SIDE)
                grey, liver, vessels = self._slicer.cut(plane)
                images[pane] = data_url(grey, most_bytes * 15 // 100)
                loops = (liver + vessels)[:_MOST_OUTLINES]
                outlines += [mark(layer, loop, "loop", dashed=layer == "other") for loop in loops]
        targets = _targets(estimate, size)
        return {
            "frame": estimate.frame,
            "size": size,
            "images": images,
            "marks": [outlines + targets, [each | {"note": ""} for each in targets], []],
        }


def _targets(estimate: LiverEstimate, size: tuple[int, ...]) -> list[Mark]:
    """Each has its number and its colour. The first few also have their figures."""
    marks = []
    for number, target in enumerate(estimate.targets[:_MOST_TARGETS], start=1):
        if target.image_px is None or target.plane_distance_mm is None:
            continue
        off_plane, error = (
            millimetres(abs(target.plane_distance_mm)),
            millimetres(target.error_mm, 1),
        )
        note = f"Target {number}: {off_plane} off plane, ±{error}" * (number <= _MOST_NOTES)
        style = {"label": str(number), "note": note, "target": number}
        marks.append(pointer("target", target.image_px, size, "cross", **style))
    return marks
