"""The structures in a mask file or folder, each with its name."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Volume
from intraop.io.metaimage_nrrd import read_raster
from intraop.io.sources import Format, files_in, format_of, reading, stem_of
from intraop.io.volumes.files import read_layers, read_volume

_MOST_LABELS = 200


class NotAMaskError(InputError):
    """A sound volume, but of grey values."""


@dataclass(frozen=True, eq=False)
class Segment:
    """Segments that share a ``label_map`` cannot overlap, so each cuts holes in the others."""

    name: str
    value: int | None
    load: Callable[[], Volume]
    label_map: object = None
    frame_of_reference: str | None = None

    def __str__(self) -> str:
        return self.name or f"label {self.value}"


def list_segments(path: Path) -> list[Segment]:
    found = format_of(path)
    if found is Format.FOLDER:
        files = [f for f in files_in(path) if format_of(f) in (Format.NIFTI, Format.RASTER)]
        if files:
            return [Segment(stem_of(file), None, partial(_whole, file)) for file in files]
    if found in (Format.FOLDER, Format.DICOM):
        from intraop.io.dicom.index import find_series
        from intraop.io.dicom.volume import dicom_segments

        return dicom_segments(find_series(path, "segmentation", None)[0])
    names = {}
    if found is Format.RASTER and (segments := _slicer_segments(path)):
        return segments
    if found is Format.NIFTI:
        from intraop.io.volumes.nifti import nifti_label_names

        names = nifti_label_names(path)
    volume = read_volume(path)
    return [
        _label(volume, name, value) for value, name in names.items() if value
    ] or _unnamed_segments(path, volume)


def _label(volume: Volume, name: str, value: int) -> Segment:
    return Segment(name, value, lambda: volume.with_array(volume.array == value), volume)


def _whole(path: Path) -> Volume:
    """A folder's file holds one structure."""
    volume = read_volume(path)
    segments = _unnamed_segments(path, volume)
    if len(segments) > 1:
        raise InputError(f"{path} holds {len(segments)} labels. Give this file, and choose one.")
    return segments[0].load() if segments else volume.with_array(volume.array > 0)


def _slicer_segments(path: Path) -> list[Segment]:
    raster = read_raster(path)
    fields = raster.fields
    prefixes = [found[1] for key in fields if (found := re.fullmatch(r"(segment\d+_)name", key))]
    layers = read_layers(raster) if prefixes else []
    with reading(path, "a Slicer segmentation"):
        return [
            # Before Slicer 4.11 each segment had a layer to itself, and stated neither number.
            _label(
                layers[int(fields.get(f"{prefix}layer", place if len(layers) > 1 else 0))],
                fields[f"{prefix}name"],
                int(fields.get(f"{prefix}labelvalue", 1)),
            )
            for place, prefix in enumerate(prefixes)
        ]


def _unnamed_segments(path: Path, volume: Volume) -> list[Segment]:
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
