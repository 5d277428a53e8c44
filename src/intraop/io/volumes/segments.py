"""The structures in a mask file or folder, each with its name."""

import os
import re
from functools import partial
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Volume
from intraop.io.metaimage_nrrd import read_header
from intraop.io.segment import Segment
from intraop.io.sources import Format, files_in, format_of, reading, stem_of
from intraop.io.volumes.files import read_layers, read_volume
from intraop.io.volumes.surfaces import read_surface

_MOST_LABELS = 200


class NotAMaskError(InputError):
    """A sound volume, but of grey values."""


def list_segments(path: Path) -> list[Segment]:
    found = format_of(path)
    if found is Format.FOLDER and (segments := _in_folder(path)):
        return segments
    if found is Format.SURFACE:
        return [Segment("", None, partial(read_surface, path))]
    if found in (Format.FOLDER, Format.DICOM):
        from intraop.io.dicom.index import find_series
        from intraop.io.dicom.structure_set import structure_set_segments
        from intraop.io.dicom.volume import dicom_segments

        series = find_series(path, "segmentation", None)[0]
        contours = series.first.modality == "RTSTRUCT"
        return structure_set_segments(series.first) if contours else dicom_segments(series)
    names = {}
    if found is Format.METAIMAGE_NRRD and (segments := _slicer_segments(path)):
        return segments
    if found is Format.NIFTI:
        from intraop.io.volumes.nifti import nifti_label_names

        names = nifti_label_names(path)
    volume = read_volume(path)
    return [
        _label(volume, name, value) for value, name in names.items() if value
    ] or unnamed_segments(path, volume)


def _in_folder(folder: Path) -> list[Segment]:
    """A file a structure. What all the names begin with, such as ``HCC_007_``, is left off."""
    kinds = Format.NIFTI, Format.METAIMAGE_NRRD, Format.SURFACE
    files = [file for file in files_in(folder) if format_of(file) in kinds]
    stems = [stem_of(file) for file in files]
    shared = os.path.commonprefix(stems if len(stems) > 1 else [])  # noqa: RUF071
    case = re.match(r".*\d[ _.-]+", shared)
    return [
        Segment(stem[case.end() if case else 0 :], None, partial(_whole, file), alias=stem)
        for stem, file in zip(stems, files, strict=True)
    ]


def _label(volume: Volume, name: str, value: int, term: str = "") -> Segment:
    return Segment(name, value, lambda: volume.with_array(volume.array == value), volume, term)


def _whole(path: Path) -> Volume:
    """A folder's file holds one structure."""
    if format_of(path) is Format.SURFACE:
        return read_surface(path)
    volume = read_volume(path)
    segments = unnamed_segments(path, volume)
    if len(segments) > 1:
        raise InputError(f"{path} holds {len(segments)} labels. Give this file, and choose one.")
    return segments[0].load() if segments else volume.with_array(volume.array > 0)


def _slicer_segments(path: Path) -> list[Segment]:
    header = read_header(path)
    fields = header.fields
    prefixes = [found[1] for key in fields if (found := re.fullmatch(r"(segment\d+_)name", key))]
    layers = read_layers(header) if prefixes else []
    with reading(path, "a Slicer segmentation"):
        return [
            # Before Slicer 4.11 each segment had a layer to itself, and stated neither number.
            _label(
                layers[int(fields.get(f"{prefix}layer", place if len(layers) > 1 else 0))],
                fields[f"{prefix}name"],
                int(fields.get(f"{prefix}labelvalue", 1)),
                _slicer_term(fields.get(f"{prefix}tags", "")),
            )
            for place, prefix in enumerate(prefixes)
        ]


def _slicer_term(tags: str) -> str:
    """A terminology entry is its list's name, a category and a type, each scheme^code^meaning."""
    found = re.search(r"TerminologyEntry:[^~]*~[^~]*~[^~^]*\^([^~^]*)\^([^~|]*)", tags)
    return " ".join(found.groups()) if found else ""


def unnamed_segments(path: Path | str, volume: Volume) -> list[Segment]:
    found: set[float] = set()
    for plane in volume.array:
        values = plane[plane > 0]
        if values.size:
            one = values.min() == values.max()
            found.update(values[:1].tolist() if one else np.unique(values).tolist())
        if len(found) > _MOST_LABELS:
            break
    top = np.nanmax(volume.array) if len(found) > 1 else 0
    if len(found) == 1 or 0 < top <= 1.001:  # Binary, or a probability.
        half = max(found) / 2 if len(found) == 1 else 0.5
        return [Segment("", None, lambda: volume.with_array(volume.array > half))]
    if len(found) > _MOST_LABELS or any(value % 1 for value in found) or volume.array.min() < 0:
        raise NotAMaskError(f"{path} holds grey values, as an image does; it is not a mask.")
    return [_label(volume, "", int(value)) for value in sorted(found)]
