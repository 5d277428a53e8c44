"""The processor time of whole commands, beside that of another version on the same files.

    python -m benchmarks.side_by_side OTHER/src --data DATA

``OTHER`` is a checkout of the version to compare with. Each command runs on one thread, and the
time is the processor's, so that other work on the machine disturbs it little. It needs Unix.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.speed_inputs import LIVER_FRAMES, WIRE_FRAMES, Inputs

TIMES = 4
"""The long run against the short. Their difference leaves out the start."""
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def processor_s(source: Path, arguments: list[object]) -> float:
    environment = dict.fromkeys((*_ONE_THREAD, "ORT_DISABLE_TELEMETRY"), "1")
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as out:
        subprocess.run(
            [sys.executable, "-m", "intraop", *map(str, arguments), "-o", out],
            env=os.environ | environment | {"PYTHONPATH": str(source)},
            capture_output=True,
            check=True,
        )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the src folder of the other version")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--inputs", type=Path, help="keep the simulated files here, for next time")
    options = parser.parse_args()
    sources = Path(__file__).parents[1] / "src", options.other
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(options.inputs or Path(scratch), options.data)
        start = ["--init", inputs.first_wire()]
        wire = [["wire", "track", inputs.xray(times=n), *start] for n in (1, TIMES)]
        patient = ["--sweep", inputs.sweep(), *inputs.anatomy()]
        liver = [["liver", "track", inputs.breathing(times=n), *patient] for n in (1, TIMES)]
        print("| Processor time | This version | The other |\n|---|---|---|")
        for (short, long), frames in ((wire, WIRE_FRAMES), (liver, LIVER_FRAMES)):
            name, quick = f"`{short[0]} track", ["--no-report"]
            for source in sources:
                processor_s(source, short + quick)  # So that nothing has to compile.
            first, last = ([processor_s(s, job + quick) for s in sources] for job in (short, long))
            each_ms = [
                1000 * (b - a) / (TIMES - 1) / frames for a, b in zip(first, last, strict=True)
            ]
            whole = [processor_s(source, long) for source in sources]
            for label, values, unit in (
                (f"{name} --no-report`, each further frame", each_ms, "ms"),
                (f"… {TIMES * frames} frames, the whole command", last, "s"),
                ("… with the report and any videos", whole, "s"),
            ):
                print(f"| {label} | {values[0]:.1f} {unit} | {values[1]:.1f} {unit} |", flush=True)


if __name__ == "__main__":
    main()
