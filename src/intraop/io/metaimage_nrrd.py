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
from zlib_ng import zlib_ng

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.geometry.transforms import affine
from intraop.io import limits
from intraop.io.sources import reading

META_TYPES = {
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
_CHUNK = 1 << 16
_BOOKMARKS = 100


@dataclass(frozen=True, eq=False)
class Raster:
    """A header.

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


def read_raster(path: Path) -> Raster:
    with reading(path, "MetaImage or NRRD"), path.open("rb") as stream:
        nrrd = stream.read(4) == b"NRRD"
        stream.seek(0)
        fields: dict[str, str] = {}
        frame_fields: dict[str, dict[int, str]] = defaultdict(dict)
        for key, value in _header(stream, nrrd):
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
    return Raster(
        path, fields, dict(frame_fields), sizes, kinds, dtype, data_path, offset, compressed
    )


class Samples:
    """A raster's samples, as ``count`` parts of equal size.

    A compressed stream can only be read forwards, so the inflater's state is kept at a bounded
    number of places, from which earlier parts can be reached again.
    """

    def __init__(self, raster: Raster, count: int) -> None:
        self._raster = raster
        self._bytes = math.prod(raster.sizes) // count * raster.dtype.itemsize
        self._every = math.ceil(count / _BOOKMARKS)
        inflater = zlib_ng.decompressobj(wbits=47)  # A zlib or a gzip stream.
        self._bookmarks: dict[int, tuple[Any, int]] = {0: (inflater, raster.offset)}
        self._next, self._state = -1, self._bookmarks[0]
        with reading(raster.data_path):
            stored = raster.data_path.stat().st_size - raster.offset
            needed = self._bytes * count
            if raster.compressed:  # Deflate shrinks nothing more than 1,032 times.
                needed = max(int(raster.fields.get("compresseddatasize", 0)), needed // 1032)
        if stored < needed:
            raise InputError(
                f"{raster.data_path} is cut short: it has {stored:,} of {needed:,} bytes of images."
            )

    def __getitem__(self, index: int) -> Array:
        raster = self._raster
        part = np.empty(self._bytes, np.uint8)
        with reading(raster.data_path), raster.data_path.open("rb") as stream:
            if raster.compressed:
                filled = self._inflate(stream, index, part)
            else:
                stream.seek(raster.offset + index * self._bytes)
                filled = stream.readinto(part.data) == self._bytes
        if not filled:
            raise InputError(f"{raster.data_path} is cut short at image {index}.")
        return part.view(raster.dtype).astype(raster.dtype.newbyteorder("="), copy=False)

    def _inflate(self, stream: BinaryIO, index: int, part: Array) -> bool:
        start = max(place for place in self._bookmarks if place <= index)
        if start <= self._next <= index:
            start, (inflater, position) = self._next, self._state
        else:
            inflater, position = self._bookmarks[start]
            inflater = inflater.copy()
        self._next = -1
        for place in range(start, index + 1):
            if place % self._every == 0 and place not in self._bookmarks:
                self._bookmarks[place] = inflater.copy(), position
            filled = 0
            while filled < self._bytes:
                stream.seek(position)
                packed = stream.read(_CHUNK)
                piece = inflater.decompress(packed, min(self._bytes - filled, 1 << 24))
                position += len(packed) - len(inflater.unconsumed_tail)
                if not piece and (inflater.eof or not packed):
                    return False
                part.data[filled : filled + len(piece)] = piece
                filled += len(piece)
        self._next, self._state = index + 1, (inflater, position)
        return True


def _header(stream: BinaryIO, nrrd: bool) -> Iterator[tuple[str, str]]:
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
    if fields["elementtype"] not in META_TYPES or fields.get("binarydata", "").lower() == "false":
        raise ValueError(f"its samples ({fields['elementtype']}) are not binary numbers")
    order = ">" if says("binarydatabyteordermsb", "elementbyteordermsb") else "<"
    return sizes, kinds, np.dtype(order + META_TYPES[fields["elementtype"]]), says("compresseddata")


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
