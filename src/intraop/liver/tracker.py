"""Keeps the CT aligned with tracked ultrasound, frame by frame."""

import os
import time
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry import (
    Array,
    Device,
    Frame,
    LiverEstimate,
    Method,
    Registration,
    Status,
    TargetEstimate,
    Volume,
)
from intraop.geometry.transforms import apply, is_rigid
from intraop.liver.anatomy import Anatomy
from intraop.liver.features import Observation
from intraop.liver.search import searches
from intraop.liver.search.refine import moved
from intraop.liver.segment import Segmenter
from intraop.liver.split_screen import TrackedSide
from intraop.liver.state import Belief, new_state
from intraop.liver.stream import UNTIMED_STEP_S, Admission, StreamCheck
from intraop.liver.targets import target_points
from intraop.liver.warm_up import compile_kernels

_FLOOR_MM, _BENDING = 0.8, 0.012
"""Error that no frame reveals: calibration, and bending per millimetre from the image's middle."""


class LiverTracker:
    """Registers each frame of tracked ultrasound to the CT.

    Parameters
    ----------
    anatomy
        The liver and its vessels in the CT.
    start
        What `register_sweep` gave, or a 4×4 ``ct_from_reference`` at some point of the breath.
    method
        ``"paper"`` is Wei et al.'s: shifts only, by gradient orientation. It needs the CT.
    independent
        Register every frame from ``start``, with no memory of the others.
    targets
        Points (n, 3) in the CT, in LPS millimetres, to locate in every frame; or a mask, for the
        centre of each tumour. One that lies over 10 mm outside the liver is refused.
    model
        An ONNX file to use in place of the shipped network.
    device
        ``"cuda"`` runs the exhaustive searches on a GPU.

    Examples
    --------
    >>> from intraop.simulate.ultrasound import liver_case
    >>> exam = liver_case(1, frames=3, sweep_frames=40)
    >>> anatomy = Anatomy(exam.liver, exam.vessels)
    >>> tracker = LiverTracker(anatomy, exam.sweep_truth, targets=exam.target)
    >>> estimates = [tracker.update(frame) for frame in exam.frames]
    >>> estimates[-1].targets[0].reference_mm.shape
    (3,)
    """

    def __init__(
        self,
        anatomy: Anatomy,
        start: ArrayLike | Registration,
        *,
        method: Method = "default",
        independent: bool = False,
        targets: ArrayLike | Volume | None = None,
        model: str | os.PathLike[str] | None = None,
        device: Device = "cpu",
    ) -> None:
        self._setup = None
        if isinstance(start, Registration):
            if not start.ok or start.ct_from_reference is None:
                raise InputError(f"A registration that failed cannot be the start. {start.reason}")
            self._setup, start = start.setup, start.ct_from_reference
        self._start = np.array(start, dtype=float)
        if not is_rigid(self._start):
            raise InputError("The start pose must be a 4×4 rotation and shift, without scale.")
        self._searches = searches(method)
        self._targets = target_points(targets, anatomy)
        self._segmenter, self._device = Segmenter(model, device), device
        self._pivot = apply(np.linalg.inv(self._start), anatomy.centre)
        self._independent = independent
        self._search = self._searches.frames(anatomy, self._start, device)
        self.reset()

    @property
    def model_paths(self) -> list[Path]:
        return [self._segmenter.network.path]

    def reset(self) -> None:
        """Forget all earlier frames."""
        self._state = new_state(self._search, self._pivot, self._independent)
        self._stream, self._status = StreamCheck(self._setup), Status.LOST
        self._side, self._count = TrackedSide(self._pivot), 0

    def warm_up(self) -> None:
        """Compile or load every kernel now, the sweep's too, so that no frame waits for one."""
        compile_kernels(self._segmenter, self._searches, self._device)

    def update(self, frame: Frame) -> LiverEstimate:
        """Where the liver and the targets are in this frame. Losing them is a status, no error."""
        began = time.perf_counter()
        self._count += 1
        time_s = self._count * UNTIMED_STEP_S if frame.time_s is None else frame.time_s
        admission = self._stream.admit(frame)
        belief, centre = self._believe(frame, admission, time_s)
        self._status = belief.status
        pose, targets = None, ()
        if belief.motion is not None and belief.covariance is not None:
            pose = moved(self._start, self._pivot, belief.motion)
            targets = tuple(  # type: ignore[assignment]
                self._located(target, pose, belief.covariance, admission.pose, centre)
                for target in self._targets
            )
        estimate = LiverEstimate(
            frame.index,
            frame.time_s,
            belief.status,
            belief.confidence,
            (time.perf_counter() - began) * 1000,
            belief.reason,
            ct_from_reference=pose,
            targets=targets,
        )
        return self._stream.review(frame, estimate)

    def predict(self, time_s: float) -> Array | None:
        """``ct_from_reference`` expected up to two seconds after the last frame, to cancel latency.

        ``None`` while lost, and where there is no breathing model: ``independent`` or the paper's.
        """
        if self._status == Status.LOST:
            return None
        motion = self._state.predicted(time_s).motion
        return None if motion is None else moved(self._start, self._pivot, motion)

    def _believe(self, frame: Frame, admission: Admission, time_s: float) -> tuple[Belief, Array]:
        """What the frame shows, and the point in the reference frame around which it shows it."""
        if admission.lost:
            return Belief(Status.LOST, 0.0, reason=admission.reason), self._pivot
        if admission.pose is None:
            return self._state.predicted(time_s, admission.reason), self._pivot
        image = self._side.image(frame, admission.pose, self._status == Status.OK)
        observation = Observation(self._segmenter.segment(image), admission.pose)
        if not observation.features.shows_liver:
            return self._state.predicted(time_s, "The image shows no liver."), self._pivot
        return self._state.update(time_s, observation), observation.features.centre

    def _located(
        self,
        target: Array,
        pose: Array,
        covariance: Array,
        reference_from_image: Array | None,
        centre: Array,
    ) -> TargetEstimate:
        reference_mm = apply(np.linalg.inv(pose), target)
        lever = np.cross(np.eye(3), target - apply(pose, self._pivot)).T
        slope = np.hstack([lever, np.eye(3)])
        unseen = _FLOOR_MM**2 + _BENDING**2 * np.sum((reference_mm - centre) ** 2)
        error_mm = float(np.sqrt(np.trace(slope @ covariance @ slope.T) + unseen))
        if reference_from_image is None:
            return TargetEstimate(reference_mm, None, None, error_mm)
        across, down, _, origin = reference_from_image[:3].T
        normal = np.cross(across, down)
        axes = np.column_stack([across, down, normal / np.linalg.norm(normal)])
        x, y, distance = np.linalg.solve(axes, reference_mm - origin)
        return TargetEstimate(reference_mm, np.array([x, y]), float(distance), error_mm)
