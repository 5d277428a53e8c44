"""Trains the two networks of the default wire tracker."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from intraop.geometry import Array, Device, Frame, Method, Status
from intraop.models import Network
from intraop.models.network import SCORED_FORMAT
from intraop.simulate.xray.shapes import SIDE
from intraop.train import unet
from intraop.train.loop import fit
from intraop.train.muon import Muon
from intraop.train.wire_batches import Pool, packed
from intraop.train.wire_examples import Angiogram, LabelledRun, labelled, simulated
from intraop.train.wire_score import EPISODES, fit_score
from intraop.train.wire_targets import loss
from intraop.wire.analysis.metrics import compare, is_found
from intraop.wire.maps import CELL, EXIT, GUIDEWIRE, HINTED, MAPS, ORIENTATION, WIRE_TIP
from intraop.wire.preprocess import View
from intraop.wire.preprocess.inputs import FOLD, INPUTS
from intraop.wire.scoring.score import Score
from intraop.wire.sight import FOLLOWER
from intraop.wire.tracker import WireTracker

STEPS = 40_000
"""From scratch."""
FINE_TUNING_STEPS = 1_000

# A network's first layer takes 2×2 of the blocks into which its input is folded.
_FINDER = unet.Shape(
    INPUTS * FOLD**2, MAPS * 4, [32, 64, 96, 128], [1, 2, 2, 2], fold=1, unfold=1, reach=2
)
_FOLLOWER = replace(_FINDER, widths=[32, 32, 48, 64], depths=[0, 2, 1, 2])
# For each device: the examples that a step adds to the pool, that the pool holds, at 1.8 MB each,
# and that each network learns from in a step; and their side.
_EXAMPLES = {"cpu": (1, 300, 3, 256), "cuda": (4, 8000, 24, 512)}
_RATE, _RATE_FOR_NEW_MAPS, _FINE_TUNING_RATE = 0.008, 0.001, 0.0002


class _Pair(nn.Module):
    """The finder, which takes the first half of a batch, and the follower."""

    def __init__(self, finder: unet.UNet, follower: unet.UNet) -> None:
        super().__init__()
        self.finder, self.follower = finder, follower

    def forward(self, images: Tensor) -> Tensor:
        first, second = _folded(images).contiguous(memory_format=torch.channels_last).chunk(2)
        logits = torch.cat([self.finder(first), self.follower(second)])
        return functional.pixel_shuffle(logits.contiguous(), FOLD // CELL)


def _folded(images: Tensor) -> Tensor:
    """The layout that `inputs.folded` gives."""
    return functional.pixel_unshuffle(functional.pad(images, [FOLD // 2] * 4), FOLD)


def train(
    runs: Sequence[LabelledRun],
    backgrounds: Sequence[Sequence[Frame]],
    out: Path,
    *,
    steps: int,
    checkpoint: Path,
    angiograms: Sequence[Angiogram] = (),
    start: Path | None = None,
    seed: int = 0,
    device: Device = "cpu",
) -> Iterator[tuple[int, float]]:
    """Train, yielding each step's number and loss, and write the model to ``out`` at the end.

    Before that, its score is fitted, which for a model that is only fine-tuned stays near the old.

    Parameters
    ----------
    runs
        Labelled real frames. If there are any, they make up a third of the examples.
    backgrounds
        Real runs that show no wire. Simulated wires are drawn over them and over generated ones.
    angiograms
        More backgrounds, whose vessels the simulated wires also follow.
    start
        A model to fine-tune. Without it, training starts afresh.
    checkpoint
        Training resumes from this file if it exists.
    """
    torch.manual_seed(seed)
    pair, rate = _first_networks(start)
    runs = [run for run in runs if run[1]]
    fresh, held, batch, side = _EXAMPLES[device]

    def draw(rng: Generator, count: int = fresh) -> list[Array]:
        examples = (
            labelled(rng, runs)
            if runs and rng.random() < 1 / 3
            else simulated(rng, backgrounds, angiograms)
            for _ in range(count)
        )
        return [np.stack(part) for part in zip(*(packed(rng, e) for e in examples), strict=True)]

    optimiser = Muon(pair, rate, relative=start is not None)
    pool = Pool(min(held, fresh * steps), batch, side, seed)
    yield from fit(
        pair, draw, loss, optimiser, steps, checkpoint, seed, device=device, arrange=pool
    )
    _export(pair, out, [draw(np.random.default_rng(n), 1) for n in range(min(steps, 24))])
    prior = Score.of(Network("wire", start)) if rate == _FINE_TUNING_RATE else None
    count = min(steps // 3 + (3 if prior else 100), EPISODES)
    score = fit_score(out, backgrounds, angiograms, count, prior, seed, device)
    unet.annotate(out, score=score.to_json())


def _export(pair: _Pair, out: Path, examples: Sequence[Sequence[Array]]) -> None:
    """Write the finder, and the follower within it. The examples set the ranges of their bytes."""
    pool = Pool(1, 1, SIDE, 0)
    batches = [_folded(pool(list(map(torch.from_numpy, each)))[0]).numpy() for each in examples]
    inner: dict[str, str] = {}
    for network, half in (pair.follower, np.s_[1:]), (pair.finder, np.s_[:1]):
        unet.export(network, out, "wire", format=SCORED_FORMAT, **inner)
        unet.quantise(out, [batch[half] for batch in batches])
        unet.take_bytes(out)
        inner = {FOLLOWER: base64.b64encode(out.read_bytes()).decode()}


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


def _first_networks(start: Path | None) -> tuple[_Pair, float]:
    """The networks to begin with, and the rate at which they are to learn."""
    if start is None:
        pair = _Pair(unet.UNet(_FINDER), unet.UNet(_FOLLOWER))
        for network in pair.finder, pair.follower:
            biases = network.head.bias.data.view(MAPS, -1)  # type: ignore[union-attr]
            biases[: ORIENTATION.start] = -5
        return pair, _RATE
    if Network("wire", start).metadata["format"] == SCORED_FORMAT:
        return _Pair(unet.load(start), unet.load(start, FOLLOWER)), _FINE_TUNING_RATE
    return _Pair(*(_grown(unet.load(start)) for _ in range(2))), _RATE_FOR_NEW_MAPS


def _grown(old: unet.UNet) -> unet.UNet:
    """A network of format 1, with folded inputs, and with the inputs and maps that it lacks."""
    shape = replace(_FINDER, widths=old.shape.widths, depths=old.shape.depths, reach=4)
    network, weights = unet.UNet(replace(shape, batch_norm=False)), old.state_dict()
    first = weights["down.0.0.0.weight"]
    weights["down.0.0.0.weight"] = _folded(functional.pad(first, [0, 0, 0, 0, 0, INPUTS - 2]))
    for name, fainter in ("head.weight", 0), ("head.bias", -2):
        grown = torch.zeros_like(network.state_dict()[name])
        grown[: len(weights[name])] = weights[name]
        by_map = grown.view(MAPS, -1)
        # An exit looks somewhat like a wire's tip, so its map starts as a faint copy of that one.
        by_map[EXIT], by_map[HINTED] = by_map[WIRE_TIP] + fainter, by_map[GUIDEWIRE]
        weights[name] = grown
    network.load_state_dict(weights)
    return network
