"""Times ``intraop batch wire`` with one single-threaded worker and with two.

    python benchmarks/batch.py

The runs are simulated. Each time is that of the whole command, the cluster's start included, with
reports and videos. Run it on a quiet machine with at least two cores.
"""

import argparse
import csv
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from intraop.io import SequenceRecorder
from intraop.simulate.xray import wire_case

DISTINCT_RUNS = 4


def timed_batch(cases: Path, out: Path, workers: int) -> float:
    command = [sys.executable, "-c", "from intraop.cli import main; main()", "batch", "wire"]
    start = time.perf_counter()
    subprocess.run(
        [*command, cases, "-o", out, "--workers", str(workers)], check=True, capture_output=True
    )
    seconds = time.perf_counter() - start
    with (out / "summary.csv").open(encoding="utf-8") as summary:
        if failed := [row["reason"] for row in csv.DictReader(summary) if not row["frames"]]:
            raise SystemExit(failed[0])
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--frames", type=int, default=120)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        for seed in range(DISTINCT_RUNS):
            with SequenceRecorder(folder / f"run{seed}.igs.mhd", tracked=False) as recorder:
                for frame in wire_case(seed, options.frames).frames:
                    recorder.add(frame)
        for table, count in (("warm-up", 1), ("study", options.runs)):
            rows = "".join(f"{n},run{n % DISTINCT_RUNS}.igs.mhd\n" for n in range(count))
            (folder / f"{table}.csv").write_text(f"name,run\n{rows}")
        timed_batch(folder / "warm-up.csv", folder / "warm-up", 1)  # Compiles, if need be.
        one, two = (timed_batch(folder / "study.csv", folder / f"out{n}", n) for n in (1, 2))
    frames = options.runs * options.frames
    print(f"{options.runs} simulated runs of {options.frames} frames of 512×512")
    print("| Workers | Seconds | Frames a second | Speed-up |\n|---|---|---|---|")
    for workers, seconds in enumerate((one, two), 1):
        print(f"| {workers} | {seconds:.1f} | {frames / seconds:.0f} | {one / seconds:.2f} |")


if __name__ == "__main__":
    main()
