import cv2
import numpy as np
import pytest

import intraop
from intraop import io
from intraop.geometry import Frame
from intraop.geometry.transforms import affine
from intraop.models.text import TextFinder
from intraop.report.redact import Redaction
from intraop.simulate.ultrasound import liver_case
from intraop.simulate.xray import wire_case

TEXTS = ["DOE^JANE", "Li", "1950-03-04", "ID 8841207  Müller, Hans", "Wu 74"]


@pytest.fixture(scope="module")
def xray():
    return [frame.image for frame in wire_case(3, 6).frames]


@pytest.fixture(scope="module")
def fan():
    return liver_case(1, 2).frames[0].image


def burned(image, text, place, scale=0.5, grey=255):
    """The image with writing in a font that the network has not seen, and where its ink is."""
    ink = cv2.putText(np.zeros(image.shape, np.uint8), text, place, 0, scale, 255, 1, cv2.LINE_AA)
    written = (image + (grey - image.astype(float)) * ink / 255).astype(image.dtype)
    return written, np.abs(written.astype(float) - image) > 0.5 * np.abs(
        grey - np.median(image[ink > 0])
    )


def left(redaction, image, ink):
    return np.mean((redaction.cover(image) == image)[ink])


def run_of(images, **options):
    return Redaction([Frame(image, index) for index, image in enumerate(images)], **options)


@pytest.mark.parametrize("seed", range(15))
def test_writing_anywhere_is_covered(xray, seed):
    rng = np.random.default_rng(seed)
    image = cv2.resize(xray[0], [(512, 512), (1024, 1024), (1280, 720)][seed % 3])
    x, y = rng.integers((0, 40), np.subtract(image.shape[::-1], (250, 5))).tolist()
    ground = np.median(image[y - 10 : y, x : x + 40])
    grey = rng.choice([each for each in (0, 90, 160, 255) if abs(each - ground) > 60])
    image, ink = burned(image, TEXTS[seed % 5], (x, y), rng.uniform(0.4, 1.2), grey)
    redaction = run_of([image])
    assert left(redaction, image, ink) < 0.05
    assert "writing" in redaction.notes[0]
    assert left(kept := run_of([image], keep_text=True), image, ink) == 1
    assert not kept.notes


def test_writing_in_a_frame_that_was_not_sampled_is_covered_there_alone(xray):
    redaction, (image, ink) = run_of(xray), burned(xray[2], "DOE JANE 1950", (180, 250))
    np.testing.assert_array_equal(redaction.cover(xray[2]), xray[2])
    assert not redaction.notes
    assert np.mean((redaction.picture(image, 512) == redaction.window(image))[ink]) < 0.05
    assert redaction.notes
    np.testing.assert_array_equal(redaction.cover(xray[3]), xray[3])


@pytest.mark.parametrize("seed", range(12))
def test_new_writing_is_covered_beside_standing_writing(xray, fan, seed):
    rng, ultrasound = np.random.default_rng(seed), seed % 2 == 1
    standing = burned(fan if ultrasound else xray[0], "kV 78", (280, 150))[0]
    place, scale = rng.integers((220, 175), (300, 330)).tolist(), (0.4, 0.6, 1, 3)[seed % 4]
    image, ink = burned(standing, TEXTS[seed % 5][: int(12 / scale**1.4) + 1], place, scale)
    assert left(run_of([standing], ultrasound=ultrasound), image, ink) < 0.05


def test_a_picture_with_no_new_writing_is_not_searched_in_full(xray, monkeypatch):
    images = [burned(image, "DOE^JANE", (180, 250))[0] for image in xray]
    redaction = run_of(images)
    monkeypatch.delattr(TextFinder, "__call__")
    assert left(redaction, *burned(xray[2], "DOE^JANE", (180, 250))) < 0.05


def test_standing_writing_that_noise_hides_in_each_frame_is_covered():
    clean, ink = burned(np.full((256, 256), 120.0), "DOE^JANE", (70, 130), 0.6, 142)
    images = np.random.default_rng(0).normal(clean, 20, (12, 256, 256)).astype(np.float32)
    assert left(run_of(images), images[0], ink) < 0.05


def test_a_header_and_a_column_that_meet_do_not_take_the_anatomy_between_them(xray):
    image, ink = burned(xray[0], "DOE^JANE 1950-03-04 F ID 8841207 CORONARY LAO 30 CRA 20", (4, 14))
    for y in range(28, 500, 14):
        image, more = burned(image, "kV 78", (4, y))
        ink |= more
    redaction = run_of([image])
    assert left(redaction, image, ink) < 0.05
    assert left(redaction, image, np.s_[50:, 90:]) > 0.99


def test_a_title_that_fills_the_picture_is_covered(xray):
    image, ink = burned(xray[0], "DOE", (100, 300), 4)
    assert left(run_of([image]), image, ink) < 0.05


def test_sixteen_bits_and_a_new_size_in_a_stream(xray):
    redaction = run_of([16 * image.astype(np.uint16) for image in xray])
    image, ink = burned(
        16 * cv2.resize(xray[0], (700, 600)).astype(np.uint16), "Li Wu", (9, 30), grey=4095
    )
    assert redaction.cover(image).dtype == np.uint16
    assert left(redaction, image, ink) < 0.05


def test_of_a_screen_only_the_panel_is_shown_and_all_of_it_when_it_grows(xray):
    small, large = np.full((2, 720, 1280), 40, np.uint8)
    small[100:400, 200:500], large[100:612, 200:712] = xray[0][100:400, 100:400], xray[1]
    for screen in (small, large):
        screen[40:200, 900:1200:7] = 255  # A barcode, which is no writing.
    redaction = run_of([small])
    for screen, panel in ((small, np.s_[105:395, 205:495]), (large, np.s_[150:560, 250:660])):
        picture = redaction.picture(screen, 1280)
        assert not picture[:, 800:].any()
        assert np.mean(picture[panel] == redaction.window(screen)[panel]) > 0.99
    assert "imaging field" in redaction.notes[0]


def test_a_fan_is_left_alone_but_not_the_writing_around_or_over_it(fan):
    assert left(run_of([fan], ultrasound=True), fan, fan > 10) > 0.99
    image, around = burned(fan, "DOE^JANE", (4, 20), grey=90)
    image, over = burned(image, "8841207", (280, 80), 0.45, 200)
    assert left(run_of([image], ultrasound=True), image, around | over) < 0.05


def test_the_part_of_a_fan_that_has_no_echoes_is_shown(fan):
    dim = np.where(np.arange(len(fan))[:, None] > 300, 12 * (fan > 0), fan).astype(np.uint8)
    dim[300:] = cv2.morphologyEx(dim, cv2.MORPH_CLOSE, np.ones((31, 31)))[300:]
    assert left(run_of([dim], ultrasound=True), dim, dim > 10) > 0.99


@pytest.mark.parametrize("path", ["xray/wire/angioplasty.dcm", "ultrasound/liver_sweep.igs.mha"])
def test_real_anatomy_is_left_alone(data, path):
    run = io.read(data / path)
    redaction, image = Redaction(run, ultrasound="ultrasound" in path), run[len(run) // 2].image
    assert left(redaction, image, image > 10) > 0.99


@pytest.mark.parametrize("image", [np.zeros((1, 1)), np.full((40, 3), np.nan), np.eye(130)])
@pytest.mark.parametrize("ultrasound", [False, True])
def test_pictures_of_next_to_nothing(image, ultrasound):
    redaction = run_of([image], ultrasound=ultrasound)
    assert redaction.picture(image, 512).shape == redaction.cover(image).shape == image.shape


def test_a_compounded_sweep_holds_no_writing(fan):
    _, ink = burned(fan // 2, "DOE^JANE", (260, 300), 0.7)
    poses = [affine(np.diag([0.5, 0.5, 1]), (0, 0, 0.5 * n)) for n in range(4)]
    frames = [
        Frame(
            np.where(ink, 255, np.roll(fan // 2, n)).astype(np.uint8), n, reference_from_image=pose
        )
        for n, pose in enumerate(poses)
    ]
    assert intraop.compound_sweep(frames, keep_text=True).array.max() > 200
    assert intraop.compound_sweep(frames).array.max() < 130
