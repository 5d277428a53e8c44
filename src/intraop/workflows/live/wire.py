"""A live session of the guidewire."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from intraop import io
from intraop.geometry import Device, Method
from intraop.igtl.frames import FrameAssembler
from intraop.io.sources import PathLike
from intraop.report.live import WireScreen
from intraop.report.run_pictures import RunPictures
from intraop.report.wire import wire_section
from intraop.wire import WireTracker, motion_signals
from intraop.workflows.arguments import CurvesLike, crop_box, end_points, pixel_size
from intraop.workflows.job import Job, summary
from intraop.workflows.live.stream import Attendant, Stream, until_interrupted
from intraop.workflows.live.wire_task import WireTask
from intraop.workflows.progress import SILENT, Progress
from intraop.workflows.result import Result
from intraop.workflows.wire_exports import EXPORTS, export


def live_wire(
    *,
    out: PathLike,
    source: str = "127.0.0.1:18944",
    port: int = 18945,
    host: str = "127.0.0.1",
    image: str | None = None,
    record: bool = False,
    seconds: float | None = None,
    init: CurvesLike | None = None,
    ends: ArrayLike | None = None,
    crop: Sequence[int] | str | None = None,
    method: Method = "default",
    spacing_mm: float | tuple[float, float] | str | None = None,
    model: PathLike | None = None,
    device: Device = "cpu",
    overwrite: bool = False,
    no_report: bool = False,
    keep_text: bool = False,
    attend: Attendant = until_interrupted,
    progress: Progress = SILENT,
) -> Result:
    """Track the wire in an OpenIGTLink stream and serve it, as ``intraop live wire`` does.

    Parameters
    ----------
    source
        The ``host:port`` of the images.
    port, host
        Where to serve the results. Port 0 takes a free one.
    image
        The name of the images to use; by default the first seen.
    record
        Save the frames as they come, as PLUS sequences.
    seconds
        End the session after this long.
    attend
        Called with the session once it is ready. It must call ``session.run()``, and may call
        ``session.stop()`` or ``session.commands.put("find wire")`` from another thread.
        The live page is at ``session.page.address``.

    The other keywords are those of `track_wire`.

    Raises
    ------
    JobError
        If no frame came or, once the session has ended, if something could not be saved.
    """
    with Job("live wire", live_wire, locals(), EXPORTS) as job, Stream(job, False) as stream:
        first, clicks = None, end_points(ends)
        if init is not None:
            given = io.read_corrections(init)
            start = min({*given.curves, *given.ends})
            first = given.curves.get(start)
            clicks = given.ends[start] if first is None and clicks is None else clicks
        tracker = WireTracker(
            first, ends=clicks, crop=crop_box(crop), method=method, model=model, device=device
        )
        assembler = FrameAssembler(image_name=image, spacing_mm=pixel_size(spacing_mm))
        with progress.stage("Getting ready"):
            tracker.warm_up()
        job.begin(models=tracker.model_paths)
        job.put_on_record(given_frames=[0] if first else [])
        stream.open_page(WireScreen())
        run = stream.follow(WireTask(tracker, stream.recording), assembler, spacing_mm is not None)
        with progress.stage("Writing the results"):
            signals = motion_signals(stream.estimates)
            with stream.unsaved.attempt("the exports"):
                export(stream.folder, run, stream.estimates, signals)
            if job.reporting:
                section = wire_section(
                    stream.estimates,
                    RunPictures(stream.kept, keep_text),
                    spacing_mm=run.spacing_mm,
                    signals=signals,
                )
            else:
                section = summary("Guidewire", stream.estimates)
            return stream.finish([job.describe(section, run)])
