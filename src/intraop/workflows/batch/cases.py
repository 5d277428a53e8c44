"""The cases of a study, from a folder or a CSV, each as the arguments of its track job."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from intraop.errors import InputError
from intraop.io.folder_contents import Item, find_runs
from intraop.io.sources import Format, format_of, stem_of
from intraop.io.tables import Row, read_table
from intraop.workflows.arguments import file_arguments
from intraop.workflows.job import NO_OPTIONS
from intraop.workflows.liver import track_liver
from intraop.workflows.progress import Progress
from intraop.workflows.result import Result
from intraop.workflows.wire import track_wire

Tracker = Literal["wire", "liver"]

TRACK: dict[Tracker, Callable[..., Result]] = {"wire": track_wire, "liver": track_liver}
STUDY_FILES = ("batch.json", "summary.csv", "index.html")
_COMPANIONS = {
    "ct": "ct",
    "liver": "liver",
    "vessels": "vessels|liver_vessels",
    "sweep": "sweep",
    "start": "start",
    "target": "target|tumou?r",
    "landmarks": "landmarks",
    "calibration": "calibration|config|plusdeviceset.*",
}
_YES, _NO = ("1", "true", "yes", "y", "x"), ("0", "false", "no", "n")


@dataclass(frozen=True)
class Case:
    """One run or recording.

    Attributes
    ----------
    arguments
        Every keyword of the track job, with absolute paths, since workers start elsewhere.
    problem
        Why it cannot be put together.
    private
        The user gave names, so that no path appears in any result.
    """

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None
    private: bool = False


def find_cases(
    tracker: Tracker, source: Path, out: Path, shared: Mapping[str, Any], progress: Progress
) -> list[Case]:
    """``shared`` holds the arguments for the cases that do not have their own."""
    found, private = format_of(source), False
    if found is Format.FOLDER:
        listed = _in_folder(source, tracker)
    elif found is Format.TABLE:
        listed, private = _in_table(source, tracker, progress)
    else:
        raise InputError(f"{source} is {found}; a batch takes a folder or a CSV of cases.")
    if not listed:
        raise InputError(f"{source} holds no runs. 'intraop inspect' tells what it holds.")
    defaults, paths = options_of(tracker), file_arguments(TRACK[tracker])
    cases, taken = [], {name.casefold() for name in STUDY_FILES}
    for wanted, own in listed:
        name = _folder_name(wanted, taken)
        if isinstance(own, InputError):
            cases.append(Case(name, problem=str(own), private=private))
            continue
        arguments = {
            key: Path(value).absolute() if key in paths and isinstance(value, str | Path) else value
            for key, value in (defaults | dict(shared) | own | {"out": out / name}).items()
        }
        absent = [key for key, value in arguments.items() if value is inspect.Parameter.empty]
        problem = f"It has no {' or '.join(absent)} file." if absent else None
        cases.append(Case(name, arguments, problem, private))
    return cases


def options_of(tracker: Tracker) -> dict[str, Any]:
    """The options of the track job, with their defaults. The first is the run or recording."""
    parameters = inspect.signature(TRACK[tracker]).parameters
    return {name: each.default for name, each in parameters.items() if name not in NO_OPTIONS}


Listed = list[tuple[str, dict[str, Any] | InputError]]


def _in_folder(folder: Path, tracker: Tracker) -> Listed:
    runs = find_runs(folder)
    if tracker == "liver":
        runs = [item for item in runs if not _role(item.path) and item.format is not Format.DICOM]
    listed: Listed = []
    for item in runs:
        try:
            options = _wire_files(item) if tracker == "wire" else _liver_files(item)
            listed.append((item.name_in(folder), options))
        except InputError as error:
            listed.append((item.name_in(folder), error))
    return listed


def _wire_files(item: Item) -> dict[str, Any]:
    """A start counts only if its name says so: other curves beside a run may be its truth."""
    start = f"{item.path.name if item.path.is_dir() else stem_of(item.path)}.init."
    inits = [path for path in item.path.parent.iterdir() if path.name.startswith(start)]
    own = {"run": item.path, "series": item.series, "init": _only(inits, "init")}
    return {name: value for name, value in own.items() if value is not None}


def _liver_files(item: Item) -> dict[str, Any]:
    beside = sorted(item.path.parent.iterdir())
    options = {"recording": item.path}
    for role in _COMPANIONS:
        if path := _only([path for path in beside if _role(path) == role], role):
            options[role] = path
    return options


def _role(path: Path) -> str | None:
    if path.suffix.lower() in (".raw", ".zraw"):
        return None
    stem = stem_of(path).casefold()
    return next((role for role, names in _COMPANIONS.items() if re.fullmatch(names, stem)), None)


def _only(paths: list[Path], role: str) -> Path | None:
    if len(paths) > 1:
        raise InputError(f"It has {len(paths)} {role} files. Keep one, or list the case in a CSV.")
    return paths[0] if paths else None


def _in_table(path: Path, tracker: Tracker, progress: Progress) -> tuple[Listed, bool]:
    """The cases, and whether the table names them."""
    main, *others = (name for name in options_of(tracker) if name not in ("out", "overwrite"))
    table = read_table(path, lambda columns: main in columns, f"cases, with a column '{main}'")
    columns = {name.replace("_", ""): name for name in (main, *others)}
    if unused := [name for name in table.columns if name and name not in ["name", *columns]]:
        progress.note(f"These columns of {path} are not options, and not used: {', '.join(unused)}")
    hints, paths = get_type_hints(TRACK[tracker]), file_arguments(TRACK[tracker])
    private = "name" in table.columns
    listed: Listed = []
    for row in table.rows:
        name = row.text("name") if private else row.text(main) and stem_of(row.file(main))
        options: dict[str, Any] | InputError
        try:
            options = {
                option: row.file(column) if option in paths else _value(row, column, hints[option])
                for column, option in columns.items()
                if row.text(column)
            }
        except InputError as error:
            options = error
        listed.append((name or f"line {row.line}", options))
    return listed, private


def _value(row: Row, column: str, hint: Any) -> Any:
    """A cell as the command line would give its option."""
    text = row.text(column)
    if get_origin(hint) is Literal:
        if text.lower() not in get_args(hint):
            raise row.refusal(column, f"not {' or '.join(get_args(hint))}")
        return text.lower()
    kinds = set(get_args(hint) or [hint]) - {type(None)}
    if kinds == {bool}:
        if text.lower() not in _YES + _NO:
            raise row.refusal(column, "not yes or no")
        return text.lower() in _YES
    if kinds in ({int}, {float}):
        return row.whole(column) if int in kinds else row.number(column)
    if column == "ends":
        return tuple(re.sub(r",\s+", ",", text).split())
    # One number with a decimal comma would pass for a pair.
    return str(row.number(column)) if column == "spacingmm" and row.decimal_comma else text


def _folder_name(wanted: str, taken: set[str]) -> str:
    """A name that every system allows, that stays in the study's folder and is not in use."""
    base = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", wanted)[-80:].strip(". ") or "case"
    if re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", base):
        base = f"_{base}"
    name, count = base, 1
    while name.casefold() in taken:
        count += 1
        name = f"{base}-{count}"
    taken.add(name.casefold())
    return name
