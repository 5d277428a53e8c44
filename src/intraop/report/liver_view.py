"""One frame of a tracked liver, as the report and the live page show it."""

from collections.abc import Sequence

from intraop.geometry import Array, Frame, LiverEstimate, Status
from intraop.geometry.transforms import apply
from intraop.liver import Anatomy
from intraop.report.marks import Mark, Shot, mark, millimetres, shot_of
from intraop.report.needle_view import guidance, needle_marks
from intraop.report.pictures import data_url
from intraop.report.slices import Slice, Slicer
from intraop.report.tumours import MOST_SHOWN, Tumour

_MOST_NOTES = 4


class LiverView:
    """Makes shots of the ultrasound, the CT in its plane and, given ``start``, the CT unmoved.

    ``tumours`` and ``names`` belong to the targets, in their order.
    """

    def __init__(
        self,
        anatomy: Anatomy,
        tumours: Sequence[Tumour] = (),
        start: Array | None = None,
        names: Sequence[str] = (),
    ) -> None:
        self._slicer, self._tumours, self._start = Slicer(anatomy), tumours, start
        self._radii_mm = [each.radius_mm for each in tumours]
        self._names = list(names)
        self.source = "Masks" if anatomy.ct is None else "CT"

    def shot(
        self, frame: Frame, picture: Array, estimate: LiverEstimate, most_bytes: int = 2**20
    ) -> Shot:
        """``picture`` is the frame's image as it may be shown."""
        shape, pose = frame.image.shape, estimate.image_pose(frame)
        images: list[str | None] = [data_url(picture, most_bytes * 6 // 10), None, None]
        outlines: list[Mark] = []
        guides = _targets(estimate, self._radii_mm, self._names)
        if pose is not None and self._start is not None:
            unmoved = self._start @ pose
            grey, loops = self._slicer.cut(Slice(lambda pixels: apply(unmoved, pixels), shape))
            images[2] = data_url(grey, most_bytes * 15 // 100)
            outlines += [mark("other", loop, "loop", dashed=True) for loop in loops]
        if pose is not None and estimate.ct_from_reference is not None:
            plane = Slice(lambda pixels: estimate.to_ct(apply(pose, pixels)), shape)
            grey, loops = self._slicer.cut(plane)
            images[1] = data_url(grey, most_bytes * 15 // 100)
            outlines += [mark("result", loop, "loop") for loop in loops]
            guides[:0] = self._tumour_marks(plane, len(estimate.targets))
        if pose is not None and estimate.needle and estimate.status is Status.OK:
            guides += needle_marks(estimate.needle, pose)
        return shot_of(frame, picture, estimate.frame) | {
            "guidance": guidance(estimate, self._radii_mm, self._names)
            if estimate.guided
            else None,
            "images": images,
            "marks": [outlines + guides, [_unnoted(each) for each in guides], []],
        }

    def _tumour_marks(self, plane: Slice, count: int) -> list[Mark]:
        return [
            mark("target", loop, "loop", target=number, dashed=is_margin)
            for number, tumour in enumerate(self._tumours[:count], start=1)
            for is_margin, loops in zip((False, True), tumour.outlines(plane), strict=True)
            for loop in loops
        ]


def _unnoted(each: Mark) -> Mark:
    return each | {"note": ""} if "note" in each else each


def _targets(estimate: LiverEstimate, radii_mm: list[float], names: list[str]) -> list[Mark]:
    """Each has its number and colour. The corner has any names, and the first few's figures."""
    marks = []
    for number, target in enumerate(estimate.targets[:MOST_SHOWN], start=1):
        if target.image_px is None or target.plane_distance_mm is None:
            continue
        off_plane, error = (
            millimetres(abs(target.plane_distance_mm)),
            millimetres(target.error_mm, 1),
        )
        name = "".join(f" ({each})" for each in names[number - 1 : number] if each)
        figures = f": {off_plane} off plane, ±{error}" * (number <= _MOST_NOTES)
        note = f"Target {number}{name}{figures}" if name or figures else ""
        style = {"label": str(number), "note": note, "target": number}
        # A cross would hide a tumour that is in the picture.
        cut = number <= len(radii_mm) and abs(target.plane_distance_mm) < radii_mm[number - 1]
        marks.append(mark("target", target.image_px, "dot" if cut else "cross", **style))
    return marks
