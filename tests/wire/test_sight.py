"""The kernels around the networks, against plain NumPy, and what the networks make of a hint."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from intraop.geometry import Curve, Frame
from intraop.simulate.xray import Conditions, wire_case
from intraop.wire import maps
from intraop.wire.preprocess import View, inputs, sample
from intraop.wire.sight import Sight, _around, _unfolded

SIDES = st.integers(33, 90)


@settings(max_examples=10)
@given(SIDES, SIDES)
def test_folding_is_padding_reshaping_and_rounding(rows, columns):
    detail, change, image, hint = np.random.default_rng(0).normal(0, 9, (4, rows, columns))
    layers = [
        inputs.compressed(detail),
        inputs.compressed(change),
        (0.2 * image - 1).clip(-2.5, 2.5),
    ]
    plain = np.pad([*layers, hint], [(0, 0), (2, 2 + -rows % 32), (2, 2 + -columns % 32)])
    plain = plain.reshape(4, -1, 4, plain.shape[2] // 4, 4).transpose(1, 3, 0, 2, 4)
    wanted = np.rint(plain / 0.041 + 130).clip(0, 255).reshape(*plain.shape[:2], 64)
    arrays = np.float32([detail, change]), np.float32(image), (5.0, 0.2), np.float32(hint)
    error = abs(inputs.folded(*arrays, 32, (0.041, 130)) - wanted)
    assert error.max() <= 1
    assert error.mean() < 0.001


@settings(max_examples=10)
@given(st.integers(1, 12), st.integers(1, 12))
def test_unfolding_is_a_shuffle_through_each_maps_table(rows, columns):
    rng = np.random.default_rng(0)
    blocks, tables = rng.integers(256, size=(6, 6, 40), dtype="u1"), rng.random((10, 256), "f4")
    cells = blocks.reshape(6, 6, 10, 2, 2).transpose(2, 0, 3, 1, 4).reshape(10, 12, 12)
    wanted = np.array([table[each] for table, each in zip(tables, cells, strict=True)])
    assert (_unfolded(blocks, tables, rows, columns) == wanted[:, :rows, :columns]).all()


@given(SIDES, SIDES, st.lists(st.floats(-200, 800), min_size=2, max_size=2), st.floats(1, 300))
def test_a_window_lies_in_the_frame_and_holds_the_wire(rows, columns, start, length):
    view = View(Frame(np.zeros((7 * rows, 7 * columns), np.uint8)))
    wire = Curve([start, np.add(start, length)]).resampled(5)
    window = _around(wire, view, 32)
    assert window.of(view.image).shape == tuple(window.size[::-1])
    assert window.size.min() >= 63
    assert window.holds(wire.points[view.holds(wire.points, 0)], 1).all()


def test_a_hint_picks_out_one_of_two_wires():
    conditions = Conditions(clutter=False, dip_over_noise=(5, 5), second_wire=True)
    case, sight = wire_case(3, 2, conditions), Sight()
    view, wires = View(case[1]), (case.truth, case.second_truth)
    for ours, other in wires, wires[::-1]:
        for seen in sight.glance(view, ours[0]), sight.check(view, ours[0]):
            on_ours, on_other = (
                np.median(sample(seen.own, maps.to_cells(seen.from_frame(each[1]).points)))
                for each in (ours, other)
            )
            assert on_ours > 0.6 > 0.15 > on_other
