"""The options that commands share, and how a dataclass of options becomes a command.

A field has the name and the default of its workflow's keyword. Nothing heavy is imported here, so
that ``--help`` is quick.
"""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

import typer
from typer import Argument, Option

OptionsT = TypeVar("OptionsT")

_FLAGS: dict[str, str] = {}


def command(app: typer.Typer, name: str) -> Callable[[Callable[[OptionsT], None]], None]:
    """Register a function of one dataclass as a command, with the fields as its parameters."""

    def register(function: Callable[[OptionsT], None]) -> None:
        kind = get_type_hints(function)["options"]

        def run(**options: Any) -> None:
            function(kind(**options))

        # A command's own fields come before those that it inherits, which are more general.
        hints = get_type_hints(kind, include_extras=True)
        names = dict.fromkeys(n for base in kind.__mro__ for n in inspect.get_annotations(base))
        parameters = inspect.signature(kind).parameters
        run.__signature__ = inspect.Signature([parameters[n] for n in names])  # type: ignore[attr-defined]
        run.__annotations__ = hints
        app.command(name, help=function.__doc__)(run)
        for keyword, hint in hints.items():
            if isinstance(hint.__metadata__[0], typer.models.OptionInfo):
                _FLAGS[keyword] = "--" + keyword.strip("_").replace("_", "-")
            else:
                _FLAGS.setdefault(keyword, keyword.upper())

    return register


def with_flags(message: str) -> str:
    """A message for the terminal: a keyword such as `spacing_mm` becomes ``--spacing-mm``."""
    return re.sub(r"`(\w+)`", lambda found: _FLAGS.get(found[1], found[0]), message)


def file_option(help_text: str, *names: str) -> Any:
    return Option(*names, metavar="FILE", help=help_text)


RunPath = Annotated[
    Path, Argument(metavar="RUN", help="A DICOM file, a video, a picture or a folder of pictures.")
]
SweepPath = Annotated[
    Path, Argument(metavar="SWEEP", help="A tracked recording that fans through the liver.")
]
TrackedPath = Annotated[
    Path, Argument(metavar="TRACKED", help="A result folder, or its frames.jsonl.")
]
OutFile = Annotated[
    Path, file_option("The volume to write: .nrrd, .nii.gz or .mha.", "-o", "--out")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]
NoReport = Annotated[bool, Option("--no-report", help="Skip pictures and video.")]
KeepText = Annotated[
    bool, Option("--keep-text", help="Show whole images, with any writing in them.")
]
Method = Annotated[
    Literal["default", "paper"], Option(help="The published method, or the more accurate default.")
]
Model = Annotated[Path | None, file_option("A network from 'intraop train', for the shipped one.")]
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
class FolderOptions:
    out: Annotated[Path, Option("-o", "--out", metavar="DIR", help="The folder for the results.")]
    overwrite: Overwrite = False
    no_report: NoReport = False
    keep_text: KeepText = False


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(FolderOptions):
    model: Model = None
    device: Device = "cpu"
