"""The liver's *motion*: a rotation vector about a pivot, then a shift in mm, in the CT's axes."""

import numpy as np
from numba import njit

from intraop.geometry import Array
from intraop.geometry.sampling import mapped

USUAL_WAY = np.array([0, 0, 0, 0, 0.3, 1.0])
_WAY_SPREAD = np.array([0.001, 0.001, 0.001, 0.15, 0.25, 0.0])
"""The motion for each millimetre that a breath moves the liver toward the head, and its spread."""
_SMOOTH_S = 1.0
_LEAST_SWING_MM = 0.5
_ASIDE = np.array([0.001, 0.001, 0.001, 1.0, 1.0, 1.0])
_JITTER = np.array([0.001, 0.001, 0.001, 0.35, 0.35, 0.35])
_ANYWHERE = np.array([0.3, 0.3, 0.3, 50.0, 50.0, 50.0])
_BY_TURN = np.array(
    [np.c_[np.cross(axis, np.eye(3)), np.zeros((3, 3))].ravel() for axis in np.eye(3)]
)
_BY_SHIFT = np.eye(3, 6, 3).ravel()


def motion_covariance(times_s: Array, motions: Array) -> Array:
    """The prior covariance of all the motions (n, 6), flattened, given their last estimate.

    The liver rests anywhere. It swings smoothly along one path, as far as it did in that estimate,
    and strays from the path a little. So a held breath and free breathing are one model.
    """
    swings = motions - motions.mean(axis=0)
    breath = swings[:, 5]
    swing_mm = np.hypot(breath.std(), _LEAST_SWING_MM)
    way = (breath @ swings + 100 * USUAL_WAY) / (breath @ breath + 100)
    apart = np.abs(times_s[:, None] - times_s) * 5**0.5 / _SMOOTH_S
    smooth = (1 + apart + apart**2 / 3) * np.exp(-apart)  # Matérn 5/2.
    smoothly = swing_mm**2 * np.outer(way, way) + np.diag((_ASIDE * (0.1 + 0.055 * swing_mm)) ** 2)
    in_time = [smooth, np.outer(breath, breath), np.eye(len(breath)), np.ones_like(smooth)]
    in_space = [smoothly, *(np.diag(each**2) for each in (_WAY_SPREAD, _JITTER, _ANYWHERE))]
    covariance = np.tensordot(np.array(in_time), np.array(in_space), (0, 0))
    return covariance.transpose(0, 2, 1, 3).reshape(motions.size, -1)


def motion_slopes(levers: Array) -> Array:
    """How a motion moves points that lie at these offsets from its pivot, (n, 3, 6)."""
    return (levers @ _BY_TURN + _BY_SHIFT).reshape(-1, 3, 6)


@njit(cache=True, nogil=True)
def move(base: Array, pivot: Array, motion: Array, pose: Array) -> None:
    """`moved`, in place."""
    centre = mapped(base, pivot[0], pivot[1], pivot[2])
    a, b, c = motion[0], motion[1], motion[2]
    angle = max(np.sqrt(a * a + b * b + c * c), 1e-9)
    sine, versine = np.sin(angle) / angle, 2 * (np.sin(angle / 2) / angle) ** 2
    for j in range(3):  # Rodrigues' formula, on each column.
        x, y, z = base[0, j], base[1, j], base[2, j]
        u, v, w = b * z - c * y, c * x - a * z, a * y - b * x
        pose[0, j] = x + sine * u + versine * (b * w - c * v)
        pose[1, j] = y + sine * v + versine * (c * u - a * w)
        pose[2, j] = z + sine * w + versine * (a * v - b * u)
    for i in range(3):
        turned = pose[i, 0] * pivot[0] + pose[i, 1] * pivot[1] + pose[i, 2] * pivot[2]
        pose[i, 3] = centre[i] + motion[3 + i] - turned


def moved(base: Array, pivot: Array, motion: Array) -> Array:
    """The pose ``base`` after a motion."""
    pose = base.copy()
    move(base, pivot, np.ascontiguousarray(motion), pose)
    return pose
