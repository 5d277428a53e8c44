from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

from intraop.liver import Segmenter
from intraop.models import shipped
from intraop.train.liver import score_liver, train_liver
from intraop.train.liver_examples import UNKNOWN, Example, aul_examples, simulated_examples


def test_the_papers_recipe_trains_a_model_that_loads(tmp_path):
    examples = list(simulated_examples([], 4, seed=1))
    model, start = tmp_path / "model.onnx", shipped("liver.onnx")
    steps = list(train_liver(examples, model, tmp_path / "ckpt", 2, start, "paper"))
    assert [step for step, _ in steps] == [1, 2]
    before, after = (Segmenter(path).segment(examples[0].image).liver for path in (start, model))
    assert not np.array_equal(before, after)
    assert score_liver(examples)["liver"] > 0.8


def test_a_class_that_was_not_drawn_is_unknown_rather_than_absent():
    only_vessels = Example.from_labels(np.zeros((1, 3)), np.array([[0, 2, 255]]), "a").truth[0]
    assert only_vessels.T.tolist() == [[UNKNOWN] * 3, [0, 100, UNKNOWN], [UNKNOWN] * 3]


def test_the_shipped_model_on_real_images_that_it_has_not_seen(data):
    folder = data / "ultrasound" / "aul"
    held_out = aul_examples(folder, held_out=True)
    labelled = [e for _, e in zip(range(50), held_out, strict=False) if e.has_vessel_labels]
    scores = score_liver(labelled)
    assert scores["vessel"] > 0.7
    assert scores["liver"] > 0.85


def test_a_model_of_format_1_comes_out_in_blocks_and_sees_the_same(tmp_path):
    examples = list(simulated_examples([], 2, seed=1))
    start, model = Path(__file__).parents[1] / "format1/liver.onnx", tmp_path / "model.onnx"
    list(train_liver(examples, model, tmp_path / "ckpt", 0, start, "paper"))
    before, after = (Segmenter(path) for path in (start, model))
    assert (before.network.metadata["format"], after.network.metadata["format"]) == ("1", "2")
    first, second = (each.segment(examples[0].image).liver > 0.5 for each in (before, after))
    assert (first != second).sum() < 0.02 * first.sum()  # Eight bits move the outline a little.
