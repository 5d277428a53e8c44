from dataclasses import replace

import numpy as np
import pytest

from intraop.geometry import Curve
from intraop.simulate.xray import Conditions, wire_case
from intraop.simulate.xray.scene import Scene
from intraop.simulate.xray.tubes import Tube
from intraop.wire.preprocess import sample

FLAT = [np.full((512, 512), 120, np.uint8)]
PLAIN = Conditions(clutter=False, dip_over_noise=(4, 4))


def test_a_soft_tube_has_its_stated_dip_and_width():
    attenuation = np.zeros((40, 80), np.float32)
    Tube(np.column_stack([np.arange(10.0, 70), np.full(60, 20.0)]), 6, 0.3).draw(attenuation)
    expected = -np.log(0.7) * 0.5 ** (((np.arange(40) - 20) / 3) ** 2)
    assert attenuation[:, 40] == pytest.approx(expected, abs=0.003)


def test_a_square_end_stops_at_its_end_point():
    attenuation = np.zeros((40, 80), np.float32)
    points = np.column_stack([np.arange(10.0, 61), np.full(51, 20.0)])
    Tube(points, 12, 0.5, "flat", square=True).draw(attenuation)
    assert attenuation[20, 58:63] / np.log(2) == pytest.approx([1, 1, 0.5, 0, 0], abs=0.02)


@pytest.mark.parametrize("size", [512, 1024])
def test_the_truth_lies_on_the_darkest_line(size):
    case = wire_case(3, 5, replace(PLAIN, dip_over_noise=(50, 50)), background=FLAT, size=size)
    wire = case.truth[4]
    across = np.linspace(-2, 2, 17) * size / 512
    strip = wire.points[10:-10] + across[:, None, None] * wire.normals()[10:-10]
    profile = sample(case.frames[4].image.astype(np.float32), strip).mean(axis=1)
    depth = profile.max() - profile
    assert abs(depth @ across / depth.sum()) < 0.05


def test_the_noise_is_set_by_the_dip():
    def frame(ratio):
        conditions = replace(PLAIN, dip_over_noise=(ratio, ratio))
        return wire_case(3, 1, conditions, background=FLAT)[0].image.astype(np.float32)

    clean, wire = frame(1e6), wire_case(3, 1, PLAIN, background=FLAT).truth[0]
    dip = 120 - np.percentile(sample(clean, wire.points), 75)
    # Sampling between pixels reads a thin wire a little shallow.
    assert dip / (frame(4) - clean)[clean == 120].std() == pytest.approx(4, rel=0.2)


def test_frames_are_the_same_in_any_order():
    first, second = wire_case(5, 4), wire_case(5, 4)
    backwards = [frame.image for frame in reversed(second.frames)]
    assert np.array_equal([frame.image for frame in first.frames], backwards[::-1])
    assert [frame.time_s for frame in first[1:3]] == [1 / 15, 2 / 15]


def test_only_an_advancing_wire_changes_its_length_much():
    def stroke(advancing):
        case = wire_case(3, 90, replace(PLAIN, advancing=advancing), background=FLAT)
        return np.ptp([curve.length for curve in case.truth])

    assert stroke(True) > stroke(False) + 20


def test_a_run_without_the_wire_differs_only_along_it():
    case = wire_case(3, 1, PLAIN, background=FLAT)
    empty = wire_case(3, 1, replace(PLAIN, wire=False), background=FLAT)
    darker = empty[0].image.astype(np.float32) - case[0].image
    beside = Curve(case.truth[0].points + 25 * case.truth[0].normals())
    assert empty.truth == [None]
    assert np.median(sample(darker, case.truth[0].points)) > 5
    assert np.median(sample(darker, beside.points)) == 0


@pytest.mark.parametrize(("motion", "clutter_motion"), [(1, 0), (1, 1), (0, 1)])
def test_the_clutter_takes_its_share_of_the_motion(motion, clutter_motion):
    scene = Scene(
        np.random.default_rng(0), Conditions(motion=motion, clutter_motion=clutter_motion)
    )
    before, after = (scene.metal(time_s)[0].points for time_s in (0, 1))
    assert (abs(after - before).max() > 1) == bool(motion and clutter_motion)
