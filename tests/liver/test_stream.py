"""Frozen video, a stalled tracker and a changed set-up."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from intraop import Frame, InputError, LiverTracker, register_sweep
from intraop.geometry import ProbeSetup, Registration
from intraop.io import read
from intraop.liver import Sweep
from intraop.liver.stream import FROZEN, STALLED, StreamCheck, SweepCheck

rng = np.random.default_rng(0)


def grabbed(image, sigma):
    return np.clip(np.rint(image + rng.normal(0, sigma, image.shape)), 0, 255).astype(np.uint8)


def compressed(image):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], 0)


def with_cursor(image):
    place = rng.integers(200, 300, 2).tolist()
    return cv2.drawMarker(grabbed(image, 0.7), place, 255, markerSize=12)


GRABBERS = {
    "digital": lambda image: image,
    "noisy": lambda image: grabbed(image, 2),
    "flickering": lambda image: grabbed(image + rng.normal(0, 1, (len(image), 1)), 1),
    "compressed and cropped": lambda image: np.roll(compressed(grabbed(image, 1.5)), 3, axis=0),
    "with a cursor": with_cursor,
}


def frozen(frames, grabber=GRABBERS["noisy"]):
    return [replace(frame, image=grabber(frames[0].image)) for frame in frames]


def track(anatomy, start, frames):
    tracker = LiverTracker(anatomy, start)
    return [tracker.update(frame) for frame in frames]


@pytest.fixture(scope="module")
def held(exam):
    """Nothing moves, and the pose is exact: only the scanner's own noise is new."""
    views = [exam.view(np.eye(4), exam.breathing.held(0), n, 1)[0] for n in range(14)]
    return [replace(view, reference_from_image=views[0].reference_from_image) for view in views]


@pytest.mark.parametrize("grabber", GRABBERS.values(), ids=GRABBERS)
def test_frozen_video_is_noticed_through_a_frame_grabber(frames, grabber):
    check = StreamCheck()
    reasons = [check.admit(frame).reason for frame in frozen(frames[:8], grabber) + frames[8:10]]
    assert reasons == [None] * 2 + [FROZEN] * 6 + [None] * 2


def test_frozen_video_is_not_ok_and_tracking_recovers(anatomy, exam, frames):
    estimates = track(
        anatomy, exam.sweep_truth, frames[:10] + frozen(frames[10:18]) + frames[18:30]
    )
    assert {(each.status, each.reason) for each in estimates[12:18]} == {("uncertain", FROZEN)}
    assert estimates[-1].status == "ok"


def test_a_repeated_image_keeps_the_pose_that_it_was_taken_at(frames):
    check = StreamCheck()
    poses = [check.admit(frame).pose for frame in frozen(frames[:2])]
    np.testing.assert_array_equal(poses[1], frames[0].reference_from_image)


def test_a_held_breath_under_a_probe_on_an_arm_stays_ok(anatomy, exam, held):
    assert {each.status for each in track(anatomy, exam.sweep_truth, held)[6:]} == {"ok"}


def test_a_real_sweep_is_taken_whole(data):
    run, check = read(data / "ultrasound" / "liver_sweep.igs.mha"), SweepCheck()
    assert all(check.admit(frame) is not None for frame in run)


def test_a_tracker_that_repeats_one_pose_is_not_ok(anatomy, exam, frames):
    pose = frames[9].reference_from_image
    stalled = [replace(frame, reference_from_image=pose) for frame in frames[10:30]]
    estimates = track(anatomy, exam.sweep_truth, frames[:10] + stalled + frames[30:45])
    assert {each.reason for each in estimates[20:30]} == {STALLED}
    ok = [each for each in estimates if each.status == "ok"]
    assert max(exam.error_mm(each.frame, each.ct_from_reference) for each in ok) < 4
    assert estimates[-1].status == "ok"


def test_a_sweep_leaves_out_repeated_images_and_poses(anatomy, frames):
    pose = frames[0].reference_from_image
    stalled = [replace(frame, reference_from_image=pose) for frame in frames[:6]]
    for faulty, reason in ((frozen(frames[:6]), FROZEN), (stalled, STALLED)):
        sweep = Sweep()
        for frame in faulty:
            sweep.add(frame)
        assert len(sweep) == 1
        assert reason in register_sweep(sweep, anatomy).reason


def test_two_frames_at_another_depth_do_not_rule_out_a_sweep(frames):
    sweep = Sweep()
    for frame in frames[:8]:
        sweep.add(replace(frame, depth_setting="90" if frame.index < 2 else "160"))
    assert (sweep.check.setup.depth_setting, len(sweep), len(sweep.views)) == ("160", 4, 4)


@pytest.mark.parametrize(
    ("change", "holds"),
    [
        ({}, True),
        ({"reference": None, "depth_setting": None}, True),
        ({"reference": "Tracker"}, False),
        ({"size": (800, 600)}, False),
        ({"depth_setting": "90"}, False),
        ({"spacing_mm": (0.2, 0.2)}, False),
        ({"spacing_mm": (0.2, 0.2), "depth_setting": "90"}, True),
        ({"spacing_mm": (0.24, 0.24), "size": (800, 600)}, True),
    ],
)
def test_picture_and_calibration_change_together_or_not_at_all(change, holds):
    setup = ProbeSetup((640, 480), (0.3, 0.3), "Reference", "160")
    assert (setup.conflict(replace(setup, **change)) is None) == holds


def test_a_start_from_another_set_up_is_lost_and_predicts_nothing(anatomy, exam, frames):
    setup = replace(frames[0].setup, reference="Reference")
    tracker = LiverTracker(anatomy, Registration(True, 1.0, exam.sweep_truth, setup=setup))
    for frame in frames[:3]:
        tracker.update(frame)
    assert tracker.predict(frames[3].time_s) is not None
    estimate = tracker.update(replace(frames[3], reference="Tracker"))
    assert (estimate.status, tracker.predict(frames[4].time_s)) == ("lost", None)
    assert "Tracker" in estimate.reason


def test_a_failed_registration_is_no_start(anatomy):
    with pytest.raises(InputError, match="No match"):
        LiverTracker(anatomy, Registration(False, 0.1, np.eye(4), "No match."))


def test_a_rigid_pose_takes_its_scale_from_the_pixel_size(frames):
    image, pose = frames[0].image, frames[0].reference_from_image
    sizes = np.linalg.norm(pose[:3, :3], axis=0)
    rigid = pose / np.r_[sizes, 1]
    frame = Frame(image, spacing_mm=tuple(sizes[:2]), reference_from_image=rigid)
    np.testing.assert_allclose(frame.reference_from_image[:, [0, 1, 3]], pose[:, [0, 1, 3]])
    assert "spacing_mm" in StreamCheck().admit(Frame(image, reference_from_image=rigid)).reason
