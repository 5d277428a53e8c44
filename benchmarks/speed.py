"""Times every feature through Python, the command line and the live server, beside the peers.

    python -m benchmarks.speed [--short] [--only python|command|live|compile]

It prints a Markdown table. Run it on a quiet machine; the targets are for two cores.
"""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import psutil

from benchmarks import liver_peers, wire_peers
from benchmarks.soak_rig import live
from benchmarks.speed_inputs import LIVER_FRAMES, WIRE_FRAMES, Inputs
from intraop import io, liver, wire
from intraop.geometry.transforms import translation

XRAY_SIZES = (512, 1024, 1536)
ULTRASOUND_SIZES = ((640, 480), (1920, 1080))


@dataclass(frozen=True)
class Row:
    """``target`` is an upper limit, but for a speed-up (unit ×) a lower one."""

    work: str
    value: float
    unit: str
    target: float | None = None

    def __str__(self) -> str:
        target = met = ""
        if self.target is not None:
            target = f"{self.target:.3g} {self.unit}"
            within = self.value >= self.target if self.unit == "×" else self.value <= self.target
            met = "yes" if within else "**no**"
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
    peer = each_ms(wire_peers.active_contour(islice(run, few + 2), first))[2:].mean()
    yield Row("Wire, 512², a frame with reading and writing: mean", ours.mean(), "ms", 9)
    yield Row("… 99th percentile", np.percentile(ours, 99), "ms", 20)
    yield Row("… scikit-image's active contour", peer, "ms")
    yield Row("… speed-up", peer / ours.mean(), "×", 20)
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
    run, sweep = io.read(inputs.breathing()), io.read(inputs.sweep())
    ours = frame_ms(liver.LiverTracker(anatomy, start), io.read(inputs.breathing(times=10)))
    register = liver_peers.mutual_information(anatomy.ct)
    peer = each_ms(register(frame, start) for frame in run[:: len(run) // few])[1:].mean()
    yield Row("Liver, 640×480, a frame with reading and writing: mean", ours.mean(), "ms", 9)
    yield Row("… 99th percentile", np.percentile(ours, 99), "ms", 25)
    yield Row("… SimpleITK's mutual information", peer, "ms")
    yield Row("… speed-up", peer / ours.mean(), "×", 20)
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
    sweep_s = seconds(lambda: liver.register_sweep(sweep, anatomy))
    yield Row(f"Registering a sweep of {len(sweep)} frames, with segmentation", sweep_s, "s", 5)


@dataclass(frozen=True)
class Ran:
    """Seconds from the start to the first and last line of ``frames.jsonl`` and to the end."""

    first_s: float
    last_s: float
    total_s: float
    gigabytes: float


def command(*arguments: object, out: str | None = "result", **environment: str) -> Ran:
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-m", "intraop", *map(str, arguments)]
        line += ["-o", str(Path(folder, out))] if out else []
        frames, grown, size, peak = Path(folder, "result", "frames.jsonl"), [], 0, 0
        began = time.perf_counter()
        with psutil.Popen(line, stdout=subprocess.DEVNULL, env=os.environ | environment) as process:
            while process.poll() is None:
                with suppress(psutil.Error, OSError):
                    peak = max(peak, process.memory_info().rss)
                    if size < (size := frames.stat().st_size):
                        grown.append(time.perf_counter() - began)
                time.sleep(0.01)
        total_s = time.perf_counter() - began
    if process.returncode:
        raise SystemExit(f"{' '.join(line)} failed.")
    return Ran(min(grown, default=total_s), max(grown, default=total_s), total_s, peak / 1e9)


def tracking(name: str, job: Callable[[int], list], frames: int, gigabytes: float) -> Iterator[Row]:
    """A run of the usual length and one ten times as long, without and with the report."""
    usual, long = (command(*job(times), "--no-report") for times in (1, 10))
    each_s = (long.total_s - usual.total_s) / (9 * frames)
    yield Row(f"`{name}`: each further frame, exports included", 1000 * each_s, "ms")
    for times, bare in ((1, usual), (10, long)):
        full = command(*job(times))
        report_s = (full.total_s - full.last_s) - (bare.total_s - bare.last_s)
        tracking_s = bare.last_s - bare.first_s
        yield Row(f"… {times * frames} frames: the whole command", full.total_s, "s")
        yield Row("… its report and video, against its tracking", report_s, "s", tracking_s)
        yield Row("… its peak memory", full.gigabytes, "GB", gigabytes)


def commands(inputs: Inputs) -> Iterator[Row]:
    def wire_job(times: int, size: int = 512) -> list:
        return ["wire", "track", inputs.xray(size, times), "--init", inputs.first_wire(size)]

    def liver_job(times: int, large: bool = False, size: tuple[int, int] = (640, 480)) -> list:
        anatomy = [*inputs.anatomy(large), "--start", inputs.start(size)]
        return ["liver", "track", inputs.breathing(size, times), *anatomy]

    help_s = statistics.median(command("--help", out=None).total_s for _ in range(5))
    yield Row("`intraop --help`", help_s, "s", 0.3)
    command(*wire_job(1))  # So that nothing below has to compile.
    yield Row("`wire track`: start to first result", command(*wire_job(1)).first_s, "s", 2)
    yield from tracking("wire track", wire_job, WIRE_FRAMES, 0.6)
    large = command(*wire_job(1, 1536))
    yield Row(f"`wire track`, {WIRE_FRAMES} frames of 1536²", large.total_s, "s")
    yield Row("… its peak memory", large.gigabytes, "GB", 0.6)

    command(*liver_job(1))
    yield from tracking("liver track", liver_job, LIVER_FRAMES, 2)
    large = command(*liver_job(1, True, ULTRASOUND_SIZES[1]))
    yield Row("`liver track`, 512×512×400 CT, 1920×1080: first result", large.first_s, "s", 5)
    yield Row(f"… {LIVER_FRAMES} frames: the whole command", large.total_s, "s")
    yield Row("… its peak memory", large.gigabytes, "GB", 2)
    others = {
        "`liver register`": ("result", "register", inputs.sweep(), *inputs.anatomy()),
        "`liver segment`, the sweep": ("result", "segment", inputs.sweep()),
        "`liver compound`": ("sweep.nrrd", "compound", inputs.sweep()),
        "`liver vessels`, 512×512×400": (
            "v.nrrd",
            "vessels",
            *inputs.anatomy(True, ["ct", "liver"]),
        ),
    }
    for name, (out, *arguments) in others.items():
        ran = command("liver", *arguments, out=out)
        yield Row(f"{name}: the whole command", ran.total_s, "s")
        yield Row("… its peak memory", ran.gigabytes, "GB", 2)


def first_runs(inputs: Inputs) -> Iterator[Row]:
    jobs = {
        "wire": [inputs.xray()],
        "liver": [inputs.breathing(), "--sweep", inputs.sweep(), *inputs.anatomy()],
    }
    for name, arguments in jobs.items():
        with tempfile.TemporaryDirectory() as cache:
            ran = command(name, "track", *arguments, NUMBA_CACHE_DIR=cache)
        yield Row(f"`{name} track`, the first run ever, compiling", ran.total_s, "s", 60)


def live_sessions(inputs: Inputs, duration_s: float) -> Iterator[Row]:
    small = [("wire", (512, 512)), ("liver", (640, 480))]
    for tracker, size in [*small, ("wire", (1024, 1024)), ("liver", (1920, 1080))]:
        with live(inputs, tracker, size) as rig:
            rig.play(duration_s)
            time.sleep(0.2)
        latencies, aimed = [ms for ms, _ in rig.results], (tracker, size) in small
        name = f"`live {tracker}`, {size[0]}×{size[1]} at 30 fps, last byte to result: median"
        yield Row(name, np.median(latencies), "ms", 12 if aimed else None)
        yield Row("… 99th percentile", np.percentile(latencies, 99), "ms", 25 if aimed else None)
        yield Row(
            f"… dropped, of {rig.count}", rig.count - len(latencies), "", 0 if aimed else None
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="fewer frames, and no first runs")
    parser.add_argument("--only", choices=["python", "command", "live", "compile"])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--inputs", type=Path, help="keep the simulated files here, for next time")
    options = parser.parse_args()
    few, live_s = (10, 8) if options.short else (50, 60)
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(options.inputs or Path(scratch), options.data)
        parts = [
            ("python", wire_in_python(inputs, few)),
            ("python", liver_in_python(inputs, few)),
            ("command", commands(inputs)),
            ("live", live_sessions(inputs, live_s)),
            ("compile", first_runs(inputs)),
        ]
        anatomy = "the CT ircad17" if inputs.real_ct else "a generated liver"
        print(f"Simulated images; the ultrasound is of {anatomy}.")
        print(
            f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}.\n"
        )
        print("| Work | Measured | Target | Met |\n|---|---|---|---|")
        for name, rows in parts:
            if name == options.only or not (options.only or (options.short and name == "compile")):
                for row in rows:
                    print(row, flush=True)


if __name__ == "__main__":
    main()
