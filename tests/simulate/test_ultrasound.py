from dataclasses import replace

import numpy as np
import pytest

from intraop.geometry.fields import signed_distance
from intraop.geometry.transforms import apply, fit_rigid, rms_distance
from intraop.simulate.ultrasound import RIGID, Exam, Realism, liver_case


@pytest.fixture(scope="module")
def exam():
    return liver_case(2, frames=120, shift_mm=30, turn_deg=3, bend_mm=1.5, realism=RIGID)


def test_the_truth_maps_dark_pixels_onto_the_cts_vessels(exam):
    index = int(np.argmax(exam.breathing.depth(np.arange(120) / exam.fps)))
    frame, labels = exam.frame(index)
    lumen = exam.scanner.scan_convert(labels.vessel * labels.liver) > 0.9
    tissue = exam.scanner.scan_convert(labels.liver * labels.visible * (1 - labels.vessel)) > 0.9
    assert frame.image[lumen].mean() < 0.75 * frame.image[tissue].mean()
    points = apply(frame.reference_from_image, np.argwhere(lumen)[:, ::-1])
    assert exam.vessels.sample(apply(exam.truth(index), points)).mean() > 0.7
    assert exam.vessels.sample(apply(exam.sweep_truth, points)).mean() < 0.4


def test_a_breath_shifts_turns_and_bends_as_asked(exam):
    pose, tissue = exam.breathing.held(1.0), exam.body.interior
    moved = pose.from_rest(tissue)
    np.testing.assert_allclose(pose.to_rest(moved[None])[0], tissue, atol=1e-3)
    assert np.linalg.norm((moved - tissue).mean(axis=0)) == pytest.approx(30, abs=1.5)
    assert np.degrees(np.arccos((np.trace(pose.rest_from_moved) - 2) / 2)) == pytest.approx(3)
    assert rms_distance(apply(pose.rest_from_moved, moved), tissue) == pytest.approx(1.5, abs=0.05)
    assert rms_distance(apply(fit_rigid(moved, tissue), moved), tissue) > 0.4


def test_frames_are_the_same_each_time(exam):
    np.testing.assert_array_equal(exam.frames[5].image, exam.frames[4:6][1].image)


@pytest.fixture(scope="module")
def patient(exam):
    faults = Realism(4.0, 8.0, 35.0, 1.5, 0.6, 1.5, True, 0, 0, lag_s=0.1)
    trace = np.column_stack([np.arange(60.0), 10 + 10 * np.sin(np.arange(60.0)), np.zeros(60)])
    return Exam(exam.body, 2, frames=20, realism=faults, trace=trace)


def test_the_shape_and_the_press_are_as_asked(patient):
    tissue, still = patient.body.tissue, patient.breathing.held(0.0)
    moved = still.from_rest(tissue)
    assert rms_distance(apply(fit_rigid(moved, tissue), moved), tissue) == pytest.approx(4, abs=0.5)
    axis = apply(patient.ct_from_probe, [[0, 0, 0], [0, 35, 0]])
    pushed = patient.pressed(still, np.eye(4)).press(axis)
    np.testing.assert_allclose(pushed @ patient.ct_from_probe[:3, 1], [8, 8 / np.e])


def test_late_video_has_a_later_pose(patient):
    prompt = Exam(patient.body, 2, frames=20, realism=replace(patient.realism, lag_s=0.0))
    late, same, later = patient.sweep[4], prompt.sweep[4], prompt.sweep[6]
    deep = [apply(each.reference_from_image, (320, 400)) for each in (late, same, later)]
    assert np.linalg.norm(deep[0] - deep[2]) < 0.5 * np.linalg.norm(deep[0] - deep[1])


def test_the_masks_lack_a_tree_and_wander(patient):
    true = patient.body.vessels.points()
    assert 0.15 < patient.vessels.sample(true).mean() < 0.7
    outline = patient.liver.with_array(np.abs(patient.body.liver_distance.array) < 0.5).points()
    gaps = signed_distance(patient.liver, 8).sample(outline)
    assert gaps.std() == pytest.approx(1.5, abs=0.5)


def test_a_trace_sets_the_breath(patient):
    middle = patient.body.centre[None]
    heights = [patient.breathing.at(t).from_rest(middle)[0, 2] for t in np.arange(0, 13, 0.25)]
    assert np.ptp(heights) == pytest.approx(20, abs=2.5)
