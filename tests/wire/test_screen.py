from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from intraop.errors import InputError
from intraop.geometry import Curve, Frame, Status
from intraop.wire import WireTracker, compare, find_panel
from intraop.wire.preprocess import Box, Framing, View


@pytest.fixture(scope="module")
def run(run):
    """The wire's run with scatter behind the collimator, so that the panel is all of each frame."""
    rng = np.random.default_rng(0)
    rim = [rng.normal(25, 4, (512, 512)).clip(0, 255).astype(np.uint8) for _ in run.frames]
    frames = [
        replace(f, image=np.where(f.image < 12, r, f.image))
        for f, r in zip(run.frames, rim, strict=True)
    ]
    return SimpleNamespace(frames=frames, truth=run.truth)


def desktop(seed, grey=30):
    """Bars, buttons, writing and an ECG trace, clear of the place at (200, 300)."""
    rng, screen = np.random.default_rng(seed), np.full((1080, 1920), grey, np.uint8)
    screen[:60], screen[:, 1600:] = 70, 50
    for y in range(80, 1000, 22):
        cv2.putText(screen, "DOE JANE 1.2 mGy 78 kV LAO 30", (1610, y), 0, 0.55, [230], 1, 16)
    for x in range(20, 1500, 130):
        screen[960:1040, x : x + 110] = rng.integers(60, 200)
    trace = np.c_[np.arange(0, 1500, 6), 150 + 40 * rng.normal(size=250) ** 3 / 5]
    return cv2.polylines(screen, [trace.clip(70, None).astype(np.int32)], False, [255], 2)


def captured(image, seed=0, left=200, top=300, grey=30):
    screen = desktop(seed, grey)
    screen[top : top + image.shape[0], left : left + image.shape[1]] = image
    return screen


def assert_on(estimates, truth, move=lambda points: points, px=0.6):
    assert [e.status for e in estimates] == [Status.OK] * len(estimates)
    for estimate, curve in zip(estimates, truth, strict=False):
        assert compare(estimate.curve, Curve(move(curve.points)))["curve_px"] < px


@pytest.mark.parametrize("grey", [0, 30, 240])
@pytest.mark.parametrize("spoil", ["clean", "jpeg", "grabber"])
def test_the_panel_is_found_among_writing_and_buttons(run, grey, spoil):
    screen = captured(run.frames[0].image, left=203, top=301, grey=grey)
    if spoil == "jpeg":
        screen = cv2.imdecode(cv2.imencode(".jpg", screen, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], 0)
    if spoil == "grabber":
        screen = np.random.default_rng(0).normal(screen, 0.8).round().clip(0, 255).astype(np.uint8)
    assert find_panel([screen]) == pytest.approx((203, 301, 715, 813), abs=5 * (spoil == "jpeg"))


def test_the_panel_is_found_on_a_backdrop_that_fades(run):
    screen = np.repeat(np.linspace(20, 90, 1080).astype(np.uint8)[:, None], 1920, axis=1)
    screen[300:812, 200:712] = run.frames[0].image
    assert find_panel([screen]) == (200, 300, 712, 812)


def test_a_bare_or_blank_image_is_its_own_panel(run):
    assert find_panel([run.frames[0].image]) == (0, 0, 512, 512)
    assert find_panel([np.zeros((300, 400))]) == (0, 0, 400, 300)


def test_a_dim_part_of_a_round_field_is_kept():
    image = np.random.default_rng(0).normal(120, 4, (512, 512))
    image[390:] = 15
    image *= cv2.circle(np.zeros((512, 512), np.uint8), (256, 256), 220, [1], -1)
    assert find_panel([image.astype(np.uint8)]) == pytest.approx((36, 36, 477, 477), abs=3)


@pytest.mark.parametrize("start", ["unaided", "ends", "crop"])
def test_a_capture_gives_what_the_bare_image_does(run, start):
    ends = run.truth[0].points[[0, -1]]
    bare = WireTracker(ends=ends if start == "ends" else None)
    options = {
        "ends": {"ends": ends + np.array([200, 300])},
        "crop": {"crop": (200, 300, 712, 812)},
    }
    tracker = WireTracker(**options.get(start, {}))
    for frame in run.frames[:3]:
        estimate = tracker.update(captured(frame.image, frame.index))
        assert (estimate.frame, estimate.status) == (frame.index, Status.OK)
        expected = bare.update(frame).curve.points + np.array([200, 300])
        assert estimate.curve.points == pytest.approx(expected, abs=1e-3)


def test_the_live_panel_is_followed_and_not_the_stored_one_beside_it(run):
    screens = [captured(frame.image, left=716) for frame in run.frames[:4]]
    for screen in screens:
        screen[300:812, 200:712] = run.frames[11].image
    assert find_panel(screens) == (716, 300, 1228, 812)
    estimates = list(map(WireTracker().update, screens))
    assert_on(estimates[1:], run.truth[1:], lambda points: points + np.array([716, 300]))


def test_a_panel_that_moves_or_follows_blank_frames_is_found_again(run):
    screens = [desktop(0), *(captured(frame.image) for frame in run.frames[:2])]
    screens += [captured(frame.image, left=420) for frame in run.frames[2:4]]
    estimates = list(map(WireTracker().update, screens))
    assert_on(estimates[1:3], run.truth, lambda points: points + np.array([200, 300]))
    assert_on(estimates[3:], run.truth[2:], lambda points: points + np.array([420, 300]))


@pytest.mark.parametrize("drawn", [False, True])
def test_a_light_wire_is_followed_as_a_dark_one(run, drawn):
    tracker = WireTracker(run.truth[0].points.tolist() if drawn else None)
    assert_on([tracker.update(255 - frame.image) for frame in run.frames[:3]], run.truth)


def test_polarity_is_judged_afresh_when_the_x_rays_come_on(run):
    tracker = WireTracker()
    tracker.update(cv2.putText(np.full((512, 512), 200, np.uint8), "WAIT", (99, 299), 0, 4, [0], 2))
    assert_on([tracker.update(255 - run.frames[0].image)], run.truth)


def test_a_white_trace_over_the_image_is_no_wire(run, empty):
    line = run.truth[0].points.astype(np.int32)
    image = cv2.polylines(empty[0].image.copy(), [line], False, [255], 1, cv2.LINE_AA)
    assert WireTracker().update(image).status is not Status.OK


@pytest.mark.parametrize("size", [(256, 256), (2048, 2048), (512, 256)])
def test_small_large_and_unequal_pixels_are_followed(run, size):
    zoom = np.array(size) / 512
    how = cv2.INTER_AREA if zoom.min() < 1 else cv2.INTER_CUBIC
    frames = [
        replace(f, image=cv2.resize(f.image, size, interpolation=how), spacing_mm=tuple(1 / zoom))
        for f in run.frames[:3]
    ]
    estimates = list(map(WireTracker().update, frames))
    assert_on(estimates, run.truth, lambda points: (points + 0.5) * zoom - 0.5, 0.7 * zoom[0])


@pytest.mark.parametrize("scale", [0.5, 1, 1.5])
def test_a_spot_lies_where_the_framing_says(scale):
    y, x = np.mgrid[:500, :900]
    frame = Frame(np.exp(-((x - 401.3) ** 2 + (y - 222.6) ** 2) / 50), spacing_mm=(0.2, 0.3))
    view = View(frame, Framing.usual(frame, Box(101, 50, 800, 451), scale))
    moments = cv2.moments(view.image)
    spot = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    assert view.framing.to_input(spot) == pytest.approx([401.3, 222.6], abs=0.05)
    assert view.from_input([401.3, 222.6]) == pytest.approx(spot, abs=0.05)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"crop": (10, 10, 5, 50)}, "left, top, right and bottom"),
        ({"crop": "10,10"}, "left, top, right and bottom"),
        ({"crop": (0, 0, 600, 400)}, "outside the 512×512 frame"),
        ({"crop": (0, 0, 200, 200), "ends": [[5, 5], [300, 300]]}, "outside the `crop`"),
    ],
)
def test_a_bad_crop_is_refused(run, options, cause):
    with pytest.raises(InputError, match=cause):
        WireTracker(**options).update(run.frames[0])


def test_a_drawn_frame_is_accepted_as_drawn(run):
    beside = run.truth[0].points + np.array([0, 9])
    estimate = WireTracker(beside).update(run.frames[0])
    assert (estimate.status, estimate.confidence) == (Status.OK, 1)
    assert np.array_equal(estimate.curve.points, beside)
