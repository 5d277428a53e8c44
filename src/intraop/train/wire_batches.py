"""Keeps recent examples where the networks are, and deals them out in ever new forms.

An example takes far longer to simulate than to learn from, so each is used several times.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from intraop.geometry import Array
from intraop.simulate.xray.shapes import SIDE
from intraop.train.wire_examples import Example
from intraop.train.wire_targets import targets
from intraop.wire import maps
from intraop.wire.preprocess import inputs

_INPUT_STEPS, _TARGET_STEPS = 24, 126  # of an 8-bit integer, for a value of one
_SHIFT = 12  # cells
_UNAIDED = 0.6, 0.2  # The shares of examples with no hint, for the finder and for the follower.


def packed(rng: Generator, example: Example) -> tuple[Array, Array]:
    """A square of the example around its wire: the inputs and the `targets`, in eight bits."""
    hint = inputs.draw_wire(np.zeros(example.image.shape, np.float32), example.earlier)
    layers = np.concatenate([example.seen(rng), hint[None]]) * _INPUT_STEPS
    corner = example.earlier.mean(axis=0)[::-1] - SIDE / 2
    y, x = np.clip(corner, 0, np.array(hint.shape) - SIDE).astype(int) // maps.CELL
    cells = SIDE // maps.CELL
    parts = (
        layers[:, maps.CELL * y :, maps.CELL * x :][:, :SIDE, :SIDE],
        targets(example)[:, y : y + cells, x : x + cells] * _TARGET_STEPS,
    )
    return tuple(np.rint(part).clip(-127, 127).astype(np.int8) for part in parts)  # type: ignore[return-value]


class Pool:
    """Holds the last ``size`` examples. A batch has ``batch`` of them for each network, cut down
    to ``side`` pixels."""

    def __init__(self, size: int, batch: int, side: int, seed: int) -> None:
        self._size, self._batch, self._side, self._count = size, batch, side, 0
        self._stores: list[Tensor] = []
        self._rng = np.random.default_rng(seed)

    def __call__(self, fresh: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Take in some `packed` examples, and give images, targets and which have a hint."""
        self._stores = self._stores or [
            part.new_empty(self._size, *part.shape[1:]) for part in fresh
        ]
        device, count = fresh[0].device, 2 * self._batch
        places = torch.arange(self._count, self._count + len(fresh[0]), device=device) % self._size
        for store, part in zip(self._stores, fresh, strict=True):
            store[places] = part
        self._count += len(places)
        chosen = torch.randint(min(self._count, self._size), (count,), device=device)
        layers, wanted = _moved(self._rng, *self._taken(chosen))
        luck, other_luck = torch.rand(2, count, 1, 1, device=device)
        unaided = luck < luck.new_tensor(_UNAIDED).repeat_interleave(self._batch)[:, None, None]
        gains = (0.08 * torch.randn(count, inputs.INPUTS, 1, 1, device=device)).exp()
        images = layers * gains / _INPUT_STEPS
        images[:, inputs.HINT] *= ~unaided
        images[:, inputs.BRIGHTNESS] += 0.3 * torch.randn(count, 1, 1, device=device)
        # A wire is mostly found in a still or a first frame, which has no earlier ones.
        images[:, inputs.CHANGE] *= other_luck > torch.where(unaided, 0.5, 0.05)
        return images, wanted / _TARGET_STEPS, (~unaided).flatten()

    def _taken(self, chosen: Tensor) -> list[Tensor]:
        if self._side == SIDE:
            return [store[chosen] for store in self._stores]
        crops = (
            _crop(self._rng, *(store[n] for store in self._stores), self._side) for n in chosen
        )
        return list(map(torch.stack, zip(*crops, strict=True)))


def _crop(rng: Generator, layers: Tensor, wanted: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """A square on a wire's end, on any line, or anywhere."""
    kinds = maps.CATHETER_TIP, maps.WIRE_TIP, maps.EXIT, maps.GUIDEWIRE, maps.METAL, -1
    places = np.flatnonzero(wanted[rng.choice(kinds)].numpy() > _TARGET_STEPS // 4)
    cells, half = wanted.shape[-1], side // maps.CELL
    centre = divmod(rng.choice(places) if len(places) else rng.integers(cells**2), cells)
    y, x = np.clip(centre - rng.integers(half // 6, half * 5 // 6, 2), 0, cells - half)
    layers = layers[:, maps.CELL * y :, maps.CELL * x :]
    return layers[:, :side, :side], wanted[:, y : y + half, x : x + half]


def _moved(rng: Generator, layers: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Shifted, flipped and transposed at random, with the orientations in the targets to match."""
    across, down, transposed = rng.random(3) < 0.5
    x, y = (rng.integers(-_SHIFT, _SHIFT + 1, 2) * (rng.random() < 0.5)).tolist()

    def moved(part: Tensor, zoom: int) -> Tensor:
        part = functional.pad(part, [zoom * x, -zoom * x, zoom * y, -zoom * y])
        part = part.flip([3] * int(across) + [2] * int(down))
        return part.transpose(2, 3).contiguous() if transposed else part

    layers, wanted = moved(layers, maps.CELL), moved(wanted, 1)
    for part, negated in zip(
        wanted[:, maps.ORIENTATION].unbind(1), (transposed, across != down), strict=True
    ):
        if negated:
            part.neg_()
    return layers, wanted
