"""Simulated cases, saved as files and put through the same jobs as a user's own."""

import json
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np

from intraop import io
from intraop.geometry import Frame, Status, WireEstimate
from intraop.geometry.transforms import apply
from intraop.igtl.replay import replay
from intraop.igtl.server import Server
from intraop.io.sources import PathLike
from intraop.simulate.ultrasound import Exam, liver_case, needle
from intraop.simulate.xray import wire_case
from intraop.workflows.job import Job
from intraop.workflows.live.liver import live_liver
from intraop.workflows.live.stream import Attendant, until_interrupted
from intraop.workflows.live.wire import live_wire
from intraop.workflows.liver import track_liver
from intraop.workflows.progress import SILENT, Progress
from intraop.workflows.result import Result
from intraop.workflows.wire import track_wire


def run_demo(
    *,
    out: PathLike = Path("intraop-demo"),
    live: bool = False,
    only: Literal["wire", "liver"] | None = None,
    frames: int = 120,
    seed: int = 0,
    port: int = 18945,
    seconds: float | None = None,
    overwrite: bool = False,
    no_report: bool = False,
    attend: Attendant = until_interrupted,
    progress: Progress = SILENT,
) -> Result:
    """Run both trackers on simulated cases, as ``intraop demo`` does.

    The cases are saved in ``out/inputs``, and each tracker's result in ``out/wire`` or
    ``out/liver``, where `open_result` reads it. The result has the report of both.

    Parameters
    ----------
    live
        Play a case over OpenIGTLink and track it live, with ``port``, ``seconds`` and ``attend``
        as in `live_wire`.
    only
        Just one tracker. Live, the default is the liver.
    frames, seed
        The length of each case, and which cases.
    """
    with Job("demo", run_demo, locals()) as job:
        job.put_on_record(settings={"seed": seed, "frames": frames})
        chosen = [only] if only else ["liver"] if live else ["wire", "liver"]
        cases = _Cases(job)
        sections = [section for name in chosen for section in getattr(cases, name)().sections]
        for section in sections:
            section.title += " (simulated)"
        return job.finish(sections)


class _Cases:
    def __init__(self, job: Job) -> None:
        assert job.folder is not None
        self._job, self._folder, self._progress = job, job.folder, job.progress
        self._folder.publish()  # The trackers read the cases where they will stay.

    def wire(self) -> Result:
        case = wire_case(self._job["seed"], self._job["frames"])
        run = self._save_frames("xray", case.frames, "Simulating fluoroscopy")
        with self._folder.file("inputs/wire-truth.jsonl") as path, path.open("w") as lines:
            for frame, curve in enumerate(case.truth):
                line = WireEstimate(frame, None, Status.OK, 1.0, 0.0, curve=curve)
                print(json.dumps(io.estimate_to_json(line)), file=lines)
        options = self._options("wire")
        if not self._job["live"]:
            return track_wire(run, truth=case.truth, **options)
        with self._playing(run) as live:
            return live_wire(**options, **live)

    def liver(self) -> Result:
        options = self._options("liver")
        options["needle"] = needle.NAME
        with self._progress.stage("Generating a liver"):
            exam = liver_case(self._job["seed"], self._job["frames"], needle=True)
            assert exam.ct is not None
            volumes = {"ct": exam.ct, "liver": exam.liver, "vessels": exam.vessels}
            for option, volume in (volumes | {"target": exam.tumour}).items():
                name = f"inputs/{'tumour' if option == 'target' else option}.nii.gz"
                with self._folder.file(name) as path:
                    io.write_volume(path, volume)
                options[option] = self._folder.path / name
        with self._folder.file("inputs/landmarks.csv") as path:
            header = [f"{space}_{axis}" for space in ("reference", "ct") for axis in "xyz"]
            io.write_table(path, ["frame", *header], _landmarks(exam))
        options["sweep"] = self._save_frames("sweep", exam.sweep, "Simulating a sweep")
        recording = self._save_frames("breathing", exam.frames, "Simulating breathing")
        if not self._job["live"]:
            return track_liver(recording, truth=exam.error_mm, **options)
        with self._playing(recording) as live:
            return live_liver(**options, **live)

    def _options(self, tracker: str) -> dict[str, Any]:
        shared = {name: self._job[name] for name in ("overwrite", "no_report", "progress")}
        return {"out": self._folder.path / tracker, **shared}

    def _save_frames(self, stem: str, frames: Sequence[Frame], label: str) -> Path:
        path = self._folder.path / "inputs" / f"{stem}.igs.mhd"
        with io.SequenceRecorder(
            path, stem != "xray", lambda name: self._folder.claim(f"inputs/{name}")
        ) as recorder:
            for frame in self._progress.steps(frames, label, len(frames)):
                recorder.add(frame)
        return path

    @contextmanager
    def _playing(self, recording: Path) -> Iterator[dict[str, Any]]:
        """Play it round and round, and give the options of a session that listens to it."""
        stop = threading.Event()
        with Server(0) as server:
            frames = replay(io.read(recording), server, loop=True, stop=stop)
            player = threading.Thread(target=deque, args=[frames, 0])
            player.start()
            source = f"{server.host}:{server.port}"
            self._progress.note(f"The images are served on {source}.")
            try:
                yield {"source": source} | {k: self._job[k] for k in ("port", "seconds", "attend")}
            finally:
                stop.set()
                player.join()


def _landmarks(exam: Exam) -> Iterator[list[float]]:
    """Where the tumour's centre truly is in every tenth frame, and in the CT."""
    for frame in range(0, len(exam.frames), 10):
        seen = apply(np.linalg.inv(exam.truth(frame)), exam.target)
        yield [frame, *seen.round(3).tolist(), *exam.target.round(3).tolist()]
