"""Carries a wire that leaves the field right up to the field's edge."""

import numpy as np

from intraop.geometry import Curve
from intraop.wire.maps import Evidence, to_cells
from intraop.wire.preprocess import sample

_BEHIND, _AHEAD, _BEYOND = 14, 36, 10
_STRIP = np.arange(-_BEHIND, _AHEAD + _BEYOND)[:, None] + 1j * np.arange(-6, 7)
_CLEAR_TIP = 0.45


def to_field_edge(curve: Curve, evidence: Evidence) -> Curve:
    """Extend a distal end that shows no clear tip and points into the dark just ahead.

    The beam weakens toward a collimator's edge, so a wire fades before it gets there.
    """
    if sample(evidence.wire_tip, to_cells(curve.points[-1:]))[0] > _CLEAR_TIP:
        return curve
    behind, end = curve.at([curve.length - 10, curve.length]) @ [1, 1j]
    turned = end + _STRIP * np.exp(1j * np.angle(end - behind))
    places = np.stack([turned.real, turned.imag], axis=-1)
    profile = np.maximum(sample(evidence.image, places) - float(evidence.image.min()), 0).mean(
        axis=1
    )
    lit, dark = profile[:_BEHIND].mean(), profile[-_BEYOND:].mean()
    edge = np.argmax(np.cumsum(profile - (lit + dark) / 2))
    if dark < 0.6 * lit and _BEHIND + 1 < edge < _BEHIND + _AHEAD:
        return Curve(np.vstack([curve.points, places[edge, _STRIP.shape[1] // 2]]))
    return curve
