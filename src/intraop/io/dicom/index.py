"""Sorts DICOM files, as a PACS exports them, into runs, volumes and segmentations."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io import limits
from intraop.io.dicom.file import DicomFile, reading_dicom
from intraop.io.sources import Format, choose, files_in, format_of

Content = Literal["run", "volume", "segmentation"]
Slice = tuple[DicomFile, int]

_NO_IMAGES = ("SR", "PR", "KO", "REG", "RTPLAN", "RTRECORD", "DOC", "ECG", "HD")
_PHASE_ATTRIBUTES = (
    ("TemporalPositionIndex", "FrameContentSequence"),
    ("TemporalPositionIdentifier", ""),
    ("AcquisitionNumber", ""),
    ("EchoNumbers", ""),
    ("ImageType", ""),
)


@dataclass(frozen=True, eq=False)
class Series:
    """Frames that belong together. ``key`` is what ``series`` takes."""

    key: str
    content: Content
    slices: list[Slice]
    uid: str
    description: str

    @property
    def first(self) -> DicomFile:
        return self.slices[0][0]

    def check(self) -> None:
        for file, _ in self.slices:
            file.check()

    def __str__(self) -> str:
        first, unit = self.first, "slices" if self.content == "volume" else "frames"
        text = f"{first.modality}, {len(self.slices)} {unit} of {first.size[0]}×{first.size[1]}"
        text = "RT Structure Set" if first.modality == "RTSTRUCT" else text
        return f"{text}, {self.description}" if self.description else text


def index_dicom(path: Path) -> tuple[list[Series], dict[Path, InputError]]:
    """The series in a file or anywhere under a folder, and why any file is unreadable."""
    groups: dict[object, list[Slice]] = defaultdict(list)
    errors, instances = {}, set()
    for each in files_in(path, deep=True) if path.is_dir() else [path]:
        try:
            if format_of(each) is not Format.DICOM:
                continue
            file = DicomFile(each)
            if not file.has_pixels and (file.modality in _NO_IMAGES or _is_directory(file)):
                if each == path:
                    what = file.modality or "DICOMDIR: give its folder"
                    raise InputError(f"{path} holds no images (it is a {what}).")
                continue
            limits.check_frames(each, 1, 1, file.frames)
            with reading_dicom(each):
                if 0 in file.size or "SeriesInstanceUID" not in file.header:
                    file.check()  # What is cut short so early belongs to no series.
                # An export may hold a slice twice; a careless anonymiser gives all files one UID.
                identity = [file.header.get(key) for key in ("SOPInstanceUID", "InstanceNumber")]
                instance = str((identity, each.stat().st_size, position(file, 0)))
                if None in identity or instance not in instances or _content(file) != "volume":
                    instances.add(instance)
                    for frame in range(file.frames):
                        groups[_group(file, frame)].append((file, frame))
        except InputError as error:
            errors[each] = error
    parts = []
    for slices in groups.values():
        with reading_dicom(slices[0][0].path):
            slices.sort(key=lambda each: int(each[0].header.get("InstanceNumber") or 0))
            if _content(slices[0][0]) == "volume":
                parts += [phase for scan in _scans(slices) for phase in _phases(scan)]
            else:
                parts.append(slices)
    return _named(parts), errors


def find_series(path: Path, content: Content, wanted: str | None) -> tuple[Series, list[str]]:
    """The one series that is meant, by key or UID, and a note on any unreadable files."""
    found, errors = index_dicom(path)
    fitting = {series.key: series for series in found if series.content == content}
    if content == "volume":  # Not scouts.
        fitting = {key: s for key, s in fitting.items() if len(s.slices) > 2} or fitting
    if not fitting:
        if errors:
            raise next(iter(errors.values()))
        held = "; ".join(f"a {series.content} ({series})" for series in found[:5])
        raise InputError(f"{path} holds no {content}" + (f", but {held}." if held else "."))
    if content == "segmentation" and len(fitting) > 1:
        listing = "".join(f"\n  {series.first.path}: {series}" for series in fitting.values())
        raise InputError(
            f"{path} holds {len(fitting)} segmentations. Give the file of one:{listing}"
        )
    by_uid = [key for key, series in fitting.items() if series.uid == wanted]
    options = {key: str(series) for key, series in fitting.items()}
    plural = "series or phases" if content == "volume" else "runs"
    series = fitting[choose(path, options, by_uid[0] if len(by_uid) == 1 else wanted, plural)]
    series.check()
    return series, [f"{len(errors)} DICOM files in the folder cannot be read."] if errors else []


def position(file: DicomFile, frame: int) -> Array | None:
    """The centre of the frame's first pixel, in LPS."""
    value = file.value("ImagePositionPatient", "PlanePositionSequence", frame)
    return None if value is None else np.array(value, dtype=float)


def orientation(file: DicomFile, frame: int) -> Array:
    """The directions of a row and of a column, shape (2, 3); zeros if the file states none."""
    value = file.value("ImageOrientationPatient", "PlaneOrientationSequence", frame)
    return np.array([0] * 6 if value is None else value, dtype=float).reshape(2, 3)


def _is_directory(file: DicomFile) -> bool:
    return "DirectoryRecordSequence" in file.header or file.path.name.upper() == "DICOMDIR"


def _content(file: DicomFile) -> Content:
    if file.modality in ("SEG", "RTSTRUCT"):
        return "segmentation"
    placed = file.modality in ("CT", "MR", "PT") or position(file, 0) is not None
    return "volume" if placed and file.modality not in ("XA", "RF", "US") else "run"


def _group(file: DicomFile, frame: int) -> object:
    content, series = _content(file), str(file.header.get("SeriesInstanceUID"))
    if content == "volume":
        return series, file.size, tuple(orientation(file, frame).round(2).ravel() + 0.0)
    if content == "run" and file.frames == 1 and not file.is_video:
        return series, file.size, file.syntax, file.path.parent
    return file.path


def _scans(slices: list[Slice]) -> list[list[Slice]]:
    """Split folders that number their slices alike: an anonymiser gave their scans one UID."""
    folders: dict[Path, list[Slice]] = defaultdict(list)
    for each in slices:
        folders[each[0].path.parent].append(each)
    numbers = [{file.header.get("InstanceNumber") for file, _ in part} for part in folders.values()]
    alike = len(set().union(*numbers)) < sum(map(len, numbers))
    return list(folders.values()) if alike and min(map(len, numbers)) > 2 else [slices]


def _phases(slices: list[Slice]) -> list[list[Slice]]:
    """Split a series that passes the same places more than once."""

    @cache
    def place(each: Slice) -> str:
        found = position(*each)
        return str(found if found is None else found.round(2) + 0.0)

    def repeats(part: list[Slice]) -> bool:
        return len(set(map(place, part))) < len(part)

    if not repeats(slices) or position(*slices[0]) is None:
        return [slices]
    for keyword, group in _PHASE_ATTRIBUTES:
        parts: dict[object, list[Slice]] = defaultdict(list)
        for file, frame in slices:
            parts[str(file.value(keyword, group, frame))].append((file, frame))
        if all(len(part) > 1 and not repeats(part) for part in parts.values()):
            break
    else:
        visits: Counter[str] = Counter()
        parts = defaultdict(list)
        for each in slices:
            visits[place(each)] += 1
            parts[visits[place(each)]].append(each)
        keyword = ""
    # Blocks of one scan share a slice or a few where they meet; phases share many.
    places = len(set(map(place, slices)))
    shortest = min(map(len, parts.values())) if keyword else places // 2
    shared = (len(slices) - places) / (len(parts) - 1)
    return [slices] if shared <= max(1, shortest / 10) and places > 3 else list(parts.values())


def _named(parts: list[list[Slice]]) -> list[Series]:
    """Key each by its series number, with a count where several share one: 3, 4.1, 4.2."""
    numbered: dict[int, list[Series]] = defaultdict(list)
    for part in parts:
        first = part[0][0]
        with reading_dicom(first.path):
            texts = [
                str(first.header.get(f"Series{k}") or "") for k in ("InstanceUID", "Description")
            ]
            number = int(first.header.get("SeriesNumber") or 0)
            numbered[number].append(Series(str(number), _content(first), part, *texts))
    return [
        replace(series, key=f"{number}.{count}") if len(same) > 1 else series
        for number, same in sorted(numbered.items())
        for count, series in enumerate(same, 1)
    ]
