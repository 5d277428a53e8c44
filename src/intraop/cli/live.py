"""``intraop live`` and ``intraop replay``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import intraop
from intraop.cli.liver import LiverStart
from intraop.cli.options import (
    Calibration,
    Fps,
    Host,
    Port,
    Seconds,
    Series,
    command,
)
from intraop.cli.wire import WireOptions, WireStart

app = typer.Typer(no_args_is_help=True, help="Track an OpenIGTLink stream and serve the results.")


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


@dataclass(frozen=True, kw_only=True)
class LiveWireOptions(Live, WireStart, WireOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class LiveLiverOptions(Live, LiverStart):
    ahead_ms: Annotated[
        float, Option(min=0, max=1000, help="Also send CtToReferenceAhead, predicted this far.")
    ] = 0.0


@dataclass(frozen=True, kw_only=True)
class ReplayOptions:
    recording: Annotated[Path, Argument(metavar="RECORDING", help="Tracked ultrasound or X-ray.")]
    port: Port = 18944
    loop: Annotated[bool, Option("--loop", help="Begin again at the end.")] = False
    fps: Fps = None
    calibration: Calibration = None
    series: Series = None
    host: Host = "127.0.0.1"


@command(app, "wire")
def wire(options: LiveWireOptions) -> None:
    """Serve the guidewire as Wire and WireTips.

    Enter, or the STRING 'find wire', has it found again. Ctrl+C ends the session.
    """
    from intraop.cli import panel, terminal

    terminal.run(intraop.live_wire, options, attend=panel.attend)


@command(app, "liver")
def liver(options: LiveLiverOptions) -> None:
    """Serve the CT's place as CtToReference.

    It registers by itself as you scan. Enter, or the STRINGs 'start sweep' and 'stop sweep', make
    a sweep instead. Ctrl+C ends the session.
    """
    from intraop.cli import panel, terminal

    terminal.run(intraop.live_liver, options, attend=panel.attend)


def replay(options: ReplayOptions) -> None:
    """Play a recording over OpenIGTLink, as PlusServer would.

    It begins when the first client connects.
    """
    from threading import Event

    from intraop.cli import panel, printing

    stop = Event()
    with panel.stopped_by_signals(stop.set):
        sent = intraop.replay(**vars(options), stop=stop, progress=printing.Notes())
    print(f"Sent {sent} frames.")
