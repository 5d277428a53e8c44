"""Trains the network of the default wire tracker."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from intraop.geometry import Array, Frame, Method, Status
from intraop.simulate.xray.tubes import Tube
from intraop.train import unet
from intraop.train.loop import fit
from intraop.train.muon import Muon
from intraop.train.wire_examples import Example, LabelledRun, labelled, simulated
from intraop.wire.analysis.metrics import compare, is_found
from intraop.wire.preprocess import View, sample
from intraop.wire.tracker import WireTracker

STEPS = 32_000
"""What the shipped model had."""
FINE_TUNING_STEPS = 1_000

_SHAPE = unet.Shape(2, 4, widths=[32, 64, 96, 128], depths=[1, 2, 2, 2], fold=4, unfold=2)
_BATCH = {128: 24, 224: 8}  # crops of each side in a batch: many places, or much context
_CROPS = [128] * 7 + [224]  # from each frame
_REMEMBERED_BATCHES = 150


def train(
    runs: Sequence[LabelledRun],
    backgrounds: Sequence[Sequence[Frame]],
    out: Path,
    *,
    steps: int,
    checkpoint: Path,
    start: Path | None = None,
    seed: int = 0,
) -> Iterator[tuple[int, float]]:
    """Train, yielding each step's number and loss, and write the model to ``out`` at the end.

    Parameters
    ----------
    runs
        Labelled real frames. If there are any, they make up a third of the examples.
    backgrounds
        Real runs that show no wire. Simulated wires are drawn over them and over generated ones.
    start
        A model to fine-tune. Without it, training starts afresh.
    checkpoint
        Training resumes from this file if it exists.
    """
    torch.manual_seed(seed)
    network = unet.load(start) if start else unet.UNet(_SHAPE)
    if not start:
        nn.init.constant_(network.head.bias, -5.0)  # type: ignore[arg-type]
    runs = [run for run in runs if run[1]]
    pools: dict[int, deque] = {
        side: deque(maxlen=count * _REMEMBERED_BATCHES) for side, count in _BATCH.items()
    }

    def draw_batch(rng: Generator) -> list[Array]:
        # A frame costs as much to draw as several crops do to learn from, so each gives several.
        # They wait in a large pool, because a network soon learns a few frames by heart.
        for _ in range(1 if pools[224] else 40):
            real = runs and rng.random() < 1 / 3
            example = labelled(rng, runs) if real else simulated(rng, backgrounds)
            targets = _targets(example)
            for side in _CROPS:
                pools[side].append(_crop(rng, example, targets, side))
        side = 224 if rng.random() < 0.3 else 128
        chosen = rng.integers(len(pools[side]), size=_BATCH[side])
        parts = map(torch.stack, zip(*(pools[side][index] for index in chosen), strict=True))
        turns, mirror = int(rng.integers(4)), [3] * int(rng.integers(2))
        return [part.rot90(turns, (2, 3)).flip(mirror).float().numpy() for part in parts]

    optimiser = Muon(network, 0.0003 if start else 0.006)
    yield from fit(network, draw_batch, _loss, optimiser, steps, checkpoint, seed)
    unet.export(network, out, "wire")
    unet.quantise(out, [draw_batch(np.random.default_rng(n))[0] for n in range(4)])


def evaluate(
    runs: Sequence[LabelledRun], model: Path | None, method: Method = "default"
) -> dict[str, float]:
    """Mean scores of a model, or of the shipped one, on labelled frames.

    A network finds the wire in each frame unaided. The paper's trees can't, so they follow it
    from each run's first label. ``found_share`` counts frames that are 90% right both ways, and
    frames without a wire that are not ``ok``. A measure that no frame has is left out.
    """
    tracker = WireTracker(method=method, model=model)
    rows: list[dict[str, float]] = []
    for frames, curves in runs:
        indices: Sequence[int] = sorted(curves)
        wired = [index for index in indices if curves[index]]
        if method == "paper" and wired:
            tracker.reset(curves[wired[0]])
            tracker.update(frames[wired[0]])
            indices = range(wired[0] + 1, indices[-1] + 1)
        for index in indices:
            if method != "paper" or not wired:
                tracker.reset()
            estimate = tracker.update(frames[index])
            if truth := curves.get(index):
                zoom = View(frames[index]).zoom.max()
                row = compare(estimate.curve, truth, threshold_px=3 * zoom)
                rows.append({**row, "found_share": is_found(row)})
            elif index in curves:
                rows.append({"found_share": estimate.status is not Status.OK})
    columns = {
        name: [row[name] for row in rows if name in row]
        for name in ("found_share", "curve_px", "missed_pct", "false_pct")
    }
    return {name: float(np.mean(values)) for name, values in columns.items() if values}


def _targets(example: Example) -> Array:
    """The network's maps at half size: wire, any thin metal, catheter tip and wire tip."""
    inside = example.inside[::2, ::2]
    maps = np.zeros((4, *inside.shape), np.float32)

    def mark(channel: int, points: Array, width: float) -> None:
        Tube((points - 0.5) / 2, width, 1 - np.exp(-1)).draw(maps[channel])

    if example.wire is not None:
        mark(0, example.wire, 1.9)
        if example.has_catheter:
            mark(2, example.wire[[0, 0]], 2.6)
        mark(3, example.wire[[-1, -1]], 2.4)
    for points in example.lines or []:
        mark(1, points, 1.9)
    maps[1] = np.maximum(maps[0], maps[1])
    return np.minimum(maps, 1) * inside


def _crop(rng: Generator, example: Example, targets: Array, side: int) -> tuple[Tensor, ...]:
    """An input, its targets, and the weight of each map. Most crops hold some of the wire."""
    size = np.array(example.image.shape[::-1])
    centre, choice = rng.uniform(0, size), rng.random()
    if example.wire is not None and choice < 0.8:
        appeal = np.ones(len(example.wire))
        if choice > 0.6:  # Crossings are few, and are where a tracker goes wrong.
            others = cv2.blur(targets[1] - targets[0], (7, 7)).clip(0)
            appeal = 1e-4 + sample(others, example.wire / 2).astype(float)
        anywhere = rng.choice(len(appeal), p=appeal / appeal.sum())
        place = 0 if choice < 0.2 else -1 if choice < 0.45 else anywhere
        centre = example.wire[place] + rng.uniform(-0.35, 0.35, 2) * side
    x, y = (np.clip(centre - side / 2, 0, size - side) // 2).astype(int)
    image = example.seen(rng, np.s_[2 * y : 2 * y + side, 2 * x : 2 * x + side])
    maps = targets[:, y : y + side // 2, x : x + side // 2]
    weights = np.reshape([1, 0.35 * (example.lines is not None), 2.5, 2.5], (4, 1, 1))
    return tuple(torch.tensor(part).half() for part in (image, maps, weights))


def _loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    positive = torch.tensor([2.0, 2.0, 4.0, 4.0])[:, None, None]
    return 30 * functional.binary_cross_entropy_with_logits(
        logits, targets, weights, pos_weight=positive
    )
