"""A lab's training data: which labels belong to which images, and to which patient."""

import re
from dataclasses import dataclass
from pathlib import Path

from intraop.errors import InputError
from intraop.io.folder_contents import Item, find_runs
from intraop.io.sources import Format, files_in, format_of, stem_of
from intraop.io.tables import read_table

_LABEL_FOLDER = re.compile(r"(.+[_.-])?(labels|masks)", re.IGNORECASE)
_LABEL_FILE = re.compile(r".*\.(jsonl|mrk\.json|xml|csv|seg\.nrrd)", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """A run or a folder of pictures, and the files or folders that label it, if any."""

    patient: str
    images: Path
    labels: tuple[Path, ...]
    series: str | None = None


def find_entries(path: Path) -> list[Entry]:
    """From a folder with a sub-folder for each patient, or a CSV of patient, images and labels."""
    found = format_of(path)
    if found is Format.TABLE:
        return _in_table(path)
    if found is not Format.FOLDER:
        raise InputError(f"{path} is {found}; training data is a folder or a CSV.")
    runs = [
        item
        for item in find_runs(path)
        if not any(map(_LABEL_FOLDER.fullmatch, item.path.relative_to(path).parts))
    ]
    if not runs:
        raise InputError(f"{path} holds no images. 'intraop inspect' tells what it holds.")
    return [Entry(_patient(i, path), i.path, _labels(i, runs, path), i.series) for i in runs]


def patient_key(name: str) -> str:
    """Spreadsheets make 7 of 007, and people vary in case; neither makes another patient."""
    return name.strip().casefold().lstrip("0") or "0"


def _patient(item: Item, root: Path) -> str:
    """The folder just under the root. All that lies in the root itself is one patient's."""
    folders = (item.path if item.path.is_dir() else item.path.parent).relative_to(root).parts
    return folders[0] if folders and folders[0].lower() != "images" else root.resolve().name


def _labels(item: Item, runs: list[Item], root: Path) -> tuple[Path, ...]:
    """Those named after the run or inside its folder; else, for a folder's only run, any there."""

    def is_label(path: Path) -> bool:
        pattern = _LABEL_FOLDER if path.is_dir() else _LABEL_FILE
        other = re.search(r"pose|config|calibration|plusdeviceset|\.init\.", path.name.lower())
        return bool(pattern.fullmatch(path.name)) and not other and not path.name.startswith(".")

    def stem(path: Path) -> str:
        return (path.name if path.is_dir() else stem_of(path)).casefold()

    def owner(path: Path) -> str:
        return re.sub(r"[_.-](labels|masks|frame[ _-]*\d+)$", "", stem(path))

    folder = item.path.parent
    beside = [] if item.path == root else sorted(filter(is_label, folder.iterdir()))
    inside = sorted(filter(is_label, item.path.iterdir())) if item.path.is_dir() else []
    named = [path for path in beside if stem(item.path) in (stem(path), owner(path))]
    alone = sum(run.path.parent == folder for run in runs) == 1
    return tuple([*named, *inside] or (beside if alone else []))


def _in_table(path: Path) -> list[Entry]:
    needed = {"patient", "images", "labels"}
    table = read_table(path, lambda columns: needed <= set(columns), "patient, images and labels")
    entries = []
    for row in table.rows:
        if not (row.text("patient") and row.text("images")):
            raise row.error("the patient or the images are not given")
        labels = (row.file("labels"),) if row.text("labels") else ()
        patient = patient_key(row.text("patient"))
        entries.append(Entry(patient, row.file("images"), labels, row.text("series") or None))
    return entries


def label_pictures(path: Path, stems: list[str]) -> dict[int, Path]:
    """The label pictures at ``path`` by frame: each has its image's name, or its frame's number."""
    files = (
        [f for f in files_in(path) if format_of(f) is Format.PICTURE] if path.is_dir() else [path]
    )
    if not path.is_dir() and len(stems) == 1:
        return {0: path}
    frames = {stem.casefold(): index for index, stem in enumerate(stems)}
    numbered = stems[0] == "frame_0000"
    found = {}
    for file in files:
        name = file.stem.casefold()
        name = name if name in frames else re.sub(r"[_.-](label|mask|seg)s?$", "", name)
        if numbered and (number := re.fullmatch(r"(?:frame[ _-]*)?(\d+)", name)):
            name = f"frame_{int(number[1]):04d}"
        if name not in frames:
            raise InputError(f"{file} is the label of no image: none has its name.")
        found[frames[name]] = file
    return found
