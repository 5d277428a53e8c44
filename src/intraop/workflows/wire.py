"""Tracking and detecting a guidewire in a recorded run."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from intraop import io, wire
from intraop.errors import InputError
from intraop.geometry import Curve, Device, Frame, Method, WireEstimate
from intraop.io.sources import PathLike
from intraop.report.run_pictures import RunPictures
from intraop.report.video import write_videos
from intraop.report.wire import wire_section
from intraop.workflows.arguments import CurvesLike, RunLike, crop_box, end_points, pixel_size
from intraop.workflows.job import Job, summary
from intraop.workflows.progress import SILENT, Progress
from intraop.workflows.result import Result
from intraop.workflows.wire_exports import EXPORTS, export


def track_wire(
    run: RunLike,
    *,
    init: CurvesLike | None = None,
    init_frame: int | None = None,
    ends: ArrayLike | Mapping[int, ArrayLike] | None = None,
    crop: Sequence[int] | str | None = None,
    method: Method = "default",
    fps: float | None = None,
    spacing_mm: float | tuple[float, float] | str | None = None,
    series: str | None = None,
    model: PathLike | None = None,
    device: Device = "cpu",
    out: PathLike | None = None,
    overwrite: bool = False,
    no_report: bool = False,
    keep_text: bool = False,
    pictures_from: int | None = None,
    truth: Sequence[Curve | None] | None = None,
    progress: Progress = SILENT,
) -> Result:
    """Follow a guidewire through an X-ray run, as ``intraop wire track`` does.

    With neither ``init`` nor ``ends``, it finds the wire by itself.

    Parameters
    ----------
    run
        A file or folder, a sequence of `Frame`, or images ``[frame, row, column]``.
    init
        The wire in some frames: a file, pixels ``(x, y)`` of shape (n, 2), or a dict of those by
        frame. They are those frames' results. A report's ``corrections.jsonl`` may hold clicks too.
        Every frame is tracked from the nearest that is drawn or clicked.
    init_frame
        The frame of a curve that names none.
    ends
        A pixel ``(x, y)`` near each end of the wire: in the first frame, or in a dict by frame.
    crop
        The X-ray image's ``(left, top, right, bottom)`` on a screen. Without it, it is looked for.
    fps, spacing_mm
        Supply or replace the frame rate, and the pixel size: one number, or ``(x, y)``.
    pictures_from
        The report has room for 240 pictures, which it spreads over a longer run. Given a frame, it
        shows every frame from there on instead, so that any of them can be corrected.
    truth
        A known curve for each frame. It is only drawn in the report.

    The other keywords are those that all jobs share, which ``docs/python.md`` describes.

    Returns
    -------
    Result
        With a `WireEstimate` for each frame, in the run's own pixels.

    Examples
    --------
    >>> result = intraop.track_wire("xray.igs.mhd", no_report=True)
    >>> tips = [e.curve.points[-1] for e in result.estimates if e.status == "ok"]
    """
    with Job("wire track", track_wire, locals(), EXPORTS) as job:
        frames, box = _read(job), crop_box(crop)
        given = io.Corrections() if init is None else io.read_corrections(init, frames, init_frame)
        typed = ends if isinstance(ends, Mapping) else {} if ends is None else {0: ends}
        given.ends |= {i: two for i, each in typed.items() if (two := end_points(each)) is not None}
        job.record["given_frames"] = sorted(given.curves)
        track = partial(
            wire.track_run,
            given=given.curves,
            ends=given.ends,
            crop=box,
            method=method,
            model=model,
            device=device,
        )
        return _collect(job, frames, track, "Tracking the wire", given, truth)


def detect_wire(
    run: RunLike,
    *,
    ends: ArrayLike | None = None,
    crop: Sequence[int] | str | None = None,
    fps: float | None = None,
    spacing_mm: float | tuple[float, float] | str | None = None,
    series: str | None = None,
    model: PathLike | None = None,
    device: Device = "cpu",
    out: PathLike | None = None,
    overwrite: bool = False,
    no_report: bool = False,
    keep_text: bool = False,
    pictures_from: int | None = None,
    progress: Progress = SILENT,
) -> Result:
    """Find the wire in every frame on its own, as ``intraop wire detect`` does.

    Use it for stills. The arguments and the result are those of `track_wire`, but ``ends`` holds
    for every frame.

    Examples
    --------
    >>> image = intraop.read("xray.igs.mhd")[0].image
    >>> (estimate,) = intraop.detect_wire([image], no_report=True).estimates
    """
    with Job("wire detect", detect_wire, locals(), EXPORTS) as job:
        frames, clicks, box = _read(job), end_points(ends), crop_box(crop)
        detect = partial(wire.detect_run, ends=clicks, crop=box, model=model, device=device)
        return _collect(job, frames, detect, "Finding the wire", io.Corrections())


def _read(job: Job) -> io.Run:
    spacing_mm = pixel_size(job["spacing_mm"])
    run = io.read(job["run"], fps=job["fps"], spacing_mm=spacing_mm, series=job["series"])
    run.require_one_size()
    if not 0 <= (job["pictures_from"] or 0) < len(run):
        raise InputError(f"`pictures_from` must be a frame of the run, from 0 to {len(run) - 1}.")
    return run


def _prepare(job: Job, run: io.Run, tracker: wire.WireTracker) -> None:
    """Load the kernels now, so that no frame's latency includes it."""
    with job.progress.stage("Getting ready"):
        tracker.warm_up()
    job.record["pixels"] = pixel_digest(run)
    job.begin(run, tracker.model_paths)


def pixel_digest(run: Sequence[Frame]) -> str:
    """Tells a run by the greys of a few frames, whatever file or type holds them."""
    digest = hashlib.sha256()
    for index in np.unique(np.linspace(0, len(run) - 1, 5).astype(int)).tolist():
        digest.update(np.asarray(run[index].image, "<f4").tobytes())
    return digest.hexdigest()[:32]


def _collect(
    job: Job,
    run: io.Run,
    track: Callable[..., Iterable[WireEstimate]],
    label: str,
    given: io.Corrections,
    truth: Sequence[Curve | None] | None = None,
) -> Result:
    progress = job.progress
    pictures = RunPictures(run, job["keep_text"]) if job.reporting else None
    found = track(pictures.watching(run) if pictures else run, prepare=partial(_prepare, job, run))
    for estimate in progress.steps(found, label, len(run)):
        job.add(estimate)
    estimates, signals, notes = job.estimates(), None, list(given.notes)
    if job.folder or pictures:
        with progress.stage("Exporting"):
            signals = wire.motion_signals(estimates)
            if job.folder:
                export(job.folder, run, estimates, signals)
    if pictures and job.folder:
        if io.can_write_video():
            drawn = progress.steps(estimates, "Writing the video", len(run))
            write_videos(job.folder, run, drawn, pictures, signals)
        else:
            notes.append("No video was written: this build of Pillow lacks WebP.")
    with progress.stage("Writing the report"):
        if pictures:
            section = wire_section(
                estimates,
                pictures,
                spacing_mm=run.spacing_mm,
                signals=signals,
                truth=truth,
                corrections=given.lines(),
                pictures_from=job["pictures_from"],
            )
            if run.times_s is None:
                notes.append("Breathing and heartbeat need the frame rate: pass --fps.")
        else:
            section = summary("Guidewire", estimates)
        section.notes += notes
        return job.finish([job.describe(section, run)])
