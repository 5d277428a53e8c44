import base64

import cv2
import numpy as np
import pytest

from intraop.geometry import Frame, LiverEstimate, Registration, Status, TargetEstimate, Volume
from intraop.geometry.transforms import affine, rigid, translation
from intraop.liver import Anatomy
from intraop.report.liver import liver_section
from intraop.report.run_pictures import RunPictures
from intraop.report.sweep import sweep_section

VEIN = np.array([20.0, -12, 15])
"""A ball toward the patient's left, front and head."""
START = rigid((0.3, -1.1, 0.5), (40, 10, -90))


def ball(centre, radius):
    grid = Volume.around(np.array([[-50.0] * 3, [50.0] * 3]), 1.0)
    points = grid.with_array(grid.array + 1).points()
    return grid.with_array(
        (np.linalg.norm(points - centre, axis=1) < radius).reshape(grid.array.shape)
    )


@pytest.fixture(scope="module")
def anatomy():
    return Anatomy(ball(0, 45), ball(VEIN, 6))


@pytest.fixture(scope="module")
def sections(anatomy):
    """The liver is 10 mm toward the feet, and the image shows the vein at pixel (100, 60)."""
    moved = translation((0, 0, 10)) @ START
    ct_from_image = affine([[0.4, 0, 0], [0, 0, 1], [0, 0.5, 0]], VEIN - (40, 0, 30))
    pose, image = np.linalg.inv(moved) @ ct_from_image, np.zeros((150, 240), np.uint8)
    frames = [Frame(image, 0, reference_from_image=pose), Frame(image, 1)]
    places = [(50.0, 70), (120, 2), (239, 149), (400, 75)]
    targets = tuple(TargetEstimate(np.zeros(3), np.array(each), -27.0, 1.2) for each in places)
    estimates = [
        LiverEstimate(0, None, Status.OK, 1, 5, ct_from_reference=moved, targets=targets),
        LiverEstimate(1, None, Status.LOST, 0, 5, "No pose.", ct_from_reference=None),
    ]
    swept = anatomy.vessels.array.astype(np.float32)
    swept = Volume(swept, np.linalg.inv(START) @ anatomy.vessels.world_from_voxel)
    return [
        liver_section(estimates, RunPictures(frames), anatomy, START),
        sweep_section(Registration(True, 0.9, START), swept, anatomy),
    ]


def decoded(url):
    return cv2.imdecode(np.frombuffer(base64.b64decode(url.partition(",")[2]), np.uint8), 1)


def test_outlines_and_slices_with_and_without_compensation(sections):
    player = sections[0].player
    shot = player["shots"][0]
    for layer, image, centre in (("result", 1, (100, 60)), ("other", 2, (100, 80))):
        loops = [np.reshape(m["points"], (-1, 2)) for m in shot["marks"][0] if m["layer"] == layer]
        vein = min(loops, key=lambda loop: np.ptp(loop))
        np.testing.assert_allclose((vein.min(axis=0) + vein.max(axis=0)) / 2, centre, atol=0.5)
        bright = np.argwhere(decoded(shot["images"][image])[..., 0] > 170).mean(axis=0)[::-1]
        np.testing.assert_allclose((bright + 0.5) * 240 / 192 - 0.5, centre, atol=0.7)
    assert player["plots"][0]["series"] == {
        "left": [0, None],
        "back": [0, None],
        "head": [-10, None],
    }


def test_each_view_of_a_sweep_names_its_sides_rightly(sections):
    toward = {"left": VEIN[0], "back": VEIN[1], "head": VEIN[2]}
    toward |= {"right": -VEIN[0], "front": -VEIN[1], "feet": -VEIN[2]}
    for figure in sections[1].figures:
        picture = decoded(figure["image"])
        both = np.argwhere(picture.min(axis=2) > 170).mean(axis=0)[::-1]
        offset_mm = (both / picture.shape[1::-1] - 0.5) * 112
        np.testing.assert_allclose(offset_mm, [toward[s] for s in figure["sides"][2:]], atol=2)


@pytest.mark.parametrize("size", [(1280, 640), (640, 640), (360, 640)])
def test_the_picture_status_controls_and_whole_labels_are_in_view(browser, show, sections, size):
    show(*sections, size=size)
    labels = " ".join(browser.value("$('.pane canvas').texts"))
    assert all(f"Target {n}: 27 mm off plane, ±1.2 mm" in labels for n in (1, 2, 3))
    assert "Target 4: 27 mm off plane, ±1.2 mm, outside the image" in labels
    assert browser.value("document.documentElement.scrollWidth") <= size[0]
    if size[0] >= 640:
        assert browser.box(".controls")["bottom"] <= size[1]
        assert browser.box(".pane canvas")["height"] > 300


def test_the_page_draws_the_target_and_frames_without_a_pose(browser, show, sections):
    show(*sections)
    box = browser.box(".pane canvas")
    scale = min(box["width"] / 240, box["height"] / 150)
    x, y = np.array([box["width"], box["height"]]) / 2 + scale * np.array([50 - 119.5, 70 - 74.5])
    _, green, blue = browser.value(f"colour($('.pane canvas'), {x - 8}, {y})")
    assert green > 100 > blue
    browser.press("Right")
    browser.wait_for("$('.readout').textContent.includes('No pose.')")
    assert browser.value("[...document.images].map((each) => each.naturalWidth > 0)") == [True] * 3
