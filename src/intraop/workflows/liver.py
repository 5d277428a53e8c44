"""Aligning a CT with recorded ultrasound."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from intraop import io
from intraop.errors import InputError
from intraop.geometry import Array, Device, Method, ProbeSetup, Registration
from intraop.io.sources import PathLike
from intraop.report.liver import liver_section
from intraop.report.run_pictures import RunPictures
from intraop.report.timeline import MAX_PICTURES
from intraop.workflows.arguments import CalibrationLike, RunLike, VolumeLike, named
from intraop.workflows.job import Job, summary
from intraop.workflows.patient import EXPORTS, REGISTRATION, Patient, read_start
from intraop.workflows.progress import SILENT, Progress
from intraop.workflows.result import Result


def register_liver(
    sweep: RunLike,
    *,
    liver: VolumeLike,
    ct: VolumeLike | None = None,
    vessels: VolumeLike | None = None,
    calibration: CalibrationLike | None = None,
    calibration_error_mm: float | None = None,
    lag_ms: float | None = None,
    method: Method = "default",
    landmarks: PathLike | io.Landmarks | None = None,
    series: str | None = None,
    liver_name: str | None = None,
    vessels_name: str | None = None,
    copy_identity: bool = False,
    model: PathLike | None = None,
    device: Device = "cpu",
    out: PathLike | None = None,
    overwrite: bool = False,
    no_report: bool = False,
    keep_text: bool = False,
    progress: Progress = SILENT,
) -> Result:
    """Find a sweep's place in the CT and bend the CT to it, as ``intraop liver register`` does.

    Parameters
    ----------
    sweep
        A tracked recording, or a sequence of `Frame` with poses.
    liver, ct, vessels
        The liver's mask, and its vessels' mask or a contrast CT or both: files, or each a
        `Volume` in LPS millimetres.
    calibration
        A PLUS configuration or ``probe_from_image`` (4, 4), for a recording of the probe's poses.
    calibration_error_mm
        That calibration's root-mean-square error some 90 mm deep, which every ``error_mm``
        includes. By default it is the configuration's ``Error``, or else 1.4.
    lag_ms
        How much later the video is stamped than the tracker. It is estimated unless given.
    landmarks
        Three or more point pairs, which add a start for a sweep that fails without them.
    series, liver_name, vessels_name
        Which series of a DICOM CT, and which segments of a file that has several.
    copy_identity
        Write ``registration.dcm`` for a PACS. It holds the DICOM CT's patient.

    The other keywords are those that all jobs share, which ``docs/python.md`` describes.

    Returns
    -------
    Result
        Its ``registration`` is ``ok``, and serves as the ``start`` of `track_liver`.

    Raises
    ------
    JobError
        If the sweep matches nothing clearly. With ``out``, its report is written first.

    Examples
    --------
    >>> masks = {"liver": "liver.nii.gz", "vessels": "vessels.nii.gz"}
    >>> intraop.register_liver("sweep.igs.mhd", **masks).registration.ct_from_reference.shape
    (4, 4)
    """
    with Job("liver register", register_liver, locals(), REGISTRATION) as job:
        patient = Patient(job)
        assert patient.sweep is not None
        job.begin(patient.sweep, patient.model_paths)
        registration, section = patient.register_recorded(patient.sweep)
        return job.finish([section], registration=registration)


def track_liver(
    recording: RunLike,
    *,
    liver: VolumeLike,
    ct: VolumeLike | None = None,
    vessels: VolumeLike | None = None,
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
    lag_ms: float | None = None,
    fps: float | None = None,
    method: Method = "default",
    landmarks: PathLike | io.Landmarks | None = None,
    series: str | None = None,
    liver_name: str | None = None,
    vessels_name: str | None = None,
    target_name: str | None = None,
    copy_identity: bool = False,
    model: PathLike | None = None,
    device: Device = "cpu",
    out: PathLike | None = None,
    overwrite: bool = False,
    no_report: bool = False,
    keep_text: bool = False,
    truth: Callable[[int, Array], float] | None = None,
    progress: Progress = SILENT,
) -> Result:
    """Follow the breathing liver through a recording, as ``intraop liver track`` does.

    Parameters
    ----------
    recording
        A tracked recording, or a sequence of `Frame` with poses.
    sweep, start
        A sweep to register first, or a registration that you have: a `Registration`, its file,
        an ITK transform or ``ct_from_reference`` (4, 4). With neither, the recording's first
        frames that match the CT register it.
    target
        A tumour mask, or points (n, 3) in the CT in LPS millimetres, to locate in every frame.
    name_targets
        Show each target's name in the report: the label of its point, or its segment's name.
        They are otherwise left out, since one may hold a patient's name.
    margin_mm
        The margin that is drawn around each tumour of a mask.
    needle, needle_axis
        The name of a tracked coordinate frame whose origin is a needle's tip, and the axis along
        which it points. Each estimate then has the figures of `NeedleGuide`.
    independent
        Register each frame from the start alone, with no memory of the others.
    truth
        Gives the true error in millimetres of a frame's number and ``ct_from_reference``. It is
        only plotted in the report.

    The other keywords are those of `register_liver`.

    Returns
    -------
    Result
        With a `LiverEstimate` for each frame and, unless given a ``start``, its ``registration``.

    Examples
    --------
    >>> result = intraop.track_liver(
    ...     "breathing.igs.mhd",
    ...     liver="liver.nii.gz",
    ...     vessels="vessels.nii.gz",
    ...     start="../liver/registration.json",
    ...     target="tumour.nii.gz",
    ...     no_report=True,
    ... )
    >>> path_mm = [e.targets[0].reference_mm for e in result.estimates if e.status == "ok"]
    """
    with Job(
        "liver track", track_liver, locals(), EXPORTS + (REGISTRATION if start is None else ())
    ) as job:
        run = io.read(recording, calibration=calibration, fps=fps, tool=needle)
        run.require_poses()
        begun, patient = read_start(job), Patient(job)
        targets, guide = patient.targets(), patient.needle_guide()
        _require_same_set_up(patient.sweep, begun, run, job)
        job.begin(run, patient.model_paths)
        registration, sections = None, []
        if begun is None:
            registration, section = (
                patient.register_recorded(patient.sweep)
                if patient.sweep
                else patient.register_itself(run)
            )
            begun, sections = registration, [section]
        assert begun and begun.ct_from_reference is not None
        pose = begun.ct_from_reference
        with progress.stage("Getting ready"):
            tracker = patient.new_tracker(targets, begun)
        pictures = RunPictures(run, keep_text, ultrasound=True) if job.reporting else None
        # Of a longer recording, it is not yet known which frames the report will show.
        frames = pictures.watching(run) if pictures and len(run) <= MAX_PICTURES else run
        for frame, estimate in tracker.follow(
            progress.steps(frames, "Tracking the liver", len(run))
        ):
            job.add(guide.update(frame, estimate) if guide else estimate)
        if job.folder:
            io.export_liver(job.folder, job.estimates())
        with progress.stage("Writing the report"):
            if pictures:
                section = liver_section(
                    job.estimates(),
                    pictures,
                    patient.anatomy,
                    pose,
                    error_mm=truth,
                    tumours=patient.tumours(),
                    names=patient.target_names(),
                )
            else:
                section = summary("Liver", job.estimates())
            return job.finish([job.describe(section, run), *sections], registration=registration)


def _require_same_set_up(
    sweep: io.Run | None, start: Registration | None, recording: io.Run, job: Job
) -> None:
    """End the job at once, in place of a result in which every frame is lost for this reason."""
    earlier = _first_and_last_setups(sweep) if sweep else [start.setup] if start else []
    later = _first_and_last_setups(recording)
    conflicts = [
        first and second and first.conflict(second) for first in earlier for second in later
    ]
    if conflicts and all(conflicts):
        source = "sweep" if sweep else "start"
        raise InputError(
            f"{named('recording', job['recording'])} was not made with the set-up of "
            f"{named(source, job[source])}. {conflicts[0]}"
        )


def _first_and_last_setups(run: io.Run) -> list[ProbeSetup | None]:
    assert run.valid is not None
    posed = run.valid.nonzero()[0].tolist()
    return [run[index].setup for index in posed[:1] + posed[-1:]]
