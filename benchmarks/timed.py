"""Runs the ``intraop`` command of any checkout, and times it by the clock."""

import os
import platform
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from numpy._core._multiarray_umath import __cpu_features__

OURS = Path(__file__).parents[1] / "src"


@dataclass(frozen=True)
class Ran:
    """Seconds from the start until ``run.json`` appears and is last written, until the first line
    of ``frames.jsonl``, and until the end. ``frames`` counts those lines."""

    begun_s: float
    finished_s: float
    first_s: float
    total_s: float
    frames: int
    gigabytes: float


def environment(source: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(source), "ORT_DISABLE_TELEMETRY": "1"}


def command(
    *arguments: object, out: str | None = "result", source: Path = OURS, cache: str | None = None
) -> Ran:
    """A run that had to compile is repeated, unless it was given an empty ``cache`` for that."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        line = [sys.executable, "-m", "intraop", *map(str, arguments)]
        line += ["-o", str(Path(folder, out))] if out else []
        settings = environment(source) | ({"NUMBA_CACHE_DIR": cache} if cache else {})
        record, lines = (Path(folder, "result", name) for name in ("run.json", "frames.jsonl"))
        appeared, peak, began = {}, 0, time.time()
        with psutil.Popen(line, stdout=log, stderr=log, env=settings) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    peak = max(peak, process.memory_info().rss)
                for file in {record, lines} - appeared.keys():
                    with suppress(OSError):
                        appeared[file] = file.stat().st_mtime - began
                time.sleep(0.02 if len(appeared) == 2 else 0.005)
        total_s = time.time() - began
        log.seek(0)
        said = log.read().decode(errors="replace")
        if process.returncode:
            raise SystemExit(f"{' '.join(line)} failed:\n{said}")
        if "Compiling" in said and not cache:
            return command(*arguments, out=out, source=source)
        return Ran(
            appeared.get(record, total_s),
            record.stat().st_mtime - began if record.exists() else total_s,
            appeared.get(lines, total_s),
            total_s,
            lines.read_bytes().count(b"\n") if lines.exists() else 0,
            peak / 1e9,
        )


def machine() -> str:
    """The processor, in a sentence."""
    name = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        name = next(each for each in lines if each.startswith("model name")).partition(": ")[2]
    sets = ("AVX2", "AVX512F", "AVX512VNNI") if __cpu_features__["SSE2"] else ("ASIMD", "ASIMDDP")
    has = ", ".join(("" if __cpu_features__[each] else "no ") + each for each in sets)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{cores} cores of {name} ({has}), with Python {platform.python_version()}."
