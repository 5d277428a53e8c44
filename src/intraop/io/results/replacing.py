"""Which files of a folder are an earlier result, and how a new one takes their place.

The new result is made in a hidden folder, so the earlier one stays whole and in view until the
new one is complete. One rename then decides for the new one, and `settle` carries that out.
"""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from intraop.errors import InputError
from intraop.io.outputs import PARTIAL
from intraop.io.sources import files_in, read_json

STAGING = ".unfinished"
RECORDING_ENDS = (".igs.mhd", ".igs.raw")

_DECIDED = ".finished"
_OUTDATED = ".outdated.json"


def earlier_files(folder: Path) -> list[str]:
    """The files that the folder's ``run.json`` lists as results, and so a job could make again."""
    record = _record(folder)
    if record is None:
        return []
    # Version 0.1.0 gave the demo's inputs a record of their own, which names no command.
    names = ["frames.jsonl", *record["files"]] if "command" in record else []
    names = [name for name in names if "/" in name or not name.endswith(RECORDING_ENDS)]
    inputs = _record(folder / "inputs") if record.get("command") == "demo" else None
    if inputs and "command" not in inputs:
        names += [f"inputs/{name}" for name in inputs["files"]]
    return _within(folder, ["run.json", *names])


def replace_result(folder: Path, outdated: Iterable[str]) -> None:
    """Remove the ``outdated`` files, and put the staged ones in their place."""
    (folder / STAGING / _OUTDATED).write_text(json.dumps(list(outdated)), encoding="utf-8")
    (folder / STAGING).rename(folder / _DECIDED)
    settle(folder)


def settle(folder: Path) -> None:
    """Complete a replacement that was decided on, and clear away what was never finished."""
    decided = folder / _DECIDED
    if (decided / _OUTDATED).exists():
        for name in _within(folder, read_json(decided / _OUTDATED)):
            (folder / name).unlink()
        (decided / _OUTDATED).unlink()
    if decided.exists():
        # The record is the first to go and the last to come: no mixture passes for a result.
        for file in sorted(files_in(decided, deep=True), key=lambda f: f.name == "run.json"):
            target = folder / file.relative_to(decided)
            target.parent.mkdir(exist_ok=True)
            file.replace(target)
    for hidden in (decided, folder / STAGING):
        if hidden.exists():
            shutil.rmtree(hidden)
    for partial in folder.glob(f"{PARTIAL}*"):
        partial.unlink()


def _record(folder: Path) -> dict[str, Any] | None:
    with suppress(InputError, KeyError, TypeError):
        record = read_json(folder / "run.json")
        return record | {"files": [str(name) for name in record["files"]]}
    return None


def _within(folder: Path, names: Iterable[str]) -> list[str]:
    """Those that are files in the folder. A record can be edited to name any path."""
    root = folder.resolve()
    return [
        name
        for name in dict.fromkeys(names)
        if (folder / name).is_file() and (folder / name).parent.resolve().is_relative_to(root)
    ]
