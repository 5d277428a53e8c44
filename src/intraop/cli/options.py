"""What each command is told, as plain dataclasses whose fields are also its options.

Nothing heavy is imported here, so that ``--help`` is quick.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

import typer
from typer import Argument, Option

from intraop.errors import InputError

JobT = TypeVar("JobT")


def command(app: typer.Typer, name: str) -> Callable[[Callable[[JobT], None]], None]:
    """Register a function of one dataclass as a command, with the fields as its parameters."""

    def register(function: Callable[[JobT], None]) -> None:
        job_type = get_type_hints(function)["job"]

        def run(**options: Any) -> None:
            function(job_type(**options))

        # A job's own fields come before those that it inherits, which are more general.
        hints = get_type_hints(job_type, include_extras=True)
        names = dict.fromkeys(n for kind in job_type.__mro__ for n in inspect.get_annotations(kind))
        parameters = inspect.signature(job_type).parameters
        run.__signature__ = inspect.Signature([parameters[n] for n in names])  # type: ignore[attr-defined]
        run.__annotations__ = hints
        app.command(name, help=function.__doc__)(run)

    return register


def numbers(option: str, text: str, counts: tuple[int, ...], example: str) -> list[float]:
    """The comma-separated numbers of an option."""
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        values = []
    if len(values) not in counts or not all(map(math.isfinite, values)):
        raise InputError(f"{option} {text!r} cannot be read. Write it as in {option} {example}")
    return values


def _file(help_text: str, *names: str) -> Any:
    return Option(*names, metavar="FILE", help=help_text)


RunPath = Annotated[
    Path, Argument(metavar="RUN", help="A DICOM file, a video, a picture or a folder of pictures.")
]
SweepPath = Annotated[
    Path, Argument(metavar="SWEEP", help="A tracked recording made in one breath-hold.")
]
TrackedPath = Annotated[
    Path, Argument(metavar="TRACKED", help="A result folder, or its frames.jsonl.")
]
OutFile = Annotated[Path, _file("The volume to write: .nrrd, .nii.gz or .mha.", "-o", "--out")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]
NoReport = Annotated[bool, Option("--no-report", help="Skip pictures and video.")]
KeepText = Annotated[
    bool, Option("--keep-text", help="Do not cover writing in the images' margins.")
]
Method = Annotated[
    Literal["default", "paper"], Option(help="The published method, or the more accurate default.")
]
Model = Annotated[Path | None, _file("A network from 'intraop train', for the shipped one.")]
Device = Annotated[Literal["cpu", "cuda"], Option(help="Where to compute.")]
Fps = Annotated[float | None, Option(help="Frames a second, in place of the file's own times.")]
Series = Annotated[str | None, Option(help="Which series of a DICOM folder; the error lists them.")]
Calibration = Annotated[
    Path | None, Option(metavar="XML", help="A PLUS configuration that holds ImageToProbe.")
]
LiverMask = Annotated[Path, Option(metavar="MASK", help="The liver in the CT.")]
LiverName = Annotated[str | None, Option(help="The liver's segment, in a file of several.")]
Json = Annotated[bool, Option("--json", help="Print JSON, with every frame's errors.")]
Port = Annotated[int, Option(min=0, max=65535, help="The port to serve on.")]
Host = Annotated[
    str, Option(help="The address to listen on. Whoever can reach it needs no password.")
]
Seconds = Annotated[float | None, Option(min=0, help="Stop after this long.")]


@dataclass(frozen=True, kw_only=True)
class FolderJob:
    out: Annotated[Path, Option("-o", "--out", metavar="DIR", help="The folder for the results.")]
    overwrite: Overwrite = False
    no_report: NoReport = False
    keep_text: KeepText = False

    def settings(self) -> dict[str, Any]:
        """Every option but those that may hold a name, for ``run.json``."""
        named = ("out", "series", "liver_name", "vessels_name", "target_name")
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in named}

    def inputs(self) -> list[Path]:
        return [value for value in self.settings().values() if isinstance(value, Path)]


@dataclass(frozen=True, kw_only=True)
class NetworkJob(FolderJob):
    model: Model = None
    device: Device = "cpu"


@dataclass(frozen=True, kw_only=True)
class WireJob(NetworkJob):
    ends: Annotated[
        tuple[str, str] | None,
        Option(metavar="X,Y X,Y", help="A pixel near each end: catheter tip, then wire tip."),
    ] = None
    spacing_mm: Annotated[
        str | None, Option(metavar="MM", help="The pixel size at the patient: one number, or X,Y.")
    ] = None

    def end_points(self) -> list[list[float]] | None:
        if self.ends is None:
            return None
        return [numbers("--ends", end, (2,), "180,82 405,330") for end in self.ends]

    def spacing(self) -> tuple[float, float] | None:
        if self.spacing_mm is None:
            return None
        sizes = numbers("--spacing-mm", self.spacing_mm, (1, 2), "0.25")
        if min(sizes) <= 0:
            raise InputError("--spacing-mm must be above 0, with a decimal point, as in 0.25.")
        return sizes[0], sizes[-1]


@dataclass(frozen=True, kw_only=True)
class WireStart:
    init: Annotated[
        Path | None, _file("The wire in some frames: frames.jsonl lines, markups, CVAT or CSV.")
    ] = None
    method: Method = "default"


@dataclass(frozen=True, kw_only=True)
class WireDetectJob(WireJob):
    run: RunPath
    fps: Fps = None
    series: Series = None


@dataclass(frozen=True, kw_only=True)
class WireTrackJob(WireStart, WireDetectJob):
    init_frame: Annotated[
        int | None, Option(min=0, help="The frame of an --init curve that names none.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class WireEnhanceJob(FolderJob):
    run: RunPath
    tracked: TrackedPath
    frame: Annotated[
        int | None, Option(min=0, help="The frame to move the others onto; by default the middle.")
    ] = None
    count: Annotated[int, Option(min=2, help="Average at most this many frames.")] = 30
    series: Series = None


@dataclass(frozen=True, kw_only=True)
class WireScoreJob:
    tracked: TrackedPath
    truth: Annotated[
        Path, Argument(metavar="TRUTH", help="The true wire in some frames, in any form of --init.")
    ]
    truth_frame: Annotated[
        int | None, Option(min=0, help="The frame of a true curve that names none.")
    ] = None
    threshold_px: Annotated[
        float, Option(min=0, help="Farther than this counts as missed or false.")
    ] = 3.0
    json: Json = False


@dataclass(frozen=True, kw_only=True)
class LiverSegmentJob(NetworkJob):
    images: Annotated[
        Path, Argument(metavar="IMAGES", help="Ultrasound: DICOM, video, PLUS or pictures.")
    ]
    series: Series = None


@dataclass(frozen=True, kw_only=True)
class LiverVesselsJob:
    ct: Annotated[Path, Option("--ct", metavar="CT", help="A contrast CT.")]
    liver: LiverMask
    out: OutFile
    series: Series = None
    liver_name: LiverName = None
    overwrite: Overwrite = False


@dataclass(frozen=True, kw_only=True)
class LiverCompoundJob:
    sweep: SweepPath
    out: OutFile
    calibration: Calibration = None
    spacing_mm: Annotated[float | None, Option(min=0.01, help="The voxel size.")] = None
    overwrite: Overwrite = False


@dataclass(frozen=True, kw_only=True)
class LiverJob(NetworkJob):
    ct: Annotated[
        Path | None, Option("--ct", metavar="CT", help="The CT; not needed with both masks.")
    ] = None
    liver: LiverMask
    vessels: Annotated[
        Path | None, Option(metavar="MASK", help="The liver's vessels; else found in the CT.")
    ] = None
    calibration: Calibration = None
    method: Method = "default"
    landmarks: Annotated[
        Path | None, _file("Three or more point pairs, to start a sweep that fails without.")
    ] = None
    series: Series = None
    liver_name: LiverName = None
    vessels_name: Annotated[str | None, Option(help="The vessels' segment.")] = None
    copy_identity: Annotated[
        bool, Option("--copy-identity", help="Put the CT's patient into registration.dcm.")
    ] = False


@dataclass(frozen=True, kw_only=True)
class LiverRegisterJob(LiverJob):
    sweep: SweepPath


@dataclass(frozen=True, kw_only=True)
class LiverStart(LiverJob):
    sweep: Annotated[
        Path | None, Option("--sweep", metavar="SWEEP", help="A breath-hold sweep to register.")
    ] = None
    start: Annotated[Path | None, _file("Or a registration.json or ITK transform.")] = None
    target: Annotated[Path | None, _file("A tumour mask or points in the CT, to follow.")] = None
    target_name: Annotated[str | None, Option(help="The target's segment.")] = None
    independent: Annotated[
        bool, Option("--independent", help="Register each frame from the start pose alone.")
    ] = False


@dataclass(frozen=True, kw_only=True)
class LiverTrackJob(LiverStart):
    recording: Annotated[
        Path, Argument(metavar="RECORDING", help="A PLUS sequence, or pictures with poses.")
    ]
    fps: Fps = None


@dataclass(frozen=True, kw_only=True)
class LiverScoreJob:
    tracked: TrackedPath
    landmarks: Annotated[
        Path, Argument(metavar="LANDMARKS", help="The same points in the ultrasound and the CT.")
    ]
    recording: Annotated[Path | None, _file("The recording, for landmarks in pixels.")] = None
    calibration: Calibration = None
    json: Json = False


@dataclass(frozen=True, kw_only=True)
class Live:
    source: Annotated[
        str, Option(metavar="HOST:PORT", help="The image source, such as PlusServer.")
    ] = "127.0.0.1:18944"
    port: Port = 18945
    host: Host = "127.0.0.1"
    image: Annotated[
        str | None, Option(metavar="NAME", help="Which images to use; by default the first seen.")
    ] = None
    record: Annotated[
        bool, Option("--record", help="Save the frames, unaltered, as PLUS sequences.")
    ] = False
    seconds: Seconds = None

    def source_address(self) -> tuple[str, int]:
        host, _, port = self.source.rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 65536):
            raise InputError(f"--source {self.source!r} needs a host and port: 127.0.0.1:18944")
        return host.strip("[]"), int(port)


@dataclass(frozen=True, kw_only=True)
class LiveWireJob(Live, WireStart, WireJob):
    pass


@dataclass(frozen=True, kw_only=True)
class LiveLiverJob(Live, LiverStart):
    lag_ms: Annotated[
        float, Option(min=-1000, max=1000, help="How much later the video is than the tracker.")
    ] = 0.0
    ahead_ms: Annotated[
        float, Option(min=0, max=1000, help="Also send CtToReferenceAhead, predicted this far.")
    ] = 0.0


@dataclass(frozen=True, kw_only=True)
class ReplayJob:
    recording: Annotated[Path, Argument(metavar="RECORDING", help="Tracked ultrasound or X-ray.")]
    port: Port = 18944
    loop: Annotated[bool, Option("--loop", help="Begin again at the end.")] = False
    fps: Fps = None
    calibration: Calibration = None
    series: Series = None
    host: Host = "127.0.0.1"


@dataclass(frozen=True, kw_only=True)
class DemoJob:
    out: Annotated[
        Path, Option("-o", "--out", metavar="DIR", help="The folder for the cases and results.")
    ] = Path("intraop-demo")
    live: Annotated[
        bool, Option("--live", help="Play a case over OpenIGTLink and track it live.")
    ] = False
    only: Annotated[
        Literal["wire", "liver"] | None,
        Option(help="Just one tracker. Live, the default is liver."),
    ] = None
    frames: Annotated[int, Option(min=2, max=2000, help="The length of each case.")] = 120
    seed: Annotated[int, Option(min=0, help="Another number gives other cases.")] = 0
    port: Port = 18945
    seconds: Seconds = None
    overwrite: Overwrite = False
    no_report: NoReport = False
