"""Trains the networks that find burned-in writing: ``python -m intraop.train.text --help``."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from intraop.geometry import Array
from intraop.models.text import CELL, GLANCE_CELL
from intraop.simulate.ultrasound import liver_case
from intraop.simulate.xray import Conditions, wire_case
from intraop.train.loop import fit
from intraop.train.muon import Muon
from intraop.train.text_examples import example, lettering
from intraop.train.unet import Shape, UNet, export, quantise

_BATCH, _GLANCE_BATCH = 12, 24


def _network() -> UNet:
    """A U-Net at a quarter of the picture's size, behind two layers that keep thin strokes."""
    network = UNet(Shape(1, 1, widths=(24, 48, 64), depths=(1, 1, 2), fold=CELL, unfold=1))
    network.down[0][0] = nn.Sequential(  # type: ignore[index,operator]
        network._layer(1, 16, 4, 2), network._layer(16, 24, 3, 2)
    )
    return network


def _loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy, in which the cells that are most wrongly taken for writing count again."""
    writing, weight = truth[:, :1], truth[:, 1:]
    errors = weight * functional.binary_cross_entropy_with_logits(logits, writing, reduction="none")
    far = functional.max_pool2d(writing, 5, 1, 2) == 0
    worst = (errors * far).flatten().topk(errors.numel() // 100).values
    return (errors * (1 + writing)).mean() + 0.03 * worst.mean()


def _glance_network() -> UNet:
    """A tenth of that work: it only has to tell where the other need not look."""
    network = UNet(Shape(1, 1, widths=(32,), depths=(1,), fold=GLANCE_CELL, unfold=1))
    layers = (1, 8, 4, 2), (8, 16, 3, 2), (16, 32, 3, 2), (32, 32, 3, 2)
    network.down[0][0] = nn.Sequential(*(network._layer(*each) for each in layers))  # type: ignore[index,operator]
    return network


def _glance_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """One cell is enough to give a line away, so the best of each row counts again."""
    ratio = GLANCE_CELL // CELL
    writing = functional.avg_pool2d(truth[:, :1] * truth[:, 1:], ratio) > 0.15
    far = functional.max_pool2d(truth[:, :1], ratio + 2, ratio, 1) == 0
    missed, mistaken = functional.softplus(-logits), functional.softplus(logits) * far
    best = missed.masked_fill(~writing, torch.inf).amin(dim=3)[writing.any(dim=3)]
    worst = mistaken.flatten().topk(mistaken.numel() // 100).values
    return (
        (missed * writing + mistaken).mean() + 0.3 * best.sum() / len(logits) + 0.05 * worst.mean()
    )


def _simulated(rng: Generator, xrays: Sequence[Array], count: int) -> list[list[Array]]:
    """Wires, leads and sternal wires over those X-rays and over generated anatomy; ultrasound."""
    wires = []
    for seed in range(count):
        behind = [xrays[int(rng.integers(len(xrays)))]] if seed % 4 else None
        conditions = Conditions(dip_over_noise=(2, 20), contrast=seed % 5 == 0, varied=True)
        wires.append(wire_case(seed, 1, conditions, background=behind)[0].image)
    exams = (liver_case(seed, 30) for seed in range(1 + count // 100))
    return [wires, [exam.frames[index].image for exam in exams for index in (0, 14, 29)]]


def train(
    out: Path,
    families: Sequence[Sequence[Path]],
    xrays: Sequence[Array],
    ultrasound: Sequence[Array],
    steps: int,
    glance: bool = False,
) -> None:
    """Write a model to ``out``, from families of fonts and 8-bit images that hold no writing."""
    rng = np.random.default_rng(0)
    kinds = [xrays, ultrasound, *_simulated(rng, xrays, 1 + steps // 30)]
    inks = [lettering(rng, families) for _ in range(2 * steps)]
    batch = _GLANCE_BATCH if glance else _BATCH

    def draw(rng: Generator) -> list[Array]:
        chosen = (kinds[k] for k in rng.choice(4, batch, p=[0.25, 0.43, 0.28, 0.04]))
        examples = [example(rng, images[rng.integers(len(images))], inks) for images in chosen]
        return [np.stack(part) for part in zip(*examples, strict=True)]

    torch.manual_seed(0)
    network, loss = (_glance_network(), _glance_loss) if glance else (_network(), _loss)
    losses = []
    for step, value in fit(network, draw, loss, Muon(network, 0.01), steps, out.with_suffix(".pt")):
        losses.append(value)
        if step % 200 == 0:
            print(f"step {step}: loss {np.mean(losses[-200:]):.4f}", flush=True)
    export(network, out, "text_glance" if glance else "text")
    if not glance:  # Its layers are so narrow that integers would be slower.
        quantise(out, [draw(rng)[0] for _ in range(8)])


def _files(folders: Sequence[Path], *suffixes: str) -> list[Path]:
    return sorted(p for folder in folders for p in folder.rglob("*") if p.suffix in suffixes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the ONNX file to write")
    parser.add_argument("--fonts", type=Path, nargs="+", required=True, help="a folder a family")
    parser.add_argument("--xray", type=Path, nargs="+", required=True, help="folders of images")
    parser.add_argument("--ultrasound", type=Path, nargs="+", required=True, help="likewise")
    parser.add_argument("--steps", type=int, default=14000)
    parser.add_argument("--glance", action="store_true", help="train the small network")
    options = parser.parse_args()
    families = [_files([folder], ".ttf", ".otf", ".ttc") for folder in options.fonts]
    xrays, ultrasound = (
        [np.asarray(cv2.imread(str(p), cv2.IMREAD_GRAYSCALE)) for p in _files(each, ".png", ".jpg")]
        for each in (options.xray, options.ultrasound)
    )
    train(options.out, families, xrays, ultrasound, options.steps, options.glance)


if __name__ == "__main__":
    main()
