"""Follows a guidewire from frame to frame."""

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import is_zipfile

import cv2
import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry import Array, Curve, Device, Frame, Method, Status, WireEstimate
from intraop.geometry.estimate import check_method
from intraop.models import Network, shipped
from intraop.wire.edge import to_field_edge
from intraop.wire.evidence import Evidence, look
from intraop.wire.find import find, find_between, oriented
from intraop.wire.follow import follow
from intraop.wire.paper import Detectors, Settings, follow_paper
from intraop.wire.recovery import recovered
from intraop.wire.support import PLAIN, SHORTEST, Sighting, judged
from intraop.wire.view import Past, View, filled_in

ModelPath = str | os.PathLike[str] | None

_COASTING_FRAMES = 2
_LONGEST_DOUBT = 60  # frames, after which any sound wire is taken, as in a new view
_SEARCH_BELOW = 0.25  # Below this confidence, the whole frame is searched.
_PLAIN_METAL = 0.97  # The confidence at which a lead between two clicks is taken for the wire.
_SUDDEN_FALL, _RESUMING_ODDS = 9.0, -1.0
_SMALLEST_SIDE = 32
_LONGEST = 5000


@dataclass(frozen=True)
class _Memory:
    """The wire as it was last seen, and that frame's evidence.

    Attributes
    ----------
    unseen, unsure
        Frames since the wire was seen at all, and since it was ``ok``.
    odds
        Its `log_odds` when it was last ``ok``.
    """

    curve: Curve
    contrast: Array
    any_metal: bool
    clutter: Array | None
    unseen: int = 0
    unsure: int = 0
    odds: float = -np.inf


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
        check_method(method)
        trees = Path(model) if model and is_zipfile(model) else None
        if trees and method != "paper":
            raise InputError(f"{trees} holds boosting trees, which only the paper's method uses.")
        self._network = Network("wire", None if trees else model, device)
        self.model_paths: list[Path] = [self._network.path]
        self._detectors = None
        if method == "paper":
            self.model_paths.append(trees or shipped("wire_trees.npz"))
            self._detectors = Detectors.load(self.model_paths[-1])
        self.reset(init, ends=ends)

    def reset(self, init: Curve | None = None, *, ends: ArrayLike | None = None) -> None:
        """Forget the wire. It is taken from ``init`` or ``ends`` in the next frame, or found."""
        if init is not None and ends is not None:
            raise InputError("Give the wire's curve or its two ends, not both.")
        self._given = None if init is None else filled_in(init)
        self._ends = None if ends is None else _checked_ends(ends)
        self._memory: _Memory | None = None
        self._past = Past()
        self._new_view = False  # Since the wire was last ok.
        self._start_offset = 0.0
        self._shape: tuple[int, ...] | None = None

    def warm_up(self) -> None:
        """Compile and load everything, so that no frame has to wait for it."""
        image = np.random.default_rng(0).normal(120, 3, (320, 320))
        cv2.line(image, (80, 80), (240, 160), [90], 2)
        evidence = look(self._network, View(Frame(image)))
        curve = Curve([[80, 80], [240, 160]]).resampled(2)
        find_between(evidence, curve.points[[0, -1]])
        recovered(Sighting(), Sighting(curve), evidence, new_view=True)
        if self._detectors:
            follow_paper(curve, evidence.contrast, evidence.contrast, self._detectors, Settings())

    def update(self, frame: Frame) -> WireEstimate:
        started = time.perf_counter()
        view = View(frame)
        if min(view.image.shape) < _SMALLEST_SIDE:
            rows, columns = view.input_shape
            raise InputError(f"Frame {frame.index} is {columns}×{rows}: too small to show a wire.")
        if self._shape not in (None, view.input_shape + view.image.shape):
            self.reset()
        self._shape = view.input_shape + view.image.shape
        view.past = self._past.before(view.image)
        self._new_view |= view.past is None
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

    def _accept(self, view: View, given: Curve, index: int) -> Sighting:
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
        seen = judged(nearby, evidence, expected=True)
        if seen.curve is None or np.median(nearby.project(curve.points)[0]) > 3:
            # Whatever turns up near here later has to prove that it is a wire.
            unseen = _COASTING_FRAMES + 1
            self._memory = _Memory(curve, evidence.contrast, False, None, unseen)
            return Sighting(curve, Status.UNCERTAIN, 0.0, "No wire is seen along the given curve.")
        self._new_view = False
        gap = curve.points[0] - nearby.points[0]
        if np.hypot(*gap) < 8 and not self._detectors:
            # A catheter's end is several pixels long. Keep to the place on it that the user chose.
            self._start_offset = float(0.8 * gap @ nearby.tangents()[0])
        return self._remember(replace(seen, curve=curve), evidence)

    def _find(self, view: View) -> Sighting:
        evidence = look(self._network, view)
        if self._ends is None:
            seen = judged(find(evidence), evidence, expected=False)
        else:
            clicks = view.from_input(self._ends)
            if not view.holds(clicks).all():
                raise InputError("An end of the wire was given outside the image.")
            seen = judged(find_between(evidence, clicks), evidence, expected=True)
            if not seen.ok:
                lenient = replace(evidence, any_metal=True)
                other = judged(find_between(lenient, clicks), lenient, expected=True)
                plain = other.ok and other.confidence > _PLAIN_METAL
                if plain and other.curve and evidence.suited_to(other.curve).any_metal:
                    seen, evidence = other, lenient
        if seen.ok:
            self._remember(seen, evidence)
        return replace(seen, curve=seen.curve and to_field_edge(seen.curve, evidence))

    def _follow(self, view: View, memory: _Memory) -> Sighting:
        recent = memory.unseen <= _COASTING_FRAMES
        evidence = self._look(view, memory, memory.curve if recent else None)
        if self._detectors:
            images = memory.contrast, evidence.contrast
            curve = follow_paper(memory.curve, *images, self._detectors, Settings())
        else:
            curve = follow(memory.curve, evidence)
        seen = judged(curve, evidence, expected=recent)
        # The wire may have gone, and the search have settled on a catheter or a vessel.
        fallen = seen.odds < min(memory.odds - _SUDDEN_FALL, -2)
        unproven = memory.unsure > 0 and seen.odds < _RESUMING_ODDS and seen.confidence <= PLAIN
        if seen.ok and (fallen or unproven):
            seen = seen.doubted(0.2 if fallen else seen.confidence / 2)
        overdue = not recent or (not seen.ok and memory.unsure % 4 == 2)
        if overdue or seen.confidence < _SEARCH_BELOW:
            evidence = self._look(view, memory, None) if recent else evidence
            last = Sighting(memory.curve, odds=memory.odds)
            afresh = self._new_view or memory.unsure > _LONGEST_DOUBT
            seen = recovered(seen, last, evidence, afresh)
        if seen.curve is not None and (seen.ok or recent):
            curve = seen.curve if self._detectors else to_field_edge(seen.curve, evidence)
            self._remember(seen, evidence, memory.unsure + 1)
            return replace(seen, curve=_restarted(curve, self._start_offset))
        self._memory = replace(memory, unseen=memory.unseen + 1, unsure=memory.unsure + 1)
        if memory.unseen < _COASTING_FRAMES:
            return Sighting(memory.curve, Status.UNCERTAIN, 0.0, "The wire was last seen here.")
        return seen

    def _look(self, view: View, memory: _Memory, around: Curve | None) -> Evidence:
        evidence = look(self._network, view, around)
        return replace(evidence, any_metal=memory.any_metal, clutter=memory.clutter)

    def _remember(self, seen: Sighting, evidence: Evidence, unsure: int = 1) -> Sighting:
        assert seen.curve is not None
        clutter, odds = evidence.clutter, self._memory.odds if self._memory else -np.inf
        if seen.ok:
            clutter, unsure = evidence.clutter_beside(seen.curve), 0
            odds, self._new_view = seen.odds, False
        self._memory = _Memory(
            seen.curve, evidence.contrast, evidence.any_metal, clutter, 0, unsure, odds
        )
        return seen


def _restarted(curve: Curve, offset: float) -> Curve:
    """The curve with its start moved ``offset`` along it, or back from it if that is negative."""
    start = curve.at(offset) if offset >= 0 else curve.points[0] + offset * curve.tangents()[0]
    return Curve(np.vstack([start, curve.points[curve.arc > offset + 0.5]]))


def _checked_ends(ends: ArrayLike) -> Array:
    points = np.asarray(ends, dtype=float)
    if points.shape != (2, 2) or not np.isfinite(points).all() or (points[0] == points[1]).all():
        raise InputError("The wire's ends must be two different points (x, y).")
    return points
