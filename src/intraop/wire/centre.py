"""Puts a curve on the middle of the wire, and its ends on the tips, to a fraction of a pixel."""

import cv2
import numpy as np
from scipy.linalg import solveh_banded

from intraop.geometry import Array, Curve
from intraop.wire.evidence import Evidence, to_cells
from intraop.wire.view import sample

_STEP = 2.0
_ACROSS = np.arange(-5, 5.1, 0.5)
_RIDGE_SIGMA = 1.4
_BELL = np.exp(-0.5 * (_ACROSS / _RIDGE_SIGMA) ** 2)
# First and second derivatives, across the curve, of the blurred image.
_SLOPE = _ACROSS / _RIDGE_SIGMA**2 * _BELL / _BELL.sum()
_BEND = (_ACROSS**2 / _RIDGE_SIGMA**2 - 1) / _RIDGE_SIGMA**2 * _BELL / _BELL.sum()
_BEND -= _BEND.mean()
P = dict(s1=10.0, s2=60.0, img=60.0, cap=3.0, rob=0.7)


def on_line(curve: Curve, evidence: Evidence) -> Curve:
    """The curve drawn to the network's centre line, from up to about three pixels away."""
    curve = _even(curve)
    offsets, weights = _to_centre_line(curve, evidence)
    return Curve(_smoothed(curve.points + offsets[:, None] * curve.normals(), weights, P["s1"]))


def centred(curve: Curve, evidence: Evidence) -> Curve:
    """The curve on the image's own ridge, where that is clear, and otherwise on the network's."""
    curve = _even(_on_tips(on_line(curve, evidence), evidence))
    seen, seen_weights = _to_centre_line(curve, evidence)
    strip = sample(evidence.contrast, _strip(curve))
    bend = cv2.blur((strip @ _BEND)[:, None], (1, 9))[:, 0].clip(1e-3)
    ridge = -(strip @ _SLOPE) / bend
    # A crossing or a vessel's wall pulls the image's ridge away from where the network has it.
    disagreement = cv2.blur((ridge.clip(-2, 2) - seen)[:, None], (1, 5))[:, 0]
    ridge_weights = np.minimum(P["img"] * bend**2, P["cap"]) * seen_weights
    ridge_weights /= 1 + (disagreement / P["rob"]) ** 4
    weights = seen_weights + ridge_weights
    offsets = (seen * seen_weights + ridge.clip(-2, 2) * ridge_weights) / weights
    return Curve(_smoothed(curve.points + offsets[:, None] * curve.normals(), weights, P["s2"]))


def _even(curve: Curve) -> Curve:
    return curve.resampled(min(_STEP, curve.length / 4))


def _strip(curve: Curve) -> Array:
    return curve.points[:, None] + _ACROSS[:, None] * curve.normals()[:, None]


def _to_centre_line(curve: Curve, evidence: Evidence) -> tuple[Array, Array]:
    """For each point: the offset along its normal, and how far to trust that."""
    profile = sample(evidence.line, to_cells(_strip(curve)))
    peak = (profile * np.exp(-0.5 * (_ACROSS / 3) ** 2)).argmax(axis=1)
    height = profile[np.arange(len(peak)), peak]
    top = np.maximum(profile - 0.4 * height[:, None], 0) * (
        abs(_ACROSS - _ACROSS[peak, None]) < 3.3
    )
    offsets = top @ _ACROSS / (top.sum(axis=1) + 1e-3)
    # A profile with no flanks runs along another line, and says nothing of this one.
    sharp = np.maximum(height - profile[:, [0, -1]].mean(axis=1), 0)
    return offsets * np.minimum(height / 0.1, 1), sharp**2 + 0.01


def _smoothed(points: Array, weights: Array, stiffness: float) -> Array:
    """Weighted least squares with a penalty on third differences, which leaves arcs unshrunk."""
    count, difference = len(points), np.array([1.0, -3, 3, -1])
    bands = np.zeros((4, count))
    for lag in range(4):
        products = difference[: 4 - lag] * difference[lag:]
        bands[lag, : count - lag] = stiffness * np.convolve(np.ones(count - 3), products)
    bands[0] += weights
    return solveh_banded(bands, points * weights[:, None], lower=True, check_finite=False)


def _on_tips(curve: Curve, evidence: Evidence) -> Curve:
    """Slide each end along the curve to the middle of the nearby peak in its map of tips."""
    along = np.arange(-5, 5.1, 0.5)
    for tips in evidence.wire_tip, evidence.catheter_tip:
        end, inward = curve.points[-1], curve.at(curve.length - 3)
        direction = (end - inward) / max(np.hypot(*(end - inward)), 1e-9)
        profile = sample(tips, to_cells(end + along[:, None] * direction))
        if profile.max() > 0.03 and curve.length > 20:
            top = np.maximum(profile - 0.4 * profile.max(), 0)
            slide = top @ along / top.sum()
            kept = curve.points[curve.arc < curve.length + slide - 0.5]
            curve = Curve(np.vstack([kept, end + slide * direction]))
        curve = curve.reversed()
    return curve
