"""Keeps the CT aligned with tracked ultrasound, frame by frame."""

import os
import time
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry import Array, Device, Frame, LiverEstimate, Method, Status, TargetEstimate
from intraop.geometry.transforms import apply, is_rigid
from intraop.liver.anatomy import Anatomy
from intraop.liver.features import Observation, usable_pose
from intraop.liver.search import searches
from intraop.liver.search.refine import moved
from intraop.liver.segment import Segmenter
from intraop.liver.state import Belief, new_state
from intraop.liver.warm_up import compile_kernels

_UNTIMED_STEP_S = 0.1
"""Frames without times count as this far apart, inside the breathing model only."""
_FLOOR_MM, _BENDING = 0.8, 0.012
"""Error that no frame reveals: calibration, and bending per millimetre from the image's middle."""


class LiverTracker:
    """Registers each frame of tracked ultrasound to the CT.

    Parameters
    ----------
    anatomy
        The liver and its vessels in the CT.
    start
        The 4×4 ``ct_from_reference`` at some point of the breath, usually from `register_sweep`.
    method
        ``"paper"`` is Wei et al.'s: shifts only, by gradient orientation. It needs the CT.
    independent
        Register every frame from ``start``, with no memory of the others.
    targets
        Points (n, 3) in the CT, in LPS millimetres, to locate in every frame.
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
        start: ArrayLike,
        *,
        method: Method = "default",
        independent: bool = False,
        targets: ArrayLike | None = None,
        model: str | os.PathLike[str] | None = None,
        device: Device = "cpu",
    ) -> None:
        self._start = np.array(start, dtype=float)
        if not is_rigid(self._start):
            raise InputError("The start pose must be a 4×4 rotation and shift, without scale.")
        self._searches = searches(method)
        self._targets = np.atleast_2d(np.zeros((0, 3)) if targets is None else targets) * 1.0
        if self._targets.shape[1:] != (3,) or not np.isfinite(self._targets).all():
            raise InputError("Targets must be finite (x, y, z) points in the CT.")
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
        self._shape: tuple[int, ...] | None = None
        self._count = 0

    def warm_up(self) -> None:
        """Compile or load every kernel now, the sweep's too, so that no frame waits for one."""
        compile_kernels(self._segmenter, self._searches, self._device)

    def update(self, frame: Frame) -> LiverEstimate:
        """Where the liver and the targets are in this frame. Losing them is a status, no error."""
        began = time.perf_counter()
        self._count += 1
        time_s = self._count * _UNTIMED_STEP_S if frame.time_s is None else frame.time_s
        reference_from_image = usable_pose(frame)
        belief, centre = self._believe(frame, reference_from_image, time_s)
        pose, targets = None, ()
        if belief.motion is not None and belief.covariance is not None:
            pose = moved(self._start, self._pivot, belief.motion)
            targets = tuple(  # type: ignore[assignment]
                self._located(target, pose, belief.covariance, reference_from_image, centre)
                for target in self._targets
            )
        return LiverEstimate(
            frame.index,
            frame.time_s,
            belief.status,
            belief.confidence,
            (time.perf_counter() - began) * 1000,
            belief.reason,
            ct_from_reference=pose,
            targets=targets,
        )

    def predict(self, time_s: float) -> Array | None:
        """``ct_from_reference`` expected up to two seconds after the last frame, to cancel latency.

        ``None`` while lost, and where there is no breathing model: ``independent`` or the paper's.
        """
        motion = self._state.predicted(time_s).motion
        return None if motion is None else moved(self._start, self._pivot, motion)

    def _believe(
        self, frame: Frame, reference_from_image: Array | None, time_s: float
    ) -> tuple[Belief, Array]:
        """What the frame shows, and the point in the reference frame around which it shows it."""
        self._shape = self._shape or frame.image.shape
        if frame.image.shape != self._shape:
            reason = "The image has changed size, so the calibration no longer holds."
            return Belief(Status.LOST, 0.0, reason=reason), self._pivot
        if reference_from_image is None:
            return self._state.predicted(time_s, "The frame has no valid pose."), self._pivot
        observation = Observation(self._segmenter.segment(frame.image), reference_from_image)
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
