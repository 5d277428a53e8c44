"""Follows a guidewire from frame to frame."""

import os
import time
from dataclasses import replace
from pathlib import Path
from zipfile import is_zipfile

import cv2
import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry import Array, Curve, Device, Frame, Method, Status, WireEstimate
from intraop.models import Network
from intraop.wire.maps import Evidence, look
from intraop.wire.preprocess import RunningAverage, View, filled_in
from intraop.wire.scoring.assessment import SHORTEST, Candidate, assess
from intraop.wire.search import search_for
from intraop.wire.search.default.field_exit import to_field_edge
from intraop.wire.search.default.find import find, find_between, oriented
from intraop.wire.search.default.follow import follow
from intraop.wire.state import TrackState, checked_against, recovered

ModelPath = str | os.PathLike[str] | None

_COASTING_FRAMES = 2
_LONGEST_DOUBT = 60  # frames, after which any sound wire is taken, as in a new view
_SEARCH_BELOW = 0.25  # Below this confidence, the whole frame is searched.
_ANY_METAL_CONFIDENCE = 0.97  # at which a lead between two clicks is taken for the wire
_SMALLEST_SIDE = 32
_LONGEST = 5000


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
        init: Curve | None = None,
        *,
        ends: ArrayLike | None = None,
        method: Method = "default",
        model: ModelPath = None,
        device: Device = "cpu",
    ) -> None:
        trees = Path(model) if model and is_zipfile(model) else None
        self._search = search_for(method, trees)
        self._network = Network("wire", None if trees else model, device)
        self.model_paths: list[Path] = [self._network.path, *self._search.model_paths]
        self.reset(init, ends=ends)

    def reset(self, init: Curve | None = None, *, ends: ArrayLike | None = None) -> None:
        """Forget the wire. It is taken from ``init`` or ``ends`` in the next frame, or found."""
        if init is not None and ends is not None:
            raise InputError("Give the wire's curve or its two ends, not both.")
        self._given = None if init is None else filled_in(init)
        self._ends = None if ends is None else _checked_ends(ends)
        self._memory: TrackState | None = None
        self._background = RunningAverage()
        self._new_view = False  # Since the wire was last ok.
        self._search.reset()
        self._shape: tuple[int, ...] | None = None

    def warm_up(self) -> None:
        """Compile and load everything, so that no frame has to wait for it."""
        image = np.random.default_rng(0).normal(120, 3, (320, 320))
        cv2.line(image, (80, 80), (240, 160), [90], 2)
        evidence = look(self._network, View(Frame(image)))
        curve = Curve([[80, 80], [240, 160]]).resampled(2)
        find_between(evidence, curve.points[[0, -1]])
        recovered(Candidate(), Candidate(curve), evidence, new_view=True)
        self._search.follow(curve, evidence.contrast, evidence)

    def update(self, frame: Frame) -> WireEstimate:
        """The wire in the next frame.

        Returns
        -------
        WireEstimate
            Its ``curve.points`` has shape ``(n, 2)``: ``(x, y)`` in the frame's own pixels, from
            catheter tip to wire tip. Losing the wire is a status, and raises nothing.
        """
        started = time.perf_counter()
        view = View(frame)
        if min(view.image.shape) < _SMALLEST_SIDE:
            rows, columns = view.input_shape
            raise InputError(f"Frame {frame.index} is {columns}×{rows}: too small to show a wire.")
        if self._shape not in (None, view.input_shape + view.image.shape):
            self.reset()
        self._shape = view.input_shape + view.image.shape
        view.background = self._background.before(view.image)
        self._new_view |= view.background is None
        if self._given is not None:
            seen = self._accept(view, self._given, frame.index)
        elif self._memory is None:
            seen = self._find(view)
        else:
            seen = self._follow(view, self._memory)
        return WireEstimate(
            frame.index,
            frame.time_s,
            seen.status,
            seen.confidence,
            1000 * (time.perf_counter() - started),
            seen.reason,
            curve=seen.curve and view.to_input(seen.curve),
        )

    def _accept(self, view: View, given: Curve, index: int) -> Candidate:
        """The user's own curve, which is ``ok`` if there is a wire along it."""
        points = view.from_input(given.points)
        if view.holds(points).mean() < 0.5 or not view.holds(points, margin=200).all():
            raise InputError(f"The wire given for frame {index} lies outside the image.")
        curve = Curve(points)
        if not SHORTEST <= curve.length <= _LONGEST:
            fault = "short" if curve.length < SHORTEST else "long"
            raise InputError(f"The wire given for frame {index} is too {fault} to follow.")
        evidence = look(self._network, view, curve).suited_to(curve)
        self._given, curve = None, oriented(curve, evidence)
        nearby = follow(curve, evidence)
        seen = assess(nearby, evidence, expected=True)
        if seen.curve is None or np.median(nearby.project(curve.points)[0]) > 3:
            # Whatever turns up near here later has to prove that it is a wire.
            unseen = _COASTING_FRAMES + 1
            self._memory = TrackState(curve, evidence.contrast, False, None, unseen)
            return Candidate(curve, Status.UNCERTAIN, 0.0, "No wire is seen along the given curve.")
        self._new_view = False
        self._search.anchor(curve, nearby)
        return self._remember(replace(seen, curve=curve), evidence)

    def _find(self, view: View) -> Candidate:
        evidence = look(self._network, view)
        if self._ends is None:
            seen = assess(find(evidence), evidence, expected=False)
        else:
            clicks = view.from_input(self._ends)
            if not view.holds(clicks).all():
                raise InputError("An end of the wire was given outside the image.")
            seen = assess(find_between(evidence, clicks), evidence, expected=True)
            if not seen.ok:
                lenient = replace(evidence, any_metal=True)
                other = assess(find_between(lenient, clicks), lenient, expected=True)
                certain = other.ok and other.confidence > _ANY_METAL_CONFIDENCE
                if certain and other.curve and evidence.suited_to(other.curve).any_metal:
                    seen, evidence = other, lenient
        if seen.ok:
            self._remember(seen, evidence)
        return replace(seen, curve=seen.curve and to_field_edge(seen.curve, evidence))

    def _follow(self, view: View, memory: TrackState) -> Candidate:
        recent = memory.unseen <= _COASTING_FRAMES
        evidence = self._look(view, memory, memory.curve if recent else None)
        curve = self._search.follow(memory.curve, memory.contrast, evidence)
        seen = checked_against(assess(curve, evidence, expected=recent), memory)
        overdue = not recent or (not seen.ok and memory.unsure % 4 == 2)
        if overdue or seen.confidence < _SEARCH_BELOW:
            evidence = self._look(view, memory, None) if recent else evidence
            last = Candidate(memory.curve, logit=memory.logit)
            afresh = self._new_view or memory.unsure > _LONGEST_DOUBT
            seen = recovered(seen, last, evidence, afresh)
        if seen.curve is not None and (seen.ok or recent):
            curve = self._search.reported(seen.curve, evidence)
            self._remember(seen, evidence, memory.unsure + 1)
            return replace(seen, curve=curve)
        self._memory = replace(memory, unseen=memory.unseen + 1, unsure=memory.unsure + 1)
        if memory.unseen < _COASTING_FRAMES:
            return Candidate(memory.curve, Status.UNCERTAIN, 0.0, "The wire was last seen here.")
        return seen

    def _look(self, view: View, memory: TrackState, around: Curve | None) -> Evidence:
        evidence = look(self._network, view, around)
        return replace(evidence, any_metal=memory.any_metal, clutter=memory.clutter)

    def _remember(self, seen: Candidate, evidence: Evidence, unsure: int = 1) -> Candidate:
        assert seen.curve is not None
        clutter, logit = evidence.clutter, self._memory.logit if self._memory else -np.inf
        if seen.ok:
            clutter, unsure = evidence.clutter_beside(seen.curve), 0
            logit, self._new_view = seen.logit, False
        self._memory = TrackState(
            seen.curve, evidence.contrast, evidence.any_metal, clutter, 0, unsure, logit
        )
        return seen


def _checked_ends(ends: ArrayLike) -> Array:
    points = np.asarray(ends, dtype=float)
    if points.shape != (2, 2) or not np.isfinite(points).all() or (points[0] == points[1]).all():
        raise InputError("The wire's ends must be two different points (x, y).")
    return points
