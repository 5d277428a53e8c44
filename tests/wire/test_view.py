import cv2
import numpy as np
import pytest

from intraop.wire.preprocess import RunningAverage, local_contrast

RAMP = np.tile(np.linspace(50, 200, 128, dtype=np.float32), (128, 1))


def noisy(image, seed):
    return image + np.random.default_rng(seed).normal(0, 2, image.shape).astype(np.float32)


def test_the_past_is_a_running_average_of_earlier_frames_only():
    frames, past = [noisy(RAMP, seed) for seed in range(5)], RunningAverage()
    assert past.before(frames[0]) is None
    averages = [past.before(frame).copy() for frame in frames[1:]]
    assert averages[2] == pytest.approx(np.mean(frames[:3], axis=0), abs=1e-3)
    assert averages[3] == pytest.approx(0.7 * averages[2] + 0.3 * frames[3], abs=1e-3)
    assert (frames[0] == noisy(RAMP, 0)).all()


@pytest.mark.parametrize("other", [0 * RAMP, RAMP.T.copy()])
def test_another_view_has_no_past(other):
    past = RunningAverage()
    assert [past.before(image) is None for image in (RAMP, RAMP, other, RAMP)] == [1, 0, 1, 1]


def test_a_lead_that_stays_is_no_change_but_a_wire_beside_it_is():
    lead = cv2.line(RAMP.copy(), (0, 54), (127, 54), [10], 3)
    dip = np.zeros_like(RAMP)
    dip[70] = 6
    alone = local_contrast(noisy(RAMP - dip, 0))
    beside = local_contrast(noisy(lead - dip, 0), noisy(lead, 1))
    assert not alone[1].any()
    assert abs(beside[1, 54].mean()) < 0.1
    assert beside[1, 70].mean() < 0.4 * alone[0, 70].mean() < 0
