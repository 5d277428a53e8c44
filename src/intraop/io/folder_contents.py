"""Finds what a folder holds, however deep: the unit that one command would be given."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from intraop.errors import InputError
from intraop.io.images.pictures import measure_picture
from intraop.io.metaimage_nrrd import read_header
from intraop.io.sources import Format, files_in, format_of, natural_order, read_json, stem_of

if TYPE_CHECKING:
    from intraop.io.dicom.index import Series


@dataclass(frozen=True)
class Item:
    """A file, a folder of pictures, or a DICOM series, which ``path`` and ``series`` select."""

    path: Path
    format: Format
    series: str | None = None
    dicom: "Series | None" = None

    def name_in(self, root: Path) -> str:
        """A name from its place under ``root``, with ``/`` between folders."""
        folders = self.path.parent.relative_to(root).parts if self.path != root else ()
        last = self.path.resolve().name if self.path.is_dir() else stem_of(self.path)
        series = f"-series{self.dicom.key}" if self.dicom and self.series else ""
        return "/".join([*folders, last + series])

    @property
    def is_run(self) -> bool:
        """A damaged file that may have been one counts, so that its error is seen."""
        if self.format is Format.METAIMAGE_NRRD:
            try:
                return read_header(self.path).is_recording
            except InputError:
                return True
        if self.format is Format.DICOM:
            return self.dicom is None or self.dicom.content == "run"
        return self.format in (Format.PICTURE, Format.VIDEO)


def find_runs(path: Path) -> list[Item]:
    """The runs at ``path``, without the videos and pictures of any results that are kept there."""
    items = list_contents(path)
    results = {item.path.parent for item in items if _is_run_record(item.path)} - {path}
    return [i for i in items if results.isdisjoint([i.path, *i.path.parents]) and i.is_run]


def list_contents(path: Path) -> list[Item]:
    """Everything in a known format at ``path``."""
    folder = format_of(path) is Format.FOLDER
    formats = (
        {f: _format(f) for f in files_in(path, deep=True)} if folder else {path: _format(path)}
    )
    items = _dicom(path) if Format.DICOM in formats.values() else []
    pictures = defaultdict(list)
    for file, found in formats.items():
        if found is Format.PICTURE:
            pictures[file.parent].append(file)
        elif found is not Format.DICOM and (file == path or not _is_stray(file, found)):
            items.append(Item(file, found))
    for parent, files in pictures.items():
        stacks = [file for file in files if _is_stack(file)]
        alone = files if len(files) == 1 or stacks else [parent]
        items += [Item(each, Format.PICTURE) for each in alone]
    return sorted(items, key=lambda item: [natural_order(part) for part in item.path.parts])


def _format(path: Path) -> Format:
    try:
        return format_of(path)
    except InputError:  # It cannot be opened; as a run it will say so.
        return Format.VIDEO


def _is_run_record(path: Path) -> bool:
    try:
        return path.name == "run.json" and "finished" in read_json(path)
    except (InputError, TypeError):
        return False


def _is_stray(path: Path, found: Format) -> bool:
    texts = (".txt", ".md", ".htm", ".html", ".ini", ".inf")
    return found in (Format.UNKNOWN, Format.ARCHIVE) or (
        found is not Format.ITK_TRANSFORM and path.suffix.lower() in texts
    )


def _is_stack(path: Path) -> bool:
    try:
        return path.suffix.lower() in (".tif", ".tiff") and measure_picture(path)[1] > 1
    except InputError:
        return False


def _dicom(path: Path) -> list[Item]:
    from intraop.io.dicom.index import index_dicom

    found, errors = index_dicom(path)
    items = [Item(file, Format.DICOM) for file in errors]
    # How many series each file and folder holds, and how many share each UID.
    held = Counter(place for s in found for place in (s.first.path, *s.first.path.parents))
    uids = Counter(series.uid for series in found)
    for series in found:
        home = Path(os.path.commonpath(list({file.path for file, _ in series.slices})) or ".")
        if held[home] == 1:
            items.append(Item(home, Format.DICOM, None, series))
        elif series.content == "run" and uids[series.uid] == 1:
            items.append(Item(home, Format.DICOM, series.uid, series))
        else:  # A key holds only for the folder that was indexed.
            items.append(Item(path, Format.DICOM, series.key, series))
    return items
