"""``intraop train``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import intraop
from intraop.cli.options import Overwrite, command

app = typer.Typer(no_args_is_help=True, help="Fine-tune or train a model on your own images.")


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    data: Annotated[
        Path, Argument(metavar="DATA", help="A folder with a sub-folder a patient, or a CSV.")
    ]
    out: Annotated[Path, Option("-o", "--out", metavar="FILE", help="The model, for --model.")]
    from_: Annotated[
        Path | None, Option("--from", metavar="FILE", help="Fine-tune this, not the shipped model.")
    ] = None
    from_scratch: Annotated[bool, Option("--from-scratch", help="Begin with no model.")] = False
    steps: Annotated[
        int | None,
        Option(min=1, help="By default 1,000 (wire), 400 (liver), and far more from scratch."),
    ] = None
    held_out: Annotated[
        str | None,
        Option(metavar="A,B", help="The patients to score on, or 'none'; by default one in five."),
    ] = None
    seed: Annotated[int, Option(min=0, help="Another number gives another split and batches.")] = 0
    device: Annotated[
        Literal["cpu", "cuda"], Option(help="'cuda' trains on a GPU, with PyTorch's build for it.")
    ] = "cpu"
    json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False
    overwrite: Overwrite = False


@dataclass(frozen=True, kw_only=True)
class WireTrainOptions(TrainOptions):
    no_wire: Annotated[
        bool,
        Option("--no-wire", help="Runs without labels show no wire: draw simulated ones on them."),
    ] = False
    vessels: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Angiograms in images/ and masks/, to draw wires along."),
    ] = None
    method: Annotated[
        Literal["default", "paper"],
        Option(help="The default method's network, or the paper's boosting trees."),
    ] = "default"


@dataclass(frozen=True, kw_only=True)
class LiverTrainOptions(TrainOptions):
    recipe: Annotated[
        Literal["default", "paper"],
        Option(help="Half simulated images; or real ones only, with weighted Dice and SGD."),
    ] = "default"
    anatomy: Annotated[
        list[Path] | None,
        Option(metavar="MASKS", help="A liver and its vessels to simulate images of. Repeatable."),
    ] = None
    leave_one_out: Annotated[
        bool,
        Option("--leave-one-out", help="Score each patient with a model trained on the others."),
    ] = False


@command(app, "wire")
def wire(options: WireTrainOptions) -> None:
    """Learn from X-ray runs with the wire marked in some frames.

    If it is stopped, the same command goes on from its last checkpoint.
    """
    _run("wire", options)


@command(app, "liver")
def liver(options: LiverTrainOptions) -> None:
    """Learn from ultrasound images with liver, vessels or boundary marked.

    If it is stopped, the same command goes on from its last checkpoint.
    """
    _run("liver", options)


def _run(tracker: Literal["wire", "liver"], options: TrainOptions) -> None:
    from intraop.cli import printing, terminal

    arguments = dict(vars(options))
    as_json = arguments.pop("json")
    scores = intraop.train(tracker, **arguments, progress=terminal.Terminal())
    printing.print_scores(scores, as_json)
