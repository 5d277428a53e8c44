"""Finds where a wire runs into the dark of a collimator.

The beam weakens toward a blade over many pixels, which the network's input hardly shows. There a
wire fades before it reaches the edge, or seems to go on along the rim.
"""

import numpy as np

from intraop.geometry import Curve
from intraop.wire.maps import Evidence, to_cells
from intraop.wire.preprocess import sample

_BEHIND, _AHEAD = 40, 44  # pixels that are looked at, from the curve's end
_TRIMMED, _ADDED = 28, 24  # the most by which the end is moved
_STRIP = np.arange(-_BEHIND, _AHEAD, 2.0)
_DARK, _CLEAR_TIP = 0.5, 0.45


def field_edge(curve: Curve, evidence: Evidence) -> float | None:
    """How far beyond the curve's last point the field ends, if that is near; negative if before."""
    if curve.length < 2 * _BEHIND:
        return None
    along = curve.at(curve.length + np.r_[np.minimum(_STRIP, 0), -_TRIMMED]) @ [1, 1j]
    heading = np.exp(1j * np.angle(along[-2] - along[-1]))
    places = (along[:-1] + heading * np.maximum(_STRIP, 0))[:, None] + 1j * heading * np.arange(
        -9, 10, 3
    )
    rows, columns = evidence.image.shape
    points = np.stack([places.real.clip(0, columns - 1), places.imag.clip(0, rows - 1)], axis=-1)
    profile = sample(evidence.image, points).mean(axis=1) - evidence.black
    lit, dark = profile[:8].mean(), profile[-5:].mean()
    edge = float(_STRIP[np.argmax(np.cumsum(profile - 0.62 * lit - 0.38 * dark))] + 1)
    return edge if dark < _DARK * lit and -_TRIMMED < edge < _ADDED else None


def to_field_edge(curve: Curve, evidence: Evidence) -> Curve:
    """The curve with each end that shows no clear tip moved to any edge of the field nearby."""
    for tips in evidence.wire_tip, evidence.catheter_tip:
        clear = sample(tips, to_cells(curve.points[-1:]))[0] > _CLEAR_TIP
        edge = None if clear else field_edge(curve, evidence)
        if edge is not None and edge < 0:
            curve = Curve(curve.points[curve.arc <= curve.length + edge])
        elif edge is not None:
            step = curve.points[-1] - curve.at(curve.length - 12)
            curve = Curve(
                np.vstack([curve.points, curve.points[-1] + edge * step / (np.hypot(*step) + 1e-9)])
            )
        curve = curve.reversed()
    return curve
