"""The ``intraop`` command.

Each command gives its options to the workflow of the same name, and prints what comes back. The
workflows are imported only when a command runs.
"""

import atexit
import gc
import sys
from typing import Annotated

import typer

from intraop import __version__
from intraop.cli import batch, demo, inspect, live, liver, train, wire
from intraop.cli.options import command, with_flags
from intraop.errors import InputError, JobError

app = typer.Typer(
    name="intraop",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
command(app, "demo")(demo.demo)
app.command("inspect")(inspect.inspect)
command(app, "replay")(live.replay)
app.add_typer(wire.app, name="wire")
app.add_typer(liver.app, name="liver")
app.add_typer(live.app, name="live")
app.add_typer(batch.app, name="batch")
app.add_typer(train.app, name="train")


@app.callback(invoke_without_command=True)
def _intraop(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Real-time motion tracking for image-guided interventions.

    Research software, not a medical device. Begin with 'intraop demo'.
    """
    if version:
        print(f"intraop {__version__}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 when done, 1 when the job failed and 2 for bad usage or input."""
    for stream in (sys.stdout, sys.stderr):  # A Windows pipe cannot hold every character.
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    gc.set_threshold(50_000)  # Importing makes many objects, and next to no garbage.
    atexit.register(gc.freeze)  # A last search for garbage would take a fifth of a second.
    try:
        app(arguments, prog_name="intraop")
    except (InputError, JobError) as error:
        print(f"Error: {with_flags(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
