"""A whole examination: a breath-hold sweep, then free breathing, with exact truth."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from intraop.geometry import Array, Frame, LazyFrames, Volume
from intraop.geometry.transforms import affine, apply, fit_rigid, rigid, rms_distance
from intraop.simulate.ultrasound.body import FAR_MM, Body
from intraop.simulate.ultrasound.echo import Labels, Look, render
from intraop.simulate.ultrasound.motion import Breathing, Pose
from intraop.simulate.ultrasound.phantom import generate_liver, paint_ct
from intraop.simulate.ultrasound.scanner import Scanner

TARGET_RADIUS_MM = 10.0
TRACKER_NOISE = (np.radians(0.05), 0.15)
CALIBRATION_ERROR = (np.radians(0.15), 0.3)
"""Standard deviations about and along each axis of the probe, in radians and millimetres."""


@dataclass
class _Frames(LazyFrames):
    draw: Callable[[int], tuple[Frame, Labels]]
    length: int

    def __len__(self) -> int:
        return self.length

    def _frame(self, index: int) -> Frame:
        return self.draw(index)[0]


class Exam:
    """One patient seen through one window, with a scanner and a reference frame of their own.

    The probe aims at a target from the front or the right. It fans over it for the sweep, and
    then wanders around it while the patient breathes. ``breathing`` goes to `Breathing`.
    """

    def __init__(
        self,
        body: Body,
        seed: int,
        frames: int = 150,
        sweep_frames: int = 110,
        fps: float = 20.0,
        size: tuple[int, int] = (640, 480),
        **breathing: Any,
    ) -> None:
        rng = np.random.default_rng([seed, 1])
        self.body, self.seed, self.fps = body, seed, fps
        self.ct, self.liver, self.vessels = body.ct, body.liver, body.vessels
        self.scanner = Scanner.draw(rng, size)
        self.target, self.ct_from_probe, wall_mm = _window(body, self.scanner, rng)
        self.look, self.organs = Look.draw(rng, wall_mm), body.draw_organs(rng)
        turn = Rotation.random(rng=rng).as_matrix()
        self._reference_from_ct = affine(turn, rng.uniform(-300, 300, 3))
        self._miscalibration = _jolt(rng, *CALIBRATION_ERROR)
        self._fan = np.radians(rng.uniform(22, 32)) * rng.choice([-1, 1])
        self._wander = rng.uniform((0.04, 0), (0.2, 2 * np.pi), (6, 2))
        self._hold = rng.uniform(0, 0.15), rng.uniform(-1, 1)
        self.breathing = Breathing(body, rng, frames / fps, **breathing)

        ball = Volume.around(self.target[None], 2.0, TARGET_RADIUS_MM + 2)
        offsets = ball.with_array(ball.array + 1).points() - self.target
        inside = np.linalg.norm(offsets, axis=1) <= TARGET_RADIUS_MM
        self.tumour = ball.with_array(inside.reshape(ball.array.shape))
        self.region = self.tumour.points()
        """The points in the CT over which errors are measured."""

        self.sweep = _Frames(self.sweep_frame, sweep_frames)
        self.frames = _Frames(self.frame, frames)
        self.sweep_truth = fit_rigid(self._region_at(self._held(0.0)), self.region)

    def sweep_frame(self, index: int) -> tuple[Frame, Labels]:
        share = 2 * index / max(len(self.sweep) - 1, 1) - 1
        hand = rigid((self._fan * share, 0, 0), (0, 0, 4 * self._fan * share))
        return self.view(hand @ self._hand(index / self.fps, 0.3), self._held(share), index, 0)

    def frame(self, index: int) -> tuple[Frame, Labels]:
        time_s = index / self.fps
        return self.view(self._hand(time_s, 1.0), self.breathing.at(time_s), index, 1)

    def view(self, hand: Array, pose: Pose, index: int, stream: int) -> tuple[Frame, Labels]:
        """The frame with the probe moved by ``hand`` from its window, and its beams' labels."""
        rng = np.random.default_rng([self.seed, 2, stream, index])
        probe = self.ct_from_probe @ hand
        points = pose.to_rest(cv2.transform(self.scanner.beams, probe[:3]))
        image, labels = render(
            self.body, self.organs, self.look, self.scanner, points, probe[:3, 2], rng
        )
        measured = self._reference_from_ct @ probe @ _jolt(rng, *TRACKER_NOISE)
        reference_from_image = measured @ self._miscalibration @ self.scanner.probe_from_image
        spacing = (self.scanner.probe_from_image[0, 0],) * 2
        return Frame(image, index, index / self.fps, spacing, reference_from_image), labels

    def truth(self, index: int) -> Array:
        """The rigid ``ct_from_reference`` that fits the target region best in a frame."""
        return fit_rigid(self._region_at(self.breathing.at(index / self.fps)), self.region)

    def error_mm(self, index: int, ct_from_reference: Array) -> float:
        """Root-mean-square error over the target region in a frame of free breathing."""
        return self._error(self.breathing.at(index / self.fps), ct_from_reference)

    def sweep_error_mm(self, ct_from_reference: Array) -> float:
        return self._error(self._held(0.0), ct_from_reference)

    def _error(self, pose: Pose, ct_from_reference: Array) -> float:
        return rms_distance(apply(ct_from_reference, self._region_at(pose)), self.region)

    def _region_at(self, pose: Pose) -> Array:
        return apply(self._reference_from_ct, pose.from_rest(self.region))

    def _held(self, share: float) -> Pose:
        """A held breath, which drifts by up to 2 mm from one end of the sweep to the other."""
        depth, drift_mm = self._hold
        return self.breathing.held(depth + share * drift_mm / max(self.breathing.shift_mm, 1))

    def _hand(self, time_s: float, scale: float) -> Array:
        frequency, phase = self._wander.T
        sway = scale * np.sin(2 * np.pi * frequency * time_s + phase)
        return rigid(sway[:3] * np.radians((7, 6, 3)), sway[3:] * (3, 1, 3))


def liver_case(seed: int, frames: int = 150, **options: Any) -> Exam:
    """An `Exam` of a generated liver, with a CT painted from its masks."""
    rng = np.random.default_rng([seed, 0])
    liver, vessels = generate_liver(rng)
    exam = Exam(Body(liver, vessels), seed, frames, **options)
    exam.ct = paint_ct(liver, vessels, rng)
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
