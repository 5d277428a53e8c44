"""Follows a guidewire from frame to frame."""

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry import Array, Curve, Device, Frame, Method, Status, WireEstimate
from intraop.models import Network
from intraop.wire.chain import shift_whole
from intraop.wire.evidence import Evidence, look
from intraop.wire.find import find, find_between, oriented
from intraop.wire.follow import follow
from intraop.wire.support import Support, merit
from intraop.wire.view import View

ModelPath = str | os.PathLike[str] | None

_COASTING_FRAMES = 2


@dataclass(frozen=True)
class _Sighting:
    curve: Curve | None
    status: Status = Status.LOST
    confidence: float = 0.0
    reason: str | None = "no wire is seen"


class WireTracker:
    """Call `update` with each frame in turn.

    Parameters
    ----------
    init
        The wire in the first frame, drawn from either end, with few points or many.
    ends
        Or a point ``(x, y)`` near each of its ends. With neither, the wire is found unaided.
    method
        ``"paper"`` follows the wire as Wang et al. do. With either method, the network finds a
        lost wire and sets the status.
    model
        A network from ``intraop train wire``, in place of the shipped one.
    """

    def __init__(
        self,
        init: Curve | None = None,
        *,
        ends: ArrayLike | None = None,
        method: Method = "default",
        model: ModelPath = None,
        device: Device = "cpu",
    ) -> None:
        if method not in ("default", "paper"):
            raise InputError(f"There is no method {method!r}; choose 'default' or 'paper'.")
        if init is not None and ends is not None:
            raise InputError("Give the wire's first curve or its two ends, not both.")
        self._network = Network("wire", model, device)
        self.model_paths: list[Path] = [self._network.path]
        self.reset(init, ends=ends)

    def reset(self, init: Curve | None = None, *, ends: ArrayLike | None = None) -> None:
        """Forget the wire. It is taken from ``init`` or ``ends`` in the next frame, or found."""
        self._given, self._ends = init, None if ends is None else _checked_ends(ends)
        self._curve: Curve | None = None
        self._shape: tuple[int, ...] | None = None
        self._any_metal = False
        self._unseen = 0

    def warm_up(self) -> None:
        """Compile and load everything, so that no frame has to wait for it."""
        image = np.random.default_rng(0).normal(120, 3, (512, 512))
        cv2.line(image, (100, 100), (300, 200), [90], 2)
        view, ends = View(Frame(image)), np.array([[100.0, 100], [300, 200]])
        evidence = look(self._network, view)
        find_between(evidence, ends)
        follow(Curve(ends), evidence)

    def update(self, frame: Frame) -> WireEstimate:
        started = time.perf_counter()
        view = View(frame)
        if self._shape not in (None, view.input_shape):
            self.reset()
        self._shape = view.input_shape
        if self._given is not None:
            seen = self._accept(view, self._given, frame.index)
        elif self._curve is None:
            seen = self._find(view)
        else:
            seen = self._follow(view, self._curve)
        return WireEstimate(
            frame.index,
            frame.time_s,
            seen.status,
            seen.confidence,
            1000 * (time.perf_counter() - started),
            seen.reason,
            curve=seen.curve and view.to_input(seen.curve),
        )

    def _accept(self, view: View, given: Curve, index: int) -> _Sighting:
        """The user's own curve, which is ``ok`` if there is a wire along it."""
        curve = Curve(view.from_input(given.points))
        if not view.holds(curve.resampled(2).points).any():
            raise InputError(f"The wire given for frame {index} lies outside the image.")
        curve = curve.spline(min(2.0, curve.length / 4))
        evidence = look(self._network, view, curve).suited_to(curve)
        self._given, self._any_metal = None, evidence.any_metal
        self._curve = curve = oriented(curve, evidence)
        nearby = follow(curve, evidence)
        seen = _judged(nearby, evidence, expected=True)
        if seen.status is Status.OK and np.median(nearby.project(curve.points)[0]) < 3:
            return replace(seen, curve=curve)
        return _Sighting(curve, Status.UNCERTAIN, 0.0, "no wire is seen along the given curve")

    def _find(self, view: View) -> _Sighting:
        evidence = look(self._network, view)
        if self._ends is None:
            seen = _judged(find(evidence), evidence, expected=False)
        else:
            clicks = view.from_input(self._ends)
            if not view.holds(clicks).all():
                raise InputError("An end of the wire was given outside the image.")
            seen = _judged(find_between(evidence, clicks), evidence, expected=True)
            if seen.status is not Status.OK:
                evidence = replace(evidence, any_metal=True)
                other = _judged(find_between(evidence, clicks), evidence, expected=True)
                self._any_metal = other.status is Status.OK
                seen = other if self._any_metal else seen
        if seen.status is Status.OK:
            self._curve = seen.curve
        return seen

    def _follow(self, view: View, previous: Curve) -> _Sighting:
        evidence = look(self._network, view, previous, self._any_metal)
        seen = _judged(follow(previous, evidence), evidence, expected=self._unseen == 0)
        if seen.status is not Status.OK:
            seen = self._recover(view, previous, seen)
        self._unseen = 0 if seen.status is Status.OK else self._unseen + (seen.curve is None)
        if seen.curve is not None:
            self._curve = seen.curve
        elif self._unseen <= _COASTING_FRAMES:
            return _Sighting(previous, Status.UNCERTAIN, 0.0, "the wire was last seen here")
        return seen

    def _recover(self, view: View, previous: Curve, followed: _Sighting) -> _Sighting:
        """Search the whole frame, for the old shape anywhere and for any wire at all."""
        evidence = look(self._network, view, any_metal=self._any_metal)
        moved = follow(shift_whole(previous, evidence), evidence)
        found = find(replace(evidence, any_metal=False))
        rivals = [_judged(curve, evidence, expected=False) for curve in (moved, found)]
        return max(
            [followed, *(rival for rival in rivals if rival.status is Status.OK)],
            key=lambda seen: merit(seen.curve, evidence) if seen.curve else -np.inf,
        )


def _judged(curve: Curve | None, evidence: Evidence, expected: bool) -> _Sighting:
    if curve is None:
        return _Sighting(None)
    status, confidence, reason = Support.of(curve, evidence).verdict(expected)
    return _Sighting(None if status is Status.LOST else curve, status, confidence, reason)


def _checked_ends(ends: ArrayLike) -> Array:
    points = np.asarray(ends, dtype=float)
    if points.shape != (2, 2) or not np.isfinite(points).all() or (points[0] == points[1]).all():
        raise InputError("The wire's ends must be two different points (x, y).")
    return points
