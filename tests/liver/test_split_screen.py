from dataclasses import replace

import numpy as np
import pytest

from intraop.geometry.transforms import apply, translation
from intraop.liver import LiverTracker, register_sweep
from intraop.liver.split_screen import SplitScreen, SweptSides


def dual(frame, side, other):
    """The frame's fan on one side of a wider screen, for which it is calibrated."""
    shift = translation((-side * frame.image.shape[1], 0, 0))
    image = np.hstack([frame.image, other][:: 1 - 2 * side])
    return replace(frame, image=image, reference_from_image=frame.reference_from_image @ shift)


@pytest.mark.parametrize("side", [0, 1])
def test_the_calibrated_fan_of_a_dual_view_is_tracked(exam, anatomy, side):
    frames, still = exam.frames[:14], exam.sweep[5].image
    single, both = (LiverTracker(anatomy, exam.sweep_truth, targets=exam.target) for _ in "ab")
    expected = [single.update(frame) for frame in frames][-1]
    found = [both.update(dual(frame, side, still)) for frame in frames][-1]
    assert found.status == expected.status == "ok"
    assert np.linalg.norm(found.targets[0].reference_mm - expected.targets[0].reference_mm) < 2


def test_a_sweep_with_the_same_picture_twice_takes_the_fan_on_the_skin(exam, anatomy):
    found = register_sweep([dual(frame, 1, frame.image) for frame in exam.sweep], anatomy)
    back = apply(found.ct_from_reference @ np.linalg.inv(exam.sweep_truth), anatomy.centre)
    assert found.ok and np.linalg.norm(back - anatomy.centre) < 4


def test_a_sweep_that_only_slides_cannot_tell(exam):
    frame, sides = dual(exam.sweep[5], 0, exam.sweep[5].image), SweptSides()
    for step in range(20):
        sides.images(frame.image, translation((0, 0, step)) @ frame.reference_from_image)
    assert sides.calibrated() is None


def test_a_fan_that_a_rib_cuts_in_two_is_one_view(exam):
    for frame in exam.sweep[::8]:
        image, middle = frame.image.copy(), frame.image.shape[1] // 2
        image[:, middle - 25 : middle + 25] = 0
        assert SplitScreen().look(image, frame.reference_from_image) is None
