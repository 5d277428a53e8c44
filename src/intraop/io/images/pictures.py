"""Pictures: one, a folder of them, or the pages of a TIFF stack."""

import warnings
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io import limits
from intraop.io.plus.calibration import Link
from intraop.io.plus.poses import add_pose_table
from intraop.io.run import Run
from intraop.io.sources import PathLike, reading

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "PPM", "WEBP")
_GREY = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION


def to_grey(image: Array) -> Array:
    """The luminance of an RGB or RGBA image. Grey stored as colour comes back unchanged."""
    if image.ndim == 2:
        return image
    if image.shape[2] < 3:
        return np.ascontiguousarray(image[..., 0])
    if image.dtype not in (np.uint8, np.uint16):
        image = image.astype(np.float32)
    return cv2.cvtColor(np.ascontiguousarray(image[..., :3]), cv2.COLOR_RGB2GRAY)


def decode_picture(data: bytes, path: Path) -> Array:
    """The grey values in a picture's bytes, at their own depth."""
    with reading(path, "a picture"):
        _open(path, data).close()
        image = cv2.imdecode(np.frombuffer(data, np.uint8), _GREY)
    if image is None:
        raise InputError(f"{path} holds a picture that is damaged or cut short.")
    return image


def measure_picture(path: Path) -> tuple[tuple[int, int], int]:
    """The size and the number of pages, from the header."""
    with reading(path, "a picture"), _open(path) as picture:
        return picture.size, getattr(picture, "n_frames", 1) if picture.format == "TIFF" else 1


def read_label_picture(path: Path) -> Array:
    """The numbers in a label picture: for one with a palette, its indexes, not their colours."""
    with reading(path, "a picture"), _open(path) as picture:
        labels = np.array(picture)
    if labels.ndim == 3 and labels.shape[2] > 2 and np.ptp(labels[..., :3], axis=2).any():
        raise InputError(f"{path} is in colour; a label picture holds one number a pixel.")
    return to_grey(labels).astype(np.int32)


def write_picture(path: PathLike, image: Array) -> None:
    """Write grey or RGB values in the format of the path's suffix."""
    path = Path(path)
    encoded = cv2.imencode(path.suffix, image if image.ndim == 2 else image[..., ::-1])[1]
    path.write_bytes(encoded.tobytes())


def open_pictures(
    path: Path, files: list[Path], tables: list[Path], fixed: Mapping[Link, Array]
) -> Run:
    """The run of ``files``, with poses if just one of ``tables`` holds them."""
    sizes = []
    for file in files:
        size, pages = measure_picture(file)
        sizes.append(size)
        if pages > 1 and len(files) > 1:
            raise InputError(f"{file} is a stack of {pages} pictures among others. Give it alone.")
    limits.check_frames(path, *sizes[0], max(pages, len(files)))

    def load(index: int) -> Array:
        file = files[index if pages == 1 else 0]
        with reading(file, "a picture"):
            if pages == 1:
                return decode_picture(file.read_bytes(), file)
            with _open(file) as stack:
                stack.seek(index)
                limits.check_frames(file, *stack.size)
                page = np.array(stack.convert("RGB") if stack.mode == "P" else stack)
                return to_grey(page.astype(page.dtype.newbyteorder("=")))

    run = Run(path, "pictures", max(pages, len(files)), sizes[0], load)
    run.slicer_spacing = lambda: _itk_spacing(files[0])
    run.names = [file.name for file in files] if pages == 1 else None
    run.mixed_sizes = len(set(sizes)) > 1
    if run.mixed_sizes:
        run.notes.append(f"The pictures have {len(set(sizes))} different sizes.")
    run.no_poses = "there is no CSV of poses beside the pictures"
    named = [table for table in tables if "pose" in table.name.lower()] or tables
    if len(named) > 1:
        run.no_poses = "there are several CSV files beside the pictures; name one poses.csv"
    elif named:
        try:
            add_pose_table(run, named[0], fixed, np.array([f"{x}×{y}" for x, y in sizes * pages]))
        except InputError as error:  # It may be a stray file, which matters only to tracking.
            run.no_poses = str(error).rstrip(".")
    return run


def _open(path: Path, data: bytes | None = None) -> Image.Image:
    """Read just the header, and check the size that it claims."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(path if data is None else BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is over the limit of {limits.FRAME_SIDE} a side.") from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{path} holds a picture that is damaged or cut short.") from error
    if max(picture.size) > limits.FRAME_SIDE:
        picture.close()
    limits.check_frames(path, *picture.size)
    return picture


def _itk_spacing(path: Path) -> tuple[float, ...]:
    """Slicer reads pictures with ITK, which takes a spacing from their print resolution."""
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
    except RuntimeError:  # Then Slicer cannot load it either.
        return 1.0, 1.0, 1.0
    return (*reader.GetSpacing(), 1.0)[:3]
