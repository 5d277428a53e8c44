import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intraop.errors import InputError
from intraop.geometry import Curve
from intraop.wire import compare, score

LINE = Curve([[0, 0], [100, 0]])


@given(st.floats(0, 10).filter(lambda gap: abs(gap - 3) > 0.01), st.floats(0, 6.3))
def test_a_parallel_line_is_off_by_its_gap_however_it_is_turned(gap, angle):
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    truth = Curve(LINE.points @ turn)
    tracked = Curve((LINE.points + np.array([0, gap])) @ turn)
    errors = compare(tracked, truth)
    assert list(errors.values()) == pytest.approx([gap] * 4 + [100 * (gap > 3)] * 2, abs=1e-6)


def test_a_short_curve_misses_and_a_long_one_is_false():
    short, long = compare(Curve([[0, 0], [50, 0]]), LINE), compare(LINE, Curve([[0, 0], [50, 0]]))
    assert (short["wire_tip_px"], short["catheter_tip_px"], short["false_pct"]) == (50, 0, 0)
    assert short["missed_pct"] == long["false_pct"] == pytest.approx(47, abs=1)
    assert long["curve_px"] == pytest.approx(12.5, abs=0.2)
    assert long["body_px"] < long["curve_px"]


def test_lost_and_absent_frames_count_as_missed():
    result = score({0: LINE, 1: None, 7: LINE}, {0: LINE, 1: LINE, 2: LINE})
    assert (result.frames, result.lost) == (3, 2)
    assert result.metrics["missed_pct"].mean == pytest.approx(200 / 3)
    assert result.metrics["curve_px"].mean == pytest.approx(0)


def test_results_with_no_frame_in_common_are_refused():
    with pytest.raises(InputError, match="no frame in common"):
        score({0: LINE}, {1: LINE})


def test_a_wire_tracked_backwards_is_named_and_pays_at_its_tips():
    result = score({0: LINE, 1: LINE.reversed(), 2: LINE}, dict.fromkeys(range(3), LINE))
    assert result.reversed_frames == (1,)
    assert result.per_frame[1]["wire_tip_px"] == 100


def test_direction_is_told_in_a_coil_whose_ends_nearly_meet():
    turn = np.linspace(0, 4 * np.pi, 200)
    coil = Curve((60 - 3 * turn)[:, None] * np.c_[np.cos(turn), np.sin(turn)])
    piece = Curve(coil.points[20:150])
    assert score({0: piece, 1: piece.reversed()}, {0: coil, 1: coil}).reversed_frames == (1,)


def test_frames_that_were_given_are_not_scored():
    beside = Curve(LINE.points + np.array([0, 2]))
    result = score({0: LINE, 1: beside}, {0: LINE, 1: LINE}, given={0, 5})
    assert (result.frames, result.given_frames) == (1, (0,))
    assert result.metrics["curve_px"].mean == pytest.approx(2)
    with pytest.raises(InputError, match="nothing is left to score"):
        score({0: LINE, 1: beside}, {0: LINE}, given={0})
