"""MetaImage and NRRD files: a text header, then samples that are read a part at a time.

PLUS sequences, Slicer segmentations and plain volumes all come in these two containers. The
libraries for them read a whole file at once, however much it inflates to.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike
from zlib_ng import gzip_ng, zlib_ng

from intraop.errors import InputError
from intraop.geometry import Array, Volume
from intraop.geometry.transforms import affine
from intraop.io import limits
from intraop.io.inflate import LARGEST_RATIO, ZLIB_OR_GZIP, Inflated
from intraop.io.sources import reading

_META_TYPES = {
    "MET_UCHAR": "u1",
    "MET_CHAR": "i1",
    "MET_USHORT": "u2",
    "MET_SHORT": "i2",
    "MET_UINT": "u4",
    "MET_INT": "i4",
    "MET_ULONG": "u4",
    "MET_LONG": "i4",
    "MET_ULONG_LONG": "u8",
    "MET_LONG_LONG": "i8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
    "MET_OTHER": "u1",
}
_NRRD_WIDTHS = {"char": "8", "short": "16", "int": "32", "longlong": "64"}
_NRRD_SPACES = {
    "left-posterior-superior": (1, 1, 1),
    "right-anterior-superior": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "lps": (1, 1, 1),
    "ras": (-1, -1, 1),
    "las": (1, -1, 1),
}
_FRAME_KEY = re.compile(r"Seq_Frame(\d+)_(.+)")


@dataclass(frozen=True, eq=False)
class Header:
    """What a file says of its samples.

    Attributes
    ----------
    fields
        Keys are in lower case without spaces, so that both containers' spellings agree.
    frame_fields
        PLUS's per-frame fields: name, then frame.
    sizes, kinds
        Of each axis, fastest first. Colour channels are an axis of kind ``vector``.
    """

    path: Path
    fields: dict[str, str]
    frame_fields: dict[str, dict[int, str]]
    sizes: list[int]
    kinds: list[str]
    dtype: np.dtype[Any]
    data_path: Path
    offset: int
    compressed: bool

    @property
    def is_recording(self) -> bool:
        """Whether it holds 2D frames over time. PLUS calls the slices of its volumes a list too."""
        if self.is_slicer_sequence:
            spatial = [
                n for n, kind in zip(self.sizes, self.kinds, strict=True) if kind == "domain"
            ]
            return len(spatial) == 3 and 1 in spatial and self.kinds.count("list") == 1
        if self.frame_fields or "ultrasoundimageorientation" in self.fields:
            return self.kinds.count("domain") == 2 or bool(self.frame_fields)
        if "elementtype" in self.fields and any(self._numbers("offset", "0")):
            return False
        return self.kinds.count("domain") == 2

    @property
    def is_slicer_sequence(self) -> bool:
        return any(re.fullmatch(r"axis\dindexvalues", key) for key in self.fields)

    def world_from_voxel(self) -> Array:
        """The place of a volume's voxels, in LPS."""
        if "elementtype" in self.fields:
            axes = self._numbers("transformmatrix orientation rotation", "1 0 0 0 1 0 0 0 1")
            steps = axes.reshape(3, 3).T * self._numbers("elementspacing elementsize", "1 1 1")
            return affine(steps, self._numbers("offset position origin", "0 0 0"))
        signs = _NRRD_SPACES.get(self.fields.get("space", "").lower())
        if signs is None or "spacedirections" not in self.fields:
            raise InputError(f"{self.path} does not say how it lies in the patient (its space).")
        steps = self._numbers("spacedirections", "").reshape(3, 3).T
        return np.diag([*signs, 1]) @ affine(steps, self._numbers("spaceorigin", "0 0 0"))

    def _numbers(self, keys: str, default: str) -> Array:
        text = next((self.fields[key] for key in keys.split() if key in self.fields), default)
        with reading(self.path, "MetaImage or NRRD"):
            return np.array(re.sub(r"none|[(),]", " ", text).split(), dtype=float)


def read_header(path: Path) -> Header:
    with reading(path, "MetaImage or NRRD"), path.open("rb") as stream:
        nrrd = stream.read(4) == b"NRRD"
        stream.seek(0)
        fields: dict[str, str] = {}
        frame_fields: dict[str, dict[int, str]] = defaultdict(dict)
        for key, value in _entries(stream, nrrd):
            if found := _FRAME_KEY.fullmatch(key):
                frame_fields[found[2]][int(found[1])] = value
            else:
                fields[key.lower().replace(" ", "")] = value
        sizes, kinds, dtype, compressed = (_nrrd_layout if nrrd else _meta_layout)(fields)
        name = fields.get("datafile", "LOCAL") if nrrd else fields["elementdatafile"]
        data_path, offset = (path, stream.tell()) if name == "LOCAL" else (path.parent / name, 0)
        if any(fields.get(key, "0") != "0" for key in ("headersize", "byteskip", "lineskip")):
            raise ValueError("its data file has a header of its own")
        if len(kinds) != len(sizes):
            raise ValueError(f"it has {len(sizes)} sizes but {len(kinds)} kinds of axis")
    return Header(
        path, fields, dict(frame_fields), sizes, kinds, dtype, data_path, offset, compressed
    )


class Samples:
    """A file's samples, as ``count`` parts of equal size."""

    def __init__(self, header: Header, count: int) -> None:
        self._header = header
        self._bytes = math.prod(header.sizes) // count * header.dtype.itemsize
        needed = self._bytes * count
        self._inflated = Inflated(header.data_path, header.offset, ZLIB_OR_GZIP, needed)
        with reading(header.data_path):
            stored = header.data_path.stat().st_size - header.offset
            if header.compressed:
                stated = int(header.fields.get("compresseddatasize", 0))
                needed = max(stated, needed // LARGEST_RATIO)
        if stored < needed:
            raise InputError(
                f"{header.data_path} is cut short: it has {stored:,} of {needed:,} bytes of images."
            )

    def __getitem__(self, index: int) -> Array:
        header = self._header
        part = np.empty(self._bytes, np.uint8)
        with reading(header.data_path):
            if header.compressed:
                self._inflated.seek(index * self._bytes)
                filled = self._inflated.readinto(part.data)
            else:
                with header.data_path.open("rb") as stream:
                    stream.seek(header.offset + index * self._bytes)
                    filled = stream.readinto(part.data)
        if filled < self._bytes:
            raise InputError(f"{header.data_path} is cut short at image {index}.")
        return part.view(header.dtype).astype(header.dtype.newbyteorder("="), copy=False)


def write_metaimage_or_nrrd(path: Path, volume: Volume) -> None:
    """A compressed ``.mha`` or ``.nrrd`` file, by the suffix."""
    array = np.ascontiguousarray(volume.array, volume.array.dtype.newbyteorder("<"))
    steps, origin = volume.world_from_voxel[:3, :3].T, volume.world_from_voxel[:3, 3]

    def text(numbers: ArrayLike, between: str = " ") -> str:
        return between.join(map(str, np.ravel(numbers).tolist()))

    if path.suffix == ".mha":
        data = zlib_ng.compress(array.data, 1)
        header = (
            "ObjectType = Image\nNDims = 3\nBinaryData = True\nBinaryDataByteOrderMSB = False\n"
            f"CompressedData = True\nCompressedDataSize = {len(data)}\n"
            f"TransformMatrix = {text(steps / volume.spacing_mm[:, None])}\n"
            f"Offset = {text(origin)}\nElementSpacing = {text(volume.spacing_mm)}\n"
            f"DimSize = {text(array.shape[::-1])}\nElementType = {meta_type(array)}\n"
            "ElementDataFile = LOCAL\n"
        )
    else:
        data = gzip_ng.compress(array.data, 1, mtime=0)
        kind = {"float32": "float", "float64": "double"}.get(array.dtype.name, array.dtype.name)
        directions = " ".join(f"({text(step, ',')})" for step in steps)
        header = (
            f"NRRD0004\ntype: {kind}\ndimension: 3\nspace: left-posterior-superior\n"
            f"sizes: {text(array.shape[::-1])}\nspace directions: {directions}\n"
            "kinds: domain domain domain\nendian: little\nencoding: gzip\n"
            f"space origin: ({text(origin, ',')})\n\n"
        )
    path.write_bytes(header.encode() + data)


def meta_type(array: Array) -> str:
    return next(name for name, code in _META_TYPES.items() if code == array.dtype.str[1:])


def _entries(stream: BinaryIO, nrrd: bool) -> Iterator[tuple[str, str]]:
    while raw := stream.readline(1 << 24):
        if stream.tell() > limits.HEADER_BYTES:
            raise ValueError(f"its header is over the limit of {limits.HEADER_BYTES >> 20} MiB")
        line = raw.decode("utf-8", "replace").strip()
        if nrrd and not line:
            return
        key, found, value = line.partition(":" if nrrd else "=")
        if found and not line.startswith("#"):
            yield key.strip(), value.removeprefix("=").strip()
            if key.strip() == "ElementDataFile":
                return
    if not nrrd:
        raise ValueError("its header is cut short")


def _meta_layout(fields: dict[str, str]) -> tuple[list[int], list[str], np.dtype[Any], bool]:
    def says(*keys: str) -> bool:
        return any(fields.get(key, "").lower() == "true" for key in keys)

    sizes = [int(size) for size in fields["dimsize"].split()]
    kinds = _kinds(fields, len(sizes))
    if (channels := int(fields.get("elementnumberofchannels", 1))) > 1:
        sizes, kinds = [channels, *sizes], ["vector", *kinds[-len(sizes) :]]
    if fields["elementtype"] not in _META_TYPES or fields.get("binarydata", "").lower() == "false":
        raise ValueError(f"its samples ({fields['elementtype']}) are not binary numbers")
    order = ">" if says("binarydatabyteordermsb", "elementbyteordermsb") else "<"
    return (
        sizes,
        kinds,
        np.dtype(order + _META_TYPES[fields["elementtype"]]),
        says("compresseddata"),
    )


def _nrrd_layout(fields: dict[str, str]) -> tuple[list[int], list[str], np.dtype[Any], bool]:
    sizes = [int(size) for size in fields["sizes"].split()]
    if fields["encoding"] not in ("raw", "gz", "gzip"):
        raise ValueError(f"its encoding is {fields['encoding']}; raw and gzip are read")
    # NRRD has up to seven C spellings of each type, such as "unsigned short int" and "uint16_t".
    name = re.sub(r"^signed|_t$|(?<=[tg]) int$| ", "", fields["type"].replace("unsigned ", "u"))
    name = re.sub(r"(char|short|int|longlong)$", lambda c: f"int{_NRRD_WIDTHS[c[0]]}", name)
    dtype = np.dtype("float32" if name == "float" else name)
    if dtype.kind not in "iuf":
        raise ValueError(f"its samples ({name}) are not numbers")
    dtype = dtype.newbyteorder(">" if fields.get("endian") == "big" else "<")
    return sizes, _kinds(fields, len(sizes)), dtype, fields["encoding"] != "raw"


def _kinds(fields: dict[str, str], axes: int) -> list[str]:
    """Each axis as ``domain``, ``list`` or ``vector``."""
    known = {"domain": "domain", "space": "domain", "list": "list", "time": "list"}
    kinds = fields.get("kinds", "domain " * axes).lower().split()
    return [known.get(kind, "vector") for kind in kinds]
