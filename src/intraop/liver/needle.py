"""Guidance for a tracked needle: where it points, what it passes, and when to advance it."""

from collections import deque
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from intraop.errors import InputError
from intraop.geometry import Array, Frame, LiverEstimate, NeedleEstimate, Status, TargetEstimate
from intraop.geometry.transforms import apply
from intraop.liver.anatomy import Anatomy

AXES = {
    f"{sign}{name}": factor * axis
    for name, axis in zip("xyz", np.eye(3), strict=True)
    for sign, factor in (("+", 1), ("-", -1))
}
DEFAULT_AXIS = "+z"
"""SlicerIGT's needle model and spin calibration both lay the shaft along -z from the tip."""

CLEARANCE_REACH_MM = 20.0
_LARGE_VESSEL_MM = 1.0
"""Only vessels over about 3 mm wide have points this far inside their smoothed wall."""
_PATH_MM = 100.0
"""How far ahead the path is looked at when there is no target."""

_MEMORY_S, _LEAST_MEMORY_S = 15.0, 5.0
_STEP_S, _GAP_S = 0.1, 0.5
_LEAST_SWING_MM = 3.0
_MATCHED_STEPS, _FORECAST_STEPS = 10, 25
_AS_GOOD_MM = 1.0


class NeedleGuide:
    """Adds the needle's figures to the estimates of a `LiverTracker`, which it never alters.

    Parameters
    ----------
    anatomy
        The tracker's, for the clearance from large vessels.
    needle
        The name, in each frame's ``tools``, of a coordinate frame whose origin is the tip.
    needle_axis
        The axis of that frame along which the needle advances: ``"+z"``, ``"-x"`` and so on.

    Examples
    --------
    >>> liver = intraop.read_mask("liver.nii.gz", "liver")
    >>> anatomy = intraop.Anatomy(liver, intraop.read_mask("vessels.nii.gz", "vessels"))
    >>> start = intraop.open_result("../liver").registration
    >>> target = intraop.read_mask("tumour.nii.gz", "tumour")
    >>> tracker = intraop.LiverTracker(anatomy, start, targets=target)
    >>> guide = intraop.NeedleGuide(anatomy, "NeedleTip")
    >>> frame = intraop.read("breathing.igs.mhd", tool="NeedleTip")[0]
    >>> guide.update(frame, tracker.update(frame)).needle.direction.shape
    (3,)
    """

    def __init__(self, anatomy: Anatomy, needle: str, needle_axis: str = DEFAULT_AXIS) -> None:
        self.name, self._axis = needle, axis_vector(needle_axis)
        field = anatomy.vessel_distance
        core = field.array < -_LARGE_VESSEL_MM
        self._core = KDTree(field.with_array(core).points(), balanced_tree=False)
        self._core_depth_mm = np.append(-field.array[core], 0)
        self._breaths = _Breaths()

    def update(self, frame: Frame, estimate: LiverEstimate) -> LiverEstimate:
        """The frame's estimate with its ``needle`` and each target's ``needle_*`` figures."""
        self._breaths.add(estimate)
        estimate = replace(estimate, guided=True)
        pose = frame.tools.get(self.name)
        if pose is not None and np.shape(pose) != (4, 4):
            raise InputError(f"{self.name} in frame {frame.index} is not a 4×4 pose.")
        if pose is None or not np.isfinite(pose).all():
            return estimate
        tip, direction = apply(np.asarray(pose), [np.zeros(3), self._axis])
        if not (length := np.linalg.norm(direction - tip)):
            return estimate
        needle = NeedleEstimate(tip, (direction - tip) / length)
        if (image_pose := estimate.image_pose(frame)) is not None:
            needle = _with_crossing(needle, np.asarray(image_pose))
        if estimate.ct_from_reference is None:
            return replace(estimate, needle=needle)
        targets = tuple(_aimed(needle, target) for target in estimate.targets)
        needle, targets = self._with_clearance(needle, estimate, targets)
        if estimate.status == Status.OK:
            needle, targets = self._breaths.timed(needle, targets, estimate.ct_from_reference)
        return replace(estimate, needle=needle, targets=targets)

    def _with_clearance(
        self, needle: NeedleEstimate, estimate: LiverEstimate, targets: tuple[TargetEstimate, ...]
    ) -> tuple[NeedleEstimate, tuple[TargetEstimate, ...]]:
        to_go_mm = np.clip([each.needle_ahead_mm or 0 for each in targets] or [_PATH_MM], 0, 400)
        ahead_mm = np.union1d(np.arange(to_go_mm.max()), to_go_mm)
        path = estimate.to_ct(needle.tip_mm + ahead_mm[:, None] * needle.direction)
        distances, nearest = self._core.query(path, distance_upper_bound=CLEARANCE_REACH_MM + 3)
        gaps = np.maximum(distances - self._core_depth_mm[nearest], 0)
        closest = [gaps[ahead_mm <= each].argmin() for each in to_go_mm]
        least = [float(gaps[n]) if gaps[n] <= CLEARANCE_REACH_MM else None for n in closest]
        if least[0] is not None:
            where_mm = float(ahead_mm[closest[0]])
            needle = replace(needle, clearance_mm=least[0], clearance_ahead_mm=where_mm)
        cleared = zip(targets, least, strict=False)
        return needle, tuple(replace(each, needle_clearance_mm=mm) for each, mm in cleared)


def axis_vector(needle_axis: str) -> Array:
    name = needle_axis.strip().lower().replace("−", "-")
    if (axis := AXES.get(name, AXES.get(f"+{name}"))) is None:
        raise InputError(f"`needle_axis` is one of {', '.join(AXES)}, not {needle_axis!r}.")
    return axis


class _Breaths:
    """Where the targets have been in the last few breaths, which tells where they will be."""

    def __init__(self) -> None:
        self._times: deque[float] = deque()
        self._places: deque[Array] = deque()

    def add(self, estimate: LiverEstimate) -> None:
        time_s = estimate.time_s
        if time_s is None:
            return
        # While the liver was lost, the patient may have moved.
        if estimate.status == Status.LOST or (self._times and time_s < self._times[-1]):
            self._times.clear()
            self._places.clear()
        if estimate.status != Status.OK or not estimate.targets:
            return
        self._times.append(time_s)
        self._places.append(np.array([target.reference_mm for target in estimate.targets]))
        while time_s - self._times[0] > _MEMORY_S:
            self._times.popleft()
            self._places.popleft()

    def timed(
        self, needle: NeedleEstimate, targets: tuple[TargetEstimate, ...], ct_from_reference: Array
    ) -> tuple[NeedleEstimate, tuple[TargetEstimate, ...]]:
        """With the figures of the breath, once one has been seen."""
        if not self._times or self._times[-1] - self._times[0] < _LEAST_MEMORY_S:
            return needle, targets
        places = self._evenly_spaced()
        depth_mm = -places[:, 0] @ ct_from_reference[2, :3]  # Breathing in, toward the feet.
        ordered = np.sort(depth_mm[np.isfinite(depth_mm)])
        out, full = ordered[len(ordered) // 20], ordered[-len(ordered) // 20]
        if full - out < _LEAST_SWING_MM:
            return needle, targets
        breath = np.clip((depth_mm - out) / (full - out), 0, 1)

        # The breath is expected to go on as it did after the past second most like this one.
        seconds = np.lib.stride_tricks.sliding_window_view(breath, _MATCHED_STEPS)
        unlike = np.square(seconds[:-_FORECAST_STEPS] - seconds[-1]).sum(axis=1)
        alike = int(np.nanargmin(unlike)) + _MATCHED_STEPS if np.isfinite(unlike).any() else None
        timed = []
        for target, misses in zip(targets, _along_and_across(needle, places)[1].T, strict=True):
            best = np.nanargmin(misses)
            close = misses <= misses[best] + _AS_GOOD_MM
            coming = np.flatnonzero(np.r_[close[-1], close[alike or len(close) :]])
            timed.append(
                replace(
                    target,
                    needle_best_miss_mm=float(misses[best]),
                    needle_best_breath=float(breath[best]),
                    needle_wait_s=float(coming[0] * _STEP_S) if len(coming) else None,
                )
            )
        return replace(needle, breath=float(breath[-1])), tuple(timed)

    def _evenly_spaced(self) -> Array:
        """Places ``[step, target, xyz]``, of which the last is the latest. NaN in a gap."""
        times, places = np.array(self._times), np.array(self._places)
        steps = np.arange(times[-1], times[0], -_STEP_S)[::-1]
        columns = [np.interp(steps, times, each) for each in places.reshape(len(times), -1).T]
        places = np.column_stack(columns).reshape(len(steps), -1, 3)
        after = np.searchsorted(times, steps).clip(1, len(times) - 1)
        places[(np.diff(times)[after - 1] > _GAP_S) & (steps < times[-1])] = np.nan
        return places


def _along_and_across(needle: NeedleEstimate, points: Array) -> tuple[Array, Array]:
    gaps = points - needle.tip_mm
    along = gaps @ needle.direction
    return along, np.linalg.norm(gaps - along[..., None] * needle.direction, axis=-1)


def _aimed(needle: NeedleEstimate, target: TargetEstimate) -> TargetEstimate:
    ahead_mm, miss_mm = map(float, _along_and_across(needle, target.reference_mm))
    return replace(target, needle_ahead_mm=ahead_mm, needle_miss_mm=miss_mm)


def _with_crossing(needle: NeedleEstimate, reference_from_image: Array) -> NeedleEstimate:
    across, down, _, origin = reference_from_image[:3].T
    normal = np.cross(across, down)
    if not abs(normal @ needle.direction) > np.sin(np.radians(2)) * np.linalg.norm(normal):
        return needle
    axes = np.column_stack([across, down, -needle.direction])
    x, y, ahead_mm = np.linalg.solve(axes, needle.tip_mm - origin)
    return replace(needle, crossing_px=np.array([x, y]), crossing_ahead_mm=float(ahead_mm))
