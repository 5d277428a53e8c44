"""Times the features that ``side_by_side`` leaves out, small and large, by the clock.

    python -m benchmarks.speed [python] [command] [large] [live] [compile]

It prints a Markdown table. Run it on an idle machine; the targets are for two cores.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

import intraop
from benchmarks.soak_rig import live
from benchmarks.speed_inputs import LIVER_FRAMES, WIRE_FRAMES, Inputs
from benchmarks.timed import Ran, command, machine
from intraop import io, liver, wire
from intraop.geometry.transforms import translation

XRAY_SIZES = (512, 1024, 1536)
ULTRASOUND_SIZES = ((640, 480), (1920, 1080))


@dataclass(frozen=True)
class Row:
    """``target`` is an upper limit."""

    work: str
    value: float
    unit: str
    target: float | None = None

    def __str__(self) -> str:
        target = met = ""
        if self.target is not None:
            target = f"{self.target:.3g} {self.unit}"
            met = "yes" if self.value <= self.target else "**no**"
        value = f"{self.value:.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"| {self.work} | {value} {self.unit} | {target} | {met} |"


def each_ms(steps: Iterable[object]) -> np.ndarray:
    """How long each item takes to come."""
    return 1000 * np.diff([time.perf_counter(), *(time.perf_counter() for _ in steps)])


def seconds(work: Callable[[], object]) -> float:
    """Of a second call, so that nothing is left to load."""
    work()
    return each_ms(work() for _ in [0])[0] / 1000


def frame_ms(tracker: wire.WireTracker | liver.LiverTracker, run: Iterable) -> np.ndarray:
    """Reading, tracking and writing each frame."""
    tracker.warm_up()
    with tempfile.TemporaryDirectory() as folder, io.ResultFolder(folder) as out:
        out.write_run()
        return each_ms(out.add(tracker.update(frame)) for frame in run)


def wire_in_python(inputs: Inputs, few: int) -> Iterator[Row]:
    run, first = io.read(inputs.xray()), io.read_curves(inputs.first_wire())[0]
    ours = frame_ms(wire.WireTracker(first), io.read(inputs.xray(times=10)))
    yield Row("Wire, 512², a frame with reading and writing: mean", ours.mean(), "ms", 9)
    yield Row("… 99th percentile", np.percentile(ours, 99), "ms", 20)
    for size, target in zip(XRAY_SIZES[1:], (16, None), strict=True):
        tracker = wire.WireTracker(io.read_curves(inputs.first_wire(size))[0])
        yield Row(
            f"Wire, {size}²", frame_ms(tracker, io.read(inputs.xray(size))).mean(), "ms", target
        )
    paper = frame_ms(wire.WireTracker(first, method="paper"), run)
    yield Row("Wire, 512², the paper's method", paper.mean(), "ms", 50)
    yield Row("Finding a lost wire", each_ms(wire.detect_run(run[:few]))[1:].mean(), "ms", 40)
    estimates = list(wire.track_run(run, {0: first}))
    curves = {each.frame: each.curve for each in estimates if each.curve}
    yield Row("Enhancing the wire, 30 frames", seconds(lambda: wire.enhance(run, curves)), "s")
    motion_s = seconds(lambda: wire.motion_signals(estimates))
    yield Row(f"Breathing and heartbeat, {len(run)} frames", motion_s, "s")


def liver_in_python(inputs: Inputs, few: int) -> Iterator[Row]:
    volumes = io.read_anatomy(**{name: inputs.volume(name) for name in ("ct", "liver", "vessels")})
    anatomy, start = liver.Anatomy(*volumes), io.read_transform(inputs.start())
    run = io.read(inputs.breathing())
    ours = frame_ms(liver.LiverTracker(anatomy, start), io.read(inputs.breathing(times=10)))
    yield Row("Liver, 640×480, a frame with reading and writing: mean", ours.mean(), "ms", 9)
    yield Row("… 99th percentile", np.percentile(ours, 99), "ms", 25)
    size = ULTRASOUND_SIZES[1]
    tracker = liver.LiverTracker(anatomy, io.read_transform(inputs.start(size)))
    yield Row("Liver, 1920×1080", frame_ms(tracker, io.read(inputs.breathing(size))).mean(), "ms")
    paper = liver.LiverTracker(anatomy, start, method="paper", independent=True)
    yield Row("Liver, 640×480, the paper's method", frame_ms(paper, run[:few]).mean(), "ms", 80)
    far = liver.LiverTracker(anatomy, translation((48, -36, 53)) @ start, independent=True)
    yield Row("Finding the liver from 80 mm off", frame_ms(far, run[:few]).mean(), "ms", 40)
    segmenter = liver.Segmenter()
    labelling = each_ms(segmenter.labels(frame.image) for frame in run)
    yield Row("Labelling a 640×480 image", labelling[1:].mean(), "ms")


def commands(inputs: Inputs) -> Iterator[Row]:
    help_s = statistics.median(command("--help", out=None).total_s for _ in range(5))
    yield Row("`intraop --help`", help_s, "s", 0.3)
    run, first, sweep = inputs.xray(), inputs.first_wire(), inputs.sweep()
    ran = command("wire", "track", run, "--init", first)
    yield Row("`wire track`: start to first result", ran.first_s, "s", 2)
    yield from whole(f"`wire track`, {WIRE_FRAMES} frames", ran, 0.6)
    yield from whole("`wire detect`", command("wire", "detect", run), 0.6)
    with tempfile.TemporaryDirectory() as tracked:
        intraop.track_wire(run, init=first, out=tracked, no_report=True)
        yield from whole("`wire enhance`", command("wire", "enhance", run, tracked), 0.6)
    yield from whole("`inspect`", command("inspect", run, out=None), 0.6)
    ran = command(
        "liver", "track", inputs.breathing(), *inputs.anatomy(), "--start", inputs.start()
    )
    yield from whole(f"`liver track`, {LIVER_FRAMES} frames", ran, 2)
    yield from whole("`liver register`", command("liver", "register", sweep, *inputs.anatomy()), 2)
    yield from whole("`liver segment`, the sweep", command("liver", "segment", sweep), 2)
    yield from whole("`liver compound`", command("liver", "compound", sweep, out="a.nrrd"), 2)


def large_commands(inputs: Inputs) -> Iterator[Row]:
    for size, times in ((512, 20), (1536, 1)):
        ran = command("wire", "track", inputs.xray(size, times), "--init", inputs.first_wire(size))
        yield from whole(f"`wire track`, {ran.frames:,} frames of {size}²", ran, 0.6)
    size = ULTRASOUND_SIZES[1]
    patient = [*inputs.anatomy(large=True), "--start", inputs.start(size)]
    ran = command("liver", "track", inputs.breathing(size), *patient)
    yield Row("`liver track`, 512×512×400 CT, 1920×1080: first result", ran.first_s, "s", 5)
    yield from whole(f"… {LIVER_FRAMES} frames", ran, 2)
    ran = command("liver", "vessels", *inputs.anatomy(True, ["ct", "liver"]), out="a.nrrd")
    yield from whole("`liver vessels`, 512×512×400", ran, 2)


def whole(name: str, ran: Ran, gigabytes: float) -> Iterator[Row]:
    yield Row(f"{name}: the whole command", ran.total_s, "s")
    yield Row("… its peak memory", ran.gigabytes, "GB", gigabytes)


def first_runs(inputs: Inputs) -> Iterator[Row]:
    jobs = {
        "wire": [inputs.xray()],
        "liver": [inputs.breathing(), "--sweep", inputs.sweep(), *inputs.anatomy()],
    }
    for name, arguments in jobs.items():
        with tempfile.TemporaryDirectory() as cache:
            ran = command(name, "track", *arguments, cache=cache)
        yield Row(f"`{name} track`, the first run ever, compiling", ran.total_s, "s", 60)


def live_sessions(inputs: Inputs) -> Iterator[Row]:
    for tracker, size in [("wire", (1024, 1024)), ("liver", (1920, 1080))]:
        with live(inputs, tracker, size) as rig:
            rig.play(15)
            time.sleep(0.2)
        latencies = [ms for ms, _ in rig.results]
        name = f"`live {tracker}`, {size[0]}×{size[1]} at 30 fps, last byte to result: median"
        yield Row(name, np.median(latencies), "ms")
        yield Row("… 99th percentile", np.percentile(latencies, 99), "ms")
        yield Row(f"… dropped, of {rig.count}", rig.count - len(latencies), "")


SECTIONS = {
    "python": lambda inputs: chain(wire_in_python(inputs, 20), liver_in_python(inputs, 20)),
    "command": commands,
    "large": large_commands,
    "live": live_sessions,
    "compile": first_runs,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help="by default all")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--inputs", type=Path, help="keep the simulated files here, for next time")
    options = parser.parse_args()
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"there is no section {unknown.pop()!r}")
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(options.inputs or Path(scratch), options.data)
        anatomy = "the CT ircad17" if inputs.real_ct else "a generated liver"
        print(f"{machine()} The images are simulated, the ultrasound from {anatomy}.\n")
        print("| Work | Measured | Target | Met |\n|---|---|---|---|")
        for name in options.sections or SECTIONS:
            for row in SECTIONS[name](inputs):
                print(row, flush=True)


if __name__ == "__main__":
    main()
