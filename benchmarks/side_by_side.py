"""Whole commands by the clock, beside those of another version and beside the peers.

    python -m benchmarks.side_by_side OTHER/src [SECTION ...] [--data DATA] [--inputs DIR]

``OTHER`` is a checkout of the version to compare with. The two take turns on the same files, and
the best of ``--rounds`` counts. A frame's time runs from the start of tracking until the exports
are written, so it includes reading. The machine must be idle; the aims are for two cores.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.chromium import chromium
from benchmarks.soak_rig import live
from benchmarks.speed_inputs import CODECS, Inputs
from benchmarks.timed import OURS, Ran, command, machine
from intraop import io

TIMES = 4
"""Each run's length, against the usual one."""


@dataclass(frozen=True)
class Contest:
    inputs: Inputs
    other: Path
    rounds: int
    live_s: float

    def both(self, *arguments: object) -> tuple[Ran, Ran]:
        """This version's best run, and the other's."""
        runs = [
            [command(*arguments, source=source) for source in (OURS, self.other)]
            for _ in range(self.rounds)
        ]
        return tuple(min(each, key=lambda ran: ran.total_s) for each in zip(*runs, strict=True))


def row(name: str, ours: float | None, theirs: float | None, unit: str, aim: str = "") -> str:
    cells = ["" if each is None else f"{each:.3g} {unit}".strip() for each in (ours, theirs)]
    ratio = f"{theirs / ours:.2f}" if ours and theirs and unit in ("ms", "s") else ""
    return f"| {name} | {' | '.join(cells)} | {ratio} | {aim} |"


def wire_frame(contest: Contest, name: str, *arguments: object) -> str:
    runs = contest.both("wire", "track", *arguments, "--no-report")
    each_ms = (1000 * (ran.finished_s - ran.begun_s) / ran.frames for ran in runs)
    return row(f"{name}: a frame", *each_ms, "ms", "2 times")


def whole(contest: Contest, gigabytes: float, *arguments: object) -> Iterator[str]:
    runs = contest.both(*arguments)
    name = f"… the whole command with its report, {runs[0].frames} frames"
    yield row(name, *(ran.total_s for ran in runs), "s")
    yield row("… its peak memory", *(ran.gigabytes for ran in runs), "GB", f"{gigabytes} GB")


def wire(contest: Contest) -> Iterator[str]:
    job = contest.inputs.xray(times=TIMES), "--init", contest.inputs.first_wire()
    yield wire_frame(contest, "Wire, simulated, 512²", *job)
    yield from whole(contest, 0.6, "wire", "track", *job)


def real(contest: Contest) -> Iterator[str]:
    for name in ("angioplasty", "angioplasty_b"):
        run, first = contest.inputs.real_wire(name, TIMES)
        yield wire_frame(contest, f"Wire, real (`{name}.dcm` back and forth)", run, "--init", first)
    yield from whole(contest, 0.6, "wire", "track", run, "--init", first)
    empty = contest.inputs.data / "xray/formats/injection_no_wire.dcm"
    yield wire_frame(contest, "No wire in view, real", empty)


def compressed(contest: Contest) -> Iterator[str]:
    for codec in CODECS:
        job = contest.inputs.compressed(codec), "--init", contest.inputs.first_wire(1024)
        yield wire_frame(contest, f"Wire, simulated, 1024² in {codec}", *job)


def liver(contest: Contest) -> Iterator[str]:
    inputs = contest.inputs
    job = "liver", "track", inputs.breathing(times=TIMES), "--sweep", inputs.sweep()
    runs = contest.both(*job, *inputs.anatomy(), "--no-report")
    each_ms = (1000 * (ran.finished_s - ran.first_s) / (ran.frames - 1) for ran in runs)
    yield row("Liver, simulated, 640×480: a frame", *each_ms, "ms", "1.5 times")
    yield from whole(contest, 2, *job, *inputs.anatomy())


def sweep(contest: Contest) -> Iterator[str]:
    inputs = contest.inputs
    runs = contest.both("liver", "register", inputs.sweep(), *inputs.anatomy(), "--no-report")
    name = f"Sweep of {len(io.read(inputs.sweep()))} simulated frames: segmenting and registering"
    yield row(name, *(ran.finished_s - ran.begun_s for ran in runs), "s", "5 s")
    yield row("… the whole command, which also reads the CT", *(r.total_s for r in runs), "s")


def _live(contest: Contest, tracker: str, size: tuple[int, int]) -> Iterator[str]:
    figures = []
    with chromium() as browser:
        for source in (OURS, contest.other):
            with live(contest.inputs, tracker, size, source=source) as rig:
                browser.open(rig.page or "about:blank")
                rig.play(3)
                time.sleep(0.1)
                sent, answered = rig.count, len(rig.results)
                rig.play(contest.live_s)
                time.sleep(0.2)
                sent, ms = rig.count - sent, np.array([ms for ms, _ in rig.results[answered:]])
                late = 100 * (1 - np.sum(ms <= 25) / sent)
                memory = rig.process.memory_info().rss / 1e9
                figures.append([*np.percentile(ms, (50, 99)), late, sent - len(ms), memory])
                browser.open("about:blank")
    median, slow, late, dropped, memory = zip(*figures, strict=True)
    name = f"Live {tracker} at 30 frames a second, with the page open if there is one"
    yield row(f"{name}: median latency", *median, "ms")
    yield row("… 99th percentile", *slow, "ms", "25 ms")
    yield row("… frames not answered within 25 ms", *late, "%", "1%")
    yield row(f"… dropped, of {sent}", *dropped, "", "0")
    yield row("… memory", *memory, "GB")


def peers(contest: Contest) -> Iterator[str]:
    """In Python, and without reading."""
    from benchmarks import liver_peers, wire_peers

    def each_ms(steps: Iterator[object]) -> float:
        moments = [time.perf_counter() for _ in islice(steps, 7)]
        return 1000 * np.diff(moments[1:]).mean()

    inputs = contest.inputs
    frames, first = io.read(inputs.xray())[:7], io.read_curves(inputs.first_wire())[0]
    for name, follow in (
        ("OpenCV's optical flow", wire_peers.optical_flow),
        ("scikit-image's active contour", wire_peers.active_contour),
    ):
        yield row(f"Peer, wire: {name}", None, each_ms(follow(frames, first)), "ms")
    register = liver_peers.mutual_information(io.read_volume(inputs.volume("ct")))
    frames, start = io.read(inputs.breathing())[::14], io.read_transform(inputs.start())
    peer_ms = each_ms(register(frame, start) for frame in frames)
    yield row("Peer, liver: SimpleITK's mutual information", None, peer_ms, "ms")


SECTIONS: dict[str, Callable[[Contest], Iterator[str]]] = {
    "wire": wire,
    "real": real,
    "compressed": compressed,
    "liver": liver,
    "sweep": sweep,
    "live-wire": lambda contest: _live(contest, "wire", (512, 512)),
    "live-liver": lambda contest: _live(contest, "liver", (640, 480)),
    "peers": peers,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the src folder of the other version")
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=20, help="of each live session")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--inputs", type=Path, help="keep the simulated files here, for next time")
    options = parser.parse_args()
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"there is no section {unknown.pop()!r}")
    print(f"{machine()}\n\n| Work | This version | The other | Times as fast | Aim |")
    print("|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(options.inputs or Path(scratch), options.data)
        contest = Contest(inputs, options.other.resolve(), options.rounds, options.seconds)
        for name in options.sections or SECTIONS:
            for line in SECTIONS[name](contest):
                print(line, flush=True)


if __name__ == "__main__":
    main()
