"""How far each stage of a frame is from its floor, and which kernels use vector instructions.

    python -m benchmarks.floors [--data DATA]

A floor is the stage's least bytes or operations at the best rate that one core reaches here: in a
copy within its cache, or in a large product of matrices.
"""

import argparse
import re
import tempfile
import time
import timeit
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import intraop  # noqa: F401 (It switches off ONNX Runtime's telemetry.)

# isort: split
import cv2
import numba
import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed

from benchmarks.speed_inputs import Inputs
from intraop import io, liver, wire
from intraop.geometry import Frame
from intraop.liver import features, segment
from intraop.liver.search import correlation, refine, shifts
from intraop.models import Network
from intraop.wire import maps as wire_evidence
from intraop.wire.search.default import chain, trace

BYTES, FLOATS, INTEGERS = "bytes", "float operations", "8-bit operations"


@dataclass
class Stage:
    """A function of the product, and its least ``work`` for given arguments."""

    name: str
    owner: Any
    function: str
    unit: str
    work: Callable[..., float]
    seconds: float = 0.0
    amount: float = 0.0

    def watched(self) -> Any:
        original = getattr(self.owner, self.function)

        def timed(*arguments: Any) -> Any:
            self.amount += self.work(*arguments)
            began = time.perf_counter()
            result = original(*arguments)
            self.seconds += time.perf_counter() - began
            return result

        return patch.object(self.owner, self.function, timed)


@cache
def _operations_a_pixel(path: Path, channels: int) -> float:
    model, side = onnx.load(path), 256
    make_input_shape_fixed(model.graph, "image", [1, channels, side, side])
    shapes = {
        value.name: [size.dim_value for size in value.type.tensor_type.shape.dim]
        for value in onnx.shape_inference.infer_shapes(model).graph.value_info
    } | {weights.name: weights.dims for weights in model.graph.initializer}
    convolutions = (node for node in model.graph.node if node.op_type == "Conv")
    products = (np.prod([*shapes[n.input[1]], *shapes[n.output[0]][2:]]) for n in convolutions)
    return 2 * sum(products) / side**2


def _network_operations(network: Network, images: np.ndarray) -> float:
    return _operations_a_pixel(network.path, images.shape[1]) * images[0, 0].size


def _fit_operations(outlines: Any, *rest: Any) -> float:
    """Each point takes three transforms, an interpolation and a row of an 8×9 system."""
    *_, rounds, poses, _, _, _ = rest
    return 260 * sum(map(len, outlines)) * len(rounds) * len(poses)


def wire_stages() -> list[Stage]:
    return [
        Stage(
            "Contrast and change", wire_evidence, "local_contrast", BYTES, lambda a, _: 13 * a.size
        ),
        Stage("Network", Network, "__call__", INTEGERS, _network_operations),
        Stage(
            "Body", chain, "_viterbi", FLOATS, lambda _, links, first: 18 * len(links) * first.size
        ),
        Stage("Ends", trace, "_beam", FLOATS, lambda *a: 40 * 24 * 9 * len(a[3])),
    ]


def liver_stages() -> list[Stage]:
    def sums(maps: Any, offsets: np.ndarray, runs: np.ndarray, scores: Any) -> float:
        return len(offsets) * np.diff(runs).sum()

    return [
        Stage("Cutting out the fan", segment, "cut_out", BYTES, lambda image, _: image.nbytes),
        Stage("Network", Network, "__call__", FLOATS, _network_operations),
        Stage("Outlines", features, "_outline", BYTES, lambda shares, *_: shares.nbytes),
        Stage("Refinement", refine, "_refine", FLOATS, _fit_operations),
        Stage(
            "Agreement", correlation, "_correlate", FLOATS, lambda *a: 70 * len(a[0]) * len(a[2])
        ),
        Stage("Every shift", shifts, "_scores", BYTES, sums),
    ]


def best_rates() -> dict[str, float]:
    def rate(amount: float, work: Callable[[], object]) -> float:
        return amount / min(timeit.repeat(work, number=1, repeat=50))

    def product(operator: str, left: type, right: type, side: int = 768) -> float:
        a, b = np.ones((side, side), left), np.ones((side, side), right)
        given = helper.make_tensor_value_info(
            "a", helper.np_dtype_to_tensor_dtype(a.dtype), a.shape
        )
        graph = helper.make_graph(
            [helper.make_node(operator, ["a", "b"], ["c"])],
            "product",
            [given],
            [helper.make_empty_tensor_value_info("c")],
            [onnx.numpy_helper.from_array(b, "b")],
        )
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return rate(2 * side**3, lambda: session.run(None, {"a": a}))

    source, target = np.ones((2, 2**18), np.uint8)
    return {
        BYTES: rate(2 * source.nbytes, lambda: np.copyto(target, source)),
        FLOATS: product("MatMul", np.float32, np.float32),
        INTEGERS: product("MatMulInteger", np.uint8, np.int8),
    }


def print_stages(
    name: str, tracker: Any, frames: Sequence[Frame], stages: list[Stage], rates: dict[str, float]
) -> None:
    tracker.warm_up()
    with ExitStack() as stack:
        for stage in stages:
            stack.enter_context(stage.watched())
        whole_ms = np.mean([tracker.update(frame).latency_ms for frame in frames])
    print(f"| **{name}** | {whole_ms:.1f} | | | |")
    for stage in stages:
        ms, amount = 1000 * stage.seconds / len(frames), stage.amount / len(frames)
        floor_ms, whole_ms = 1000 * amount / rates[stage.unit], whole_ms - ms
        work = f"{amount / 1e6:,.1f} M {stage.unit}"
        print(f"| {stage.name} | {ms:.2f} | {work} | {floor_ms:.3f} | {ms / floor_ms:.1f} |")
    print(f"| The rest: small NumPy and OpenCV calls | {whole_ms:.1f} | | | |")


def print_vectors(kernels: Iterable[Any]) -> None:
    """Compiles each again, since Numba keeps no assembly in its cache. It reads x86 only."""
    print("| Kernel | Arithmetic on 256 bits or more | Other arithmetic on vector registers |")
    print("|---|---|---|")
    for kernel in kernels:
        fresh = numba.jit(**kernel.targetoptions)(kernel.py_func)
        fresh.compile(kernel.signatures[0])
        pattern = r"\tv(?:p?add|p?sub|mul|p?max|p?min|fn?m)\w+\t.*"
        lines = re.findall(pattern, fresh.inspect_asm(kernel.signatures[0]))
        wide = sum("%ymm" in line or "%zmm" in line for line in lines)
        print(f"| `{kernel.__module__}.{kernel.__name__}` | {wide} | {len(lines) - wide} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--inputs", type=Path, help="keep the simulated files here, for next time")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    rates = best_rates()
    print("One core:", ", ".join(f"{rate / 1e9:.0f} G {unit}/s" for unit, rate in rates.items()))
    print("\n| Stage | ms | Least work | Floor, ms | Times the floor |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(options.inputs or Path(scratch), options.data)
        tracker = wire.WireTracker(io.read_curves(inputs.first_wire())[0])
        print_stages("Wire", tracker, list(io.read(inputs.xray())), wire_stages(), rates)
        masks = io.read_anatomy(liver=inputs.volume("liver"), vessels=inputs.volume("vessels"))
        anatomy, start = liver.Anatomy(*masks), io.read_transform(inputs.start())
        frames = list(io.read(inputs.breathing()))
        alone = liver.LiverTracker(anatomy, start, independent=True)
        print_stages("Liver, searching everywhere", alone, frames, liver_stages(), rates)
    print()
    print_vectors([chain._viterbi, trace._beam, shifts._scores, shifts._best, refine._refine])


if __name__ == "__main__":
    main()
