import json

import numpy as np
import pytest

from intraop import Anatomy, Frame, InputError, Volume
from intraop.geometry import LiverEstimate, Status, TargetEstimate
from intraop.geometry.transforms import apply, rigid, translation
from intraop.io.results.estimates import estimate_from_json, estimate_to_json
from intraop.liver import NeedleGuide
from intraop.simulate.ultrasound import liver_case

REFERENCE_FROM_CT = rigid((0.4, -1.1, 2.0), (30, -200, 90))
IMAGE = np.zeros((4, 4), np.uint8)


@pytest.fixture(scope="module")
def tubes():
    """Two vessels along y at z = 0: of radius 4 mm at x = 10, and of radius 1 mm at x = -25."""
    z, y, x = np.indices((91, 91, 91)) - 45
    vessels = ((np.hypot(x - 10, z) < 4) | (np.hypot(x + 25, z) < 1)) & (abs(y) < 25)
    masks = x**2 + y**2 + z**2 < 44**2, vessels
    return Anatomy(*(Volume(mask, translation((-45, -45, -45))) for mask in masks))


def guided(guide, ct_from_needle, target, time_s=0.0, status=Status.OK, ct_from_image=None):
    """The figures for a scene that is given in the CT's coordinates, and tracked in others."""
    needle, image = (
        None if pose is None else REFERENCE_FROM_CT @ pose
        for pose in (ct_from_needle, ct_from_image)
    )
    targets = (TargetEstimate(apply(REFERENCE_FROM_CT, target), None, None, 1.0),)
    pose = np.linalg.inv(REFERENCE_FROM_CT)
    estimate = LiverEstimate(0, time_s, status, 1.0, 0.0, ct_from_reference=pose, targets=targets)
    return guide.update(Frame(IMAGE, reference_from_image=image, tools={"Tip": needle}), estimate)


@pytest.mark.parametrize(
    ("axis", "ahead", "miss"), [("+z", 12, 5), ("-z", -12, 5), ("X", 3, 160**0.5)]
)
def test_depth_to_go_and_miss(tubes, axis, ahead, miss):
    estimate = guided(NeedleGuide(tubes, "Tip", axis), translation((1, 1, 1)), (4, 5, 13))
    (target,) = estimate.targets
    assert (target.needle_ahead_mm, target.needle_miss_mm) == pytest.approx((ahead, miss))


def test_an_unknown_axis_is_refused(tubes):
    with pytest.raises(InputError, match=r"needle_axis.*\+x"):
        NeedleGuide(tubes, "Tip", "up")


@pytest.mark.parametrize("pose", [None, np.full((4, 4), np.nan), np.zeros((4, 4))])
def test_a_hidden_needle_gives_no_figure(tubes, pose):
    line = estimate_to_json(guided(NeedleGuide(tubes, "Tip"), pose, (0, 0, 0)))
    assert (line["status"], line.get("needle")) == ("ok", None)
    assert line["targets"][0]["needle_ahead_mm"] is line["targets"][0]["needle_miss_mm"] is None


def test_where_the_line_crosses_the_image(tubes):
    guide, image = NeedleGuide(tubes, "Tip"), np.diag([0.5, 0.25, 1, 1])
    slanted = rigid((0, np.pi / 4, 0), (2, 3, -10))
    needle = guided(guide, slanted, (0, 0, 0), ct_from_image=image).needle
    np.testing.assert_allclose([*needle.crossing_px, needle.crossing_ahead_mm], [24, 12, 200**0.5])
    in_plane = guided(guide, rigid((0, np.pi / 2, 0)), (0, 0, 0), ct_from_image=image)
    assert in_plane.needle.crossing_px is None


@pytest.mark.parametrize(
    ("x", "target_z", "clearance"), [(0, 20, 6), (10, 20, 0), (10, -15, 11), (-25, 20, None)]
)
def test_clearance_counts_large_vessels_on_the_way_to_the_target(tubes, x, target_z, clearance):
    needle = guided(NeedleGuide(tubes, "Tip"), translation((x, 0, -30)), (x, 0, target_z)).needle
    assert needle.clearance_mm == (clearance and pytest.approx(clearance, abs=0.7))
    if clearance == 6:
        assert needle.clearance_ahead_mm == pytest.approx(30, abs=2)


def test_each_target_has_the_clearance_of_its_own_path(tubes):
    targets = tuple(TargetEstimate(np.array([10.0, 0, z]), None, None, 1.0) for z in (-15, 20, -29))
    estimate = LiverEstimate(0, 0, Status.OK, 1, 0, ct_from_reference=np.eye(4), targets=targets)
    frame = Frame(IMAGE, tools={"Tip": translation((10, 0, -30))})
    found = NeedleGuide(tubes, "Tip").update(frame, estimate).targets
    assert [each.needle_clearance_mm for each in found] == [pytest.approx(11, abs=0.7), 0, None]


def test_it_says_when_in_the_breath_the_target_lies_on_the_line(tubes):
    guide, needle = NeedleGuide(tubes, "Tip", "+x"), translation((-40, 2, -20))

    def at(time_s, status=Status.OK):  # Fully in at 2, 6, 10 and 14 s, when the miss is 2 mm.
        return guided(guide, needle, (0, 0, -20 * np.sin(np.pi * time_s / 4) ** 2), time_s, status)

    estimates = [at(time_s) for time_s in np.arange(251) / 20]
    assert estimates[60].targets[0].needle_wait_s is None
    (target,) = estimates[-1].targets
    assert target.needle_best_miss_mm == pytest.approx(2, abs=0.05)
    assert target.needle_best_breath == pytest.approx(1, abs=0.02)
    # The miss falls to 3 mm when the target is 2.24 mm short of its lowest, 0.43 s before that.
    assert target.needle_wait_s == pytest.approx(14 - 0.43 - 12.5, abs=0.11)
    assert estimates[-1].needle.breath == pytest.approx(np.sin(np.pi / 8) ** 2, abs=0.03)
    line = estimate_to_json(estimates[-1])
    assert estimate_to_json(estimate_from_json(json.loads(json.dumps(line)))) == line
    assert at(12.55, Status.UNCERTAIN).targets[0].needle_wait_s is None
    # A part of each breath may be uncertain. Only losing the liver makes it forget the others.
    assert at(15.0).targets[0].needle_best_miss_mm == pytest.approx(2, abs=0.05)
    at(15.05, Status.LOST)
    assert at(15.1).targets[0].needle_best_miss_mm is None


def test_the_simulated_needle_shines_where_it_is_tracked_and_the_tumour_shows():
    exam = liver_case(1, frames=1, needle=True)
    rest, probe = exam.breathing.held(0), exam.ct_from_probe
    needle = probe @ rigid((0, np.pi / 2, 0), (15, 35, 0))
    bare, pierced = (exam.view(np.eye(4), rest, 0, 1, needle=n)[0] for n in (None, needle))

    def grey(frame, points):
        x, y, _ = np.rint(apply(np.linalg.inv(frame.reference_from_image), points)).astype(int).T
        return frame.image[y, x].mean()

    line = apply(pierced.tools["NeedleTip"], np.outer(np.arange(-20, 21), (0, 0, 1)))
    below = line + 15 * (exam.reference_from_room @ probe)[:3, 1]
    assert grey(pierced, line[:18]) > grey(bare, line[:18]) + 30
    assert grey(pierced, line[28:]) == pytest.approx(grey(bare, line[28:]), abs=3)
    assert grey(pierced, below[:18]) < grey(bare, below[:18]) - 8
