"""A whole examination, with exact truth: a sweep, and free breathing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from intraop.geometry import Array, Frame, LazyFrames, Volume
from intraop.geometry.transforms import affine, apply, fit_rigid, rigid, rms_distance
from intraop.simulate.ultrasound.body import FAR_MM, Body, Ellipsoid
from intraop.simulate.ultrasound.echo import Labels, Look, render
from intraop.simulate.ultrasound.masks import segmented
from intraop.simulate.ultrasound.motion import Breathing, Pose, Press, change_of_shape
from intraop.simulate.ultrasound.needle import CALIBRATION_ERROR, NAME, Approach
from intraop.simulate.ultrasound.phantom import generate_liver, paint_ct
from intraop.simulate.ultrasound.realism import Realism
from intraop.simulate.ultrasound.scanner import Scanner

TARGET_RADIUS_MM = 10.0
TRACKER_NOISE = (np.radians(0.05), 0.15)
"""Standard deviations about and along each axis of the probe, in radians and millimetres."""
SCAN_S = 15.0
"""For this long the probe fans to and fro in `Exam.scan`."""


@dataclass
class Recording(LazyFrames):
    """Frames of an exam. At each time, ``hand`` moves the probe and ``liver`` gives the tissue.

    ``needle`` gives ``room_from_needle``, if there is one.
    """

    exam: "Exam"
    hand: Callable[[float], Array]
    liver: Callable[[float], Pose]
    length: int
    stream: int
    needle: Callable[[float], Array] | None = None

    def __len__(self) -> int:
        return self.length

    def _frame(self, index: int) -> Frame:
        return self.labelled(index)[0]

    def labelled(self, index: int) -> tuple[Frame, Labels]:
        """A frame, and its beams' labels. It has the pose of the moment when it was stamped."""
        time_s = index / self.exam.fps
        stamped = self.hand(time_s + self.exam.realism.lag_s)
        needle = self.needle(time_s) if self.needle else None
        hand, liver = self.hand(time_s), self.liver(time_s)
        return self.exam.view(hand, liver, index, self.stream, stamped, needle)

    def locate(self, index: float, ct_points: Array) -> Array:
        """Where points (n, 3) of the CT truly are in the reference frame, as a frame is exposed."""
        time_s = index / self.exam.fps
        pose = self.exam.pressed(self.liver(time_s), self.hand(time_s))
        return apply(self.exam.reference_from_room, pose.from_rest(ct_points))


class Exam:
    """One patient seen through one window, with a scanner and a reference frame of their own.

    The probe aims at a target from the front or the right. ``realism`` is drawn at random unless
    given, and ``breathing`` goes to `Breathing`. With ``needle`` the tumour shows in the image, and
    during ``frames`` a tracked needle is advanced to where it lies at the end of a breath.

    Attributes
    ----------
    sweep, free_sweep
        The probe fans over the target once: in a held breath, or while the patient breathes.
    frames
        It wanders around the target while the patient breathes.
    scan
        A user who just scans: it fans to and fro for `SCAN_S`, and then wanders as in ``frames``.
    """

    def __init__(
        self,
        body: Body,
        seed: int,
        frames: int = 150,
        sweep_frames: int = 110,
        fps: float = 20.0,
        size: tuple[int, int] = (640, 480),
        realism: Realism | None = None,
        needle: bool = False,
        **breathing: Any,
    ) -> None:
        rng, faults = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 3])
        self.body, self.seed, self.fps, self.ct = body, seed, fps, body.ct
        drawn = Realism.draw(faults)
        self.realism = real = realism or drawn
        self.scanner = Scanner.draw(rng, size)
        self.target, self.ct_from_probe, wall_mm = _window(body, self.scanner, rng)
        self.look, self.organs = Look.draw(rng, wall_mm), body.draw_organs(rng)
        turn = Rotation.random(rng=rng).as_matrix()
        self.reference_from_room = affine(turn, rng.uniform(-300, 300, 3))
        """The room has the CT's axes."""
        scales = real.zoom * (1 + faults.normal(0, real.calibration_scale, 3))
        self.miscalibration = _jolt(rng, np.radians(real.calibration_deg), real.calibration_mm)
        self.miscalibration[:3, :3] *= scales
        self._fan = np.radians(rng.uniform(22, 32)) * rng.choice([-1, 1])
        self._wander = rng.uniform((0.04, 0), (0.2, 2 * np.pi), (6, 2))
        self._hold = rng.uniform(0, 0.15), rng.uniform(-1, 1)
        self._restless, self._fan_period_s = faults.uniform((0.7, 7), (1.6, 13))
        self._sweep_s = max(sweep_frames - 1, 1) / fps
        shape = change_of_shape(body, faults, real.shape_mm)
        later_s = frames / fps + 1
        self.breathing = Breathing(body, rng, later_s + self._sweep_s + SCAN_S, shape, **breathing)

        ball = Volume.around(self.target[None], 2.0, TARGET_RADIUS_MM + 2)
        offsets = ball.with_array(ball.array + 1).points() - self.target
        inside = np.linalg.norm(offsets, axis=1) <= TARGET_RADIUS_MM
        self.tumour = ball.with_array(inside.reshape(ball.array.shape))
        self.region = self.tumour.points()
        """The points in the CT over which a rigid transform's error is measured."""

        breath = self.breathing.at
        self.sweep = Recording(self, self._sweeping, self._held, sweep_frames, 0)
        self.frames = Recording(self, self._wandering, breath, frames, 1)
        self.free_sweep = Recording(
            self, self._sweeping, lambda time_s: breath(later_s + time_s), sweep_frames, 2
        )
        self.scan = Recording(self, self._scanning, breath, round(SCAN_S * fps) + frames, 3)
        self._swept = self.sweep.locate(self._sweep_s * fps / 2, self.region)
        self.sweep_truth = fit_rigid(self._swept, self.region)

        placing = np.random.default_rng([seed, 6])
        self.approach = Approach.draw(self.ct_from_probe, placing)
        self._needle_miscalibration = _jolt(placing, *CALIBRATION_ERROR)
        if needle:
            radii = np.full(3, TARGET_RADIUS_MM)
            self.organs = replace(self.organs, tumour=Ellipsoid(self.target, radii, np.eye(3)))
            self.frames.needle = self._inserting
            self.frames.hand = lambda time_s: self._wandering(time_s, 0.3)  # It is held steadier.

    @cached_property
    def _masks(self) -> tuple[Volume, Volume]:
        return segmented(self.body, self.realism, np.random.default_rng([self.seed, 4]))

    @property
    def liver(self) -> Volume:
        """The mask that the user has. The true one is the body's."""
        return self._masks[0]

    @property
    def vessels(self) -> Volume:
        """The mask that the user has. The true one is the body's."""
        return self._masks[1]

    def frame(self, index: int) -> tuple[Frame, Labels]:
        return self.frames.labelled(index)

    def view(
        self,
        hand: Array,
        pose: Pose,
        index: int,
        stream: int,
        stamped: Array | None = None,
        needle: Array | None = None,
    ) -> tuple[Frame, Labels]:
        """The frame with the probe moved by ``hand`` from its window, and its beams' labels.

        The tracker reports the hand as ``stamped``, if that is given. ``needle`` is
        ``room_from_needle``.
        """
        rng = np.random.default_rng([self.seed, 2, stream, index])
        probe = self.ct_from_probe @ hand
        points = self.pressed(pose, hand).to_rest(cv2.transform(self.scanner.beams, probe[:3]))
        in_view = None if needle is None else np.linalg.inv(probe) @ needle
        image, labels = render(
            self.body, self.organs, self.look, self.scanner, points, probe[:3, 2], rng, in_view
        )
        tracked = self.ct_from_probe @ (hand if stamped is None else stamped)
        measured = self.reference_from_room @ tracked @ _jolt(rng, *TRACKER_NOISE)
        reference_from_image = measured @ self.miscalibration @ self.scanner.probe_from_image
        spacing = (self.scanner.probe_from_image[0, 0],) * 2
        tools = {}
        if needle is not None:
            error = _jolt(rng, *TRACKER_NOISE) @ self._needle_miscalibration
            tools[NAME] = self.reference_from_room @ needle @ error
        frame = Frame(image, index, index / self.fps, spacing, reference_from_image, tools=tools)
        return frame, labels

    def pressed(self, pose: Pose, hand: Array) -> Pose:
        """The liver under the probe, which presses harder as the hand goes in."""
        real = self.realism
        if not real.press_mm:
            return pose
        depth_mm = max(real.press_mm + hand[1, 3], 0)
        return replace(pose, press=Press(self.ct_from_probe @ hand, depth_mm, real.press_reach_mm))

    def targets(self, count: int, nearest_mm: float = 0.0, farthest_mm: float = 55.0) -> Array:
        """Points of the CT's liver at these distances from the middle of the window's image."""
        middle = apply(self.ct_from_probe, (0, self.scanner.depth_mm / 2, 0))
        distance = np.linalg.norm(self.body.tissue - middle, axis=1)
        beyond = np.maximum(nearest_mm - distance, distance - farthest_mm).clip(0)
        ties = np.random.default_rng([self.seed, 5]).random(len(beyond))
        return self.body.tissue[np.lexsort((ties, beyond))[:count]]

    def truth(self, index: int) -> Array:
        """The rigid ``ct_from_reference`` that fits the target region best in a frame."""
        return fit_rigid(self.frames.locate(index, self.region), self.region)

    def error_mm(self, index: int, ct_from_reference: Array) -> float:
        """Root-mean-square error over the target region in a frame of free breathing."""
        placed = apply(ct_from_reference, self.frames.locate(index, self.region))
        return rms_distance(placed, self.region)

    def sweep_error_mm(self, ct_from_reference: Array) -> float:
        return rms_distance(apply(ct_from_reference, self._swept), self.region)

    def _held(self, time_s: float) -> Pose:
        """A held breath, which drifts by up to 2 mm from one end of the sweep to the other."""
        (depth, drift_mm), share = self._hold, 2 * time_s / self._sweep_s - 1
        return self.breathing.held(depth + share * drift_mm / max(self.breathing.shift_mm, 1))

    def _inserting(self, time_s: float) -> Array:
        """The needle is brought onto its line in the first third of the time, and then advanced."""
        aim = self.pressed(self.breathing.held(0), np.eye(4)).from_rest(self.target[None])[0]
        share = 3 * time_s * self.fps / len(self.frames)
        astray = apply(self.ct_from_probe, (8, 0, 10)) - self.ct_from_probe[:3, 3]
        reach_mm = float(np.linalg.norm(aim - self.approach.entry))
        depth_mm = np.interp(share, (1, 2.7), (10, reach_mm))
        return self.approach.pose(aim + max(1 - share, 0) * astray, depth_mm)

    def _sweeping(self, time_s: float) -> Array:
        return self._fanned(2 * time_s / self._sweep_s - 1) @ self._wandering(time_s, 0.3)

    def _scanning(self, time_s: float) -> Array:
        fading = np.clip((SCAN_S - time_s) / 3, 0, 1)
        share = fading * np.sin(2 * np.pi * time_s / self._fan_period_s)
        return self._fanned(share) @ self._wandering(time_s)

    def _fanned(self, share: float) -> Array:
        return rigid((self._fan * share, 0, 0), (0, 0, 4 * self._fan * share))

    def _wandering(self, time_s: float, scale: float = 1.0) -> Array:
        frequency, phase = self._wander.T
        sway = scale * self._restless * np.sin(2 * np.pi * frequency * time_s + phase)
        return rigid(sway[:3] * np.radians((7, 6, 3)), sway[3:] * (3, 1, 3))


def liver_case(seed: int, frames: int = 150, **options: Any) -> Exam:
    """An `Exam` of a generated liver, with a CT painted from its masks."""
    rng = np.random.default_rng([seed, 0])
    liver, vessels = generate_liver(rng)
    exam = Exam(Body(liver, vessels), seed, frames, **options)
    exam.ct = ct = paint_ct(liver, vessels, rng)
    if exam.organs.tumour:
        ct.array[exam.tumour.resampled(ct).array > 0.5] -= 45
    return exam


def _window(body: Body, scanner: Scanner, rng: np.random.Generator) -> tuple[Array, Array, float]:
    """A target, ``ct_from_probe`` and the thickness of the body wall.

    As a sonographer would, it takes the view with the most liver and veins out of a few tries.
    """
    views = []
    for _ in range(200):
        target, wall_mm = rng.choice(body.interior), rng.uniform(13, 30)
        around, below = np.radians(rng.uniform((-15, -10), (100, 40)))
        out = np.array([-np.sin(around), -np.cos(around), -np.tan(below)])
        skin = body.leave(target, out, wall_mm)
        distance = float(np.linalg.norm(target - skin))
        beam = (target - skin) / distance
        across = np.cross(beam, rng.normal(size=3))
        across /= np.linalg.norm(across)
        probe = affine(np.column_stack([across, beam, np.cross(across, beam)]), skin)
        fan = apply(probe, scanner.beams[::4, ::6])
        liver = body.liver_distance.sample(fan, FAR_MM) < 0
        veins = liver & (body.vessel_distance.sample(fan, FAR_MM) < 0)
        if 45 < distance < 0.7 * scanner.depth_mm:
            views.append((liver.mean() + 10 * veins.mean(), target, probe, wall_mm))
        if len(views) == 4:
            break
    return max(views, key=lambda view: view[0])[1:]


def _jolt(rng: np.random.Generator, turn: float, shift_mm: float) -> Array:
    return rigid(rng.normal(0, turn, 3), rng.normal(0, shift_mm, 3))
