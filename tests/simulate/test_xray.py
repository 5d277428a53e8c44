from dataclasses import replace

import numpy as np
import pytest

from intraop.geometry import Curve
from intraop.simulate.xray import Conditions, centre_lines, wire_case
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


@pytest.mark.parametrize("site", ["coronary", "peripheral", "valve"])
def test_a_varied_wire_is_drawn_where_its_truth_lies(site):
    for seed in range(6):
        conditions = replace(PLAIN, varied=True, site=site, dip_over_noise=(40, 40))
        case = wire_case(seed, 1, conditions, background=FLAT)
        empty = wire_case(seed, 1, replace(conditions, wire=False), background=FLAT)
        darker = empty[0].image.astype(np.float32) - case[0].image
        assert np.mean(sample(darker, case.truth[0].points) > 1) > 0.85


def test_an_end_is_in_view_only_if_the_wire_stops_inside_the_field():
    seen = set()
    for seed in range(40):
        scene = Scene(np.random.default_rng(seed), Conditions(varied=True, clutter=False))
        curve, *tips = scene.in_view(scene.ours, 0)
        margins = scene.field.margin(*curve.points[[0, -1]].T)
        assert all(tip or margin < 1.5 for tip, margin in zip(tips, margins, strict=True))
        seen.add(tuple(tips))
    assert len(seen) >= 3


def test_a_second_wire_crosses_ours_and_leaves_it_as_it_was():
    one, two = (wire_case(4, 1, replace(PLAIN, second_wire=more)) for more in (False, True))
    assert np.array_equal(one.truth[0].points, two.truth[0].points)
    assert two.truth[0].project(two.second_truth[0].points)[0].min() < 1


def test_the_wire_slides_through_a_stent_whose_markers_are_dark():
    case = wire_case(3, 40, replace(PLAIN, stent=True, dip_over_noise=(40, 40)), background=FLAT)
    beyond = [
        case.truth[n].length - case.truth[n].project(case.markers(n))[1][1] for n in range(40)
    ]
    assert np.ptp(beyond) > 20
    assert sample(case[9].image.astype(np.float32), case.markers(9)).max() < 0.7 * 120
    assert 4 < case.truth[9].project(case.struts(9)[0])[0].max() < 10


def test_the_centre_line_of_a_vessel_runs_from_its_thick_end():
    angle = np.linspace(0, np.pi, 400)
    arc = 256 + 150 * np.column_stack([np.cos(angle), np.sin(angle)])
    mask = np.zeros((512, 512), np.float32)
    Tube(arc, np.linspace(20, 6, 400), 0.5, "flat").draw(mask)
    line = centre_lines(mask > 0.35)[0]
    assert np.median(Curve(arc).project(line)[0]) < 1
    assert np.hypot(*(line[[0, -1]] - arc[[0, -1]]).T).max() < 15
