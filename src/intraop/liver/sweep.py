"""Registers a breath-hold sweep to the CT, with no starting pose."""

import os
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array, Device, Frame, Method, Registration, Volume
from intraop.geometry.transforms import apply, fit_rigid, rms_distance
from intraop.liver.anatomy import Anatomy
from intraop.liver.compounding import compound_vessels
from intraop.liver.features import Features
from intraop.liver.match import Match
from intraop.liver.scoring import sweep_confidence
from intraop.liver.search import SweepSearch, searches
from intraop.liver.segment import Segmenter
from intraop.liver.split_screen import AMBIGUOUS, SweptSides
from intraop.liver.stream import SweepCheck

_MAX_FRAMES = 400
"""A longer sweep is thinned evenly, so that memory and time stay flat."""
_LEAST_VESSEL_MM = 400.0


class Sweep:
    """Segments frames as they arrive, so that only the search is left when the sweep ends.

    Parameters
    ----------
    model, device
        As for `Segmenter`.

    Examples
    --------
    >>> from intraop.simulate.ultrasound import liver_case
    >>> exam = liver_case(1, frames=3, sweep_frames=40)
    >>> sweep = Sweep()
    >>> sweep.add(exam.sweep[0])
    >>> len(sweep)
    1
    """

    def __init__(self, model: str | os.PathLike[str] | None = None, device: Device = "cpu") -> None:
        self._segmenter = Segmenter(model, device)
        self._views: list[list[Features]] = []
        self.sides = SweptSides()
        self.check, self._every = SweepCheck(), 1

    def __len__(self) -> int:
        """The number of frames that were taken."""
        return self.check.count

    @property
    def parts(self) -> list[Features]:
        """What each kept frame shows. Of a dual view, it is the calibrated side."""
        side = self.sides.calibrated() or 0
        return [views[side] for views in self._views]

    def add(self, frame: Frame) -> None:
        """Skips a frame with no pose, with a repeated image or pose, or of another set-up."""
        pose = self.check.admit(frame)
        if pose is None:
            return
        if len(self) == 1:
            self._views, self._every, self.sides = [], 1, SweptSides()
        if (len(self) - 1) % self._every == 0:
            images = self.sides.images(frame.image, pose)
            self._views.append(
                [Features.of(self._segmenter.segment(each), pose) for each in images]
            )
        if len(self._views) > _MAX_FRAMES:
            self._views, self._every = self._views[::2], 2 * self._every

    def vessels(self) -> Volume:
        """The probability of vessel on a 2 mm grid in the reference frame."""
        return compound_vessels(self.parts)


def register_sweep(
    sweep: Sweep | Iterable[Frame],
    anatomy: Anatomy,
    *,
    method: Method = "default",
    landmarks: tuple[Array, Array] | None = None,
    model: str | os.PathLike[str] | None = None,
    device: Device = "cpu",
) -> Registration:
    """Find ``ct_from_reference`` for a sweep over the liver during one held breath.

    Parameters
    ----------
    sweep
        Tracked frames, or a `Sweep` that has been given them.
    anatomy
        The liver and its vessels in the CT.
    method
        ``"paper"`` is Wei et al.'s overlap of the vessels, by CMA-ES.
    landmarks
        Three or more points (n, 3) in the reference frame and the same in the CT (LPS), in mm.
        They add a start, which must then pass the same checks as any other.
    model, device
        As for `Segmenter`.

    Returns
    -------
    Registration
        With a 4×4 ``ct_from_reference``. A sweep that matches nothing is not ``ok``, and says why.

    Examples
    --------
    >>> from intraop.simulate.ultrasound import liver_case
    >>> exam = liver_case(1, frames=3, sweep_frames=40)
    >>> registration = register_sweep(exam.sweep, Anatomy(exam.liver, exam.vessels))
    >>> registration.ok
    True
    """
    search = searches(method).sweep
    guess = None if landmarks is None else _from_landmarks(*landmarks)
    if not isinstance(sweep, Sweep):
        frames, sweep = sweep, Sweep(model, device)
        for frame in frames:
            sweep.add(frame)
    if sweep.sides.calibrated() is None:
        return Registration(False, 0.0, None, AMBIGUOUS)
    registration = _placed(sweep.parts, search, anatomy, guess, device)
    if not registration.ok and sweep.check.left_out:
        reason = f"{registration.reason} Frames were left out: {sweep.check.left_out}"
        return replace(registration, reason=reason)
    return replace(registration, setup=sweep.check.setup)


def _placed(
    parts: list[Features],
    search: SweepSearch,
    anatomy: Anatomy,
    guess: Array | None,
    device: Device,
) -> Registration:
    if not parts:
        return Registration(False, 0.0, None, "No frame of the sweep has a valid pose.")
    features = Features.joined(parts)
    if not features.shows_liver or features.vessel_mm < _LEAST_VESSEL_MM:
        reason = "The sweep shows too few vessels. Sweep slowly across the large veins."
        return Registration(False, 0.0, None, reason)
    return judged(search(anatomy, parts, guess, device))


def judged(match: Match) -> Registration:
    """What a sweep's best match amounts to."""
    confidence = sweep_confidence(match)
    if confidence >= 0.5:
        return Registration(True, confidence, match.pose)
    reason = (
        "No place in the CT clearly matches the sweep. Check that both show the same patient and "
        "that the calibration fits the scanner's depth; then sweep more of the large veins in one "
        "held breath, or give landmarks."
    )
    return Registration(False, confidence, match.pose, reason)


def _from_landmarks(reference: Array, ct: Array) -> Array:
    reference, ct = np.asarray(reference, dtype=float), np.asarray(ct, dtype=float)
    if reference.shape != ct.shape or ct.shape[1:] != (3,) or len(ct) < 3:
        raise InputError("Landmarks need three or more pairs of (x, y, z) points.")
    if not np.isfinite([reference, ct]).all():
        raise InputError("Landmarks must be finite numbers.")
    if np.linalg.svd(ct - ct.mean(axis=0), compute_uv=False)[1] < 3:
        raise InputError("The landmarks lie on one line, which leaves the rotation open.")
    pose = fit_rigid(reference, ct)
    if (misfit := rms_distance(apply(pose, reference), ct)) > 20:
        raise InputError(f"The landmark pairs disagree by {misfit:.0f} mm. Check their order.")
    return pose
