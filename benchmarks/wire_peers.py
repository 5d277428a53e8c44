"""Two ways to follow a wire with stock libraries, which the benchmarks run beside ours."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from intraop.geometry import Array, Curve, Frame

_STEP_PX = 4


def optical_flow(frames: Iterable[Frame], first: Curve) -> Iterator[Curve]:
    """OpenCV's pyramidal Lucas-Kanade flow of a point every 4 px. Frames must be 8-bit."""
    points, before = first.resampled(_STEP_PX).points, None
    for frame in frames:
        if before is not None:
            points = _flowed(before, frame.image, points)
        before = frame.image
        yield Curve(points)


def active_contour(frames: Iterable[Frame], first: Curve) -> Iterator[Curve]:
    """That flow, then scikit-image's ``sato`` at one scale and 200 steps of ``active_contour``."""
    from skimage import filters, segmentation

    curve, before = first, None
    for frame in frames:
        if before is not None:
            # A contour that has gone astray grows without end, and its cost with it.
            step = _STEP_PX * max(curve.length / (2 * first.length), 1)
            points = _flowed(before, frame.image, curve.resampled(step).points)
            ridges = filters.sato(frame.image.astype(float), sigmas=[1.5])
            snake = segmentation.active_contour(
                ridges / max(ridges.max(), 1e-9),
                points[:, ::-1],
                alpha=0.001,
                beta=1.0,
                w_line=1,
                w_edge=0,
                gamma=0.1,
                max_num_iter=200,
                convergence=0,
                boundary_condition="free",
            )
            curve = Curve(snake.clip(0, np.array(ridges.shape) - 1)[:, ::-1])
        before = frame.image
        yield curve


def _flowed(before: Array, after: Array, points: Array) -> Array:
    start = points.astype(np.float32)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, start, None, winSize=(21, 21))
    return np.where(found, moved, start)
