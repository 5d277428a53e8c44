"""Simulated cases, saved as files and put through the same jobs as a user's own."""

import json
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from intraop import io
from intraop.cli import live_jobs, liver_jobs, wire_jobs
from intraop.cli.options import DemoJob, LiveLiverJob, LiverTrackJob, LiveWireJob, WireTrackJob
from intraop.cli.progress import SILENT, Progress
from intraop.cli.results import write_report
from intraop.geometry import Frame, Status, WireEstimate
from intraop.geometry.transforms import apply
from intraop.live.replay import replay
from intraop.live.server import Server
from intraop.live.session import Session
from intraop.report.page import Section
from intraop.simulate.ultrasound import Exam, liver_case
from intraop.simulate.xray import wire_case


def demo(
    job: DemoJob, progress: Progress = SILENT, attend: live_jobs.Attendant = Session.run
) -> list[Section]:
    chosen = [job.only] if job.only else ["liver"] if job.live else ["wire", "liver"]
    names = [] if job.no_report else ["report.html"]
    with (
        io.ResultFolder(job.out, overwrite=job.overwrite, names=names) as out,
        io.ResultFolder(job.out / "inputs", overwrite=job.overwrite) as inputs,
    ):
        cases = _Cases(job, inputs, progress, attend)
        sections = [section for name in chosen for section in getattr(cases, name)()]
        for section in sections:
            section.title += " (simulated)"
        out.write_run(command="demo", settings={"seed": job.seed, "frames": job.frames})
        if not job.no_report:
            write_report(out, sections)
    return sections


class _Cases:
    def __init__(
        self, job: DemoJob, inputs: io.ResultFolder, progress: Progress, attend: live_jobs.Attendant
    ) -> None:
        self._job, self._inputs, self._progress, self._attend = job, inputs, progress, attend

    def wire(self) -> list[Section]:
        case = wire_case(self._job.seed, self._job.frames)
        run = self._save_frames("xray", case.frames, "Simulating fluoroscopy")
        with self._inputs.file("wire-truth.jsonl") as path, path.open("w") as lines:
            for frame, curve in enumerate(case.truth):
                line = WireEstimate(frame, None, Status.OK, 1.0, 0.0, curve=curve)
                print(json.dumps(io.estimate_to_json(line)), file=lines)
        options = self._options("wire")
        if not self._job.live:
            return wire_jobs.track(WireTrackJob(run=run, **options), self._progress, case.truth)
        with self._playing(run) as live:
            return live_jobs.wire(LiveWireJob(**options, **live), self._progress, self._attend)

    def liver(self) -> list[Section]:
        options = self._options("liver")
        with self._progress.stage("Generating a liver"):
            exam = liver_case(self._job.seed, self._job.frames)
            assert exam.ct is not None
            volumes = {"ct": exam.ct, "liver": exam.liver, "vessels": exam.vessels}
            for option, volume in (volumes | {"target": exam.tumour}).items():
                name = f"{'tumour' if option == 'target' else option}.nii.gz"
                with self._inputs.file(name) as path:
                    io.write_volume(path, volume)
                options[option] = self._inputs.path / name
        with self._inputs.file("landmarks.csv") as path:
            header = [f"{space}_{axis}" for space in ("reference", "ct") for axis in "xyz"]
            io.write_table(path, ["frame", *header], _landmarks(exam))
        options["sweep"] = self._save_frames("sweep", exam.sweep, "Simulating a sweep")
        recording = self._save_frames("breathing", exam.frames, "Simulating breathing")
        if not self._job.live:
            job = LiverTrackJob(recording=recording, **options)
            return liver_jobs.track(job, self._progress, exam.error_mm)
        with self._playing(recording) as live:
            return live_jobs.liver(LiveLiverJob(**options, **live), self._progress, self._attend)

    def _options(self, tracker: str) -> dict[str, Any]:
        job = self._job
        return {"out": job.out / tracker, "overwrite": job.overwrite, "no_report": job.no_report}

    def _save_frames(self, stem: str, frames: Sequence[Frame], label: str) -> Path:
        with self._inputs.recorder(stem, tracked=stem != "xray") as recorder:
            for frame in self._progress.steps(frames, label, len(frames)):
                recorder.add(frame)
        return recorder.path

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
                yield {"source": source, "port": self._job.port, "seconds": self._job.seconds}
            finally:
                stop.set()
                player.join()


def _landmarks(exam: Exam) -> Iterator[list[float]]:
    """Where the tumour's centre truly is in every tenth frame, and in the CT."""
    for frame in range(0, len(exam.frames), 10):
        seen = apply(np.linalg.inv(exam.truth(frame)), exam.target)
        yield [frame, *seen.round(3).tolist(), *exam.target.round(3).tolist()]
