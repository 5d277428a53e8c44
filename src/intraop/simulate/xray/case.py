"""A simulated run with its truth."""

from collections.abc import Sequence

import cv2
import numpy as np

from intraop.geometry import Array, Curve, Frame, LazyFrames
from intraop.simulate.xray.anatomy import Anatomy
from intraop.simulate.xray.detector import Detector
from intraop.simulate.xray.scene import Conditions, Scene
from intraop.simulate.xray.shapes import SIDE

_FIELD_MM = 128.0


class WireCase(LazyFrames):
    """A run whose 8-bit frames are drawn when asked for, the same every time.

    Attributes
    ----------
    truth
        The wire in each frame, from catheter tip to wire tip or to the edge of the field.
    tips_in_view
        For each frame, whether that curve starts at the catheter's tip and ends at the wire's.
    second_truth, second_tips_in_view
        The same for the second wire.
    breathing_px
        The shift ``(x, y)`` that breathing gives the wire in each frame.
    """

    def __init__(
        self,
        seed: int,
        frames: int,
        conditions: Conditions,
        background: Sequence[Array] | None,
        size: int,
        vessel: Array | None,
    ) -> None:
        rng = np.random.default_rng(seed)
        self._seed, self._size, self._background = seed, size, background
        self._scene = Scene(rng, conditions, vessel)
        self._detector = Detector.random(rng, conditions.varied)
        dip_over_noise = rng.uniform(*conditions.dip_over_noise)
        self._anatomy = Anatomy(rng, conditions.varied) if background is None else None
        self._times = np.arange(frames) / conditions.fps
        scene, zoom = self._scene, size / SIDE
        views = [scene.in_view(scene.ours, time_s) for time_s in self._times]
        self.truth = [self._zoomed(view[0] if conditions.wire else None) for view in views]
        self.tips_in_view = [view[1:] for view in views]
        views = [
            scene.in_view(scene.others[0], time_s) if scene.others else (None, False, False)
            for time_s in self._times
        ]
        self.second_truth = [self._zoomed(view[0]) for view in views]
        self.second_tips_in_view = [view[1:] for view in views]
        self.breathing_px = zoom * np.array([scene.motion.breathing(t) for t in self._times])
        x, y = np.clip(scene.ours.at(0).points, 0, SIDE - 1).astype(int).T
        behind = scene.image(self._behind(0), 0) if conditions.subtracted else self._behind(0)
        self._level = max(float(np.median(behind[y, x])), 1.0)
        dip = scene.devices.faintest
        if conditions.varied:
            dip *= min(scene.devices.width / 2.3, 1) / self._detector.loss
        # Smaller pixels each catch fewer quanta.
        self._noise = self._level * dip / dip_over_noise * zoom

    def markers(self, index: int) -> Array:
        """The centres ``[2, (x, y)]`` of the stent's markers in a frame, proximal first."""
        return np.array([points.mean(axis=0) for points in self._of_stent("markers", index)])

    def struts(self, index: int) -> list[Array]:
        """The centre line ``[n, (x, y)]`` of each of the stent's struts in a frame."""
        return self._of_stent("struts", index)

    def _of_stent(self, part: str, index: int) -> list[Array]:
        tubes = self._scene.ours.moved(getattr(self._scene.devices.stent, part), self._times[index])
        return [(tube.points + 0.5) * self._size / SIDE - 0.5 for tube in tubes]

    def _zoomed(self, curve: Curve | None) -> Curve | None:
        return curve and Curve((curve.points + 0.5) * self._size / SIDE - 0.5)

    @property
    def frames(self) -> Sequence[Frame]:
        return self

    def __len__(self) -> int:
        return len(self._times)

    def _frame(self, index: int) -> Frame:
        time_s = float(self._times[index])
        clean = self._scene.image(self._behind(index), time_s)
        rng = np.random.default_rng([self._seed, index])
        image = self._detector.expose(rng, self._sized(clean), self._level, self._noise)
        surround, mask = self._scene.field.surround, self._sized(self._scene.field.masks[1])
        grey = self._detector.store(surround + (image - surround) * mask, self._noise)
        spacing = _FIELD_MM / self._size
        return Frame(grey, index, time_s, (spacing, spacing))

    def _behind(self, index: int) -> Array:
        if self._anatomy is not None:
            return self._anatomy.image(self._scene.motion.breathing(self._times[index]))
        assert self._background is not None
        last = len(self._background) - 1
        image = self._background[last - abs(index % max(2 * last, 1) - last)]
        return cv2.resize(image.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)

    def _sized(self, image: Array) -> Array:
        return cv2.resize(image, (self._size, self._size))


def wire_case(
    seed: int,
    frames: int = 60,
    conditions: Conditions | None = None,
    *,
    background: Sequence[Array] | None = None,
    size: int = SIDE,
    vessel: Array | None = None,
) -> WireCase:
    """A run of ``size`` pixels square.

    ``background`` is a real run without a wire, in grey levels up to 255, which is played back
    and forth under the devices. Without one, the anatomy is generated. ``vessel`` is a path
    ``[n, (x, y)]`` at 512² for the wire to follow, such as one of `centre_lines`.
    """
    return WireCase(seed, frames, conditions or Conditions(), background, size, vessel)
