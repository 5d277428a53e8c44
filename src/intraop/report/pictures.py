"""Images made fit to look at."""

import base64
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from intraop.geometry import Array


class Window:
    """Maps a run's grey values to 0..255, the same way in every frame."""

    def __init__(self, images: Sequence[Array]) -> None:
        values = np.concatenate([image[::4, ::4].ravel() for image in images]).astype(np.float32)
        values = values[np.isfinite(values)]
        low, high = np.percentile(values, (0.1, 99.9)) if values.size else (0, 0)
        self._gain = 255 / (high - low) if high > low else 1.0
        self._offset = -low * self._gain if high > low else 0.0

    def __call__(self, image: Array) -> Array:
        image = _for_opencv(image)
        return cv2.addWeighted(image, self._gain, image, 0, self._offset, dtype=cv2.CV_8U)


def spread(count: int, most: int) -> list[int]:
    """At most ``most`` indices below ``count``, evenly spread from first to last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def shrink(image: Array, longest_side: int) -> Array:
    """Whole blocks of pixels are averaged first, which is far faster than parts of pixels."""
    ratio = max(image.shape[:2]) / longest_side
    if ratio <= 1:
        return image
    size = [max(round(side / ratio), 1) for side in image.shape[1::-1]]
    block = min(int(ratio), *image.shape[:2])
    image = cv2.resize(
        _for_opencv(image), None, fx=1 / block, fy=1 / block, interpolation=cv2.INTER_AREA
    )
    return cv2.resize(image, size)


def data_url(image: Array, most_bytes: int = 2**20) -> str:
    """A grey or RGB picture for a page: as good a JPEG as fits."""
    if image.ndim == 3:
        image = image[..., ::-1]
    while True:
        for quality in (80, 55):
            jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
            if jpeg.size * 4 / 3 <= most_bytes:
                return "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()
        image = shrink(image, max(image.shape[:2]) * 3 // 4)


def css_colour(rgb: ArrayLike) -> str:
    return "#" + np.asarray(rgb, np.uint8).tobytes().hex()


def _for_opencv(image: Array) -> Array:
    return image if image.dtype in (np.uint8, np.uint16) else image.astype(np.float32, copy=False)
