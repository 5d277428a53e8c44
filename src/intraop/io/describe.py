"""Says what a file holds and what is wrong with it, by reading it as the commands would."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry import Array, Volume
from intraop.geometry.transforms import rigid_parameters
from intraop.io.annotations.curves import read_wire_labels
from intraop.io.annotations.cvat import read_cvat
from intraop.io.annotations.markups import is_markups, read_markups
from intraop.io.folder_contents import Item, list_contents
from intraop.io.open_run import read
from intraop.io.plus.calibration import read_calibration
from intraop.io.results.estimates import read_estimates
from intraop.io.results.transforms import read_transform
from intraop.io.run import Run, pixel_size_mm
from intraop.io.segment import Segment
from intraop.io.sources import Format, PathLike, read_json, read_xml
from intraop.io.tables import read_sheet
from intraop.io.volumes.files import read_volume
from intraop.io.volumes.names import segment_role
from intraop.io.volumes.segments import NotAMaskError, list_segments


@dataclass
class Description:
    """``error`` says why the file cannot serve at all; ``notes`` what is missing or suspect."""

    path: Path
    kind: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    error: str | None = None


def describe(path: PathLike, calibration: PathLike | None = None) -> Iterator[Description]:
    """A description of a file, or of each series, run and file in a folder."""
    if calibration is not None:
        read_calibration(calibration)
    items = list_contents(Path(path))
    if not items:
        raise InputError(f"{path} holds no files that intraop reads.")
    for item in items:
        description = Description(item.path, re.split(r",| \(", item.format)[0].partition(" ")[2])
        try:
            _describe(description, item, calibration)
        except InputError as error:
            description.error = str(error)
        yield description


def _describe(into: Description, item: Item, calibration: PathLike | None) -> None:
    if item.dicom is not None:
        into.facts["series"] = f"{item.dicom.key}: {item.dicom}"
    if item.is_run:
        _run(into, read(item.path, calibration=calibration, series=item.series))
    elif item.dicom is not None and item.dicom.content == "volume":
        from intraop.io.dicom.volume import series_grid

        into.kind = f"DICOM {item.dicom.first.modality} volume"
        item.dicom.check()
        grid, places = series_grid(item.path, item.dicom)
        _grid(into, (*item.dicom.first.size, round(places.max()) + 1), grid)
        if (places % 1).any() or len(places) <= places.max():
            into.notes.append("Its slices lie at uneven steps, so it is resampled at the finest.")
    elif item.format in (Format.DICOM, Format.NIFTI, Format.METAIMAGE_NRRD, Format.SURFACE):
        try:
            _mask(into, list_segments(item.path))
        except NotAMaskError:
            _volume(into, read_volume(item.path))
    elif item.format in (Format.UNKNOWN, Format.SCENE, Format.ARCHIVE):
        into.kind = "file" if item.format is Format.UNKNOWN else into.kind
        raise InputError(f"{item.path} is {item.format}.")
    else:
        _document(into, item.path, item.format)


def _run(into: Description, run: Run) -> None:
    into.kind, facts = run.kind, into.facts
    facts["frames"] = f"{len(run)} of {run.size[0]}×{run.size[1]}"
    facts["frame rate"] = f"{run.fps:.4g} fps" if run.fps else "unknown (`fps` gives one)"
    facts["pixel size"] = "unknown, so lengths stay in pixels (`spacing_mm` gives one)"
    if run.spacing_mm:
        facts["pixel size"] = f"{_by(run.spacing_mm)} mm, from {run.spacing_source}"
    into.notes += run.notes
    for link, matrices in run.transforms.items():
        facts["To".join(link)] = f"valid in {np.isfinite(matrices).all(axis=(1, 2)).sum()} frames"
    if run.valid is not None:
        facts["chain"] = str(run.chain)
        facts["poses"] = f"{run.valid.sum()} valid, {(~run.valid).sum()} invalid"
    elif run.transforms or run.kind == "PLUS sequence" or ".csv" in run.tracking.fault:
        facts["pixel size"] = facts["pixel size"] if run.spacing_mm else "unknown"
        into.notes.append(f"It cannot serve for liver tracking: {run.tracking.fault}.")
    if run.times_s is not None and len(run) > 2:
        steps = np.diff(run.times_s)
        if steps.max() > 5 * np.median(steps):
            into.notes.append(
                f"There is a gap of {steps.max():.2g} s after frame {steps.argmax()}."
            )
    first, last = run[0], run[-1]
    facts["grey values"] = f"{first.image.dtype}, {first.image.min():g} to {first.image.max():g}"
    if first.field is not None:
        facts["visible field"] = f"{first.field.mean():.0%} of the image, inside its shutters"
    into.notes += [
        f"Frame {frame.index} is blank."
        for frame in {first.index: first, last.index: last}.values()
        if frame.image.min() == frame.image.max()
    ]


def _grid(into: Description, sizes: tuple[int, ...], world_from_voxel: Array) -> None:
    spacing = np.linalg.norm(world_from_voxel[:3, :3], axis=0)
    axes = world_from_voxel[:3, :3] / spacing
    toward = ["RAILPS"[a + 3 * (axis[a] > 0)] for axis in axes.T for a in [np.abs(axis).argmax()]]
    into.facts["voxels"] = f"{_by(sizes)} of {_by(spacing)} mm, axes toward {''.join(toward)}"
    skew = np.degrees(np.arcsin(np.abs(axes.T @ axes - np.eye(3)).max().clip(0, 1)))
    if skew > 0.01:
        into.notes.append(f"The grid is sheared by {skew:.2g}°, as by gantry tilt; that is kept.")


def _volume(into: Description, volume: Volume) -> None:
    into.kind = "volume"
    _grid(into, volume.array.shape[::-1], volume.world_from_voxel)
    into.facts["values"] = f"{np.nanmin(volume.array):g} to {np.nanmax(volume.array):g}"


def _mask(into: Description, segments: list[Segment]) -> None:
    into.kind = "mask"
    if not segments:
        into.notes.append("The mask is empty.")
    for place, segment in enumerate(segments):
        mask = segment.load()
        if place == 0:
            _grid(into, mask.array.shape[::-1], mask.world_from_voxel)
        millilitres = np.count_nonzero(mask.array) * abs(np.linalg.det(mask.world_from_voxel)) / 1e3
        role = segment_role(segment)
        size = f"{millilitres:.4g} ml" if millilitres else "empty"
        name = f"{segment.name}: " if segment.name else ""
        key = "segment" if segment.value is None else f"segment {place + 1}"
        label = "" if segment.value is None else f", label {segment.value}"
        into.facts[key] = name + size + label + (f", taken as {role}" if role else "")


def _document(into: Description, path: Path, found: Format) -> None:
    if found is Format.TABLE:
        sheet = read_sheet(path, lambda cells: sum(map(bool, cells)) > 1, "a table")
        into.facts["columns"], into.facts["rows"] = ", ".join(sheet.titles), str(len(sheet.body))
    elif found is Format.XML and read_xml(path).tag == "annotations":
        into.kind = "CVAT annotations"
        for tag in ("polyline", "polygon"):
            if shapes := read_cvat(path, tag, None, None):
                labels = ", ".join(sorted({shape.label for shape in shapes}))
                into.facts[f"{tag}s"] = f"{labels}; on {_frames({s.frame for s in shapes})}"
    elif found is Format.XML:
        links = read_calibration(path)
        into.kind = "PLUS configuration"
        for link, matrix in links.items():
            scale = f"{_by(pixel_size_mm(matrix))} mm a pixel" if link[0] == "Image" else "fixed"
            into.facts["To".join(link)] = scale
        if not any("Image" in link for link in links):
            into.notes.append("It holds no calibration of the image (ImageToProbe).")
    elif found is Format.JSON and is_markups(path):
        into.kind = "Slicer markups"
        markups = read_markups(path)
        for kind in dict.fromkeys(markup.type for markup in markups):
            same = [markup for markup in markups if markup.type == kind]
            into.facts[kind] = f"{len(same)}, with {sum(len(m.points_mm) for m in same)} points"
    elif path.suffix.lower() == ".jsonl":
        _lines(into, path)
    elif found is Format.ITK_TRANSFORM or "ct_from_reference" in _keys(path):
        turn, shift = rigid_parameters(read_transform(path))
        into.kind = "registration"
        into.facts["rotation"] = f"{np.degrees(np.linalg.norm(turn)):.4g}°"
        into.facts["reference origin in the CT"] = ", ".join(f"{mm:.1f}" for mm in shift) + " mm"
    elif "points" in _keys(path):
        into.kind, into.facts["curves"] = (
            "wire curves",
            f"on {_frames(set(read_wire_labels(path)))}",
        )


def _lines(into: Description, path: Path) -> None:
    statuses = {estimate.frame: estimate.status for estimate in read_estimates(path)}
    into.kind = "results or labels, a line a frame"
    for status in sorted(set(statuses.values())):
        into.facts[status] = _frames({frame for frame, s in statuses.items() if s == status})


def _keys(path: Path) -> list[str]:
    document = read_json(path)
    return list(document) if isinstance(document, dict) else []


def _frames(frames: set[int]) -> str:
    if len(frames) > 8:
        return f"{len(frames)} frames from {min(frames)} to {max(frames)}"
    return f"frame{'s' * (len(frames) > 1)} {', '.join(map(str, sorted(frames)))}"


def _by(numbers: ArrayLike) -> str:
    return "×".join(f"{number:.4g}" for number in np.ravel(numbers))
