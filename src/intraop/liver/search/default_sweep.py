"""The default search for a sweep: every shift at thousands of rotations, then refinement."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from intraop.geometry import Array, Device
from intraop.geometry.transforms import apply, rigid
from intraop.liver.anatomy import Anatomy
from intraop.liver.features import Features
from intraop.liver.match import Match
from intraop.liver.scoring import sweep_confidence
from intraop.liver.search.ranking import apart_mm, best_match, finalists, wrong_scale
from intraop.liver.search.refine import NARROW, WIDE, Fits, Prior, refine, unrefined
from intraop.liver.search.shifts import ShiftSearch, shift_search

ROTATIONS = 14000
"""Over all of SO(3), which leaves none farther than about 8° from one of them."""

_GROUPS = (20, 0, 4, 3)
_CANDIDATES, _FINALISTS = 600, 40
_RIVAL_MM = 16.0
_WHOLE = (6000, 1500, 20000)
_USUAL_BEAM = np.array([0.6, 0.75, 0.28])
_ANY_POSE = np.diag(np.square([0.3, 0.3, 0.3, 30.0, 30.0, 30.0]))


def search_sweep(
    anatomy: Anatomy, frames: Sequence[Features], guess: Array | None, device: Device
) -> Match:
    return search_rotations(anatomy, Features.joined(frames), guess, device)[0]


def search_rotations(
    anatomy: Anatomy, features: Features, guess: Array | None, device: Device
) -> tuple[Match, Array]:
    """The best match, and the coarse poses that it was refined from.

    It looks where the beam enters from the front or the right, and if nothing is clear, anywhere.
    """
    features = features.thinned(*_WHOLE)
    shifts, turns = shift_search(anatomy, 4.0, device), _rotations()
    usual = turns @ features.beam @ _USUAL_BEAM > 0.1
    poses = _rough(shifts, features, turns[usual])
    match = _best_near(anatomy, features, poses, guess)
    if sweep_confidence(match) < 0.9:
        poses = np.concatenate([poses, _rough(shifts, features, turns[~usual])])
        match = _best_near(anatomy, features, poses, guess)
    return replace(match, wrong_scale=wrong_scale(anatomy, features, match.pose)), poses


def _rough(shifts: ShiftSearch, features: Features, turns: Array) -> Array:
    places, score = shifts.best(features, turns, _GROUPS)
    best = np.argsort(-score, kind="stable")[:_CANDIDATES]
    poses = np.tile(np.eye(4), (len(best), 1, 1))
    poses[:, :3, :3] = turns[best]
    poses[:, :3, 3] = places[best] - turns[best] @ features.centre
    return poses


def _best_near(anatomy: Anatomy, features: Features, poses: Array, guess: Array | None) -> Match:
    """The best of these poses, and of a cloud around ``guess``, after refinement."""
    if guess is not None:
        rng, centre = np.random.default_rng(0), apply(guess, features.centre)
        jolts = rng.normal(0, [0.12] * 3 + [6] * 3, (300, 6)) * np.linspace(0, 1.3, 300)[:, None]
        poses = np.concatenate([poses, [rigid(j[:3], j[3:], centre) @ guess for j in jolts]])
    sample = features.thinned(400, 100, 1200)
    fits = _refined(anatomy, sample, poses, WIDE)
    poses = fits.poses[finalists(anatomy, sample, fits, _FINALISTS, _RIVAL_MM / 3)]
    sample = features.thinned(1500, 300, 1)
    fits = _refined(anatomy, sample, poses, np.r_[WIDE[2:], NARROW])
    return best_match(
        anatomy, features, _refined(anatomy, features, fits.poses, NARROW[3:]), _RIVAL_MM
    )


def measured(anatomy: Anatomy, features: Features, pose: Array, best: Match) -> Match:
    """The measures of a pose found by other means. It leads only if it is the ``best`` one."""
    features = features.thinned(*_WHOLE)
    fits = unrefined(anatomy, features, pose, np.zeros(6), _any_pose(features))
    agreed = apart_mm(features, pose, best.pose) < 4
    return replace(
        best_match(anatomy, features, fits),
        peak_ratio=best.peak_ratio if agreed else 0.0,
        wrong_scale=best.wrong_scale,
    )


def _refined(anatomy: Anatomy, features: Features, poses: Array, rounds: Array) -> Fits:
    return refine(anatomy, features, poses, np.zeros((len(poses), 6)), _any_pose(features), rounds)


def _any_pose(features: Features) -> Prior:
    return Prior(features.centre, np.zeros(6), _ANY_POSE)


@cache
def _rotations() -> Array:
    """Evenly spread rotation matrices: Alexa's super-Fibonacci spiral (CVPR 2022)."""
    from scipy.spatial.transform import Rotation  # Slow to import.

    step = np.arange(ROTATIONS) + 0.5
    inner, outer = np.sqrt(step / ROTATIONS), np.sqrt(1 - step / ROTATIONS)
    a, b = 2 * np.pi * step / np.sqrt(2), 2 * np.pi * step / 1.533751168755204
    quaternions = [inner * np.sin(a), inner * np.cos(a), outer * np.sin(b), outer * np.cos(b)]
    return Rotation.from_quat(np.column_stack(quaternions)).as_matrix()
