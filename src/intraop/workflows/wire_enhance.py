"""Averaging a tracked run."""

from dataclasses import dataclass

from intraop import io, wire
from intraop.errors import InputError, JobError
from intraop.geometry import Array, Status, WireEstimate
from intraop.io.results.record import layout_of
from intraop.io.sources import PathLike
from intraop.report.pictures import Window
from intraop.report.redact import Redaction
from intraop.report.stills import enhanced_section
from intraop.workflows.arguments import RunLike, named
from intraop.workflows.job import Job
from intraop.workflows.progress import SILENT, Progress
from intraop.workflows.result import Result, as_result
from intraop.workflows.wire import pixel_digest


@dataclass(repr=False, eq=False, kw_only=True)
class EnhancedResult(Result):
    """A `Result` with the average as ``image``: floats ``[row, column]`` in the run's greys.

    ``alignment`` says whether the frames were aligned on ``"markers"`` or on the ``"wire"``.
    """

    image: Array
    alignment: str


def enhance_wire(
    run: RunLike,
    tracked: PathLike | Result,
    *,
    frame: int | None = None,
    count: int = 30,
    series: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    no_report: bool = False,
    keep_text: bool = False,
    progress: Progress = SILENT,
) -> EnhancedResult:
    """Average a tracked run so that a stent or wire stands out, as ``intraop wire enhance`` does.

    The frames are aligned on a balloon's two markers if the wire carries them, or else on the wire.

    Parameters
    ----------
    run, tracked
        A run, and the result of tracking it or that result's folder.
    frame
        The frame that the others are moved onto; by default the middle one.
    count
        At most this many frames are averaged. More give less noise.

    Examples
    --------
    >>> intraop.enhance_wire("xray.igs.mhd", "../wire", no_report=True).image.shape
    (512, 512)
    """
    with Job("wire enhance", enhance_wire, locals(), ("enhanced.png", "enhanced.tif")) as job:
        frames, result = io.read(run, series=series), as_result(tracked)
        frames.require_one_size()
        layout = "input" in result.record and layout_of(result.record["input"])
        other_size = layout and (layout.frames, layout.size) != (len(frames), frames.size)
        # Where the record has no digest, `enhance` still checks that the curves lie on a wire.
        if other_size or result.record.get("pixels") not in (None, pixel_digest(frames)):
            raise InputError(
                f"{named('tracked', tracked)} was tracked in another run than {named('run', run)}."
            )
        found = [each for each in result.estimates if isinstance(each, WireEstimate)]
        guesses = {e.frame: e.curve for e in found if e.curve}
        curves = {e.frame: e.curve for e in found if e.curve and e.status is Status.OK}
        if len(guesses) < 2:
            raise JobError(
                f"{named('tracked', tracked)} has fewer than two frames in which the wire is ok."
            )
        redaction = Redaction(frames, keep_text)
        covered = frames.map_images(redaction.cover)
        enhanced = wire.enhance(covered, curves, frame, count, guesses)
        job.begin(frames)
        job.put_on_record(
            reference_frame=enhanced.reference,
            averaged_frames=enhanced.frames,
            alignment=enhanced.alignment,
            markers_px=enhanced.markers if enhanced.markers is None else enhanced.markers.round(2),
        )
        if job.folder:
            pictures = {"png": Window([enhanced.image])(enhanced.image), "tif": enhanced.image}
            for suffix, picture in pictures.items():
                with job.folder.file(f"enhanced.{suffix}") as path:
                    io.write_picture(path, picture)
        section = job.describe(enhanced_section(enhanced, covered[enhanced.reference]), frames)
        section.notes += redaction.notes
        return EnhancedResult(
            **vars(job.finish([section])), image=enhanced.image, alignment=enhanced.alignment
        )
