"""Trains the three probabilistic boosting trees of the paper's wire tracker."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from scipy import sparse

from intraop.geometry import Array, Curve, Frame
from intraop.train.wire_examples import LabelledRun, labelled, simulated
from intraop.wire.search.paper.measure import REACH, cut, heading_at
from intraop.wire.search.paper.trees import HALF_WINDOW, UNSURE, WINDOW, Detectors, Tree

IMAGES = 2000
"""What the shipped trees had."""

_DEPTH, _STUMPS = 5, 16
_FEATURES, _BINS = 700, 24
_POSITIVES, _NEGATIVES = 5, 10  # from each image, for each part


def train_trees(
    runs: Sequence[LabelledRun],
    backgrounds: Sequence[Sequence[Frame]],
    out: Path,
    *,
    images: int = IMAGES,
    seed: int = 0,
) -> Iterator[str]:
    """Train on the same examples as `train`, yielding each part's name when its tree is done.

    Each tree is grown twice; the second time, also on what the first one mistook for its part.
    """
    rng = np.random.default_rng(seed)
    runs = [run for run in runs if run[1]]
    frames: list[tuple[Array, Curve]] = []
    while len(frames) < images:
        real = runs and rng.random() < 1 / 3
        example = (
            labelled(rng, runs) if real else simulated(rng, backgrounds, varied=0.4, with_past=0)
        )
        if example.shows_one_whole_wire():
            image = example.seen(rng, np.s_[:, :], faintest=1.5)[0]
            frames.append((image.astype(np.float16), Curve(example.wires[0])))
    trees = []
    for part in fields(Detectors):
        windows: list[Array] = []
        labels: list[bool] = []
        tree = None
        for _ in range(2):
            for image, wire in frames:
                positive, negative = _samples(rng, image.astype(np.float32), wire, part.name, tree)
                windows += [*positive, *negative]
                labels += [True] * len(positive) + [False] * len(negative)
            tree = grow_tree(rng, np.array(windows), np.array(labels))
        assert tree is not None
        trees.append(tree)
        yield part.name
    Detectors(*trees).save(out)


def _samples(
    rng: Generator, image: Array, wire: Curve, part: str, tree: Tree | None
) -> tuple[list[Array], list[Array]]:
    """Windows on the part, and windows near it that are not: any, or those that fool ``tree``."""
    wire = wire.reversed() if part == "catheter_tip" else wire
    positives = []
    for _ in range(_POSITIVES):
        arc = rng.uniform(0, wire.length) if part == "body" else wire.length
        centre, heading = wire.at(arc), heading_at(wire, arc)
        window = cut(
            image, centre + rng.normal(0, 0.5, 2), heading + rng.normal(0, 0.17), HALF_WINDOW
        )
        positives.append(window[:: rng.choice([-1, 1])])
    patch = cut(image, centre, heading, REACH + HALF_WINDOW)
    y, x = np.mgrid[-REACH : REACH + 1 : 2, -REACH : REACH + 1 : 2]
    if part == "body":
        places = centre @ [1, 1j] + (x + 1j * y).ravel() * np.exp(1j * heading)
        wrong = wire.resampled(8).project(np.column_stack([places.real, places.imag]))[0] > 2.5
    else:
        wrong = np.hypot(x, y).ravel() > 5
    # Dark places are where a detector goes wrong, so they are chosen more often from the start.
    windows = sliding_window_view(patch, WINDOW[::-1])[::2, ::2]
    darkness = -windows[..., HALF_WINDOW[1], 8:-8].mean(axis=-1).clip(max=0)
    appeal = darkness + 0.1 if tree is None else tree.scan(patch, (2, 2)) ** 2 + 1e-3
    appeal = appeal.ravel().astype(float) * wrong
    chosen = rng.choice(appeal.size, _NEGATIVES, replace=False, p=appeal / appeal.sum())
    return positives, list(windows[np.unravel_index(chosen, x.shape)])


def grow_tree(rng: Generator, windows: Array, labels: Array) -> Tree:
    """Tu's algorithm: boost at a node, then share the samples between its children."""
    boxes = _haar_features(rng)
    filters = np.zeros((len(boxes), *WINDOW[::-1]), np.float32)
    for kernel, pair in zip(filters, boxes, strict=True):
        for sign, (left, top, right, bottom) in zip((1, -1), pair, strict=True):
            kernel[top:bottom, left:right] += sign / ((right - left) * (bottom - top))
    values = filters.reshape(len(boxes), -1) @ windows.reshape(len(windows), -1).T
    edges = np.quantile(
        values[:, :: 1 + len(labels) // 3000], np.arange(1, _BINS) / _BINS, axis=1
    ).T
    bins = np.array(
        [np.searchsorted(*pair) for pair in zip(edges, values, strict=True)], np.int32
    ).T
    bins = np.ascontiguousarray(bins + _BINS * np.arange(len(boxes), dtype=np.int32))

    nodes = 2**_DEPTH - 1
    features, levels = np.zeros((2, nodes, _STUMPS), int)
    votes, shares = np.zeros((nodes, _STUMPS), np.float32), np.zeros(2 * nodes + 1)
    reaching = {0: np.ones(len(labels))}
    for node in range(len(shares)):
        weights = reaching.pop(node, None)
        if weights is None:
            continue
        shares[node] = (weights @ labels + 0.1) / (weights.sum() + 0.2)
        if node >= nodes or weights.sum() < 100 or not 0.01 < shares[node] < 0.99:
            continue
        here = np.flatnonzero(weights)
        features[node], levels[node], votes[node], total = _boost(
            bins[here], labels[here], weights[here]
        )
        q = 1 / (1 + np.exp(-2 * total))
        for child, share in (2 * node + 1, 1 - q), (2 * node + 2, q):
            reaching[child] = np.zeros(len(labels))
            split = np.where(abs(share - 0.5) > UNSURE, share > 0.5, share)
            reaching[child][here] = weights[here] * split
    return Tree(boxes[features], edges[features, levels].astype(np.float32), votes, shares)


def _boost(bins: Array, labels: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """Discrete AdaBoost of stumps: their features, levels and votes, and each sample's total."""
    samples, count = bins.shape
    starts = np.arange(samples + 1) * count
    members = sparse.csc_array(
        (np.ones(bins.size, np.float32), bins.ravel(), starts), (count * _BINS, samples)
    )
    signs, total, stumps = np.where(labels, 1.0, -1.0), np.zeros(samples), []
    for _ in range(_STUMPS):
        emphasis = weights * np.exp(-signs * total)
        signed = (signs * emphasis / emphasis.sum()).astype(np.float32)
        below = (members @ signed).reshape(count, _BINS).cumsum(axis=1)
        agreement = below[:, -1:] - 2 * below[:, :-1]
        feature, level = np.unravel_index(abs(agreement).argmax(), agreement.shape)
        vote = np.arctanh(np.clip(agreement[feature, level], -0.999, 0.999))
        total += vote * np.where(bins[:, feature] > feature * _BINS + level, 1, -1)
        stumps.append((feature, level, vote))
    features, levels, votes = map(np.array, zip(*stumps, strict=True))
    return features, levels, votes, total


def _haar_features(rng: Generator) -> Array:
    """Pairs of boxes: a box against its neighbour is an edge; against a wider one, a line."""
    pairs: list[Array] = []
    while len(pairs) < _FEATURES:
        size = np.rint(np.exp(rng.uniform(0, np.log([24, 10])))).astype(int) + np.array([1, 0])
        corner = np.rint(rng.normal(WINDOW / 2, [5, 2.5]) - size / 2).astype(int)
        box, step = (
            np.r_[corner, corner + size],
            size * np.eye(2, dtype=int)[int(rng.random() < 0.7)],
        )
        sides = [(1, 1), (-1, -1), (-1, 1), (-1, 1)][rng.integers(4)]
        pair = np.array([box, box + np.r_[sides[0] * step, sides[1] * step]])
        if (pair[:, :2] >= 0).all() and (pair[:, 2:] <= WINDOW).all():
            pairs.append(pair)
    return np.array(pairs)
