"""A live session of the liver."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from intraop import io
from intraop.geometry import Array, Device, Method, Registration
from intraop.igtl.frames import FrameAssembler
from intraop.igtl.poses import Poses
from intraop.io.sources import PathLike
from intraop.liver import Sweep
from intraop.liver.threads import in_background
from intraop.report.liver import liver_section
from intraop.report.liver_screen import LiverScreen
from intraop.report.run_pictures import RunPictures
from intraop.report.sweep import sweep_section
from intraop.workflows.arguments import CalibrationLike, RunLike, VolumeLike
from intraop.workflows.job import Job, summary
from intraop.workflows.live.liver_task import LiverTask
from intraop.workflows.live.stream import Attendant, Stream, until_interrupted
from intraop.workflows.patient import EXPORTS, REGISTRATION, Patient, read_start
from intraop.workflows.progress import SILENT, Progress
from intraop.workflows.result import Result


def live_liver(
    *,
    out: PathLike,
    liver: VolumeLike,
    ct: VolumeLike | None = None,
    vessels: VolumeLike | None = None,
    source: str = "127.0.0.1:18944",
    port: int = 18945,
    host: str = "127.0.0.1",
    image: str | None = None,
    record: bool = False,
    seconds: float | None = None,
    lag_ms: float | None = None,
    ahead_ms: float = 0.0,
    sweep: RunLike | None = None,
    start: PathLike | Registration | Array | None = None,
    target: VolumeLike | ArrayLike | None = None,
    name_targets: bool = False,
    margin_mm: float = 5.0,
    needle: str | None = None,
    needle_axis: str = "+z",
    independent: bool = False,
    calibration: CalibrationLike | None = None,
    calibration_error_mm: float | None = None,
    method: Method = "default",
    landmarks: PathLike | io.Landmarks | None = None,
    series: str | None = None,
    liver_name: str | None = None,
    vessels_name: str | None = None,
    target_name: str | None = None,
    copy_identity: bool = False,
    model: PathLike | None = None,
    device: Device = "cpu",
    overwrite: bool = False,
    no_report: bool = False,
    keep_text: bool = False,
    attend: Attendant = until_interrupted,
    progress: Progress = SILENT,
) -> Result:
    """Track the liver in an OpenIGTLink stream and serve it, as ``intraop live liver`` does.

    Parameters
    ----------
    ahead_ms
        Also send ``CtToReferenceAhead``, predicted this far past each frame.

    The other keywords are those of `live_wire` and `track_liver`. With neither ``sweep`` nor
    ``start`` the session registers by itself. Its commands are ``"start sweep"`` and
    ``"stop sweep"``.
    """
    with (
        Job("live liver", live_liver, locals(), EXPORTS + REGISTRATION) as job,
        Stream(job, True) as stream,
    ):
        fixed = None if calibration is None else io.read_calibration(calibration)
        poses = Poses(fixed, [needle] if needle else [])
        begun, patient = read_start(job), Patient(job)
        targets, guide = patient.targets(), patient.needle_guide()
        new_tracker = partial(patient.new_tracker, targets)
        job.begin(models=patient.model_paths)
        registration, sections = None, []
        if patient.sweep:
            registration, section = patient.register_recorded(patient.sweep)
            begun, sections = registration, [section]
        pose = begun.ct_from_reference if begun else None
        patient.lag_ms = None if lag_ms is None else 0.0  # The stream is paired with it undone.
        with progress.stage("Getting ready"):  # With no start yet, only to compile.
            tracker = new_tracker(begun or Registration(True, 1.0, np.eye(4)))
            tumours, count = patient.tumours(), 0 if targets is None else len(targets)
            names = patient.target_names()
            page = stream.open_page(LiverScreen(patient.anatomy, count, tumours, names))
        for section in sections:
            page.show_match(section, due=False)
        swept: list[tuple[Registration, Sweep]] = []

        def show_match(registration: Registration, sweep: Sweep) -> None:
            page.show_match(sweep_section(registration, sweep.vessels(), patient.anatomy))

        def keep(registration: Registration, sweep: Sweep) -> None:
            swept[:] = [(registration, sweep)]
            in_background(show_match, registration, sweep)
            with stream.unsaved.attempt("the registration's files"):
                patient.export(registration)

        task = LiverTask(
            None if pose is None else tracker,
            new_sweep=patient.new_sweep,
            new_scan=patient.new_scan,
            register=patient.register,
            new_tracker=new_tracker,
            on_registration=keep,
            guide=guide,
            recording=stream.recording,
            ahead_s=ahead_ms / 1000,
        )
        run = stream.follow(task, FrameAssembler(poses, image, (lag_ms or 0) / 1000))
        with progress.stage("Writing the results"):
            with stream.unsaved.attempt("the exports"):
                io.export_liver(stream.folder, stream.estimates)
            for registration, last in swept:
                sections = [patient.section(registration, last)]
                pose = registration.ct_from_reference if registration.ok else None
            if job.reporting and pose is not None:
                section = liver_section(
                    stream.estimates,
                    RunPictures(stream.kept, keep_text, ultrasound=True),
                    patient.anatomy,
                    pose,
                    tumours=tumours,
                    names=names,
                )
            else:
                section = summary("Liver", stream.estimates)
            return stream.finish([job.describe(section, run), *sections], registration)
