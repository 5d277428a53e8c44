"""``intraop wire``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import intraop
from intraop.cli.options import (
    FolderOptions,
    Fps,
    Json,
    Method,
    NetworkOptions,
    RunPath,
    Series,
    TrackedPath,
    command,
    file_option,
)

app = typer.Typer(no_args_is_help=True, help="Follow a guidewire through X-ray fluoroscopy.")


@dataclass(frozen=True, kw_only=True)
class WireOptions(NetworkOptions):
    ends: Annotated[
        tuple[str, str] | None,
        Option(metavar="X,Y X,Y", help="A pixel near each end: catheter tip, then wire tip."),
    ] = None
    crop: Annotated[
        str | None,
        Option(metavar="L,T,R,B", help="The X-ray's box on a screen, if it is not found rightly."),
    ] = None
    spacing_mm: Annotated[
        str | None, Option(metavar="MM", help="The pixel size at the patient: one number, or X,Y.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class WireStart:
    init: Annotated[
        Path | None,
        file_option("The wire in some frames: corrections.jsonl, markups, CVAT or CSV."),
    ] = None
    method: Method = "default"


@dataclass(frozen=True, kw_only=True)
class WireDetectOptions(WireOptions):
    run: RunPath
    fps: Fps = None
    series: Series = None
    pictures_from: Annotated[
        int | None,
        Option(min=0, metavar="FRAME", help="In a long run's report, picture each frame from it."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class WireTrackOptions(WireStart, WireDetectOptions):
    init_frame: Annotated[
        int | None, Option(min=0, help="The frame of an --init curve that names none.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class WireEnhanceOptions(FolderOptions):
    run: RunPath
    tracked: TrackedPath
    frame: Annotated[
        int | None, Option(min=0, help="The frame to move the others onto; by default the middle.")
    ] = None
    count: Annotated[int, Option(min=2, help="Average at most this many frames.")] = 30
    series: Series = None


@dataclass(frozen=True, kw_only=True)
class WireScoreOptions:
    tracked: TrackedPath
    truth: Annotated[
        Path, Argument(metavar="TRUTH", help="The true wire, from catheter to tip, as for --init.")
    ]
    truth_frame: Annotated[
        int | None, Option(min=0, help="The frame of a true curve that names none.")
    ] = None
    threshold_px: Annotated[
        float, Option(min=0, help="Farther than this counts as missed or false.")
    ] = 3.0
    json: Json = False


@command(app, "track")
def track(options: WireTrackOptions) -> None:
    """Follow the wire through a run.

    It starts from --init and --ends, or with neither finds the wire by itself.
    """
    from intraop.cli import terminal

    terminal.run(intraop.track_wire, options)


@command(app, "detect")
def detect(options: WireDetectOptions) -> None:
    """Find the wire in every frame on its own."""
    from intraop.cli import terminal

    terminal.run(intraop.detect_wire, options)


@command(app, "enhance")
def enhance(options: WireEnhanceOptions) -> None:
    """Average a tracked run so that a stent or a faint wire stands out."""
    from intraop.cli import terminal

    terminal.run(intraop.enhance_wire, options)


@command(app, "score")
def score(options: WireScoreOptions) -> None:
    """Compare a result with the true wire, in the frames that have one."""
    from intraop.cli import printing

    arguments = dict(vars(options))
    as_json = arguments.pop("json")
    printing.print_scores(intraop.score_wire(**arguments), as_json)
