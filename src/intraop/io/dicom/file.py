"""One DICOM file: its attributes frame by frame, and its pixels a frame at a time."""

import math
import struct
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from io import BufferedReader
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

import numpy as np
from pydicom import filereader, uid
from pydicom.dataset import Dataset
from pydicom.encaps import encapsulate, parse_basic_offsets
from pydicom.pixels import apply_color_lut, as_pixel_options, get_decoder

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io import limits
from intraop.io.dicom.jpeg2000 import decode_grey_jpeg2000
from intraop.io.images.pictures import decode_picture, to_grey
from intraop.io.inflate import BARE, LARGEST_RATIO, Inflated
from intraop.io.sources import ignoring_warnings, reading

_PIXEL_DATA, _ITEM, _ITEMS_END = (0x7FE0, 0x0010), (0xFFFE, 0xE000), (0xFFFE, 0xE0DD)
_DCT = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_JPEG = (*_DCT, uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes)
_JPEG_2000 = (uid.JPEG2000, uid.JPEG2000Lossless)

Span = tuple[int, int]


@contextmanager
def reading_dicom(path: Path, what: str = "DICOM") -> Iterator[None]:
    """`reading`, without pydicom's warnings meanwhile.

    Real files break the standard in many harmless ways, and the warnings quote their values.
    pydicom parses an attribute when it is first used, so every use belongs in such a block.
    """
    with reading(path, what), ignoring_warnings(module=r"pydicom\."):
        yield


def coded_term(item: Dataset, sequence: str) -> str:
    """The first code of a sequence, followed by its meaning."""
    code = (item.get(sequence) or [Dataset()])[0]
    return f"{code.get('CodeValue', '')} {code.get('CodeMeaning', '')}"


class _BoundedReader(BufferedReader):
    """pydicom sets aside whatever length a header claims, which a deflated file can fill."""

    def read(self, size: int | None = -1) -> bytes:
        if self.tell() + (size or 0) > limits.HEADER_BYTES:
            raise ValueError(f"its header is over the limit of {limits.HEADER_BYTES >> 20} MiB")
        return super().read(size)


class DicomFile:
    """The header is read at once, and the pixels when they are asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._deflated_from, self._seeking = 0, Lock()
        with reading_dicom(path), path.open("rb") as stream:
            if stream.read(132)[128:] == b"DICM":
                meta = filereader.read_dataset(
                    stream, False, True, stop_when=lambda tag, *_: tag.group != 2
                )
                if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
                    self._deflated_from = stream.tell()
            if self._deflated_from:
                source: BinaryIO = _BoundedReader(Inflated(path, self._deflated_from, BARE, 0))
                self.header = filereader.read_dataset(
                    source, False, True, stop_when=lambda tag, *_: tag == _PIXEL_DATA
                )
                self.syntax = uid.ExplicitVRLittleEndian
            else:
                stream.seek(0)
                source = stream
                self.header = filereader.dcmread(stream, stop_before_pixels=True, force=True)
                implicit = self.header.original_encoding[0]
                self.syntax = self.header.file_meta.get("TransferSyntaxUID") or (
                    uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
                )
            self._start = source.tell() + (8 if self.header.original_encoding[0] else 12)
            self.has_pixels = source.read(4) in (b"\xe0\x7f\x10\x00", b"\x7f\xe0\x00\x10")
            self.frames = int(self.header.get("NumberOfFrames") or 1)
            self.size = int(self.header.get("Columns") or 0), int(self.header.get("Rows") or 0)
            self.modality = str(self.header.get("Modality", ""))

    @property
    def is_video(self) -> bool:
        return self.syntax in uid.MPEGTransferSyntaxes

    @property
    def is_slow_to_decode(self) -> bool:
        """Whether other threads could take that work on. pydicom's decoders would hold them up."""
        return self.syntax in (*_JPEG, *_JPEG_2000)

    def item(self, group: str, frame: int) -> Dataset:
        """A functional group of an enhanced object, or else the file's own attributes."""
        for name, index in (("PerFrame", frame), ("Shared", 0)):
            groups = self.header.get(f"{name}FunctionalGroupsSequence") or []
            if index < len(groups) and groups[index].get(group):
                return groups[index][group][0]
        return self.header

    def value(self, keyword: str, group: str, frame: int = 0) -> Any:
        """An attribute, wherever a classic or an enhanced object keeps it; ``None`` if empty."""
        for place in (self.item(group, frame), self.header):
            if (value := place.get(keyword)) not in (None, ""):
                return value
        return None

    def check(self) -> None:
        """Refuse a file whose frames are not all there."""
        if self.modality != "RTSTRUCT":
            _ = self._spans

    def stored(self, frame: int) -> bytes:
        """The bytes of a frame or, for frame 0 of a video, of all of it."""
        spans = self._spans[frame]
        with reading(self.path, "DICOM"), self.path.open("rb") as file, self._seeking:
            stream: Any = file
            if self._deflated_from:
                stream = self._inflated if self.frames > 1 else self._inflate()
            parts = []
            for start, length in spans:
                stream.seek(start)
                parts.append(stream.read(length))
                if len(parts[-1]) < length:
                    raise InputError(f"{self.path} is cut short at frame {frame}.")
        return b"".join(parts)

    def pixels(self, frame: int) -> Array:
        """The stored values of a frame, with colour turned to grey. Threads may ask at once."""
        data = self.stored(frame)
        with reading(self.path, "DICOM"):
            image = self._decode(data, frame)
            if image.shape[:2] != self.size[::-1]:
                raise ValueError(f"frame {frame} is not of the size that the header states")
            if self._options["photometric_interpretation"] == "PALETTE COLOR":
                with reading_dicom(self.path):
                    image = apply_color_lut(image, self.header)
        return to_grey(image.astype(image.dtype.newbyteorder("="), copy=False))

    def _inflate(self) -> Inflated:
        return Inflated(self.path, self._deflated_from, BARE, self.frames * self._frame_bits // 8)

    _inflated = cached_property(_inflate)

    @cached_property
    def _spans(self) -> list[list[Span]]:
        """Where in the file the bytes of each frame lie."""
        if not self.has_pixels:
            icon = ", only an icon" if "IconImageSequence" in self.header else ", or is cut short"
            raise InputError(f"{self.path} holds no pixel data{icon}.")
        limits.check_frames(self.path, *self.size, self.frames)
        with reading_dicom(self.path), self.path.open("rb") as stream:
            start = self._start
            end = self.path.stat().st_size * (LARGEST_RATIO if self._deflated_from else 1)
            if self.syntax.is_encapsulated:
                stream.seek(start)
                spans = self._fragments(stream, end)
            else:
                bits = self._frame_bits
                whole = min(self.frames, (end - start) * 8 // bits)
                spans = [
                    [(start + n * bits // 8, math.ceil((n * bits % 8 + bits) / 8))]
                    for n in range(whole)
                ]
        if len(spans) < (1 if self.is_video else self.frames):
            raise InputError(
                f"{self.path} is cut short: it holds {len(spans)} of its {self.frames} frames."
            )
        return spans

    @property
    def _frame_bits(self) -> int:
        header = self.header
        halved = header.PhotometricInterpretation == "YBR_FULL_422"
        return math.prod(self.size) * header.BitsAllocated * (header.SamplesPerPixel - halved)

    def _fragments(self, stream: BinaryIO, end: int) -> list[list[Span]]:
        offsets = parse_basic_offsets(stream)
        first = stream.tell()
        fragments: list[Span] = []
        openings = []
        while len(item := stream.read(10)) == 10 and struct.unpack("<HH", item[:4]) == _ITEM:
            start, length = stream.tell() - 2, int.from_bytes(item[4:8], "little")
            if start + length > end:
                break
            if item[8:] in (b"\xff\xd8", b"\xff\x4f") or not fragments:
                openings.append(len(fragments))
            fragments.append((start, length))
            stream.seek(start + length)
        closed = item[:4] == struct.pack("<HH", *_ITEMS_END)
        if self.is_video:
            return [fragments] if closed else []
        if len(fragments) == self.frames or self.syntax == uid.RLELossless:
            openings = list(range(len(fragments)))
        elif self.frames == 1:
            openings = openings[:1]
        elif closed and len(offsets) == self.frames:
            openings = [bisect_left(fragments, (first + offset, 0)) for offset in offsets]
        spans = [fragments[a:b] for a, b in pairwise([*openings, len(fragments)])]
        return spans if closed else spans[: self.frames - 1]

    def _decode(self, data: bytes, frame: int) -> Array:
        options = self._options
        if options["bits_allocated"] == 1:
            bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
            skipped = frame * self._frame_bits % 8
            return bits[skipped : skipped + self._frame_bits].reshape(self.size[::-1])
        if self.syntax in _DCT and options["bits_stored"] == 8:
            return decode_picture(data, self.path)
        if self.syntax in _JPEG:
            return self._decode_jpeg(data)
        if self.syntax in _JPEG_2000 and not options["pixel_representation"]:
            image = decode_grey_jpeg2000(data, self.size, options["bits_stored"])
            if image is not None:
                return image.astype(f"u{options['bits_allocated'] // 8}", copy=False)
        source = encapsulate([data]) if self.syntax.is_encapsulated else data
        with reading_dicom(self.path):
            return get_decoder(self.syntax).as_array(source, index=0, **options)[0]

    @cached_property
    def _options(self) -> dict[str, Any]:
        with reading_dicom(self.path):
            options = as_pixel_options(self.header, number_of_frames=1, pixel_keyword="PixelData")
            options.pop("extended_offsets", None)
            return {**options, "pixel_vr": "OW" if self.header.BitsAllocated > 8 else "OB"}

    def _decode_jpeg(self, data: bytes) -> Array:
        from intraop.io.dicom.jpeg import decode_jpeg  # Numba is slow to import.

        options, image = self._options, decode_jpeg(data, self.size)
        if options["photometric_interpretation"] != "RGB":  # Grey, or luminance first.
            image = image[..., 0]
        unused, kind = 16 - options["bits_stored"], "i" if options["pixel_representation"] else "u"
        image <<= unused
        values = image.view(f"{kind}2")
        values >>= unused
        return values.astype(f"{kind}{options['bits_allocated'] // 8}", "C", copy=False)
