"""`intraop inspect`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import intraop
from intraop.cli.options import with_flags

if TYPE_CHECKING:
    from intraop.io.describe import Description


def inspect(
    path: Annotated[Path, typer.Argument(help="Any input file, or a folder of them.")],
    calibration: Annotated[
        Path | None, typer.Option(help="A PLUS configuration, to check a recording's poses with.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each.")] = False,
) -> None:
    """Tell what a file or folder holds, and what is missing or suspect."""
    for count, description in enumerate(intraop.inspect(path, calibration=calibration)):
        if as_json:
            typer.echo(with_flags(json.dumps(asdict(description), default=str)))
        else:
            typer.echo(("\n" if count else "") + with_flags(_text(description)))


def _text(description: "Description") -> str:
    rows = [*description.facts.items(), *(("note", note) for note in description.notes)]
    if description.error:
        rows.append(("cannot be used", description.error))
    width = max((len(name) for name, _ in rows), default=0)
    lines = [f"{description.path}: {description.kind}"]
    lines += [f"  {name:<{width}}  {value}" for name, value in rows]
    # Names come from files, and must not steer the terminal.
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)
