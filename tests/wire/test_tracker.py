from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from intraop.errors import InputError
from intraop.geometry import Curve, Frame, Status
from intraop.simulate.xray import Conditions, wire_case
from intraop.wire import WireTracker, compare, detect_run, track_run
from intraop.wire.analysis.metrics import is_found

HALF_CATHETER = 5.5  # px: with no given curve, any place on its rounded end is its tip.


def assert_right(estimates, truth, curve_px=0.4, tip_px=3.0):
    errors = [compare(e.curve, t) for e, t in zip(estimates, truth, strict=True)]
    assert [e.status for e in estimates] == [Status.OK] * len(errors)
    assert np.mean([e["curve_px"] for e in errors]) < curve_px
    for end in 0, -1:
        pairs = zip(estimates, truth, strict=True)
        assert (
            np.mean([np.hypot(*(e.curve.points[end] - t.points[end])) for e, t in pairs]) < tip_px
        )


def tracked(frames, init=None, **options):
    return list(map(WireTracker(init, **options).update, frames))


def test_follows_an_advancing_wire(run):
    assert abs(run.truth[-1].length - run.truth[0].length) > 15
    assert_right(tracked(run.frames, run.truth[0]), run.truth)


def test_the_papers_method_follows_it_too(run):
    estimates = tracked(run.frames, run.truth[0], method="paper")
    assert_right(estimates, run.truth, curve_px=1.0, tip_px=5.0)


def test_finds_the_wire_unaided(run):
    assert_right(list(detect_run(run.frames[::4])), run.truth[::4], tip_px=HALF_CATHETER)


@pytest.mark.parametrize("order", [[0, -1], [-1, 0]])
def test_finds_the_wire_from_rough_clicks_in_either_order(run, order):
    ends = run.truth[0].points[order] + [[6, -5], [-4, 7]]
    assert_right(tracked(run.frames[:2], ends=ends), run.truth[:2], tip_px=HALF_CATHETER)


def test_a_sparse_curve_from_the_other_end_gives_the_same_result(run):
    estimates = tracked(run.frames[:4], run.truth[0].reversed().resampled(25))
    assert_right(estimates[1:], run.truth[1:4])
    assert estimates[0].curve.points[0] == pytest.approx(run.truth[0].points[0])


@pytest.mark.parametrize(
    "change",
    [
        lambda a: a.astype(np.uint16) * 16 + 900,
        lambda a: a / 255,
        lambda a: a.astype(np.int32) - 500,
    ],
)
def test_grey_range_and_type_do_not_matter(run, change):
    plain = tracked(run.frames[:3], run.truth[0])[-1]
    changed = tracked([replace(f, image=change(f.image)) for f in run.frames[:3]], run.truth[0])[-1]
    assert compare(changed.curve, plain.curve)["curve_px"] < 0.02


@pytest.mark.parametrize("size", [(1024, 1024), (1536, 1536), (960, 960), (1024, 512)])
def test_other_sizes_give_the_wire_in_their_own_pixels(run, size):
    zoom = np.array(size) / 512
    frames = [
        Frame(cv2.resize(f.image, size, interpolation=cv2.INTER_CUBIC), spacing_mm=tuple(1 / zoom))
        for f in run.frames[:3]
    ]
    truth = [Curve((curve.points + 0.5) * zoom - 0.5) for curve in run.truth[:3]]
    assert_right(tracked(frames, truth[0]), truth, 0.4 * zoom[0], 3 * zoom[0])


def test_a_frame_of_odd_size_is_tracked(run):
    right, bottom = np.max([curve.points.max(axis=0) for curve in run.truth[:3]], axis=0).astype(
        int
    )
    frames = [Frame(f.image[: bottom + 20 | 1, : right + 20 | 1]) for f in run.frames[:3]]
    assert_right(tracked(frames, run.truth[0]), run.truth[:3])


@pytest.mark.parametrize("method", ["default", "paper"])
def test_a_wire_that_goes_is_lost_and_found_again(run, empty, method):
    estimates = tracked(run.frames[:2] + empty[2:8] + run.frames[8:], run.truth[0], method=method)
    assert Status.OK not in [e.status for e in estimates[2:8]]
    assert (estimates[7].status, estimates[7].curve) == (Status.LOST, None)
    assert estimates[7].reason
    assert_right(estimates[9:], run.truth[9:], 1.0, 5.0)


def test_the_wire_is_found_after_the_view_jumps(run):
    turned = [Frame(f.image[::-1, ::-1]) for f in run.frames[2:5]]
    estimates = tracked(run.frames[:2] + turned, run.truth[0])
    assert_right(estimates[3:], [Curve(511 - curve.points) for curve in run.truth[3:5]])


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize("start", ["curve", "ends", "nothing"])
def test_frames_without_a_wire_are_never_ok(run, empty, start, method):
    disc = cv2.circle(np.zeros((512, 512), np.uint8), (256, 256), 230, 140, -1)
    noise = np.random.default_rng(0).normal(100, 10, (512, 512))
    others = np.zeros((512, 512)), np.full((512, 512), np.nan), disc, noise
    options = {"curve": {"init": run.truth[0]}, "ends": {"ends": run.truth[0].points[[0, -1]]}}
    estimates = tracked([*empty[:2], *map(Frame, others)], method=method, **options.get(start, {}))
    assert Status.OK not in [e.status for e in estimates[start == "curve" :]]


def test_a_blank_first_frame_does_not_lose_the_given_wire(run):
    estimates = tracked([Frame(np.zeros((512, 512), np.uint8)), *run.frames[1:3]], run.truth[0])
    assert_right(estimates[1:], run.truth[1:3])


def test_nothing_is_found_outside_the_stated_field(run):
    frame = replace(run.frames[0], field=np.zeros((512, 512), bool))
    assert WireTracker().update(frame).status is Status.LOST


def test_several_given_frames_are_kept_and_tracked_from_both_ways(run):
    given = {3: run.truth[3], 9: run.truth[9]}
    estimates = sorted(track_run(run.frames, given), key=lambda e: e.frame)
    assert [e.frame for e in estimates] == list(range(12))
    assert estimates[9].curve.points == pytest.approx(given[9].points)
    assert_right(estimates, run.truth)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda r: WireTracker(method="snake"), "no method 'snake'"),
        (lambda r: WireTracker(r.truth[0], ends=[[1, 1], [9, 9]]), "not both"),
        (lambda r: WireTracker(ends=[[5, 5], [5, 5]]), "two different points"),
        (lambda r: tracked(r.frames, ends=[[5, 5], [900, 5]]), "outside the image"),
        (lambda r: tracked(r.frames, Curve(r.truth[0].points + 1e6)), "outside the image"),
        (lambda r: tracked(r.frames, Curve([[50, 50], [52, 50]])), "too short"),
        (lambda r: tracked([Frame(np.zeros((8, 600)))]), "too small"),
        (lambda r: list(track_run(r.frames, {12: r.truth[0]})), "has 12 frames"),
    ],
)
def test_bad_input_is_refused_with_its_cause(run, call, cause):
    with pytest.raises(InputError, match=cause):
        call(run)


def test_the_real_wire_is_followed_and_found(data):
    from benchmarks.wire_cases import Cases

    for noise in 0, 12:
        real = Cases(data).real(noise)
        estimates = tracked(real.frames, real.truth[0])
        errors = [compare(e.curve, t) for e, t in zip(estimates, real.truth, strict=True)]
        assert np.mean([e["curve_px"] for e in errors]) < 0.5
        assert np.mean([[e["missed_pct"], e["false_pct"]] for e in errors], axis=0).max() < 2
    real = Cases(data).real()
    found = zip(detect_run(real.frames), real.truth, strict=True)
    assert np.mean([is_found(compare(e.curve, t)) for e, t in found]) > 0.85


def test_the_real_injection_is_never_taken_for_a_wire(data):
    from intraop.io import read

    run = read(data / "xray" / "formats" / "injection_no_wire.dcm")
    assert Status.OK not in [estimate.status for estimate in track_run(run, {})]


def test_each_end_says_whether_it_is_a_tip_or_the_edge_of_the_field(run):
    whole = tracked(run.frames[:1])[0]
    assert (whole.start, whole.tip) == ("seen", "seen")
    x, y = run.truth[0].at(0.7 * run.truth[0].length)
    field = np.ones((512, 512), np.uint8)
    tip = run.truth[0].points[-1]
    cv2.circle(field, tip.astype(int).tolist(), int(np.hypot(*(tip - (x, y)))), 0, -1)
    cut = tracked([Frame(run.frames[0].image * field, field=field > 0)])[0]
    assert (cut.status, cut.tip) == (Status.OK, "outside")
    assert np.hypot(*(cut.curve.points[-1] - (x, y))) < 10


def test_a_crossing_wire_is_not_taken_for_ours_when_that_goes():
    conditions = Conditions(clutter=False, dip_over_noise=(5, 5), second_wire=True)
    both, other = (wire_case(3, 12, replace(conditions, wire=on)) for on in (True, False))
    estimates = tracked(both[:4] + other[4:10] + both[10:], both.truth[0])
    assert Status.OK not in [estimate.status for estimate in estimates[4:10]]
    assert_right(estimates[1:4], both.truth[1:4])
    assert compare(estimates[11].curve, both.truth[11])["curve_px"] < 1


def test_a_dark_last_row_is_no_wire(empty):
    image = empty[0].image.copy()
    image[-1] //= 2
    assert tracked([Frame(image)])[0].status is Status.LOST


def test_a_model_of_format_1_still_finds_and_follows_the_wire(run):
    model = Path(__file__).parents[1] / "format1" / "wire.onnx"
    assert_right(tracked(run.frames[:5], model=model), run.truth[:5], tip_px=HALF_CATHETER)
