"""The work of ``intraop live``. Each job runs one session and returns its report's sections."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from threading import Timer

import numpy as np

from intraop import io
from intraop.cli.options import LiveLiverJob, LiveWireJob
from intraop.cli.progress import SILENT, Progress
from intraop.cli.results import describe, open_folder, record_job, summary, write_report
from intraop.errors import JobError
from intraop.geometry import Frame, Registration
from intraop.live.frames import FrameAssembler
from intraop.live.poses import Poses
from intraop.live.recording import Recording
from intraop.live.server import Server
from intraop.live.session import Estimate, Session, Task
from intraop.live.source import Source
from intraop.report.page import Section
from intraop.report.redact import Redaction
from intraop.report.timeline import MAX_PICTURES

Attendant = Callable[[Session], None]
"""Runs a session until it is stopped."""

_KEPT_BYTES = 32 * 2**20


def wire(
    job: LiveWireJob, progress: Progress = SILENT, attend: Attendant = Session.run
) -> list[Section]:
    from intraop.cli import wire_jobs
    from intraop.live.wire import WireTask
    from intraop.report.wire import wire_section
    from intraop.wire import WireTracker

    with open_folder(job, wire_jobs.EXPORTS) as out, _Stream(job, out) as stream:
        given = io.read_curves(job.init) if job.init else {}
        tracker = WireTracker(
            given[min(given)] if given else None,
            ends=job.end_points(),
            method=job.method,
            model=job.model,
            device=job.device,
        )
        assembler = FrameAssembler(image_name=job.image, spacing_mm=job.spacing())
        with progress.stage("Getting ready"):
            tracker.warm_up()
        record_job(out, "live wire", job, None, tracker.model_paths)
        run = stream.follow(WireTask(tracker, stream.recording(tracked=False)), assembler, attend)
        estimates = partial(wire_jobs.estimates_in, out)
        with progress.stage("Writing the results"):
            signals = wire_jobs.export(out, run)
            if job.no_report:
                return [summary("Guidewire", estimates())]
            section = wire_section(
                estimates,
                stream.kept,
                stream.redaction(),
                spacing_mm=run.spacing_mm,
                signals=signals,
            )
            write_report(out, [describe(section, job, run)])
        return [section]


def liver(
    job: LiveLiverJob, progress: Progress = SILENT, attend: Attendant = Session.run
) -> list[Section]:
    from intraop.cli import liver_jobs
    from intraop.live.liver import LiverTask
    from intraop.liver import Sweep
    from intraop.report.liver import liver_section

    names = liver_jobs.EXPORTS + liver_jobs.REGISTRATION
    with open_folder(job, names) as out, _Stream(job, out) as stream:
        poses = Poses(io.read_calibration(job.calibration) if job.calibration else None)
        (start, targets), patient = liver_jobs.read_start(job), liver_jobs.Patient(job, progress)
        new_tracker = partial(liver_jobs.new_tracker, job, patient.anatomy, targets)
        record_job(out, "live liver", job, None, patient.model_paths)
        sections: list[Section] = []
        if patient.sweep:
            start, section = patient.register_recorded(out, patient.sweep)
            sections = [section]
        with progress.stage("Getting ready"):  # With no start yet, only to compile.
            tracker = new_tracker(np.eye(4) if start is None else start)
        swept: list[tuple[Registration, Sweep]] = []

        def keep(registration: Registration, sweep: Sweep) -> None:
            patient.export(out, registration)
            swept[:] = [(registration, sweep)]

        task = LiverTask(
            None if start is None else tracker,
            new_sweep=patient.new_sweep,
            register=patient.register,
            new_tracker=new_tracker,
            on_registration=keep,
            reference=patient.sweep.reference_name if patient.sweep else None,
            recording=stream.recording(tracked=True),
            ahead_s=job.ahead_ms / 1000,
        )
        run = stream.follow(task, FrameAssembler(poses, job.image, job.lag_ms / 1000), attend)
        estimates = partial(liver_jobs.estimates_in, out)
        with progress.stage("Writing the results"):
            io.export_liver(out)
            for registration, sweep in swept:
                sections = [patient.section(registration, sweep)]
                start = registration.ct_from_reference if registration.ok else None
            if job.no_report or start is None:
                section = summary("Liver", estimates())
            else:
                redaction = stream.redaction()
                section = liver_section(estimates, stream.kept, redaction, patient.anatomy, start)
            sections.insert(0, describe(section, job, run))
            if not job.no_report:
                write_report(out, sections)
        return sections


class _Stream:
    """The sockets of a session, and what is kept of it: every estimate, and a few frames."""

    def __init__(self, job: LiveWireJob | LiveLiverJob, out: io.ResultFolder) -> None:
        self._job, self._out = job, out
        self._address = job.source_address()
        self._commands: SimpleQueue[str] = SimpleQueue()
        self._server = Server(job.port, job.host, self._commands.put, buffer_bytes=2**14)
        self.kept: dict[int, Frame] = {}
        """Evenly spread, in bounded memory, for the report."""
        self._stride, self._count = 1, 0

    def __enter__(self) -> "_Stream":
        return self

    def __exit__(self, *error: object) -> None:
        self._server.close()

    def recording(self, tracked: bool) -> Recording:
        return Recording(self._out if self._job.record else None, tracked)

    def redaction(self) -> Redaction:
        ultrasound = isinstance(self._job, LiveLiverJob)
        return Redaction(list(self.kept.values()), self._job.keep_text, ultrasound)

    def follow(self, task: Task, assembler: FrameAssembler, attend: Attendant) -> io.Run:
        """Run the session, and describe what came."""
        with Source(*self._address, assembler) as source, closing(task.recording):
            session = Session(task, source, self._server, self._commands, self._add)
            timer = Timer(self._job.seconds or 0, session.stop)
            if self._job.seconds is not None:
                timer.start()
            try:
                attend(session)
            finally:
                timer.cancel()
            if not session.frames:
                raise JobError(f"No frame came. {source.diagnosis()}")
        self._server.close()
        run = io.Run.of(list(self.kept.values()))
        run.path, run.kind, run.length = Path(self._job.source), "OpenIGTLink", self._last.index + 1
        run.times_s = np.linspace(0, self._last.time_s or 0, len(run))
        run.poses = run.chain = None
        if run.spacing_mm:
            given = getattr(self._job, "spacing_mm", None)
            run.spacing_source = "given by the user" if given else "stated by the source"
        counts = {name: getattr(source, name) for name in ("dropped", "corrupt", "connections")}
        self._out.write_run(run, stream={"frames": session.frames, **counts})
        return run

    def _add(self, frame: Frame, estimate: Estimate) -> None:
        self._out.add(estimate)
        self._last = frame
        if self._count % self._stride == 0:
            self.kept[frame.index] = frame
        self._count += 1
        if len(self.kept) > min(max(_KEPT_BYTES // frame.image.nbytes, 8), MAX_PICTURES):
            self.kept = dict(list(self.kept.items())[::2])
            self._stride *= 2
