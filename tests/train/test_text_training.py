import numpy as np
from PIL import ImageFont

from intraop.models import Network
from intraop.models.text import TextFinder
from intraop.train.text import train
from intraop.train.text_examples import example


def test_the_label_is_the_box_of_the_ink():
    ink, found = np.pad(np.full((16, 40), 255, np.uint8), 3), 0
    for seed in range(20):
        contrast, (writing, weight) = example(
            np.random.default_rng(seed), np.full((200, 300), 60, np.uint8), [ink]
        )
        inked = np.abs(contrast[0, 2::4, 2::4])[(writing == 1) & (weight == 1)]
        found += bool(
            inked.size and inked.mean() > 2 * np.abs(contrast[0, 2::4, 2::4])[writing == 0].mean()
        )
    assert found >= 8


def test_a_short_training_gives_a_model_that_runs(tmp_path):
    font = tmp_path / "font.ttf"
    font.write_bytes(ImageFont.load_default(12).font_bytes)
    images = list(np.random.default_rng(0).integers(40, 90, (2, 200, 300), np.uint8))
    train(tmp_path / "text.onnx", [[font]], images, images, steps=3)
    assert TextFinder(tmp_path / "text.onnx").logits(images[0]).shape == (50, 75)
    train(tmp_path / "glance.onnx", [[font]], images, images, steps=3, glance=True)
    glance = Network("text_glance", tmp_path / "glance.onnx")
    assert glance(np.zeros((1, 1, 64, 96), np.float32)).shape == (1, 1, 4, 6)
