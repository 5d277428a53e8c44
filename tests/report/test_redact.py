from dataclasses import replace

import cv2
import numpy as np
import pytest

from intraop import io
from intraop.geometry import Frame
from intraop.report.redact import Redaction
from intraop.simulate.ultrasound import liver_case
from intraop.simulate.xray import wire_case

TEXTS = ["DOE^JANE", "Li Wu", "1950-03-04", "ID 8841207  Müller, Hans  M 74y", "12:07:{:02}"]


@pytest.fixture(scope="module")
def xray():
    return [frame.image for frame in wire_case(3, 6).frames]


def burned(images, rng):
    """With a line of some size, shade and place in the margin; and where its ink is."""
    side = int(rng.choice([400, 512, 1024]))
    scale, text = side / 512 * rng.uniform(0.35, 0.9), rng.choice(TEXTS)
    width, height = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)[0]
    across, along = rng.uniform(0, 0.12) * side, rng.uniform(0, max(side - width, 1))
    x, y = [(along, across + height), (along, side - across - 2), (across, side / 2)][
        rng.integers(3)
    ]
    images = [cv2.resize(image, (side, side)).astype(np.float32) for image in images]
    images = np.array(images) * 200 / np.max(images)
    if rng.random() < 0.4:
        images[:, max(int(y) - 2 * height, 0) : int(y) + height] = rng.choice([0, 60])
    ground = np.median(images[0, int(y) - height : int(y), int(x) : int(x) + width])
    shade = rng.choice([each for each in (0, 120, 255) if abs(each - ground) > 50])
    frames, inked, thickness = [], np.zeros((side, side), bool), int(rng.integers(1, 3))
    for index, image in enumerate(images):
        ink = np.zeros((side, side), np.uint8)
        cv2.putText(
            ink, text.format(9 * index), (int(x), int(y)), 0, scale, 255, thickness, cv2.LINE_AA
        )
        inked |= (ink > 128) & (abs(shade - image) > 30)
        image = (image + (shade - image) * ink / 255).astype(np.uint8)
        frames.append(Frame(cv2.imdecode(cv2.imencode(".jpg", image)[1], 0), index))
    return frames[: rng.choice([1, len(frames)])], inked


def uncovered(redaction, inked):
    marked = np.arange(inked.size, dtype=np.float32).reshape(inked.shape)
    return np.mean((redaction.cover(marked) == marked)[inked])


@pytest.mark.parametrize("seed", range(30))
def test_writing_in_the_margin_is_covered(xray, seed):
    frames, inked = burned(xray, np.random.default_rng(seed))
    assert uncovered(Redaction(frames), inked) < 0.01
    assert uncovered(Redaction(frames, keep_text=True), inked) == 1


def test_a_title_on_the_first_frame_alone_is_covered(xray):
    ink = cv2.putText(np.zeros(xray[0].shape, np.uint8), "DOE JANE 1950", (9, 30), 0, 0.6, 255, 2)
    frames = [Frame(image) for image in xray]
    frames[0] = replace(frames[0], image=np.where(ink > 128, 255, xray[0]).astype(xray[0].dtype))
    assert uncovered(Redaction(frames), ink > 128) < 0.01


@pytest.mark.parametrize("path", ["xray/wire/angioplasty.dcm", "ultrasound/liver_sweep.igs.mha"])
def test_real_anatomy_is_left_alone(data, path):
    assert not Redaction(io.read(data / path), ultrasound="ultrasound" in path).boxes


def test_a_still_fan_is_mostly_left_alone_but_not_the_writing_around_or_over_it():
    image = liver_case(1, 2).frames[0].image
    assert uncovered(Redaction([Frame(image)], ultrasound=True), image > 0) > 0.95
    ink = np.zeros(image.shape, np.uint8)
    cv2.putText(ink, "DOE^JANE", (4, 20), 0, 0.5, 90, 1)
    cv2.putText(ink, "1950-03-04", (260, 420), 0, 0.5, 255, 1)
    frame = Frame(np.maximum(image, ink))
    assert uncovered(Redaction([frame], ultrasound=True), ink > 60) < 0.01
