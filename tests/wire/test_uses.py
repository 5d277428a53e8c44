import numpy as np
import pytest

from intraop.errors import InputError, JobError
from intraop.geometry import Curve, Frame, Status, WireEstimate
from intraop.wire import enhance, motion_signals


def test_the_average_keeps_a_moving_wire_and_sheds_the_noise():
    rng, frames, curves = np.random.default_rng(0), [], {}
    for index, y in enumerate(rng.integers(40, 80, 16)):
        image = rng.normal(100, 10, (128, 160))
        image[y, 20:140] -= 10
        frames.append(Frame(image))
        curves[index] = Curve([[20, y], [139, y]])
    result = enhance(frames, curves, reference=5)
    y = int(curves[5].points[0, 1])
    assert result.image[y, 20:140].mean() == pytest.approx(90, abs=0.7)
    assert result.image[y + 3 : y + 20].std() == pytest.approx(10 / 4, rel=0.1)
    assert enhance(frames, curves, reference=5, count=3).frames == [4, 5, 6]
    with pytest.raises(JobError, match="at least two"):
        enhance(frames, {0: curves[0]})
    with pytest.raises(InputError, match="has 4 frames"):
        enhance(frames[:4], curves)


def estimates(times, shifts, lost=()):
    """A straight wire that shifts, and is pushed forward all the while."""
    return [
        WireEstimate(i, t, Status.LOST, 0, 0, curve=None)
        if i in lost
        else WireEstimate(i, t, Status.OK, 1, 0, curve=Curve(np.add([[0, 0], [200 + i, 0]], shift)))
        for i, (t, shift) in enumerate(zip(times, shifts, strict=True))
    ]


@pytest.mark.parametrize(("fps", "seconds"), [(15, 3), (7.5, 12), (30, 14)])
def test_breathing_and_heartbeat_come_apart(fps, seconds):
    times = np.arange(0, seconds, 1 / fps)
    breathing = np.outer(15 * np.sin(2 * np.pi * 0.25 * times), [0.28, 0.96])
    heartbeat = np.outer(6 * np.sin(2 * np.pi * 1.2 * times), [0.8, 0.6])
    signals = motion_signals(estimates(times, breathing + heartbeat, lost={9, 10}))
    assert np.isnan(signals.breathing[9:11]).all()
    assert np.nanstd(signals.breathing_px - breathing, axis=0).max() < 0.5
    assert np.nanstd(signals.heartbeat - heartbeat @ [0.8, 0.6]) < 0.5
    assert signals.heart_rate_bpm == pytest.approx(72, abs=3)


def test_a_still_wire_has_no_heart_rate():
    shifts = np.random.default_rng(0).normal(0, 0.1, (60, 2))
    assert motion_signals(estimates(np.arange(60) / 15, shifts)).heart_rate_bpm is None


@pytest.mark.parametrize("times", [[None] * 40, np.arange(10) / 15, [0.0] * 40])
def test_no_signals_are_guessed_without_enough_time(times):
    assert motion_signals(estimates(times, np.zeros((len(times), 2)))) is None
