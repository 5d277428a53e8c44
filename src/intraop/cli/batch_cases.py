"""The cases of a study, from a folder or a CSV, each as a job of the track command."""

import re
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from intraop.cli.batch import BatchJob, WireBatchJob
from intraop.cli.options import LiverTrackJob, WireTrackJob
from intraop.cli.progress import Progress
from intraop.errors import InputError
from intraop.io.folder_contents import Item, find_runs
from intraop.io.sources import Format, format_of, stem_of
from intraop.io.tables import Row, read_table

TrackJob = WireTrackJob | LiverTrackJob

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
    """``job`` is an error if the case cannot be put together. ``named``: by the user."""

    name: str
    job: TrackJob | InputError
    named: bool = False


def find_cases(batch: BatchJob, progress: Progress) -> list[Case]:
    kind: type[TrackJob] = WireTrackJob if isinstance(batch, WireBatchJob) else LiverTrackJob
    shared = {f.name: getattr(batch, f.name) for f in fields(kind) if hasattr(batch, f.name)}
    found = format_of(batch.cases)
    if found is Format.FOLDER:
        listed = _in_folder(batch.cases, kind)
    elif found is Format.TABLE:
        listed = _in_table(batch.cases, kind, progress)
    else:
        raise InputError(f"{batch.cases} is {found}; a batch takes a folder or a CSV of cases.")
    if not listed:
        raise InputError(f"{batch.cases} holds no runs. 'intraop inspect' tells what it holds.")
    cases, taken = [], {name.casefold() for name in STUDY_FILES}
    for wanted, named, options in listed:
        name = _folder_name(wanted, taken)
        if isinstance(options, InputError):
            cases.append(Case(name, options, named))
            continue
        # Workers do not start in this folder.
        options = {
            key: value.absolute() if isinstance(value, Path) else value
            for key, value in (shared | options | {"out": batch.out / name}).items()
        }
        absent = [f.name for f in fields(kind) if f.default is MISSING and f.name not in options]
        problem = InputError(f"It has no {' or '.join(absent)} file.")
        cases.append(Case(name, problem if absent else kind(**options), named))
    return cases


Listed = list[tuple[str, bool, dict[str, Any] | InputError]]


def _in_folder(folder: Path, kind: type[TrackJob]) -> Listed:
    runs = find_runs(folder)
    if kind is LiverTrackJob:
        runs = [item for item in runs if not _role(item.path) and item.format is not Format.DICOM]
    listed: Listed = []
    for item in runs:
        try:
            options = _wire_files(item) if kind is WireTrackJob else _liver_files(item)
            listed.append((item.name_in(folder), False, options))
        except InputError as error:
            listed.append((item.name_in(folder), False, error))
    return listed


def _wire_files(item: Item) -> dict[str, Any]:
    """A start counts only if its name says so: other curves beside a run may be its truth."""
    start = f"{item.path.name if item.path.is_dir() else stem_of(item.path)}.init."
    inits = [path for path in item.path.parent.iterdir() if path.name.startswith(start)]
    return {"run": item.path, "series": item.series, "init": _only(inits, "init")}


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


def _in_table(path: Path, kind: type[TrackJob], progress: Progress) -> Listed:
    main = "run" if kind is WireTrackJob else "recording"
    table = read_table(path, lambda columns: main in columns, f"cases, with a column '{main}'")
    hints = get_type_hints(kind)
    columns = {n.replace("_", ""): n for n in hints if n not in ("out", "overwrite")}
    if unused := [name for name in table.columns if name and name not in ["name", *columns]]:
        progress.note(f"These columns of {path} are not options, and not used: {', '.join(unused)}")
    listed: Listed = []
    for row in table.rows:
        name = row.text("name") or (row.text(main) and stem_of(row.file(main)))
        options: dict[str, Any] | InputError
        try:
            options = {
                option: _value(row, column, hints[option])
                for column, option in columns.items()
                if row.text(column)
            }
        except InputError as error:
            options = error
        listed.append((name or f"line {row.line}", bool(row.text("name")), options))
    return listed


def _value(row: Row, column: str, hint: Any) -> Any:
    """A cell as the type of its option."""
    text = row.text(column)
    if get_origin(hint) is Literal:
        if text.lower() not in get_args(hint):
            raise row.refusal(column, f"not {' or '.join(get_args(hint))}")
        return text.lower()
    kind = next((each for each in get_args(hint) if each is not NoneType), hint)
    if kind is Path:
        return row.file(column)
    if kind is bool:
        if text.lower() not in _YES + _NO:
            raise row.refusal(column, "not yes or no")
        return text.lower() in _YES
    if kind in (int, float):
        return row.whole(column) if kind is int else row.number(column)
    if get_origin(kind) is tuple:
        if len(parts := re.sub(r",\s+", ",", text).split()) != 2:
            raise row.refusal(column, "not two points as in 180,82 405,330")
        return tuple(parts)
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
