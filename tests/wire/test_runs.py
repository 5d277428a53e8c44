from dataclasses import replace

import numpy as np
import pytest

from intraop.geometry import Curve, End, Status, WireEstimate
from intraop.wire import WireTracker, compare, tip_table, track_run


def test_clicks_on_any_frame_combine_with_drawn_frames(run):
    clicks = {5: run.truth[5].points[[0, -1]] + 3, 0: [[1, 1], [9, 9]]}
    estimates = list(track_run(run.frames[:7], {0: run.truth[0]}, ends=clicks))
    assert [estimate.frame for estimate in estimates] == [0, 1, 2, 5, 6, 4, 3]
    assert estimates[0].curve.points == pytest.approx(run.truth[0].points)
    for estimate in estimates:
        assert estimate.status is Status.OK
        assert compare(estimate.curve, run.truth[estimate.frame])["curve_px"] < 0.6


def test_frames_before_the_wire_was_found_are_followed_backwards(run, monkeypatch):
    update, calls = WireTracker.update, iter(range(99))

    def slow_to_find(tracker, frame):
        if next(calls) < 2:
            return WireEstimate(frame.index, frame.time_s, Status.LOST, 0, 0, curve=None)
        return update(tracker, frame)

    monkeypatch.setattr(WireTracker, "update", slow_to_find)
    estimates = sorted(track_run(run.frames[:4], {}), key=lambda estimate: estimate.frame)
    assert [(e.frame, e.status) for e in estimates] == [(n, Status.OK) for n in range(4)]
    assert compare(estimates[0].curve, run.truth[0])["curve_px"] < 0.6


def test_a_speed_needs_a_tip_that_is_seen_in_two_frames_running():
    def moving(n, tip=End.SEEN):
        curve = Curve([[0, 0], [100 + 3 * n, 4 * n]])
        return WireEstimate(n, n / 10, Status.OK, 1, 0, curve=curve, tip=tip)

    estimates = [*map(moving, range(2)), moving(2, End.OUTSIDE), *map(moving, range(3, 7))]
    estimates[5] = replace(estimates[5], status=Status.LOST, curve=None, tip=None)
    rows = list(tip_table(estimates, (0.2, 0.1)))
    assert [row["speed_px_s"] for row in rows] == [None, 50, None, None, 50, None, None]
    assert rows[1]["speed_mm_s"] == pytest.approx(np.hypot(6, 4), abs=1e-3)
    assert (rows[0]["length_mm"], rows[2]["tip"], rows[2]["x_px"]) == (20, "outside", 106)
    assert (rows[5]["status"], rows[5]["x_px"]) == ("lost", None)
