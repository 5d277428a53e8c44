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
    ) -> None:
        rng = np.random.default_rng(seed)
        self._seed, self._size, self._background = seed, size, background
        self._scene = Scene(rng, conditions)
        self._detector = Detector.random(rng, conditions.varied)
        dip_over_noise = rng.uniform(*conditions.dip_over_noise)
        self._anatomy = Anatomy(rng) if background is None else None
        self._beam, self._mask = self._scene.field.masks()
        self._times = np.arange(frames) / conditions.fps
        zoom = size / SIDE
        self.truth: list[Curve | None] = [
            curve and Curve((curve.points + 0.5) * zoom - 0.5)
            for curve in map(self._scene.truth, self._times)
        ]
        self.breathing_px = zoom * np.array([self._scene.motion.breathing(t) for t in self._times])
        x, y = np.clip(self._scene.wire(0).points, 0, SIDE - 1).astype(int).T
        self._level = max(float(np.median(self._behind(0)[y, x])), 1.0)
        # Smaller pixels each catch fewer quanta.
        self._noise = self._level * self._scene.devices.dip / dip_over_noise * zoom

    @property
    def frames(self) -> Sequence[Frame]:
        return self

    def __len__(self) -> int:
        return len(self._times)

    def _frame(self, index: int) -> Frame:
        time_s = float(self._times[index])
        clean = self._behind(index) * self._scene.transmission(time_s) * self._beam
        rng = np.random.default_rng([self._seed, index])
        image = self._detector.expose(rng, self._sized(clean), self._level, self._noise)
        image *= self._sized(self._mask) if isinstance(self._mask, np.ndarray) else 1
        spacing = _FIELD_MM / self._size
        grey = np.clip(image + 0.5, 0, 255).astype(np.uint8)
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
) -> WireCase:
    """A run of ``size`` pixels square.

    ``background`` is a real run without a wire, in grey levels up to 255, which is played back
    and forth under the devices. Without one, the anatomy is generated.
    """
    return WireCase(seed, frames, conditions or Conditions(), background, size)
