"""``intraop batch``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import intraop
from intraop.cli.options import (
    Calibration,
    Fps,
    LiverName,
    Method,
    NetworkOptions,
    command,
    with_flags,
)

app = typer.Typer(no_args_is_help=True, help="Track a whole study, on many cores or machines.")


@dataclass(frozen=True, kw_only=True)
class BatchOptions(NetworkOptions):
    """A field with the name of one of the track command's is its default for every case."""

    cases: Annotated[
        Path, Argument(metavar="FOLDER_OR_CSV", help="A folder to search, or a CSV of cases.")
    ]
    method: Method = "default"
    fps: Fps = None
    workers: Annotated[
        int | None, Option(min=1, help="Local processes; by default one a core, as memory allows.")
    ] = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use this Dask cluster, not local workers.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class WireBatchOptions(BatchOptions):
    spacing_mm: Annotated[
        str | None, Option(metavar="MM", help="The pixel size of every run: one number, or X,Y.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class LiverBatchOptions(BatchOptions):
    calibration: Calibration = None
    liver_name: LiverName = None
    vessels_name: Annotated[str | None, Option(help="The vessels' segment.")] = None
    target_name: Annotated[str | None, Option(help="The target's segment.")] = None
    independent: Annotated[
        bool, Option("--independent", help="Register each frame from the start pose alone.")
    ] = False


@command(app, "wire")
def wire(options: WireBatchOptions) -> None:
    """Follow the wire in every run. A rerun does only what is missing.

    A CSV has a column 'run', and may have 'name' and any option of 'wire track'.
    """
    _run("wire", options)


@command(app, "liver")
def liver(options: LiverBatchOptions) -> None:
    """Track the liver in every recording. A rerun does only what is missing.

    A CSV has the columns 'recording' and 'liver', and may have 'name' and any option of 'liver
    track'. In a folder, each recording has files named ct, liver, vessels, and any sweep or
    start beside it.
    """
    _run("liver", options)


def _run(tracker: Literal["wire", "liver"], options: BatchOptions) -> None:
    from intraop.cli import printing, terminal

    study = intraop.run_batch(tracker, **vars(options), progress=terminal.Terminal())
    screen = printing.console()
    for row in study.rows:
        if row.status != "ok":
            screen.print(f"{row.name}: {row.status}. {with_flags(row.reason)}")
    screen.print(f"{study.headline} Open {study.path / 'index.html'}")
    if all(row.status == "failed" for row in study.rows):
        raise typer.Exit(1)
