"""``intraop demo``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import intraop
from intraop.cli.options import (
    NoReport,
    Overwrite,
    Port,
    Seconds,
)


@dataclass(frozen=True, kw_only=True)
class DemoOptions:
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


def demo(options: DemoOptions) -> None:
    """Run both trackers on simulated cases, with a report.

    The cases are saved in DIR/inputs, for trying the other commands.
    """
    from intraop.cli import panel, terminal

    terminal.run(intraop.run_demo, options, attend=panel.attend)
