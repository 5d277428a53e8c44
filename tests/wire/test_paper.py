from dataclasses import replace

import numpy as np
import pytest

from intraop.errors import InputError
from intraop.models import shipped
from intraop.wire import WireTracker, compare
from intraop.wire.preprocess import local_contrast
from intraop.wire.search.paper import Detectors, Settings, follow_paper
from intraop.wire.search.paper.trees import UNSURE, WINDOW

DETECTORS = Detectors.load(shipped("wire_trees.npz"))


def posterior(tree, window, node=0):
    """Tu's recursion, written plainly."""
    if node >= len(tree.votes) or tree.votes[node, 0] == 0:
        return tree.shares[node]
    means = np.array(
        [[window[t:b, x:r].mean() for x, t, r, b in pair] for pair in tree.boxes[node]]
    )
    total = tree.votes[node] @ np.where(means[:, 0] - means[:, 1] > tree.thresholds[node], 1, -1)
    q = np.exp(total) / (np.exp(-total) + np.exp(total))
    left = tree.shares[2 * node + 1] if q > 0.5 + UNSURE else posterior(tree, window, 2 * node + 1)
    right = tree.shares[2 * node + 2] if q < 0.5 - UNSURE else posterior(tree, window, 2 * node + 2)
    return (1 - q) * left + q * right


def test_the_kernel_agrees_with_the_plain_recursion():
    patch = np.random.default_rng(0).normal(0, 0.3, (33, 35)).astype(np.float32)
    patch[15:18] -= [[0.3], [0.8], [0.3]]
    plain = [
        [posterior(DETECTORS.body, patch[y : y + WINDOW[1], x : x + WINDOW[0]]) for x in (0, 3, 6)]
        for y in range(13)
    ]
    scanned = DETECTORS.body.scan(patch, (3, 1))
    assert scanned == pytest.approx(np.array(plain), abs=1e-4)
    assert scanned[6].mean() > 0.5 > scanned[:3].mean()


@pytest.mark.parametrize("appearance", [0, 1])
def test_each_kind_of_measurement_tracks_alone(run, appearance):
    images = (local_contrast(frame.image)[0] for frame in run.frames[:2])
    curve = follow_paper(run.truth[0], *images, DETECTORS, Settings(appearance=appearance))
    assert compare(run.truth[0], run.truth[1])["curve_px"] > 1.5
    assert compare(curve, run.truth[1])["curve_px"] < 0.8


def test_trees_that_would_read_out_of_bounds_are_refused(tmp_path):
    body = replace(DETECTORS.body, boxes=DETECTORS.body.boxes + 1000)
    replace(DETECTORS, body=body).save(tmp_path / "trees")
    with pytest.raises(InputError, match="damaged"):
        WireTracker(method="paper", model=tmp_path / "trees")


def test_trees_are_refused_by_the_default_method():
    with pytest.raises(InputError, match="only the paper's method"):
        WireTracker(model=shipped("wire_trees.npz"))
