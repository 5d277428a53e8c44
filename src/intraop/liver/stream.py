"""Decides whether a tracked frame is a measurement at all, before anything is made of its image.

These are the rules for a hidden marker, a changed set-up, frozen video and a stalled tracker.
Files, Python and live sessions all meet them here.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from intraop.geometry import Array, Frame, LiverEstimate, ProbeSetup, Status
from intraop.geometry.transforms import apply, pixel_size
from intraop.liver.features import usable_pose
from intraop.liver.freeze import has_moved, has_new_echoes

REPEAT_S = 0.19
"""Frame grabbers repeat images and slow trackers repeat poses, but never for this long."""
UNTIMED_STEP_S = 0.1
"""Frames without times count as this far apart."""

_LEAST_STEP_S = 0.01
_THAW_FRAMES = 3
"""A codec's key frame can pass for one new image, but not for this many in a row."""
_STILL_MM = 2.0
_WIDEST_MM = 300

NO_POSE = "The frame has no valid pose."
NO_SCALE = "The frame's pose holds no pixel size. Give the Frame its `spacing_mm`."
FROZEN = "The video is frozen."
STALLED = "The tracker repeats one pose while the image moves. Check its connection."


@dataclass(frozen=True, eq=False)
class Admission:
    """The ``pose`` (``reference_from_image``) to use for a frame, or the ``reason`` for none.

    If ``lost``, not even a prediction holds.
    """

    pose: Array | None = None
    reason: str | None = None
    lost: bool = False


class _Repeats:
    """For how long the image and the pose have each stayed the same; 0 for one that is new."""

    def __init__(self) -> None:
        self.image_s = self.pose_s = 0.0
        self._before: tuple[Array, float | None, list[Any] | None] | None = None
        self._new_in_a_row = 0

    def add(self, frame: Frame) -> None:
        # The caller may draw the next frame into the same arrays.
        given = frame.reference_from_image
        pose = None if given is None else np.asarray(given).tolist()
        before, self._before = self._before, (frame.image.copy(), frame.time_s, pose)
        if before is None:
            return
        (image, time_s, earlier), step_s = before, UNTIMED_STEP_S
        if frame.time_s is not None and time_s is not None:
            step_s = max(abs(frame.time_s - time_s), _LEAST_STEP_S)
        self.image_s = 0.0 if self._is_new(image, frame.image) else self.image_s + step_s
        self.pose_s = self.pose_s + step_s if pose is not None and pose == earlier else 0.0

    def _is_new(self, before: Array, image: Array) -> bool:
        if has_moved(before, image):
            return True
        self._new_in_a_row = self._new_in_a_row + 1 if has_new_echoes(before, image) else 0
        return self._new_in_a_row >= (_THAW_FRAMES if self.image_s > REPEAT_S else 1)


class StreamCheck:
    """For tracking: `admit` each frame, and pass what is made of it through `review`.

    ``setup`` is the registration's. Without one, that of the first frame with a pose is kept.
    """

    def __init__(self, setup: ProbeSetup | None = None) -> None:
        self.setup = setup
        self._repeats = _Repeats()
        self._pose: Array | None = None
        self._placed: Array | None = None
        """Where in the CT the image lay when its pose was new."""
        self._stalled = False

    def admit(self, frame: Frame) -> Admission:
        self._repeats.add(frame)
        self._stalled &= self._repeats.pose_s > 0
        admission = _posed(frame)
        # A repeated image still shows where the probe was when the image was new.
        if not self._repeats.image_s:
            self._pose = admission.pose
        if admission.pose is None or (setup := frame.setup) is None:
            return admission
        self.setup = _completed(self.setup, setup)
        if conflict := self.setup.conflict(setup):
            return Admission(reason=f"{conflict} Set it back, or register again.", lost=True)
        if self._repeats.image_s > REPEAT_S:
            return Admission(reason=FROZEN)
        if self._stalled:
            return Admission(reason=STALLED)
        return Admission(reason=NO_POSE) if self._pose is None else Admission(self._pose)

    def review(self, frame: Frame, estimate: LiverEstimate) -> LiverEstimate:
        """The estimate, no longer ``ok`` if the liver seems to move under a pose that repeats.

        A robot at rest may repeat its pose too, which does no harm while the image stands still.
        """
        if self._pose is None or estimate.ct_from_reference is None or self._stalled:
            return estimate
        placed = estimate.ct_from_reference @ self._pose
        if self._placed is None or not self._repeats.pose_s:
            self._placed = placed
        if self._repeats.pose_s <= REPEAT_S:
            return estimate
        middle = np.array(frame.image.shape[::-1]) / 2
        if np.linalg.norm(apply(placed - self._placed, middle)) <= _STILL_MM:
            return estimate
        self._stalled = True
        confidence = min(estimate.confidence, 0.4)
        return replace(estimate, status=Status.UNCERTAIN, confidence=confidence, reason=STALLED)


class SweepCheck:
    """For a sweep, which takes only new images with new poses, all of one set-up.

    Attributes
    ----------
    setup
        Of the frames that were admitted. Once more have come with another, it takes that one.
    count
        Of the frames admitted with this set-up. When it falls back to 1, drop the earlier ones.
    left_out
        Why the last frame that was not admitted was left out.
    """

    def __init__(self) -> None:
        self.setup: ProbeSetup | None = None
        self.count = self._others = 0
        self.left_out: str | None = None
        self._repeats = _Repeats()

    def admit(self, frame: Frame) -> Array | None:
        """The frame's pose, if it adds to the sweep."""
        self._repeats.add(frame)
        admission = _posed(frame)
        if admission.pose is None or (setup := frame.setup) is None:
            self.left_out = admission.reason
            return None
        if self._repeats.image_s or self._repeats.pose_s:
            if max(self._repeats.image_s, self._repeats.pose_s) > REPEAT_S:
                self.left_out = FROZEN if self._repeats.image_s > REPEAT_S else STALLED
            return None
        self.setup = _completed(self.setup, setup)
        if conflict := self.setup.conflict(setup):
            self._others += 1
            if self._others <= self.count:
                self.left_out = conflict
                return None
            self.setup, self.count, self._others = setup, 0, 0
        self.count += 1
        return admission.pose


def _posed(frame: Frame) -> Admission:
    pose = usable_pose(frame)
    if pose is None:
        return Admission(reason=NO_POSE)
    if max(frame.image.shape) > _WIDEST_MM and all(abs(mm - 1) < 1e-5 for mm in pixel_size(pose)):
        return Admission(reason=NO_SCALE)
    return Admission(pose)


def _completed(known: ProbeSetup | None, seen: ProbeSetup) -> ProbeSetup:
    """What is known, with its gaps filled from a frame that does not contradict it."""
    if known is None:
        return seen
    reference, depth = known.reference or seen.reference, known.depth_setting or seen.depth_setting
    if (
        (reference, depth) == (known.reference, known.depth_setting)
        or known.size != seen.size
        or not np.allclose(known.spacing_mm, seen.spacing_mm, 0.01)
    ):
        return known
    return replace(known, reference=reference, depth_setting=depth)
