"""Finding input files, telling their formats apart, and naming the file when one is unreadable."""

import json
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from intraop.errors import InputError, JobError
from intraop.geometry import Array
from intraop.io import limits

if TYPE_CHECKING:
    from typing_extensions import TypeIs

PathLike = str | os.PathLike[str]


class Format(StrEnum):
    FOLDER = "a folder"
    DICOM = "a DICOM file"
    PICTURE = "a picture"
    VIDEO = "a video"
    METAIMAGE_NRRD = "a MetaImage or NRRD file"
    NIFTI = "a NIfTI file"
    SURFACE = "a surface"
    ITK_TRANSFORM = "an ITK transform"
    JSON = "a JSON file"
    XML = "an XML file"
    TABLE = "a table"
    SCENE = (
        "a 3D Slicer scene, which holds many files (right-click a node in Slicer's Data module "
        "and choose 'Export to file', or unzip an .mrb and look in its Data folder)"
    )
    ARCHIVE = "a ZIP archive or a workbook (unzip it, or save the sheet as CSV)"
    UNKNOWN = "in no format that intraop reads"


_SIGNATURES = {
    Format.DICOM: rb".{128}DICM|[\x02\x08]\x00.\x00(UL|CS|UI|.\x00\x00\x00)",
    Format.PICTURE: (
        rb"\x89PNG|\xff\xd8\xff|BM....\x00{4}|II[*+]\x00|MM\x00[*+]|P[2356]\s+[#\d]|RIFF....WEBP"
    ),
    # Containers only: FFmpeg would also follow a playlist, to other files or the network.
    Format.VIDEO: (
        rb"\x00...(ftyp|moov|mdat|wide)|RIFF....AVI |\x1aE\xdf\xa3|0&\xb2u|FLV\x01|OggS|YUV4MPEG2|"
        rb"\x06\x0e\x2b\x34|(.{4})?G.{187}(.{4})?G.{187}(.{4})?G(?<![ -~\s]{377})|"  # MXF; MPEG-TS.
        rb"\x00\x00\x01[\xb0\xb3\xba]|\x00{2,3}\x01([\x06\x09\x27\x47\x67]|[\x40\x46]\x01)"
    ),
    Format.SURFACE: rb"ply\s|# vtk DataFile|(<\?xml[^>]*>)?\s*<VTKFile",
    Format.SCENE: rb"(<\?xml[^>]*>)?\s*<MRML",
    Format.METAIMAGE_NRRD: rb"NRRD\d|\s*(ObjectType|NDims) *=",
    Format.ITK_TRANSFORM: rb"#Insight Transform|\x89HDF",
    Format.JSON: rb"(\xef\xbb\xbf)?\s*[{\[]",
    Format.XML: rb"(\xef\xbb\xbf)?\s*<",
}
_SUFFIXES = {
    Format.SURFACE: (".stl", ".obj", ".ply", ".vtk", ".vtp"),
    Format.SCENE: (".mrb", ".mrml"),
    Format.ARCHIVE: (".zip", ".xlsx", ".ods"),
    Format.VIDEO: (
        *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".flv", ".ogv", ".mxf"),
        *(
            ".mpg",
            ".mpeg",
            ".m2v",
            ".vob",
            ".ts",
            ".mts",
            ".m2ts",
            ".h264",
            ".264",
            ".h265",
            ".hevc",
        ),
    ),
    Format.NIFTI: (".nii", ".nii.gz"),
    Format.ITK_TRANSFORM: (".mat",),
    Format.JSON: (".json", ".jsonl"),
    Format.XML: (".xml",),
    Format.TABLE: (".csv", ".tsv", ".fcsv", ".txt"),
    Format.PICTURE: (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".webp"),
    Format.DICOM: (".dcm", ".dicom", ".ima"),
    Format.METAIMAGE_NRRD: (".mha", ".mhd", ".nrrd", ".nhdr"),
}


def format_of(path: Path) -> Format:
    """By content where the format has a signature; else by suffix, so a damaged file is known."""
    with reading(path):
        if path.is_dir():
            return Format.FOLDER
        if path.exists() and not path.is_file():
            return Format.UNKNOWN
        with path.open("rb") as stream:
            start = stream.read(1024)
    name = path.name.lower()
    if name.endswith(".stl"):  # Its first 80 bytes are free.
        return Format.SURFACE
    for found, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return found
    # A PACS numbers its files and gives them no suffix; a failed copy of one is empty or zeros.
    lost = not any(start) and re.fullmatch(r"[a-z_-]*\d[\d._-]*", name)
    unknown = Format.DICOM if lost else Format.UNKNOWN
    return next((found for found, ends in _SUFFIXES.items() if name.endswith(ends)), unknown)


def is_video(start: bytes) -> bool:
    return re.match(_SIGNATURES[Format.VIDEO], start, re.DOTALL) is not None


def is_path(source: object) -> "TypeIs[PathLike]":
    return isinstance(source, str | os.PathLike)


def as_numbers(source: object, width: int, what: str) -> Array:
    """An argument that was given in memory, as finite rows of ``width`` numbers."""
    try:
        rows = np.atleast_2d(np.array(source, float))
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a path, or rows of {width} numbers.") from None
    if rows.ndim != 2 or rows.shape[1] != width or not np.isfinite(rows).all() or not len(rows):
        raise InputError(
            f"{what} must be rows of {width} finite numbers; its shape is {rows.shape}."
        )
    return rows


def as_matrix(source: object, what: str) -> Array:
    if len(matrix := as_numbers(source, 4, what)) != 4:
        raise InputError(f"{what} must be a 4×4 matrix; its shape is {matrix.shape}.")
    return matrix


_FILTERS_IN_USE = RLock()


@contextmanager
def reading(path: Path, what: str = "") -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into an `InputError` that names it."""
    try:
        yield
    except (InputError, JobError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} does not exist.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except Exception as error:  # The parsers' errors share no base class.
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        if isinstance(error, KeyError):
            cause = f"it lacks {cause}"
        raise InputError(
            f"{path} cannot be read{what and ' as ' + what}: {cause.rstrip('.')}."
        ) from error


@contextmanager
def ignoring_warnings(**which: Any) -> Iterator[None]:
    """``which`` goes to `warnings.filterwarnings`. All threads share the filters, so they queue."""
    with _FILTERS_IN_USE, warnings.catch_warnings():
        warnings.filterwarnings("ignore", **which)
        yield


def natural_order(name: object) -> list[tuple[str, int]]:
    """A sort key that puts ``2`` before ``10``, whatever the case."""
    parts = re.findall(r"(\D*)(\d{0,30})", str(name).casefold())
    return [(text, int(digits or -1)) for text, digits in parts]


def files_in(folder: Path, *, deep: bool = False) -> list[Path]:
    """A folder's files in natural order, without hidden ones such as macOS's ``._`` copies."""
    found = []
    with reading(folder):
        for path in sorted(folder.iterdir(), key=lambda path: natural_order(path.name)):
            if path.name.startswith((".", "__MACOSX")):
                continue
            if path.is_file():
                found.append(path)
            elif deep and path.is_dir() and not path.is_symlink():
                found += files_in(path, deep=True)
    return found


def stem_of(path: Path) -> str:
    """The name without its suffix, counting ``.nii.gz`` or ``.igs.mha`` as one."""
    return re.sub(r"(?i)(\.(igs|seq|seg|mrk|cvat))?\.[a-z]\w{1,4}(\.gz)?$", "", path.name)


def read_document(path: Path) -> bytes:
    with reading(path):
        if path.stat().st_size > limits.DOCUMENT_BYTES:
            raise InputError(f"{path} is over the limit of {limits.DOCUMENT_BYTES >> 20} MiB.")
        return path.read_bytes()


def read_json(path: Path) -> Any:
    with reading(path, "JSON"):
        return json.loads(read_document(path))


def read_xml(path: Path) -> Element:
    with reading(path, "XML"):
        try:
            return ElementTree.fromstring(read_document(path))
        except DefusedXmlException as error:
            raise InputError(f"{path} defines XML entities, which are not read.") from error


def choose(path: Path, options: dict[str, str], wanted: str | None, what: str) -> str:
    """The one key of ``options`` that the user means; the values describe each in a list."""
    if wanted is None and len(options) == 1:
        return next(iter(options))
    if str(wanted) in options:
        return str(wanted)
    problem = f"holds {len(options)} {what}" if wanted is None else f"has no series {wanted}"
    listing = "".join(f"\n  {key}: {text}" for key, text in options.items())
    raise InputError(f"{path} {problem}. Choose one with `series`:{listing}")
