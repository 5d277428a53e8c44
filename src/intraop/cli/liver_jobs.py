"""The work of ``intraop liver``. A job with a folder returns its report's sections."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from intraop import io, liver
from intraop.cli.options import (
    LiverCompoundJob,
    LiverJob,
    LiverRegisterJob,
    LiverSegmentJob,
    LiverStart,
    LiverTrackJob,
    LiverVesselsJob,
)
from intraop.cli.progress import SILENT, Progress
from intraop.cli.results import describe, open_folder, record_job, summary, write_report
from intraop.errors import InputError, JobError
from intraop.geometry import Array, LiverEstimate, Registration
from intraop.report.liver import liver_section
from intraop.report.page import Section
from intraop.report.pictures import spread
from intraop.report.redact import Redaction
from intraop.report.stills import MAX_SEGMENTED, segmented_figure, segmented_section
from intraop.report.sweep import sweep_section

EXPORTS = ("liver.csv", "transforms.igs.mha")
REGISTRATION = ("registration.json", "registration.tfm", "registration.dcm")


class Patient:
    """The anatomy and the settings of a job, from which its sweeps and trackers are made."""

    def __init__(self, job: LiverJob, progress: Progress) -> None:
        self._job, self._progress = job, progress
        self.sweep: io.Run | None = None
        if path := getattr(job, "sweep", None):
            self.sweep = io.read(path, calibration=job.calibration)
            self.sweep.require_poses()
        pairs = job.landmarks and io.read_landmarks(job.landmarks, self.sweep)
        self._landmarks = (pairs.reference_mm, pairs.ct_mm) if pairs else None
        with progress.stage("Reading the anatomy"):
            volumes = io.read_anatomy(
                liver=job.liver,
                ct=job.ct,
                vessels=job.vessels,
                series=job.series,
                liver_name=job.liver_name,
                vessels_name=job.vessels_name,
            )
            self.anatomy = liver.Anatomy(*volumes)
        # Loading the network refuses a bad --model before anything is written.
        self.model_paths = [liver.Segmenter(job.model, job.device).network.path]

    def new_sweep(self) -> liver.Sweep:
        return liver.Sweep(self._job.model, self._job.device)

    def register(self, sweep: liver.Sweep) -> Registration:
        job = self._job
        return liver.register_sweep(
            sweep, self.anatomy, method=job.method, landmarks=self._landmarks, device=job.device
        )

    def export(self, out: io.ResultFolder, registration: Registration) -> None:
        job = self._job
        io.export_registration(
            out, registration, ct=job.ct, series=job.series, identity=job.copy_identity
        )

    def register_recorded(self, out: io.ResultFolder, run: io.Run) -> tuple[Array, Section]:
        """Register a sweep and export it. If it fails, its report is written and the job ends."""
        job, sweep = self._job, self.new_sweep()
        for frame in self._progress.steps(run, "Segmenting the sweep", len(run)):
            sweep.add(frame)
        with self._progress.stage("Searching the CT"):
            registration = self.register(sweep)
            self.export(out, registration)
            section = describe(self.section(registration, sweep), job, run)
        if registration.ok and registration.ct_from_reference is not None:
            return registration.ct_from_reference, section
        if not job.no_report:
            write_report(out, [section])
        raise JobError(f"{run.path} could not be registered. {registration.reason}")

    def section(self, registration: Registration, sweep: liver.Sweep) -> Section:
        drawn = not self._job.no_report and registration.ct_from_reference is not None
        return sweep_section(registration, sweep.vessels() if drawn else None, self.anatomy)


def read_start(job: LiverStart) -> tuple[Array | None, Array | None]:
    """The registration in ``--start`` and the points of ``--target``, where they are given."""
    if job.start and job.sweep:
        raise InputError("Give --sweep or --start, not both.")
    return (
        io.read_transform(job.start) if job.start else None,
        io.read_targets(job.target, job.target_name) if job.target else None,
    )


def new_tracker(
    job: LiverStart, anatomy: liver.Anatomy, targets: Array | None, start: Array
) -> liver.LiverTracker:
    tracker = liver.LiverTracker(
        anatomy,
        start,
        method=job.method,
        independent=job.independent,
        targets=targets,
        model=job.model,
        device=job.device,
    )
    tracker.warm_up()
    return tracker


def register(job: LiverRegisterJob, progress: Progress = SILENT) -> list[Section]:
    with open_folder(job, REGISTRATION) as out:
        patient = Patient(job, progress)
        assert patient.sweep is not None
        record_job(out, "liver register", job, patient.sweep, patient.model_paths)
        sections = [patient.register_recorded(out, patient.sweep)[1]]
        if not job.no_report:
            write_report(out, sections)
        return sections


def track(
    job: LiverTrackJob,
    progress: Progress = SILENT,
    error_mm: Callable[[int, Array], float] | None = None,
) -> list[Section]:
    """``error_mm`` knows the truth of each frame, and only adds to the report."""
    if not (job.sweep or job.start):
        raise InputError("Tracking needs a start: give a --sweep, or a registration as --start.")
    with open_folder(job, EXPORTS + (REGISTRATION if job.sweep else ())) as out:
        run = io.read(job.recording, calibration=job.calibration, fps=job.fps)
        run.require_poses()
        (start, targets), patient, sections = read_start(job), Patient(job, progress), []
        record_job(out, "liver track", job, run, patient.model_paths)
        if patient.sweep:
            _require_same_set_up(patient.sweep, run, job)
            start, section = patient.register_recorded(out, patient.sweep)
            sections.append(section)
        assert start is not None
        with progress.stage("Getting ready"):
            tracker = new_tracker(job, patient.anatomy, targets, start)
        for frame in progress.steps(run, "Tracking the liver", len(run)):
            out.add(tracker.update(frame))
        io.export_liver(out)
        estimates = partial(estimates_in, out)
        if job.no_report:
            return [describe(summary("Liver", estimates()), job, run), *sections]
        with progress.stage("Writing the report"):
            redaction = Redaction(run, job.keep_text, ultrasound=True)
            section = liver_section(
                estimates, run, redaction, patient.anatomy, start, error_mm=error_mm
            )
            sections.insert(0, describe(section, job, run))
            write_report(out, sections)
        return sections


def segment(job: LiverSegmentJob, progress: Progress = SILENT) -> list[Section]:
    run = io.read(job.images, series=job.series)
    names = [f"{stem}.png" for stem in run.stems]
    with open_folder(job, names) as out:
        segmenter = liver.Segmenter(job.model, job.device)
        record_job(out, "liver segment", job, run, [segmenter.network.path])
        shown = [] if job.no_report else spread(len(run), MAX_SEGMENTED)
        counts, figures = Counter(images=len(run)), []
        for frame in progress.steps(run, "Segmenting", len(run)):
            labels = segmenter.labels(frame.image)
            with out.file(names[frame.index]) as path:
                io.write_picture(path, labels)
            counts.update(
                liver=int(labels.any()), vessels=int((labels == liver.Label.VESSEL).any())
            )
            if frame.index in shown:
                figures.append(segmented_figure(frame, labels, job.keep_text))
        sections = [describe(segmented_section(counts, figures), job, run)]
        if not job.no_report:
            write_report(out, sections)
        return sections


def vessels(job: LiverVesselsJob, progress: Progress = SILENT) -> float:
    """Returns the volume of the vessels in millilitres."""
    io.check_volume_name(job.out)
    with (
        io.output_file(job.out, overwrite=job.overwrite, inputs=[job.ct, job.liver]) as path,
        progress.stage("Finding the vessels"),
    ):
        mask, _, ct = io.read_anatomy(
            liver=job.liver, ct=job.ct, series=job.series, liver_name=job.liver_name
        )
        assert ct is not None
        found = liver.find_vessels(ct, mask)
        io.write_volume(path, found)
    return float(np.count_nonzero(found.array) * abs(np.linalg.det(found.world_from_voxel)) / 1000)


def compound(job: LiverCompoundJob, progress: Progress = SILENT) -> tuple[int, ...]:
    """Returns the shape of the volume."""
    io.check_volume_name(job.out)
    with (
        io.output_file(
            job.out, overwrite=job.overwrite, inputs=[job.sweep, job.calibration]
        ) as path,
        progress.stage("Compounding the sweep"),
    ):
        run = io.read(job.sweep, calibration=job.calibration)
        run.require_poses()
        for note in run.notes:
            progress.note(note)
        volume = liver.compound(run, job.spacing_mm)
        io.write_volume(path, volume, "reference")
    return volume.array.shape


def estimates_in(out: io.ResultFolder) -> Iterator[LiverEstimate]:
    return (each for each in out.estimates() if isinstance(each, LiverEstimate))


def _require_same_set_up(sweep: io.Run, recording: io.Run, job: LiverJob) -> None:
    if sweep.reference_name != recording.reference_name:
        raise InputError(
            f"The poses of {sweep.path} lead to {sweep.reference_name}, but those of "
            f"{recording.path} to {recording.reference_name}. Record both with the same markers."
        )
    if sweep.size != recording.size and job.calibration:
        raise InputError(
            f"The images of {sweep.path} and {recording.path} differ in size, "
            f"so {job.calibration} cannot be the calibration of both."
        )
