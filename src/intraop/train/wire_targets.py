"""What the wire's networks are to give for an example, and the loss."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from intraop.geometry import Array
from intraop.simulate.xray.tubes import Tube
from intraop.train.wire_examples import Example
from intraop.wire import maps

WIRES_KNOWN, METAL_KNOWN = 0.5, 1.0
"""Values of the last of the `targets`, which is zero where nothing is known."""

_LINE_WIDTH, _SPOT_WIDTH = 1.9, 2.5  # cells
_FALSE_END = 3.0
# Each map's weight in the loss, and how much more a miss weighs than a false alarm.
_WEIGHTS = {
    maps.GUIDEWIRE: (1.0, 2.0),
    maps.METAL: (0.4, 2.0),
    maps.CATHETER_TIP: (4.0, 4.0),
    maps.WIRE_TIP: (5.0, 4.0),
    maps.EXIT: (2.0, 4.0),
    maps.HINTED: (1.5, 2.0),
    maps.PROXIMAL: (1.0, 1.0),
    maps.DISTAL: (1.0, 1.0),
}


def targets(example: Example) -> Array:
    """The maps ``[map, row, column]``, in cells, and then one of where they are known."""
    inside = example.inside[:: maps.CELL, :: maps.CELL]
    wanted = np.zeros((maps.MAPS + 1, *inside.shape), np.float32)

    def mark(channel: int, lines: Sequence[Array], width: float) -> None:
        for points in lines:
            Tube(maps.to_cells(points), width, 1 - np.exp(-1)).draw(wanted[channel])

    lines = example.wires + (example.lines or [])
    mark(maps.GUIDEWIRE, example.wires, _LINE_WIDTH)
    mark(maps.HINTED, example.wires[: example.hinted], _LINE_WIDTH)
    mark(maps.METAL, lines, _LINE_WIDTH)
    spots = example.catheter_tips, example.wire_tips, example.exits
    for channel, points in zip((maps.CATHETER_TIP, maps.WIRE_TIP, maps.EXIT), spots, strict=True):
        mark(channel, [np.array([point, point]) for point in points], _SPOT_WIDTH)
    np.minimum(wanted, 1, out=wanted)
    wanted[[maps.GUIDEWIRE, maps.METAL, maps.CATHETER_TIP, maps.WIRE_TIP, maps.HINTED]] *= inside
    doubled = [np.exp(2j * np.angle(np.gradient(points @ [1, 1j]))) for points in lines]
    vectors = [each[:, None].view(float) for each in doubled]
    wanted[maps.ORIENTATION] = _spread(lines, vectors, inside.shape)
    nearness = [_nearness(wire, example.catheter_tips) for wire in example.wires]
    wanted[[maps.PROXIMAL, maps.DISTAL]] = _spread(example.wires, nearness, inside.shape)

    known = wanted[-1]
    known[:] = WIRES_KNOWN if example.lines is None else METAL_KNOWN
    cv2.polylines(known, _in_cells(example.doubtful), False, [WIRES_KNOWN], 5)
    known[wanted[maps.GUIDEWIRE] > 0.02] = METAL_KNOWN
    cv2.polylines(known, _in_cells(example.too_faint), False, [0], 5)
    return wanted


def _in_cells(lines: Sequence[Array]) -> list[Array]:
    return [np.rint(maps.to_cells(points)).astype(np.int32) for points in lines]


def _nearness(wire: Array, catheter_tips: Sequence[Array]) -> Array:
    """For each point, how near it is along the wire to the catheter, if any, and to the tip."""
    arc = np.r_[0, np.hypot(*np.diff(wire, axis=0).T).cumsum()]
    has_catheter = any((tip == wire[0]).all() for tip in catheter_tips)
    return np.exp(np.column_stack([-arc, arc - arc[-1]]) / maps.NEAR_END) * (has_catheter, 1)


def _spread(lines: Sequence[Array], values: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """Two maps that hold, near the lines, the mean of the two values at each of their points."""
    sums = np.zeros((*shape, 3), np.float32)
    for cells, pairs in zip(_in_cells(lines), values, strict=True):
        held = ((cells >= 0) & (cells < shape[::-1])).all(axis=1)
        np.add.at(sums, (cells[held, 1], cells[held, 0]), np.c_[pairs, np.ones(len(pairs))][held])
    first, second, count = cv2.split(cv2.GaussianBlur(sums, (5, 5), 0.8))
    return np.array([first, second]) / (count + 1e-6)


def loss(logits: Tensor, wanted: Tensor, has_hint: Tensor) -> Tensor:
    """Cross-entropy for each map but orientation, which has its squared error."""
    given, wanted_by_map = logits.contiguous().unbind(1), wanted.unbind(1)
    known = wanted_by_map[-1]
    wires_known = (known > WIRES_KNOWN / 2).float()
    masks = dict.fromkeys(_WEIGHTS, wires_known) | {
        maps.METAL: (known > (WIRES_KNOWN + METAL_KNOWN) / 2).float(),
        maps.HINTED: wires_known * has_hint[:, None, None],
    }
    masks[maps.PROXIMAL] = masks[maps.DISTAL] = wires_known * wanted_by_map[maps.GUIDEWIRE]
    for end in maps.CATHETER_TIP, maps.WIRE_TIP:
        # A false end on the wire itself, as at a balloon, cuts the curve short.
        far = functional.max_pool2d(wanted_by_map[end], 9, 1, 4) < 0.02
        masks[end] = wires_known * (1 + _FALSE_END * far * wanted_by_map[maps.GUIDEWIRE])
    terms = []
    for channel, (weight, miss) in _WEIGHTS.items():
        # A weight on the misses is the same as plain cross-entropy toward a higher target.
        truth = wanted_by_map[channel]
        mass = 1 + (miss - 1) * truth
        error = functional.binary_cross_entropy_with_logits(
            given[channel], miss * truth / mass, masks[channel] * mass, reduction="sum"
        )
        terms.append(weight * error)
    on_line = wanted_by_map[maps.METAL] * wires_known
    for ours, truth in zip(given[maps.ORIENTATION], wanted_by_map[maps.ORIENTATION], strict=True):
        terms.append(0.6 * ((ours / maps.ORIENTATION_GAIN - truth).square() * on_line).sum())
    return 8 * torch.stack(terms).sum() / known.numel()
