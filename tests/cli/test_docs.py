"""The manual's examples. Blocks marked sh or python run; those marked console must parse."""

import contextlib
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from intraop.cli import app

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page, language):
    lines = "".join(blocks(page, language)).replace("\\\n", "").splitlines()
    whole = [line for line in lines if line.startswith("intraop ") and "..." not in line]
    return [shlex.split(line, comments=True)[1:] for line in whole]


@pytest.mark.parametrize(
    "name", ["commands.md", "recorded-sweep.md", "python.md", "phantom.md", "../README.md"]
)
def test_the_examples_run_on_the_demos_files(intraop, demo, tmp_path, name):
    folder = shutil.copytree(demo / "inputs", tmp_path / "inputs", copy_function=os.link)
    assert commands(DOCS / name, "sh") or blocks(DOCS / name, "python")
    with contextlib.chdir(folder):
        for arguments in commands(DOCS / name, "sh"):
            ran = intraop(*arguments)
            assert ran.status == 0, (arguments, ran.err)
        for script in blocks(DOCS / name, "python"):
            exec(script, {})


@pytest.mark.parametrize(
    "page", [DOCS.with_name("README.md"), *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name
)
def test_every_command_shown_parses_and_every_link_leads_somewhere(page):
    for arguments in commands(page, "(?:sh|console)"):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context("intraop", arguments)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
