"""The searches, on evidence drawn by hand so that the right answer is known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from intraop.geometry import Curve, Status
from intraop.wire.analysis.metrics import compare
from intraop.wire.maps import Evidence, to_pixels
from intraop.wire.scoring.assessment import Candidate, assess
from intraop.wire.search.default.chain import shift_chain, shift_whole
from intraop.wire.search.default.find import find, find_between
from intraop.wire.search.default.follow import follow
from intraop.wire.state import recovered

CELLS = to_pixels(np.stack(np.meshgrid(np.arange(128.0), np.arange(128.0)), axis=-1))
IMAGE = np.pad(np.full((254, 254), 100, np.uint8), 1)
ANGLE = np.linspace(-3.6, 3.6, 300)
LOOP = Curve(np.column_stack([128 + 22 * ANGLE - 55 * np.sin(ANGLE), 120 + 45 * np.cos(ANGLE)]))
ARC = Curve(np.column_stack([128 + 80 * np.sin(ANGLE / 3), 190 - 80 * np.cos(ANGLE / 3)]))


def bell(distance, sigma):
    return (0.9 * np.exp(-0.5 * (distance / sigma) ** 2)).reshape(128, 128).astype(np.float32)


def drawn(curve):
    line = bell(curve.resampled(4).project(CELLS)[0], 1.6)
    tips = (bell(np.linalg.norm(CELLS - end, axis=-1), 2.2) for end in curve.points[[0, -1]])
    return Evidence(line, line, *tips, IMAGE, np.zeros((256, 256), np.float32))


def assert_same(curve, truth):
    assert compare(curve, truth)["curve_px"] < 0.25
    assert curve.length == pytest.approx(truth.length, abs=3)
    assert curve.points[[0, -1]] == pytest.approx(truth.points[[0, -1]], abs=1)


ON_ARC, ON_LOOP = drawn(ARC), drawn(LOOP)


@settings(max_examples=15)
@given(st.floats(-30, 30), st.floats(-30, 30))
def test_the_chain_undoes_any_shift_within_reach(dx, dy):
    moved = shift_chain(Curve(ARC.points + np.array([dx, dy])), ON_ARC)
    assert np.median(ARC.project(moved.points)[0]) < 1.2  # It works in cells of 2 px.


def test_a_whole_curve_is_placed_from_any_distance():
    moved = shift_whole(Curve(LOOP.points + np.array([300, -170])), ON_LOOP)
    assert abs(moved.points - LOOP.points).max() < 7


@pytest.mark.parametrize("change", [-35, 35])
def test_the_tip_follows_a_push_or_a_pull(change):
    before, after = (Curve(ARC.at(np.linspace(0, 140 + more, 70))) for more in (0, change))
    assert_same(follow(before, drawn(after)), after)


def test_a_loop_is_gone_round_once():
    assert_same(find(ON_LOOP), LOOP)
    assert_same(find_between(ON_LOOP, LOOP.points[[-1, 0]] + 3), LOOP)
    assert_same(follow(Curve(LOOP.points + 6), ON_LOOP), LOOP)


UPPER = Curve(np.column_stack([np.linspace(30, 230, 99), 40 + 8 * np.sin(np.linspace(0, 3, 99))]))
LOWER = Curve(UPPER.points + np.array([0, 150]))


def test_a_half_hidden_wire_is_not_given_up_for_a_lead():
    wire, lead = drawn(UPPER), drawn(LOWER)
    line = np.maximum(wire.guidewire * (CELLS[..., 0] < 130), 0.8 * lead.guidewire)
    evidence = replace(wire, guidewire=line, metal=line, wire_tip=0 * line)
    followed, last = assess(UPPER, evidence, True), assess(UPPER, wire, True)
    assert (last.status, followed.status) == (Status.OK, Status.UNCERTAIN)
    assert recovered(followed, last, evidence, new_view=False) is followed


def test_a_half_hidden_wire_is_given_up_for_a_second_one_only_in_a_new_view():
    second = drawn(Curve(LOWER.points[:70]))
    faint = 0.15 * drawn(UPPER).guidewire
    line = np.maximum(second.guidewire, faint)
    evidence = replace(second, guidewire=line, metal=line)
    followed, last = assess(UPPER, evidence, True), assess(UPPER, drawn(UPPER), True)
    assert followed.status is Status.UNCERTAIN
    assert recovered(followed, last, evidence, new_view=False) is followed
    assert recovered(followed, last, evidence, new_view=True).ok


def test_a_plain_wire_elsewhere_replaces_one_that_has_gone():
    found = recovered(Candidate(), assess(UPPER, drawn(UPPER), True), ON_ARC, new_view=False)
    assert found.ok
    assert_same(found.curve, ARC)


def test_a_piece_of_the_wire_is_not_ok():
    piece = Curve(LOOP.at(np.linspace(0.3 * LOOP.length, 0.6 * LOOP.length, 50)))
    assert assess(LOOP, ON_LOOP, expected=True).ok
    assert assess(piece, ON_LOOP, expected=True).status is Status.UNCERTAIN


def test_a_wire_with_no_tip_in_view_is_followed_from_border_to_border():
    across = Curve(np.column_stack([np.linspace(0, 255, 99), UPPER.points[:, 1]]))
    evidence = drawn(across)
    evidence = replace(evidence, catheter_tip=0 * evidence.metal, wire_tip=0 * evidence.metal)
    curve = follow(Curve(across.points[4:-4]), evidence)
    assert assess(curve, evidence, expected=True).ok
    assert curve.points[[0, -1], 0] == pytest.approx([0, 255], abs=5)
