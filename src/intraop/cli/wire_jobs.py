"""The work of ``intraop wire``. Each job writes its folder and returns its report's sections."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from intraop import io, wire
from intraop.cli.options import WireDetectJob, WireEnhanceJob, WireTrackJob
from intraop.cli.progress import SILENT, Progress
from intraop.cli.results import describe, open_folder, record_job, summary, write_report
from intraop.errors import InputError, JobError
from intraop.geometry import Curve, Method, Status, WireEstimate
from intraop.report.page import Section
from intraop.report.pictures import Window
from intraop.report.redact import Redaction
from intraop.report.stills import enhanced_section
from intraop.report.video import write_videos
from intraop.report.wire import wire_section

EXPORTS = ("wire.csv", "wire.mrk.json", "wire.cvat.xml", "motion.csv")


def track(
    job: WireTrackJob, progress: Progress = SILENT, truth: Sequence[Curve | None] | None = None
) -> list[Section]:
    """``truth``, one curve a frame, only adds to the report."""
    with open_folder(job, EXPORTS) as out:
        run = _read(job)
        given = io.read_curves(job.init, run, job.init_frame) if job.init else {}
        if job.init and not given:
            raise InputError(f"{job.init} holds no wire to start from.")
        _prepare(out, "wire track", job, run, progress, job.method)
        estimates = wire.track_run(
            run, given, ends=job.end_points(), method=job.method, model=job.model, device=job.device
        )
        for estimate in progress.steps(estimates, "Tracking the wire", len(run)):
            out.add(estimate)
        return _finish(out, job, run, progress, truth)


def detect(job: WireDetectJob, progress: Progress = SILENT) -> list[Section]:
    with open_folder(job, EXPORTS) as out:
        run = _read(job)
        _prepare(out, "wire detect", job, run, progress)
        estimates = wire.detect_run(run, ends=job.end_points(), model=job.model, device=job.device)
        for estimate in progress.steps(estimates, "Finding the wire", len(run)):
            out.add(estimate)
        return _finish(out, job, run, progress)


def enhance(job: WireEnhanceJob) -> list[Section]:
    with open_folder(job, ("enhanced.png", "enhanced.tif")) as out:
        run = io.read(job.run, series=job.series)
        run.require_one_size()
        layout = io.read_layout(job.tracked)
        if layout and (layout.frames, layout.size) != (len(run), run.size):
            raise InputError(f"{job.tracked} was tracked in another run than {job.run}.")
        estimates = io.read_estimates(job.tracked)
        curves = {
            e.frame: e.curve
            for e in estimates
            if isinstance(e, WireEstimate) and e.curve and e.status is Status.OK
        }
        if len(curves) < 2:
            raise JobError(f"{job.tracked} has fewer than two frames in which the wire is ok.")
        redaction = Redaction(run, job.keep_text)
        frames = replace(run, load=lambda index: redaction.cover(run.load(index)))
        enhanced = wire.enhance(frames, curves, job.frame, job.count)
        record_job(out, "wire enhance", job, run)
        out.write_run(reference_frame=enhanced.reference, averaged_frames=enhanced.frames)
        pictures = {"png": Window([enhanced.image])(enhanced.image), "tif": enhanced.image}
        for suffix, picture in pictures.items():
            with out.file(f"enhanced.{suffix}") as path:
                io.write_picture(path, picture)
        section = describe(enhanced_section(enhanced, frames[enhanced.reference]), job, run)
        section.notes += redaction.notes
        if not job.no_report:
            write_report(out, [section])
        return [section]


def export(out: io.ResultFolder, run: io.Run) -> wire.MotionSignals | None:
    """Write the result in other programs' formats, and the wire's motion where it can be told."""
    io.export_wire(out, run)
    signals = wire.motion_signals(list(estimates_in(out)))
    if signals is None:
        return None
    columns = {"time_s": signals.time_s}
    for name, along, shift in (
        ("breathing", signals.breathing, signals.breathing_px),
        ("heartbeat", signals.heartbeat, signals.heartbeat_px),
    ):
        columns |= {f"{name}_px": along, f"{name}_x_px": shift[:, 0], f"{name}_y_px": shift[:, 1]}
        if run.spacing_mm:
            x_mm, y_mm = (shift * run.spacing_mm).T
            columns |= {f"{name}_x_mm": x_mm, f"{name}_y_mm": y_mm}
    table = np.column_stack(list(columns.values())).round(4).tolist()
    rows = (
        [frame, *(None if np.isnan(value) else value for value in row)]
        for frame, row in zip(signals.frames.tolist(), table, strict=True)
    )
    with out.file("motion.csv") as path:
        io.write_table(path, ["frame", *columns], rows)
    return signals


def estimates_in(out: io.ResultFolder) -> Iterator[WireEstimate]:
    return (each for each in out.estimates() if isinstance(each, WireEstimate))


def _read(job: WireDetectJob) -> io.Run:
    run = io.read(job.run, fps=job.fps, spacing_mm=job.spacing(), series=job.series)
    run.require_one_size()
    return run


def _prepare(
    out: io.ResultFolder,
    command: str,
    job: WireDetectJob,
    run: io.Run,
    progress: Progress,
    method: Method = "default",
) -> None:
    """Load the kernels now, so that no frame's latency includes it."""
    tracker = wire.WireTracker(method=method, model=job.model, device=job.device)
    with progress.stage("Getting ready"):
        tracker.warm_up()
    record_job(out, command, job, run, tracker.model_paths)


def _finish(
    out: io.ResultFolder,
    job: WireDetectJob,
    run: io.Run,
    progress: Progress,
    truth: Sequence[Curve | None] | None = None,
) -> list[Section]:
    with progress.stage("Exporting"):
        signals = export(out, run)
    estimates = partial(estimates_in, out)
    if job.no_report:
        return [describe(summary("Guidewire", estimates()), job, run)]
    redaction = Redaction(run, job.keep_text)
    drawn = progress.steps(estimates(), "Writing the video", len(run))
    write_videos(out, run, drawn, redaction, signals)
    with progress.stage("Writing the report"):
        section = wire_section(
            estimates, run, redaction, spacing_mm=run.spacing_mm, signals=signals, truth=truth
        )
        if run.times_s is None:
            section.notes.append("Breathing and heartbeat need the frame rate: pass --fps.")
        write_report(out, [describe(section, job, run)])
    return [section]
