import numpy as np
import pytest

from intraop.geometry.transforms import apply, fit_rigid, rms_distance
from intraop.simulate.ultrasound import liver_case


@pytest.fixture(scope="module")
def exam():
    return liver_case(2, frames=120, shift_mm=30, turn_deg=3, bend_mm=1.5)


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
