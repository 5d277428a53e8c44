"""``intraop liver``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import intraop
from intraop.cli.options import (
    Calibration,
    Fps,
    Json,
    KeepText,
    LiverMask,
    LiverName,
    Method,
    NetworkOptions,
    OutFile,
    Overwrite,
    Series,
    SweepPath,
    TrackedPath,
    command,
    file_option,
)

app = typer.Typer(no_args_is_help=True, help="Keep a liver CT aligned with tracked ultrasound.")


@dataclass(frozen=True, kw_only=True)
class LiverOptions(NetworkOptions):
    ct: Annotated[
        Path | None, Option("--ct", metavar="CT", help="The CT; not needed with both masks.")
    ] = None
    liver: LiverMask
    vessels: Annotated[
        Path | None, Option(metavar="MASK", help="The liver's vessels; else found in the CT.")
    ] = None
    calibration: Calibration = None
    calibration_error_mm: Annotated[
        float | None, Option(min=0, max=20, help="Its error; else its own Error, or 1.4.")
    ] = None
    lag_ms: Annotated[
        float | None,
        Option(min=-1000, max=1000, help="How much later the video is; else it is estimated."),
    ] = None
    method: Method = "default"
    landmarks: Annotated[
        Path | None, file_option("Three or more point pairs, to start a sweep that fails without.")
    ] = None
    series: Series = None
    liver_name: LiverName = None
    vessels_name: Annotated[str | None, Option(help="The vessels' segment.")] = None
    copy_identity: Annotated[
        bool, Option("--copy-identity", help="Write registration.dcm, with the CT's patient.")
    ] = False


@dataclass(frozen=True, kw_only=True)
class LiverRegisterOptions(LiverOptions):
    sweep: SweepPath


@dataclass(frozen=True, kw_only=True)
class LiverStart(LiverOptions):
    sweep: Annotated[
        Path | None, Option("--sweep", metavar="SWEEP", help="A sweep to register first.")
    ] = None
    start: Annotated[Path | None, file_option("Or a registration.json or ITK transform.")] = None
    target: Annotated[Path | None, file_option("A tumour mask or points in the CT, to follow.")] = (
        None
    )
    target_name: Annotated[str | None, Option(help="The target's segment.")] = None
    name_targets: Annotated[
        bool, Option("--name-targets", help="Show the names that the targets have in their file.")
    ] = False
    margin_mm: Annotated[float, Option(help="The margin to draw around each tumour.")] = 5.0
    needle: Annotated[
        str | None, Option(metavar="NAME", help="A tracked frame whose origin is a needle's tip.")
    ] = None
    needle_axis: Annotated[
        str, Option(metavar="AXIS", help="The way the needle points in that frame: +z, -x, ...")
    ] = "+z"
    independent: Annotated[
        bool, Option("--independent", help="Register each frame from the start pose alone.")
    ] = False


@dataclass(frozen=True, kw_only=True)
class LiverTrackOptions(LiverStart):
    recording: Annotated[
        Path, Argument(metavar="RECORDING", help="A PLUS sequence, or pictures with poses.")
    ]
    fps: Fps = None


@dataclass(frozen=True, kw_only=True)
class LiverScoreOptions:
    tracked: TrackedPath
    landmarks: Annotated[
        Path, Argument(metavar="LANDMARKS", help="The same points in the ultrasound and the CT.")
    ]
    recording: Annotated[Path | None, file_option("The recording, for landmarks in pixels.")] = None
    calibration: Calibration = None
    json: Json = False


@dataclass(frozen=True, kw_only=True)
class LiverSegmentOptions(NetworkOptions):
    images: Annotated[
        Path, Argument(metavar="IMAGES", help="Ultrasound: DICOM, video, PLUS or pictures.")
    ]
    series: Series = None


@dataclass(frozen=True, kw_only=True)
class LiverVesselsOptions:
    ct: Annotated[Path, Option("--ct", metavar="CT", help="A contrast CT.")]
    liver: LiverMask
    out: OutFile
    series: Series = None
    liver_name: LiverName = None
    overwrite: Overwrite = False


@dataclass(frozen=True, kw_only=True)
class LiverCompoundOptions:
    sweep: SweepPath
    out: OutFile
    calibration: Calibration = None
    spacing_mm: Annotated[float | None, Option(min=0.01, help="The voxel size.")] = None
    overwrite: Overwrite = False
    keep_text: KeepText = False


@command(app, "register")
def register(options: LiverRegisterOptions) -> None:
    """Find a sweep's place in the CT from any pose, and bend the CT to it."""
    from intraop.cli import terminal

    terminal.run(intraop.register_liver, options)


@command(app, "track")
def track(options: LiverTrackOptions) -> None:
    """Follow the breathing liver through a recording.

    It registers by itself, unless you give a --sweep or a registration as --start.
    """
    from intraop.cli import terminal

    terminal.run(intraop.track_liver, options)


@command(app, "score")
def score(options: LiverScoreOptions) -> None:
    """Measure a result's error at your own landmarks."""
    from intraop.cli import printing

    arguments = dict(vars(options))
    as_json = arguments.pop("json")
    printing.print_scores(intraop.score_liver(**arguments), as_json)


@command(app, "segment")
def segment(options: LiverSegmentOptions) -> None:
    """Label ultrasound images.

    Each gives DIR/<name>.png, with 0 other, 1 liver, 2 vessel and 3 liver boundary.
    """
    from intraop.cli import terminal

    terminal.run(intraop.segment_liver, options)


@command(app, "vessels")
def vessels(options: LiverVesselsOptions) -> None:
    """Find the liver's vessels in a contrast CT."""
    from intraop.cli.terminal import Terminal

    found = intraop.find_vessels(**vars(options), progress=Terminal())
    millilitres = found.array.sum() * found.spacing_mm.prod() / 1000
    print(f"{millilitres:.0f} ml of vessels are in {options.out}")


@command(app, "compound")
def compound(options: LiverCompoundOptions) -> None:
    """Write a sweep as a volume, placed where 3D Slicer shows the live images."""
    from intraop.cli.terminal import Terminal

    shape = intraop.compound_sweep(**vars(options), progress=Terminal()).array.shape
    print(f"{'×'.join(map(str, shape[::-1]))} voxels are in {options.out}")
