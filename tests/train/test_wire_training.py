import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from intraop.models import Network, shipped
from intraop.simulate.xray import Conditions, wire_case
from intraop.train import unet
from intraop.train.wire import evaluate, train
from intraop.train.wire_examples import labelled
from intraop.train.wire_trees import grow_tree
from intraop.wire.preprocess import View, compressed, local_contrast
from intraop.wire.search.paper.trees import WINDOW
from intraop.workflows.training.data import _angiograms

CASE = wire_case(3, 3, Conditions(clutter=False, dip_over_noise=(4, 4)))
RUNS = [(list(CASE), {0: CASE.truth[0].reversed(), 2: CASE.truth[2].reversed()})]


def test_a_label_drawn_from_the_wire_tip_is_turned_round():
    wire = labelled(np.random.default_rng(0), RUNS).wires[0]
    assert min(np.hypot(*(wire[0] - curve.points[0])) for curve in CASE.truth) < 0.01


def test_fine_tuning_writes_a_changed_model_that_still_finds_the_wire(tmp_path):
    out, start = tmp_path / "tuned.onnx", shipped("wire.onnx")
    steps = list(train(RUNS, [], out, steps=2, checkpoint=tmp_path / "checkpoint", start=start))
    assert [step for step, _ in steps] == [1, 2]
    tuned, before = evaluate(RUNS, out), evaluate(RUNS, None)
    assert tuned["found_share"] == before["found_share"] == 1
    assert tuned["curve_px"] != before["curve_px"]
    assert Network("wire", out).metadata["score"] != Network("wire").metadata["score"]


def test_a_folder_of_angiograms_gives_wires_along_their_vessels(tmp_path):
    mask = cv2.line(np.zeros((256, 256), np.uint8), (30, 100), (220, 100), [255], 7)
    for folder, picture in ("images", 150 - mask // 5), ("masks", mask):
        (tmp_path / folder).mkdir()
        cv2.imwrite(str(tmp_path / folder / "a.png"), picture)
    [(image, vessels)] = _angiograms(tmp_path)
    case = wire_case(0, 1, Conditions(motion=0), background=[image], vessel=vessels[0])
    assert np.median(abs(case.truth[0].points[:, 1] - 200)) < 4


def test_trees_are_scored_by_tracking():
    assert evaluate(RUNS, None, "paper")["curve_px"] < 1


def test_a_tree_learns_what_one_boosted_node_cannot():
    rng = np.random.default_rng(0)
    left, right = rng.random((2, 1500)) < 0.5
    windows = rng.normal(0, 0.2, (1500, *WINDOW[::-1])).astype(np.float32)
    windows[left, 9:12, :12] -= 1
    windows[right, 9:12, 17:] -= 1
    tree = grow_tree(rng, windows[:1200], (left ^ right)[:1200])
    answers = np.array([tree.scan(window, (1, 1))[0, 0] > 0.5 for window in windows[1200:]])
    assert np.mean(answers == (left ^ right)[1200:]) > 0.95


def test_the_weights_read_back_from_8_bits_give_the_same_maps():
    view = View(CASE[0])
    image = compressed(local_contrast(view.image))[None]
    ours = unet.load(shipped("wire.onnx"))(torch.tensor(image)).sigmoid().detach().numpy()
    theirs = torch.tensor(Network("wire")(image)).sigmoid().numpy()
    assert ours.max() > 0.8
    assert abs(ours - theirs)[ours > 0.2].mean() < 0.04
