"""The default search for a sweep: every shift at thousands of rotations, then refinement."""

from dataclasses import replace
from functools import cache

import numpy as np

from intraop.geometry import Array, Device
from intraop.geometry.transforms import apply, rigid
from intraop.liver.anatomy import Anatomy
from intraop.liver.evidence import Evidence
from intraop.liver.match import Match, apart_mm, best_match, finalists, least_sure, wrong_scale
from intraop.liver.refine import NARROW, WIDE, Fits, Prior, as_it_is, refine
from intraop.liver.shifts import ShiftSearch, shift_search

ROTATIONS = 14000
"""Over all of SO(3), which leaves none farther than about 8° from one of them."""

_GROUPS = (20, 0, 4, 3)
_CANDIDATES, _FINALISTS = 600, 40
_RIVAL_MM = 16.0
_WHOLE = (6000, 1500, 20000)
_USUAL_BEAM = np.array([0.6, 0.75, 0.28])
_ANY_POSE = np.diag(np.square([0.3, 0.3, 0.3, 30.0, 30.0, 30.0]))


def search(
    anatomy: Anatomy, evidence: Evidence, guess: Array | None, device: Device
) -> tuple[Match, Array]:
    """The best match, and the coarse poses that it was refined from.

    It looks where the beam enters from the front or the right, and if nothing is clear, anywhere.
    """
    evidence = evidence.thinned(*_WHOLE)
    shifts, turns = shift_search(anatomy, 4.0, device), _rotations()
    usual = turns @ evidence.beam @ _USUAL_BEAM > 0.1
    poses = _rough(shifts, evidence, turns[usual])
    match = _best_near(anatomy, evidence, poses, guess)
    if confidence(match) < 0.9:
        poses = np.concatenate([poses, _rough(shifts, evidence, turns[~usual])])
        match = _best_near(anatomy, evidence, poses, guess)
    return replace(match, wrong_scale=wrong_scale(anatomy, evidence, match.pose)), poses


def confidence(match: Match) -> float:
    """From 0 to 1, and above one half when the match is good and no rival comes near it."""
    if match.wrong_scale:
        return 0.0
    return least_sure((match.lead - 1.5) / 0.15, (match.correlation - 0.25) / 0.05)


def _rough(shifts: ShiftSearch, evidence: Evidence, turns: Array) -> Array:
    places, score = shifts.best(evidence, turns, _GROUPS)
    best = np.argsort(-score, kind="stable")[:_CANDIDATES]
    poses = np.tile(np.eye(4), (len(best), 1, 1))
    poses[:, :3, :3] = turns[best]
    poses[:, :3, 3] = places[best] - turns[best] @ evidence.centre
    return poses


def _best_near(anatomy: Anatomy, evidence: Evidence, poses: Array, guess: Array | None) -> Match:
    """The best of these poses, and of a cloud around ``guess``, after refinement."""
    if guess is not None:
        rng, centre = np.random.default_rng(0), apply(guess, evidence.centre)
        jolts = rng.normal(0, [0.12] * 3 + [6] * 3, (300, 6)) * np.linspace(0, 1.3, 300)[:, None]
        poses = np.concatenate([poses, [rigid(j[:3], j[3:], centre) @ guess for j in jolts]])
    sample = evidence.thinned(400, 100, 1200)
    fits = _refined(anatomy, sample, poses, WIDE)
    poses = fits.poses[finalists(anatomy, sample, fits, _FINALISTS, _RIVAL_MM / 3)]
    sample = evidence.thinned(1500, 300, 1)
    fits = _refined(anatomy, sample, poses, np.r_[WIDE[2:], NARROW])
    return best_match(
        anatomy, evidence, _refined(anatomy, evidence, fits.poses, NARROW[3:]), _RIVAL_MM
    )


def measured(anatomy: Anatomy, evidence: Evidence, pose: Array, best: Match) -> Match:
    """The measures of a pose found by other means. It leads only if it is the ``best`` one."""
    evidence = evidence.thinned(*_WHOLE)
    fits = as_it_is(anatomy, evidence, pose, np.zeros(6), _any_pose(evidence))
    agreed = apart_mm(evidence, pose, best.pose) < 4
    return replace(
        best_match(anatomy, evidence, fits),
        lead=best.lead if agreed else 0.0,
        wrong_scale=best.wrong_scale,
    )


def _refined(anatomy: Anatomy, evidence: Evidence, poses: Array, rounds: Array) -> Fits:
    return refine(anatomy, evidence, poses, np.zeros((len(poses), 6)), _any_pose(evidence), rounds)


def _any_pose(evidence: Evidence) -> Prior:
    return Prior(evidence.centre, np.zeros(6), _ANY_POSE)


@cache
def _rotations() -> Array:
    """Evenly spread rotation matrices: Alexa's super-Fibonacci spiral (CVPR 2022)."""
    from scipy.spatial.transform import Rotation  # Slow to import.

    step = np.arange(ROTATIONS) + 0.5
    inner, outer = np.sqrt(step / ROTATIONS), np.sqrt(1 - step / ROTATIONS)
    a, b = 2 * np.pi * step / np.sqrt(2), 2 * np.pi * step / 1.533751168755204
    quaternions = [inner * np.sin(a), inner * np.cos(a), outer * np.sin(b), outer * np.cos(b)]
    return Rotation.from_quat(np.column_stack(quaternions)).as_matrix()
