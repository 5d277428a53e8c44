"""Opens a run in any format."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry import Array, Frame
from intraop.io.images.pictures import open_pictures, to_grey
from intraop.io.images.slicer_sequence import open_slicer_sequence
from intraop.io.images.video import open_video
from intraop.io.metaimage_nrrd import read_header
from intraop.io.plus.calibration import read_calibration
from intraop.io.plus.poses import calibrated
from intraop.io.plus.sequence import open_sequence
from intraop.io.plus.tools import with_tool
from intraop.io.pose_tables.matching import with_pose_table
from intraop.io.run import Images, Link, Run, Scale, Tracking
from intraop.io.sources import Format, PathLike, files_in, format_of, is_path, stem_of

_CLOCK_TIME_S = 1e8
_TABLES = (".csv", ".tsv")


def read(
    path: PathLike | Sequence[Frame] | ArrayLike,
    *,
    calibration: PathLike | ArrayLike | None = None,
    fps: float | None = None,
    spacing_mm: float | tuple[float, float] | None = None,
    series: str | None = None,
    tool: str | None = None,
) -> Run:
    """Open an X-ray run or an ultrasound recording. Its frames are decoded on use.

    Parameters
    ----------
    path
        A DICOM file or folder, a video, pictures, or a PLUS or Slicer sequence. Or frames in
        memory: a `Run`, a list of `Frame`s, or images of shape (frames, rows, columns).
    calibration
        A PLUS configuration file or the 4×4 ImageToProbe, from pixels to mm, for a recording that
        holds the probe's poses but not the image's.
    fps, spacing_mm
        Replace the file's frame rate and pixel size, ``(x, y)`` or one number for both. The pixel
        size of a tracked recording always comes from its calibration.
    series
        Which run of a DICOM folder. Without it, the error lists them.
    tool
        A tracked coordinate frame, such as a needle's tip, to put in each frame's ``tools``.

    Examples
    --------
    >>> import numpy as np
    >>> run = intraop.read(np.zeros((10, 480, 640), np.uint8), fps=20, spacing_mm=0.2)
    >>> len(run), run.size, run[4].time_s, run[4].spacing_mm
    (10, (640, 480), 0.2, (0.2, 0.2))
    """
    sizes = [] if spacing_mm is None else np.broadcast_to(spacing_mm, 2).tolist()
    for name, values in (("fps", [] if fps is None else [fps]), ("spacing_mm", sizes)):
        if not all(0 < value < math.inf for value in values):
            raise InputError(f"`{name}` must be a number above 0.")
    fixed = {} if calibration is None else read_calibration(calibration)
    run = _open(Path(path), fixed, series) if is_path(path) else _in_memory(path, fixed)
    run = _with_sound_times(run) if fps is None else replace(run, times_s=np.arange(len(run)) / fps)
    if sizes and (run.poses is None or np.allclose(run.spacing_mm or 1, 1, atol=1e-3)):
        run = replace(run, scale=Scale((sizes[0], sizes[1]), "given by the user"))
    return with_tool(run, tool, fixed) if tool else run


def _with_sound_times(run: Run) -> Run:
    if run.times_s is None:
        return run
    if (np.diff(run.times_s) < 0).any():
        note = "The frames' times run backwards, so they are not used."
        return replace(run, times_s=None).noting(note)
    if len(run) > 1 and run.fps is None:
        return replace(run, times_s=None)
    if run.times_s[0] > _CLOCK_TIME_S:  # It would tell the date of the procedure.
        return replace(run, times_s=run.times_s - run.times_s[0])
    return run


def _in_memory(source: Sequence[Frame] | ArrayLike, fixed: Mapping[Link, Array]) -> Run:
    frames = [source] if isinstance(source, Frame) or getattr(source, "ndim", 0) == 2 else source
    if not isinstance(frames, Sequence | np.ndarray):
        frames = list(frames) if hasattr(frames, "__iter__") else []  # type: ignore[arg-type]
    if len(frames) == 0:
        raise InputError("A run is a path, a list of frames or a stack of images; this has none.")
    if not isinstance(frames[0], Frame):
        return _of_arrays([*map(np.asarray, frames)])
    run = frames if isinstance(frames, Run) else Run.of(frames)  # type: ignore[arg-type]
    if fixed and run.transforms:
        return calibrated(run, fixed)
    if fixed and run.poses is not None and run.spacing_mm is None:  # The poses are the probe's.
        probe = {("Probe", run.reference_name or "Reference"): run.poses}
        return calibrated(
            replace(run, tracking=replace(run.tracking, poses=None, chain=None, transforms=probe)),
            fixed,
        )
    return run


def _of_arrays(images: list[Array]) -> Run:
    for image in images:
        colour = image.ndim == 3 and image.shape[2] in (1, 3, 4)
        if not (image.ndim == 2 or colour) or image.dtype.kind not in "uif" or not image.size:
            raise InputError(
                "Each image of a run must be numbers of shape (rows, columns) or "
                f"(rows, columns, 3); one is {image.dtype} of shape {image.shape}."
            )
    sizes = [(image.shape[1], image.shape[0]) for image in images]
    stack = Images(
        len(images), sizes[0], lambda n: to_grey(images[n]), mixed_sizes=len({*sizes}) > 1
    )
    fault = "they are bare images. Give `Frame`s with a reference_from_image"
    return Run(Path("frames"), "frames in memory", stack, tracking=Tracking(fault=fault))


def _open(path: Path, fixed: Mapping[Link, Array], series: str | None) -> Run:
    found = format_of(path)
    if found is Format.FOLDER:
        tables = [file for file in files_in(path) if _may_hold_poses(file)]
        return _with_poses(_open_folder(path, series), tables, fixed)
    if found in (Format.DICOM, Format.VIDEO):
        run = open_video(path) if found is Format.VIDEO else _open_dicom(path, series)
        return _with_poses(run, _tables_of(path, found), fixed)
    if found is Format.PICTURE:
        return _with_poses(open_pictures(path, [path]), _tables_of(path, found), fixed)
    if found is Format.METAIMAGE_NRRD:
        header = read_header(path)
        return (
            open_slicer_sequence(header)
            if header.is_slicer_sequence
            else open_sequence(header, fixed)
        )
    if found is Format.TABLE:
        named = [
            f for f in files_in(path.parent) if f.stem == path.stem and format_of(f) is Format.VIDEO
        ]
        run = open_video(named[0]) if named else _open_folder(path.parent, series)
        run = _with_poses(replace(run, path=path), [path], fixed)
        run.require_poses()
        return run
    raise InputError(
        f"{path} is {found}; a run is a DICOM file, a video, pictures or a PLUS sequence."
    )


def _open_folder(path: Path, series: str | None) -> Run:
    formats = {file: format_of(file) for file in files_in(path)}
    pictures, videos, dicom = (
        [file for file, found in formats.items() if found is wanted]
        for wanted in (Format.PICTURE, Format.VIDEO, Format.DICOM)
    )
    # A PACS export may come with a viewer's pictures, and pictures with a stray DICOM file.
    exported = any(file.name.upper() == "DICOMDIR" for file in formats)
    if len(pictures) > len(dicom) + len(videos) and series is None and not exported:
        return open_pictures(path, pictures)
    if any(format_of(file) is Format.DICOM for file in files_in(path, deep=True)):
        return _open_dicom(path, series)
    if len(videos) == 1:
        return open_video(videos[0])
    held = f"{len(videos)} videos" if videos else "no pictures, video or DICOM files"
    raise InputError(f"{path} holds {held}. Give the run's own file or folder.")


def _open_dicom(path: Path, series: str | None) -> Run:
    from intraop.io.dicom.index import find_series
    from intraop.io.dicom.run import open_dicom_run

    return open_dicom_run(path, *find_series(path, "run", series))


def _may_hold_poses(file: Path) -> bool:
    suffix = file.suffix.lower()
    text = suffix == ".txt" and "pose" in file.name.lower()
    return (suffix in _TABLES or text) and not file.name.startswith(".")


def _tables_of(path: Path, found: Format) -> list[Path]:
    """The tables that are named after a run's file or, if it is the only such file, any there."""
    try:
        tables = sorted(filter(_may_hold_poses, path.parent.iterdir()))
        stem = stem_of(path).casefold()
        names = {stem, *(f"{stem}{mark}poses" for mark in "._- ")}
        named = [table for table in tables if table.stem.casefold() in names]
        if named or not tables:
            return named
        others = (file for file in path.parent.iterdir() if file != path and file.name[0] != ".")
        return [] if any(format_of(file) is found for file in others) else tables
    except (InputError, OSError):  # A file can be readable in a folder that is not.
        return []


def _with_poses(run: Run, tables: list[Path], fixed: Mapping[Link, Array]) -> Run:
    """A table may be a stray one, so what is wrong with it matters only if poses are needed."""
    tables = [table for table in tables if "pose" in table.name.lower()] or tables
    fault = "it is no PLUS sequence, and there is no CSV of poses beside it"
    if len(tables) > 1:
        fault = "there are several CSV files beside it; name one poses.csv"
    elif tables:
        try:
            frames = {frame for link in fixed for frame in link}
            return calibrated(with_pose_table(run, tables[0], frames), fixed)
        except InputError as error:
            fault = str(error).rstrip(".")
    return replace(run, tracking=Tracking(fault=fault))
