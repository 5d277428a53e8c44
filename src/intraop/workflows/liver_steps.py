"""The liver's steps on their own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from intraop import io
from intraop.geometry import Array, Device, Volume
from intraop.io.sources import PathLike
from intraop.liver import Label, Segmenter, compound
from intraop.liver import find_vessels as vessels_in
from intraop.report.pictures import spread
from intraop.report.redact import Redaction
from intraop.report.stills import MAX_SEGMENTED, segmented_figure, segmented_section
from intraop.workflows.arguments import CalibrationLike, RunLike, VolumeLike
from intraop.workflows.job import Job, paths_among
from intraop.workflows.progress import SILENT, Progress
from intraop.workflows.result import Result


@dataclass(repr=False, eq=False, kw_only=True)
class SegmentedResult(Result):
    """A `Result` with ``labels``: for each image, bytes ``[row, column]`` of the same size.

    0 is other, 1 liver, 2 vessel and 3 liver boundary.
    """

    labels: Sequence[Array]


class _Packed(Sequence[Array]):
    """Label images as runs of equal values, which take a hundredth of the memory."""

    def __init__(self) -> None:
        self._runs: list[tuple[Array, Array, tuple[int, ...]]] = []

    def append(self, labels: Array) -> None:
        flat = labels.ravel()
        starts = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]
        lengths = np.diff(starts, append=flat.size).astype(np.int32)
        self._runs.append((flat[starts], lengths, labels.shape))

    def __len__(self) -> int:
        return len(self._runs)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        values, lengths, shape = self._runs[index]
        return values.repeat(lengths).reshape(shape)


def segment_liver(
    images: RunLike,
    *,
    series: str | None = None,
    model: PathLike | None = None,
    device: Device = "cpu",
    out: PathLike | None = None,
    overwrite: bool = False,
    no_report: bool = False,
    keep_text: bool = False,
    progress: Progress = SILENT,
) -> SegmentedResult:
    """Label ultrasound images, as ``intraop liver segment`` does.

    Parameters
    ----------
    images
        A file or folder, a sequence of `Frame`, or images ``[row, column]`` of any sizes.

    Examples
    --------
    >>> frames = intraop.read("sweep.igs.mhd")[50:52]
    >>> intraop.segment_liver(frames, no_report=True).labels[0].shape
    (480, 640)
    """
    arguments = dict(locals())
    run = io.read(images, series=series)
    names = [f"{stem}.png" for stem in run.stems]
    with Job("liver segment", segment_liver, arguments, names) as job:
        segmenter = Segmenter(model, device)
        job.begin(run, [segmenter.network.path])
        shown = spread(len(run), MAX_SEGMENTED) if job.reporting else []
        counts, figures, packed = Counter(images=len(run)), [], _Packed()
        for frame in progress.steps(run, "Segmenting", len(run)):
            labels = segmenter.labels(frame.image)
            packed.append(labels)
            if job.folder:
                with job.folder.file(names[frame.index]) as path:
                    io.write_picture(path, labels)
            counts.update(liver=int(labels.any()), vessels=int((labels == Label.VESSEL).any()))
            if frame.index in shown:
                figures.append(segmented_figure(frame, labels, keep_text))
        result = job.finish([job.describe(segmented_section(counts, figures), run)])
        return SegmentedResult(**vars(result), labels=packed)


def find_vessels(
    ct: VolumeLike,
    liver: VolumeLike,
    *,
    series: str | None = None,
    liver_name: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Volume:
    """Find the liver's vessels in a contrast CT, as ``intraop liver vessels`` does.

    Parameters
    ----------
    ct, liver
        The CT and the liver's mask: files, or each a `Volume` in LPS millimetres.
    out
        A volume to write: ``.nrrd``, ``.nii.gz`` or ``.mha``.

    Returns
    -------
    Volume
        A boolean mask ``[slice, row, column]``.

    Examples
    --------
    >>> vessels = intraop.find_vessels("ct.nii.gz", "liver.nii.gz")
    >>> points_mm = vessels.points()
    """
    with _volume_file(out, overwrite, ct, liver) as path, progress.stage("Finding the vessels"):
        mask, _, scan = io.read_anatomy(liver=liver, ct=ct, series=series, liver_name=liver_name)
        assert scan is not None
        found = vessels_in(scan, mask)
        if path:
            io.write_volume(path, found)
    return found


def compound_sweep(
    sweep: RunLike,
    *,
    calibration: CalibrationLike | None = None,
    spacing_mm: float | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    keep_text: bool = False,
    progress: Progress = SILENT,
) -> Volume:
    """Make a volume of a tracked sweep, as ``intraop liver compound`` does.

    Parameters
    ----------
    spacing_mm
        The voxel size.
    out
        A volume to write, placed where 3D Slicer shows the live images.

    Returns
    -------
    Volume
        Grey values ``[slice, row, column]`` in the tracker's reference frame, in millimetres.

    Examples
    --------
    >>> intraop.compound_sweep("sweep.igs.mhd", spacing_mm=2).spacing_mm.tolist()
    [2.0, 2.0, 2.0]
    """
    with (
        _volume_file(out, overwrite, sweep, calibration) as path,
        progress.stage("Compounding the sweep"),
    ):
        run = io.read(sweep, calibration=calibration)
        run.require_poses()
        redaction = Redaction(run, keep_text, ultrasound=True)
        volume = compound(run.map_images(redaction.cover), spacing_mm)
        for note in (*run.notes, *redaction.notes):
            progress.note(note)
        if path:
            io.write_volume(path, volume, "reference")
    return volume


@contextmanager
def _volume_file(out: PathLike | None, overwrite: bool, *inputs: object) -> Iterator[Path | None]:
    if out is None:
        yield None
        return
    io.check_volume_name(Path(out))
    with io.output_file(out, overwrite=overwrite, inputs=paths_among(inputs)) as path:
        yield path
