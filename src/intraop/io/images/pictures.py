"""Pictures: one, a folder of them, or the pages of a TIFF stack."""

import re
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import TiffImageFile

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io import limits
from intraop.io.read_ahead import ReadAhead
from intraop.io.run import Images, Run
from intraop.io.sources import PathLike, ignoring_warnings, reading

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


def open_pictures(path: Path, files: list[Path]) -> Run:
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

    images = Images(
        max(pages, len(files)),
        sizes[0],
        ReadAhead(load, max(pages, len(files))),
        names=[file.name for file in files] if pages == 1 else None,
        mixed_sizes=len(set(sizes)) > 1,
        slicer_spacings=((*_itk_spacing(files[0]), 1.0),),
    )
    notes = [f"The pictures have {len(set(sizes))} different sizes."] if images.mixed_sizes else []
    return Run(path, "pictures", images).noting(*notes)


def _open(path: Path, data: bytes | None = None) -> Image.Image:
    """Read just the header, and check the size that it claims."""
    try:
        with ignoring_warnings(category=Image.DecompressionBombWarning):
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
    """Slicer reads pictures with ITK, which takes a spacing from a print resolution or a scale."""
    with reading(path, "a picture"), _open(path) as picture:
        if isinstance(picture, TiffImageFile):
            unit = {1: 1, 2: 25.4, 3: 10}.get(picture.tag_v2.get(296, 2), 0)
            density = [float(picture.tag_v2.get(tag, 0)) for tag in (282, 283)]
        else:
            unit = {1: 25.4, 2: 10}.get(picture.info.get("jfif_unit", 0), 0)
            density = picture.info.get("jfif_density", (0, 0))
        if picture.format == "PNG":
            with path.open("rb") as stream:
                head = stream.read(4096).partition(b"IDAT")[0]
            if found := re.search(rb"(?s)(....)sCAL.", head):
                scale = head[found.end() :][: int.from_bytes(found[1]) - 1]
                return tuple(map(float, scale.split(b"\0")))
    return tuple(unit / each if unit and min(density) > 0 else 1.0 for each in density)
