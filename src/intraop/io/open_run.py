"""Opens a run in any format."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io.images.pictures import open_pictures
from intraop.io.images.video import open_video
from intraop.io.metaimage_nrrd import read_raster
from intraop.io.plus.calibration import Link, read_calibration
from intraop.io.plus.sequence import open_sequence
from intraop.io.run import Run
from intraop.io.sources import Format, PathLike, files_in, format_of

_CLOCK_TIME_S = 1e8


def read(
    path: PathLike,
    *,
    calibration: PathLike | None = None,
    fps: float | None = None,
    spacing_mm: float | tuple[float, float] | None = None,
    series: str | None = None,
) -> Run:
    """Open a DICOM file or folder, a video, pictures or a PLUS sequence. Frames load on use.

    Parameters
    ----------
    calibration
        A PLUS configuration file, for a recording that holds the probe's poses but not the image's.
    fps, spacing_mm
        Replace the file's frame rate and pixel size, ``(x, y)`` or one number for both. The pixel
        size of a tracked recording always comes from its calibration.
    series
        Which run of a DICOM folder. Without it, the error lists them.
    """
    sizes = [] if spacing_mm is None else np.broadcast_to(spacing_mm, 2).tolist()
    for option, values in (("--fps", [] if fps is None else [fps]), ("--spacing-mm", sizes)):
        if not all(0 < value < math.inf for value in values):
            raise InputError(f"{option} must be a number above 0.")
    fixed = {} if calibration is None else read_calibration(calibration)
    run = _open(Path(path), fixed, series)
    if fps is not None:
        run.times_s = np.arange(len(run)) / fps
    elif run.times_s is not None and (np.diff(run.times_s) < 0).any():
        run.times_s = None
        run.notes.append("The frames' times run backwards, so they are not used.")
    elif run.times_s is not None and len(run) > 1 and run.fps is None:
        run.times_s = None
    elif run.times_s is not None and run.times_s[0] > _CLOCK_TIME_S:
        run.times_s = run.times_s - run.times_s[0]  # It would tell the date of the procedure.
    if sizes and run.poses is None:
        run.spacing_mm, run.spacing_source = (sizes[0], sizes[1]), "given by the user"
        run.spacings_mm = None
    return run


def _open(path: Path, fixed: Mapping[Link, Array], series: str | None) -> Run:
    found = format_of(path)
    if found is Format.FOLDER:
        return _open_folder(path, fixed, series)
    if found is Format.DICOM:
        return _open_dicom(path, series)
    if found is Format.PICTURE:
        return open_pictures(path, [path], [], fixed)
    if found is Format.VIDEO:
        return open_video(path)
    if found is Format.RASTER:
        return open_sequence(read_raster(path), fixed)
    if found is Format.TABLE and (
        pictures := [file for file in files_in(path.parent) if format_of(file) is Format.PICTURE]
    ):
        run = open_pictures(path, pictures, [path], fixed)
        run.require_poses()
        return run
    raise InputError(
        f"{path} is {found}; a run is a DICOM file, a video, pictures or a PLUS sequence."
    )


def _open_folder(path: Path, fixed: Mapping[Link, Array], series: str | None) -> Run:
    formats = {file: format_of(file) for file in files_in(path)}
    pictures = [file for file, found in formats.items() if found is Format.PICTURE]
    # A PACS export may come with a viewer's pictures, and pictures with a stray DICOM file.
    dicom = sum(found is Format.DICOM for found in formats.values())
    exported = any(file.name.upper() == "DICOMDIR" for file in formats)
    if len(pictures) > dicom and series is None and not exported:
        tables = [file for file in formats if file.suffix.lower() in (".csv", ".tsv")]
        return open_pictures(path, pictures, tables, fixed)
    if any(format_of(file) is Format.DICOM for file in files_in(path, deep=True)):
        return _open_dicom(path, series)
    raise InputError(f"{path} holds no pictures or DICOM files. Give the run's own file or folder.")


def _open_dicom(path: Path, series: str | None) -> Run:
    from intraop.io.dicom.index import find_series
    from intraop.io.dicom.run import open_dicom_run

    return open_dicom_run(path, *find_series(path, "run", series))
