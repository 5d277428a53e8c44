"""OpenIGTLink messages as bytes, with header versions 1 and 2. Numbers are big-endian."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np
from fastcrc import crc64

from intraop.geometry import Array
from intraop.geometry.transforms import affine

HEADER = struct.Struct(">H12s20sQQQ")
_EXTENDED_HEADER = struct.Struct(">HHII")
_METADATA_ENTRY = struct.Struct(">HHI")
_ASCII, _UTF8 = 3, 106
_FULL_NAME = "IGTL_DEVICE_NAME"
NAME_BYTES = 20
_NOWHERE = np.full(3, 1e6)


class CorruptMessageError(ValueError):
    """A body that fails its checksum or contradicts itself. The stream can go on."""


def stamp_from_seconds(time_s: float) -> int:
    """A timestamp as it is sent: 32 bits of seconds and 32 of fraction. Zero means not set."""
    return round(time_s * 2**32)


def _text(padded: bytes | memoryview) -> str:
    return bytes(padded).partition(b"\0")[0].decode(errors="replace")


def _encoding(text: str) -> int:
    return _ASCII if text.isascii() else _UTF8


@dataclass(frozen=True, eq=False)
class Transform:
    TYPE: ClassVar = "TRANSFORM"
    matrix: Array

    def pack(self) -> bytes:
        return self.matrix[:3].T.astype(">f4").tobytes()

    @classmethod
    def unpack(cls, content: memoryview) -> Self:
        columns = np.frombuffer(content, ">f4").reshape(4, 3)
        return cls(affine(columns[:3].T, columns[3]))


@dataclass(frozen=True, eq=False)
class Image:
    """``pixels`` are ``[slice, row, column, component]``.

    The flag that says RAS or LPS is ignored, as 3D Slicer ignores it.
    """

    TYPE: ClassVar = "IMAGE"
    _HEAD: ClassVar = struct.Struct(">HBBBB3H12f3H3H")
    _SCALARS: ClassVar = {2: "i1", 3: "u1", 4: "i2", 5: "u2", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}
    pixels: Array
    world_from_pixel: Array

    def pack(self) -> bytes:
        codes = {np.dtype(f"<{name}"): code for code, name in self._SCALARS.items()}
        pixels = self.pixels if self.pixels.dtype in codes else self.pixels.astype("<f4")
        size = pixels.shape[2::-1]
        steps = self.world_from_pixel[:3, :3]
        centre = self.world_from_pixel[:3, 3] + steps @ (np.array(size) - 1) / 2
        layout = (1, pixels.shape[3], codes[pixels.dtype], 2, 1)  # Little-endian pixels; RAS.
        head = self._HEAD.pack(*layout, *size, *steps.T.ravel(), *centre, 0, 0, 0, *size)
        return head + pixels.tobytes()

    @classmethod
    def unpack(cls, content: memoryview) -> Self:
        _, components, scalar, order, _, *values = cls._HEAD.unpack_from(content)
        size, steps, centre = values[:3], np.reshape(values[3:12], (3, 3)).T, values[12:15]
        if values[18:] != size or 0 in (*size, components):
            raise ValueError("it is empty, or only part of an image")
        dtype = np.dtype((">" if order == 1 else "<") + cls._SCALARS[scalar])
        pixels = np.frombuffer(content, dtype, offset=cls._HEAD.size)
        pixels = np.require(pixels, dtype.newbyteorder("="), "A").reshape(*size[::-1], components)
        return cls(pixels, affine(steps, centre - steps @ (np.array(size) - 1) / 2))


@dataclass(frozen=True, eq=False)
class Points:
    """Named positions, which 3D Slicer shows as a point list."""

    TYPE: ClassVar = "POINT"
    _POINT: ClassVar = struct.Struct(">64s32s4B3ff20s")
    positions: Mapping[str, Array]
    rgba: tuple[int, int, int, int] = (255, 255, 255, 255)

    def pack(self) -> bytes:
        return b"".join(
            self._POINT.pack(name.encode(), b"intraop", *self.rgba, *position, 0.0, b"")
            for name, position in self.positions.items()
        )

    @classmethod
    def unpack(cls, content: memoryview) -> Self:
        points = cls._POINT.iter_unpack(content)
        return cls({_text(point[0]): np.array(point[6:9]) for point in points})


@dataclass(frozen=True, eq=False)
class Polyline:
    """Points of shape (n, 3) joined by one line, which 3D Slicer shows as a model."""

    TYPE: ClassVar = "POLYDATA"
    _HEAD: ClassVar = struct.Struct(">10I")
    points: Array

    def pack(self) -> bytes:
        count = len(self.points)
        cell = np.array([count, *range(count)] if count else [], ">u4").tobytes()
        head = self._HEAD.pack(count, 0, 0, min(count, 1), len(cell), 0, 0, 0, 0, 0)
        return head + self.points.astype(">f4").tobytes() + cell

    @classmethod
    def unpack(cls, content: memoryview) -> Self:
        count = cls._HEAD.unpack_from(content)[0]
        return cls(np.frombuffer(content, ">f4", 3 * count, cls._HEAD.size).reshape(-1, 3))


@dataclass(frozen=True)
class Text:
    TYPE: ClassVar = "STRING"
    _HEAD: ClassVar = struct.Struct(">HH")
    text: str

    def pack(self) -> bytes:
        encoded = self.text.encode()
        return self._HEAD.pack(_encoding(self.text), len(encoded)) + encoded

    @classmethod
    def unpack(cls, content: memoryview) -> Self:
        length = cls._HEAD.unpack_from(content)[1]
        return cls(_text(content[cls._HEAD.size :][:length]))


@dataclass(frozen=True)
class DeviceStatus:
    TYPE: ClassVar = "STATUS"
    OK: ClassVar = 1
    FAILED: ClassVar = 2
    NOT_READY: ClassVar = 13
    _HEAD: ClassVar = struct.Struct(">Hq20s")
    code: int = 1
    name: str = ""
    text: str = ""

    def pack(self) -> bytes:
        return self._HEAD.pack(self.code, 0, self.name.encode()) + self.text.encode() + b"\0"

    @classmethod
    def unpack(cls, content: memoryview) -> Self:
        code, _, name = cls._HEAD.unpack_from(content)
        return cls(code, _text(name), _text(content[cls._HEAD.size :]))


Content = Transform | Image | Points | Polyline | Text | DeviceStatus
CONTENTS: dict[str, type[Content]] = {
    kind.TYPE: kind for kind in (Transform, Image, Points, Polyline, Text, DeviceStatus)
}


@dataclass(frozen=True, eq=False)
class Message:
    """Content under a device name. Only header version 2 carries ``metadata``."""

    name: str
    content: Content
    stamp: int = 0
    metadata: Mapping[str, str] = field(default_factory=dict)

    @property
    def time_s(self) -> float:
        return self.stamp / 2**32


class Header(NamedTuple):
    version: int
    type: str
    name: str
    stamp: int
    size: int
    crc: int

    @classmethod
    def unpack(cls, data: bytes | memoryview) -> Self:
        version, kind, name, *numbers = HEADER.unpack(data)
        return cls(version, _text(kind), _text(name), *numbers)


def encode(message: Message, version: int = 1) -> bytes:
    name, body = message.name.encode(), message.content.pack()
    if version == 1 and not body:
        # The OpenIGTLink library discards an empty body, so its clients would keep their old
        # points. One transparent point, a kilometre away, replaces them.
        body = Points({"lost": _NOWHERE}, rgba=(0, 0, 0, 0)).pack()
    if version == 2:
        full_name = {_FULL_NAME: message.name} if len(name) > NAME_BYTES else {}
        body = _with_metadata(body, {**message.metadata, **full_name})
    kind = message.content.TYPE.encode()
    return HEADER.pack(version, kind, name, message.stamp, len(body), crc64.ecma_182(body)) + body


def decode(header: Header, body: memoryview) -> Message:
    """The message of a type in `CONTENTS`. An image's pixels share the memory of ``body``."""
    try:
        if crc64.ecma_182(body) != header.crc:
            raise ValueError("its checksum is wrong")
        content, metadata = _split_metadata(body) if header.version == 2 else (body, {})
        name = metadata.pop(_FULL_NAME, header.name)
        return Message(name, CONTENTS[header.type].unpack(content), header.stamp, metadata)
    except (ValueError, KeyError, struct.error) as error:
        raise CorruptMessageError(f"{header.type} {header.name!r}: {error}") from error


def _with_metadata(content: bytes, metadata: Mapping[str, str]) -> bytes:
    index, pairs = struct.pack(">H", len(metadata)), b""
    for key, value in metadata.items():
        index += _METADATA_ENTRY.pack(len(key.encode()), _encoding(value), len(value.encode()))
        pairs += (key + value).encode()
    head = _EXTENDED_HEADER.pack(_EXTENDED_HEADER.size, len(index), len(pairs), 0)
    return b"".join((head, content, index, pairs))


def _split_metadata(body: memoryview) -> tuple[memoryview, dict[str, str]]:
    start, index_size, pairs_size, _ = _EXTENDED_HEADER.unpack_from(body)
    end = len(body) - index_size - pairs_size
    if end < start:
        raise ValueError("its parts are larger than its body")
    metadata, pairs = {}, body[end + index_size :]
    for key_size, _, value_size in _METADATA_ENTRY.iter_unpack(body[end + 2 : end + index_size]):
        metadata[_text(pairs[:key_size])] = _text(pairs[key_size : key_size + value_size])
        pairs = pairs[key_size + value_size :]
    return body[start:end], metadata
