"""Follows a guidewire from frame to frame."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import is_zipfile

import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry import Array, Curve, Device, Frame, Method, Status, WireEstimate
from intraop.models import Network
from intraop.wire.follower import Follower
from intraop.wire.preprocess import Box, Framing, Screen, View, filled_in
from intraop.wire.scoring.score import Score
from intraop.wire.search import search_for
from intraop.wire.state import Verdict

ModelPath = str | os.PathLike[str] | None

_SHORTEST, _LONGEST = 15, 5000  # working pixels of a given curve
_LEAD = 0.2  # of confidence, by which a later framing must beat an earlier one


class WireTracker:
    """Call `update` with each frame in turn.

    Parameters
    ----------
    init
        The wire in the first frame, as a `Curve` or points ``(x, y)``, few or many, drawn from
        either end. It is that frame's result.
    ends
        Or a point ``(x, y)`` near each of its ends. With neither, the wire is found unaided.
    crop
        The X-ray image's ``(left, top, right, bottom)`` in a larger frame, as in
        ``image[top:bottom, left:right]``. Without it, the image is looked for. Points are always
        in the pixels of the whole frame.
    method
        ``"paper"`` follows the wire as Wang et al. do. With either method, the network finds a
        lost wire and sets the status.
    model
        A file from ``intraop train wire``: a network, or the boosting trees of the paper.
    device
        Where the network runs: ``"cpu"`` or ``"cuda"``.

    Examples
    --------
    >>> from intraop.simulate.xray import wire_case
    >>> case = wire_case(seed=3, frames=3)
    >>> tracker = WireTracker(init=case.truth[0])
    >>> estimates = [tracker.update(frame) for frame in case]
    >>> estimates[-1].status.value
    'ok'
    >>> tip_px = estimates[-1].curve.points[-1]
    >>> bool(np.hypot(*(tip_px - case.truth[-1].points[-1])) < 5)
    True
    """

    def __init__(
        self,
        init: Curve | ArrayLike | None = None,
        *,
        ends: ArrayLike | None = None,
        crop: Sequence[int] | None = None,
        method: Method = "default",
        model: ModelPath = None,
        device: Device = "cpu",
    ) -> None:
        trees = Path(model) if model and is_zipfile(model) else None
        self._search = search_for(method, trees)
        self._network = Network("wire", None if trees else model, device)
        self._score = Score.of(self._network)
        self.model_paths: list[Path] = [self._network.path, *self._search.model_paths]
        self._crop = None if crop is None else Box.checked(crop)
        self.reset(init, ends=ends)

    def reset(
        self, init: Curve | ArrayLike | None = None, *, ends: ArrayLike | None = None
    ) -> None:
        """Forget the wire. It is taken from ``init`` or ``ends`` in the next frame, or found."""
        if init is not None and ends is not None:
            raise InputError("Give the wire's curve as `init` or its two `ends`, not both.")
        if init is not None and not isinstance(init, Curve):
            init = Curve(init)
        self._given = None if init is None else filled_in(init)
        self._ends = None if ends is None else _checked_ends(ends)
        self._screen = Screen(self._crop)
        self._following: tuple[Framing, Follower] | None = None
        self._last_ends: Array | None = None
        self._count = 0

    def warm_up(self) -> None:
        """Compile and load everything, so that no frame has to wait for it."""
        Follower(self._network, self._score, self._search).warm_up()

    def update(self, frame: Frame | Array) -> WireEstimate:
        """The wire in the next frame.

        Parameters
        ----------
        frame
            A `Frame`, or a grey image ``[row, column]``. The wire may be dark or light.

        Returns
        -------
        WireEstimate
            Its ``curve.points`` has shape ``(n, 2)``: ``(x, y)`` in the frame's own pixels, from
            catheter tip to wire tip. Losing the wire is a status, and raises nothing.
        """
        started = time.perf_counter()
        if not isinstance(frame, Frame):
            frame = Frame(np.asarray(frame), self._count)
        if self._following and self._following[0].input_shape != np.shape(frame.image):
            self.reset()
        self._check_start(frame)
        framing, follower, seen = self._best_attempt(frame)
        self._following, self._count = (framing, follower), frame.index + 1
        self._screen.keep(framing, seen.ok)
        curve = seen.curve and Curve(framing.to_input(seen.curve.points))
        if self._given is not None:
            curve = _turned_like(self._given, curve)
            seen = replace(seen, status=Status.OK, confidence=1.0, reason=None)
            self._given, self._ends = None, curve.points[[0, -1]]
        if self._screen.settled:
            self._ends = None
        self._last_ends = curve.points[[0, -1]] if curve and seen.ok else None
        return WireEstimate(
            frame.index,
            frame.time_s,
            seen.status,
            seen.confidence,
            1000 * (time.perf_counter() - started),
            seen.reason,
            curve=curve,
            start=seen.start,
            tip=seen.tip,
        )

    def _best_attempt(self, frame: Frame) -> tuple[Framing, Follower, Verdict]:
        """The first framing in which the wire is ``ok``; failing that, the most confident."""
        attempts = []
        near = self._ends if self._given is None else self._given.points
        for framing in self._screen.framings(frame, near):
            follower = self._follower_for(framing)
            seen = follower.update(View(frame, framing))
            if seen.ok:
                return framing, follower, seen
            attempts.append((framing, follower, seen))
        best = max(attempts, key=lambda attempt: attempt[2].confidence)
        return best if best[2].confidence > attempts[0][2].confidence + _LEAD else attempts[0]

    def _follower_for(self, framing: Framing) -> Follower:
        if self._following and self._following[0] == framing:
            return self._following[1]
        given, ends = self._given and Curve(framing.from_input(self._given.points)), self._ends
        if given is not None:
            return Follower(self._network, self._score, self._search, given)
        if ends is None and self._following and framing.box.covers(self._following[0].box):
            ends = self._last_ends  # The field has opened, and it is the same wire that is wanted.
        if ends is not None:
            ends = framing.from_input(ends).clip(0, np.array(framing.size) - 1)
        return Follower(self._network, self._score, self._search, None, ends)

    def _check_start(self, frame: Frame) -> None:
        if self._following:
            return
        framing = Framing.usual(frame, self._crop)
        place = "image" if self._crop is None else "`crop`"
        if self._ends is not None and not framing.box.holds(self._ends, margin=1).all():
            raise InputError(f"An end of the wire was given outside the {place}.")
        if self._given is not None:
            wire, points = f"The wire given for frame {frame.index}", self._given.points
            inside = framing.box.holds(points, margin=1).mean() >= 0.5
            if not inside or not framing.box.holds(points, margin=200).all():
                raise InputError(f"{wire} lies outside the {place}.")
            length = Curve(framing.from_input(points)).length
            if not _SHORTEST <= length <= _LONGEST:
                fault = "short" if length < _SHORTEST else "long"
                raise InputError(f"{wire} is too {fault} to follow.")


def _turned_like(given: Curve, found: Curve | None) -> Curve:
    """The user's own points, in the direction that the image shows."""
    start, end = np.hypot(*(given.points[[0, -1]] - (found or given).points[0]).T)
    return given.reversed() if end < start else given


def _checked_ends(ends: ArrayLike) -> Array:
    try:
        points = np.asarray(ends, dtype=float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.shape != (2, 2) or not np.isfinite(points).all() or (points[0] == points[1]).all():
        raise InputError("The wire's `ends` must be two different points (x, y).")
    return points
