import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from intraop.io import read
from intraop.liver import Label, LiverTracker, Segmenter
from intraop.liver.segment import _LOGISTIC, _shares, network_input

TESTS = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter()


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def test_the_masks_match_the_simulators(segmenter, exam):
    frame, labels = exam.frame(3)
    masks = segmenter.segment(frame.image).masks(frame.image.shape)
    for channel, (true, least) in enumerate([(labels.liver, 0.85), (labels.vessel, 0.7)]):
        assert dice(masks[..., channel], exam.scanner.scan_convert(true) > 0.5) > least


@pytest.mark.parametrize(
    "other", [lambda i: i // 3, lambda i: i.astype(np.uint16) * 13 + 500, lambda i: i / 255.0]
)
def test_gain_and_pixel_type_change_little(segmenter, frames, other):
    first, second = (segmenter.labels(image) for image in (frames[3].image, other(frames[3].image)))
    assert dice(first == Label.VESSEL, second == Label.VESSEL) > 0.85


def test_the_fan_is_found_among_panels_and_text(segmenter, frames):
    screen = np.zeros((1080, 1920), np.uint8)
    screen[:90], screen[300:780, 500:1140] = 90, frames[3].image
    for row in range(40, 1000, 40):
        cv2.putText(screen, "GAIN 54 dB", (30, row), cv2.FONT_HERSHEY_SIMPLEX, 0.9, 255, 2)
    labels = segmenter.labels(screen)
    alone = segmenter.labels(frames[3].image)
    assert dice(labels[300:780, 500:1140] == Label.VESSEL, alone == Label.VESSEL) > 0.8
    assert not labels[:, :480].any()


@pytest.mark.parametrize("shape", [(480, 640), (1, 1), (3, 900)])
@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_image_has_no_liver(segmenter, shape, level):
    assert not segmenter.labels(np.full(shape, level, np.uint8)).any()


def test_the_real_sweep_shows_portal_vein_and_diaphragm(segmenter, data):
    run = read(data / "ultrasound" / "liver_sweep.igs.mha")
    assert (segmenter.labels(run[96].image)[170:260, 360:480] == Label.VESSEL).sum() > 600
    assert (segmenter.labels(run[52].image)[320:440, 300:500] == Label.BOUNDARY).sum() > 1200


def test_bowel_muscle_and_kidney_on_another_scanner_are_seldom_liver(segmenter, data):
    labels = json.loads((TESTS.parent / "benchmarks" / "abdomen_labels.json").read_bytes())

    def marked(name):
        image = read(data / "ultrasound" / "abdomen" / f"{name}.jpg")[0].image
        return segmenter.labels(image).any()

    assert np.mean([*map(marked, labels["no_liver"])]) <= 1 / 3
    assert all(map(marked, labels["liver"]))


def test_a_model_of_format_1_loads_and_tracks(anatomy, exam, frames):
    tracker = LiverTracker(anatomy, exam.sweep_truth, model=TESTS / "format1" / "liver.onnx")
    *_, last = map(tracker.update, frames[:15])
    assert last.status == "ok"
    assert exam.error_mm(last.frame, last.ct_from_reference) < 1.5


def test_blocks_of_pixels_go_in_and_come_out_as_pytorch_orders_them():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    picture, logits = rng.random((8, 12), np.float32), rng.normal(0, 4, (48, 2, 3)).astype("f4")
    blocks = torch.pixel_unshuffle(torch.tensor(network_input(picture, 1)), 4)
    np.testing.assert_array_equal(network_input(picture, 4), blocks)
    inside = (picture > 0.3).view(np.uint8)
    expected = torch.pixel_shuffle(torch.tensor(logits), 4).sigmoid().numpy() * inside
    # The table has a step of 1/64 in the logit.
    np.testing.assert_allclose(_shares(logits, 4, inside, _LOGISTIC), expected, atol=0.002)
