import numpy as np
import pytest

from intraop import InputError, io
from intraop.geometry import Curve, Frame, Volume
from tests.io.builders import PROBE_FROM_IMAGE, images, stack, tracker_from_probe


@pytest.mark.parametrize(
    "form", [np.array, list, iter, lambda a: np.stack([a] * 3, -1), lambda a: map(Frame, a)]
)
def test_images_are_a_run(form):
    run = io.read(form(images()), fps=10)
    assert np.array_equal(stack(run), images()) and (run[2].index, run[2].time_s) == (2, 0.2)


def test_a_run_is_not_changed_by_reading_it_again():
    run = io.read(images())
    assert io.read(run, spacing_mm=0.5).spacing_mm == (0.5, 0.5) and run.spacing_mm is None
    with pytest.raises(AttributeError):
        run.times_s = np.arange(3)


def test_rigid_poses_take_a_calibration_or_a_pixel_size():
    frames = [Frame(image, reference_from_image=tracker_from_probe(1)) for image in images()]
    calibrated = io.read(frames, calibration=PROBE_FROM_IMAGE)[0].reference_from_image
    assert np.allclose(calibrated, tracker_from_probe(1) @ PROBE_FROM_IMAGE)
    assert io.read(frames, spacing_mm=0.3)[0].setup.spacing_mm == pytest.approx((0.3, 0.3))


def test_points_are_a_curve():
    points, run = [(5, 6), (30, 20)], io.read(images())
    for given in (points, np.array(points), Curve(points), {1: points, 2: None}):
        assert np.array_equal(io.read_curves(given, run, 1)[1].points, points)


def test_a_label_map_gives_targets():
    labels = np.zeros((5, 5, 5), np.uint8)
    labels[1, 2, 3], labels[4, 4, 4] = 7, 2
    assert io.read_targets(Volume(labels, np.diag([2, 2, 2, 1])), "7").centres().tolist() == [
        [6, 4, 2]
    ]
    assert io.read_targets((1, 2, 3)).tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: io.read([]), "has none"),
        (lambda: io.read(None), "has none"),
        (lambda: io.read(["a.png", "b.png"]), "Each image"),
        (lambda: io.read(images(), calibration=np.eye(3)), "`calibration`"),
        (lambda: io.read_curves([1, 2, 3]), "rows of 2"),
        (lambda: io.read_curves([(0, 0), (900, 5)], io.read(images())), "outside"),
        (lambda: io.read_targets(np.ones((4, 4, 4))), "`target`"),
        (lambda: io.read_mask(np.ones((4, 4, 4)), "liver"), "where it lies"),
        (lambda: io.read_transform(2 * np.eye(4)), "rigid"),
        (lambda: io.read_landmarks((np.ones((3, 3)), np.ones((4, 3)))), "one length"),
    ],
)
def test_what_cannot_serve_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
