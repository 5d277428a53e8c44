"""Needle, tumours and the 3D view against closed forms.

The image is axial, seen from the feet, with 0.5 mm pixels and the CT's origin at pixel (100, 80).
"""

from dataclasses import replace

import numpy as np
import pytest

from intraop.geometry import Coverage, Frame, LiverEstimate, Status, TargetEstimate
from intraop.geometry.deformation import Shape, Warp
from intraop.geometry.transforms import affine, apply, rigid, translation
from intraop.liver import Anatomy, NeedleGuide
from intraop.report.liver import liver_section
from intraop.report.liver_screen import LiverScreen
from intraop.report.run_pictures import RunPictures
from intraop.report.timeline import Timeline
from intraop.report.tumours import tumours_in
from tests.report.test_liver_page import VEIN, ball

CT_FROM_REFERENCE = rigid((0.3, -1.1, 0.5), (40, 10, -90))
REFERENCE_FROM_CT = np.linalg.inv(CT_FROM_REFERENCE)
TARGET = np.array([-10.0, 10, 6])


@pytest.fixture(scope="module")
def anatomy():
    return Anatomy(ball(0, 45), ball(VEIN, 6))


@pytest.fixture(scope="module")
def tumours():
    return tumours_in(ball(TARGET, 10), 5)


def tracked(anatomy, tip, direction, status=Status.OK):
    """A frame and its estimate, with a needle that is given in the CT."""
    pose = REFERENCE_FROM_CT @ affine(np.eye(3) / 2, (-50, -40, 0))
    needle = REFERENCE_FROM_CT @ affine(np.outer(direction, (0, 0, 1)), tip)
    image = np.zeros((160, 200), np.uint8)
    frame = Frame(image, reference_from_image=pose, tools={"Needle": needle})
    target = TargetEstimate(apply(REFERENCE_FROM_CT, TARGET), np.array([80.0, 100]), 6.0, 1.2)
    estimate = LiverEstimate(
        0, 0.0, status, 1, 5, ct_from_reference=CT_FROM_REFERENCE, targets=(target,)
    )
    return frame, NeedleGuide(anatomy, "Needle").update(frame, estimate)


def shot_of(screen, frame, estimate):
    return screen.shot(frame, frame.image, estimate)


def marks(shot, pane, layer, shape):
    found = [m for m in shot["marks"][pane] if (m["layer"], m["shape"]) == (layer, shape)]
    return [np.reshape(each["points"], (-1, 2)) for each in found]


def test_a_tumour_and_its_margin_are_cut_as_circles(anatomy, tumours):
    shot = shot_of(LiverScreen(anatomy, 1, tumours), *tracked(anatomy, (0, 0, 0), (0, 1, 0)))
    assert tumours[0].radius_mm == pytest.approx(10, abs=0.1)
    for pane in (0, 1):
        for loop, radius_mm in zip(marks(shot, pane, "target", "loop"), (10, 15), strict=True):
            radii_mm = np.hypot(*(loop - (80, 100)).T) / 2
            np.testing.assert_allclose(radii_mm, np.sqrt(radius_mm**2 - 6**2), atol=0.7)  # Voxels.


def test_outlines_follow_the_deformation_and_the_recalibration(anatomy, tumours):
    """A bump moves the tumour 4 mm to the right, and the image truly lies 3 mm further back."""
    frame, estimate = tracked(anatomy, (0, 0, 0), (0, 1, 0))
    bump = Shape(TARGET[None], np.array([[4.0, 0, 0]]), np.array([[150.0, 1]]))
    estimate = replace(
        estimate,
        warp=Warp(np.eye(4), np.zeros(2), CT_FROM_REFERENCE, bump),
        recalibration=REFERENCE_FROM_CT @ translation((0, 3, 0)) @ CT_FROM_REFERENCE,
    )
    loop = marks(shot_of(LiverScreen(anatomy, 1, tumours), frame, estimate), 0, "target", "loop")[0]
    np.testing.assert_allclose((loop.min(axis=0) + loop.max(axis=0)) / 2, (72, 94), atol=0.6)


def test_registering_shows_what_is_covered_and_counts_for_nothing(anatomy):
    frame, ok = tracked(anatomy, (0, 0, 0), (0, 1, 0))
    seen = apply(REFERENCE_FROM_CT, VEIN[None])
    coverage = Coverage(0.4, "Tilt the probe.", seen, seen, CT_FROM_REFERENCE)
    scanning = LiverEstimate(
        0, 0, Status.REGISTERING, 0, 5, coverage.advice, ct_from_reference=None, coverage=coverage
    )
    shot = shot_of(LiverScreen(anatomy), frame, scanning)
    assert shot["coverage"] == {"share": 0.4} and shot["marks"][0] == []
    np.testing.assert_allclose(shot["scene"]["seen"]["vessels"], VEIN)

    timeline = Timeline()
    for number in range(9):
        timeline.add(replace(scanning, frame=number))
    never = timeline.section("Liver")
    assert never.level is Status.LOST and never.verdict.endswith("9 frames. Tilt the probe.")
    timeline.add(replace(ok, frame=9, lag_ms=61.0))
    section = timeline.section("Liver")
    assert section.level is Status.OK and not section.notes
    assert {("100%", "of frames ok"), ("61 ms", "video's lag")} <= set(section.tiles)


def test_the_needle_is_drawn_with_its_crossing_of_the_plane(anatomy):
    shot = shot_of(LiverScreen(anatomy, 1), *tracked(anatomy, (5, -20, 12), (0, 0.8, -0.6)))
    for pane in (0, 1):
        shaft, ahead = marks(shot, pane, "needle", "line")
        np.testing.assert_allclose([shaft[1], ahead[0]], [(110, 40)] * 2)
        assert shaft[0, 1] < 40 < ahead[1, 1]
        np.testing.assert_allclose(marks(shot, pane, "needle", "diamond"), [[(110, 72)]])
    notes = " ".join(each.get("note", "") for each in shot["marks"][0]).replace("\xa0", " ")
    assert "tip: 12 mm off plane" in notes and "Crosses the plane 20 mm ahead" in notes
    np.testing.assert_allclose(shot["scene"]["needle"][3:6], (5, -20, 12))


@pytest.mark.parametrize(
    ("direction", "sides", "offset_mm"),
    [
        ((0, 1, 0), ["right", "head", "left", "feet"], (3, -4)),  # Facing the patient.
        ((1, 0, 0), ["back", "head", "front", "feet"], (-2, -4)),
        ((0, 0, 1), ["right", "front", "left", "back"], (3, 2)),  # As an axial slice is seen.
    ],
)
def test_the_bulls_eye_looks_down_the_needle(anatomy, direction, sides, offset_mm):
    """The target lies 3 mm to the left of the tip, 2 mm behind it and 4 mm toward the head."""
    shot = shot_of(LiverScreen(anatomy, 1), *tracked(anatomy, TARGET - (3, 2, 4), direction))
    (figures,) = shot["guidance"]
    assert figures["sides"] == sides
    np.testing.assert_allclose(figures["offset_mm"], offset_mm)
    assert figures["miss_mm"] == pytest.approx(np.hypot(*offset_mm))


def test_a_target_is_shown_with_its_name_if_one_is_given(anatomy):
    scene = tracked(anatomy, (5, -20, 12), (0, 1, 0))
    for names, title in (((), "Target 1"), ([""], "Target 1"), (["S7"], "Target 1 (S7)")):
        shot = shot_of(LiverScreen(anatomy, 1, names=names), *scene)
        assert [m["note"].split(":")[0] for m in shot["marks"][0] if "label" in m] == [title]
    assert shot["guidance"][0]["name"] == "S7"


def test_without_ok_or_a_needle_there_is_no_figure(anatomy, tumours):
    screen = LiverScreen(anatomy, 1, tumours)
    frame, estimate = tracked(anatomy, (5, -20, 12), (0, 1, 0), Status.UNCERTAIN)
    shot = shot_of(screen, frame, estimate)
    assert {each["layer"] for pane in shot["marks"] for each in pane} == {"result", "fan"}
    assert "No guidance" in shot["guidance"] and "breath_mm" not in shot
    assert not shot["scene"]["targets"] and "needle" not in shot["scene"]
    hidden = shot_of(screen, frame, replace(estimate, status=Status.OK, needle=None))
    assert "not tracked" in hidden["guidance"] and marks(hidden, 0, "target", "loop")


def test_the_scene_holds_the_surface_and_the_vessels(anatomy, tumours):
    scene = LiverScreen(anatomy, 1, tumours).setting()["scene"]
    points, normals = np.reshape(scene["liver"], (-1, 2, 3)).transpose(1, 0, 2)
    assert np.sum(points / 45 * normals, axis=1).min() > 0.85  # Normals are given to a tenth.
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 45, atol=1)
    np.testing.assert_allclose(scene["vessels"][:4], (*VEIN, 6), atol=1.2)
    np.testing.assert_allclose(scene["tumours"][0][:4], (*TARGET, 10), atol=1.2)


def test_the_report_shows_guidance_in_ok_frames(browser, show, anatomy, tumours):
    frame, estimate = tracked(anatomy, VEIN - (0, 20, 0), (0, 1, 0))
    estimates = [estimate, replace(estimate, frame=1, time_s=0.1, status=Status.UNCERTAIN)]
    frames = [frame, frame]
    pictures = RunPictures(frames, keep_text=True)
    show(
        liver_section(estimates, pictures, anatomy, CT_FROM_REFERENCE, tumours=tumours),
        size=(640, 640),
    )
    numbers = " ".join(browser.text(".numbers").split())
    assert "42 mm to go 31 mm miss, ±1.2 mm Vessel in the path" in numbers
    assert browser.box(".controls")["bottom"] <= 640
    browser.press("Right")
    browser.wait_for("$('.readout .uncertain') && !$('.numbers').textContent")
