"""Python does all that the command does."""

import ast
import doctest
import inspect
import os
import re
import shutil
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import typer

import intraop
from intraop.cli import app
from intraop.workflows.job import NO_OPTIONS

PACKAGE = Path(intraop.__file__).parent
FUNCTIONS = {
    "wire track": "track_wire",
    "wire detect": "detect_wire",
    "wire enhance": "enhance_wire",
    "wire score": "score_wire",
    "liver register": "register_liver",
    "liver track": "track_liver",
    "liver score": "score_liver",
    "liver segment": "segment_liver",
    "liver vessels": "find_vessels",
    "liver compound": "compound_sweep",
    "live wire": "live_wire",
    "live liver": "live_liver",
    "replay": "replay",
    "demo": "run_demo",
    "inspect": "inspect",
}
SHARED = {
    "batch wire": ("run_batch", "track_wire"),
    "batch liver": ("run_batch", "track_liver"),
    "train wire": ("train",),
    "train liver": ("train",),
}


def commands(group=None, prefix=""):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, command


def keywords(name):
    parameters = inspect.signature(getattr(intraop, name)).parameters.values()
    return {p.name: None if p.default is p.empty else p.default for p in parameters}


@pytest.mark.parametrize(("name", "command"), list(commands()))
def test_a_commands_options_are_its_functions_keywords(name, command):
    options = {p.name: p.default for p in command.params if "--json" not in p.opts}
    functions = SHARED.get(name) or [FUNCTIONS[name]]
    taken = {k: v for function in functions for k, v in keywords(function).items()}
    for option in command.params:
        if option.name in options:
            assert option.name in taken
            assert option.required or option.default == taken[option.name], option.name
    if name in FUNCTIONS:
        assert taken.keys() - options.keys() <= {*NO_OPTIONS, "stop"}


def test_train_stays_a_function_beside_the_package_of_its_name():
    import_module("intraop.train")
    assert inspect.isfunction(intraop.train)


@pytest.mark.parametrize(
    "module",
    [
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
        for path in sorted(PACKAGE.rglob("*.py"))
        if ">>> " in path.read_text("utf-8")
    ],
)
def test_the_examples_in_the_docstrings_run_among_the_demos_inputs(demo, tmp_path, module):
    shutil.copytree(demo, tmp_path / "demo", copy_function=os.link)
    with chdir(tmp_path / "demo/inputs"):
        outcome = doctest.testmod(import_module(module), extraglobs={"intraop": intraop})
    assert outcome.attempted and not outcome.failed


def test_arrays_and_points_give_what_the_files_give(demo, tmp_path):
    run = intraop.read(demo / "inputs/xray.igs.mhd")
    truth = intraop.read_curves(demo / "inputs/wire-truth.jsonl")
    points = truth[0].points.tolist()
    stack = np.array([frame.image for frame in run[:6]])
    with chdir(tmp_path):
        result = intraop.track_wire(stack, init=points, fps=run.fps, spacing_mm=0.25)
    assert list(tmp_path.iterdir()) == [] and "<html" in result.report
    written = intraop.track_wire(run[:6], init={0: points}, spacing_mm=0.25, out=tmp_path / "out")
    stored = intraop.open_result(tmp_path / "out")
    assert stored.report == written.report and stored.record["settings"]["init"] == "in memory"
    for ours, theirs in zip(result.estimates, stored.estimates, strict=True):
        np.testing.assert_allclose(ours.curve.points, theirs.curve.points, atol=0.0051)
    last = result.table[-1]
    assert last["frame"] == 5 and last["status"] == result.estimates[-1].status
    assert [last["tip_x_px"], last["tip_y_px"]] == stored.estimates[-1].curve.points[-1].tolist()
    scores = intraop.score_wire(result, {5: truth[5].points})
    assert scores.metrics["curve_px"]["median"] < 1
    assert intraop.enhance_wire(stack, result).image.shape == stack.shape[1:]


def test_a_liver_from_objects_in_memory(demo):
    inputs, stored = demo / "inputs", intraop.open_result(demo / "liver")
    result = intraop.track_liver(
        intraop.read(inputs / "breathing.igs.mhd")[:4],
        liver=intraop.read_mask(inputs / "liver.nii.gz", "liver"),
        vessels=intraop.read_mask(inputs / "vessels.nii.gz", "vessels"),
        target=intraop.read_mask(inputs / "tumour.nii.gz", "tumour"),
        start=stored.registration,
        no_report=True,
    )
    assert result.report is None and result.path is None
    for ours, theirs in zip(result.table, stored.table, strict=False):
        for column in ("target1_reference_x_mm", "target1_reference_z_mm"):
            assert ours[column] == pytest.approx(theirs[column], abs=0.3)


def test_an_error_names_the_keyword_and_no_flag(demo):
    with pytest.raises(intraop.InputError, match="`spacing_mm` must be above 0"):
        intraop.track_wire(demo / "inputs/xray.igs.mhd", spacing_mm=-1)
    with pytest.raises(intraop.InputError, match="Pass `overwrite`"):
        intraop.track_wire(demo / "inputs/xray.igs.mhd", out=demo / "wire")


def test_no_message_below_the_command_names_a_flag():
    found = []
    for path in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("cli/*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Raise):
                found += re.findall(r"(?<![\w-])--[a-z][\w-]+", ast.unparse(node))
    assert found == []


def test_a_result_in_the_demos_inputs_takes_none_of_them(demo, tmp_path):
    inputs = shutil.copytree(demo / "inputs", tmp_path / "inputs", copy_function=os.link)
    before = set(inputs.iterdir())
    for _ in range(2):
        frames = intraop.read(inputs / "xray.igs.mhd")[:2]
        intraop.track_wire(frames, out=inputs, overwrite=True, no_report=True)
    assert before < set(inputs.iterdir())
