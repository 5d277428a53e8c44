"""One DICOM file: its attributes frame by frame, and its pixels a frame at a time."""

import math
import struct
import warnings
from bisect import bisect_left
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate, parse_basic_offsets
from pydicom.filereader import read_file_meta_info
from pydicom.pixels import apply_color_lut, as_pixel_options, get_decoder

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io import limits
from intraop.io.images.pictures import decode_picture, to_grey
from intraop.io.sources import reading

# Real files break the standard in many harmless ways, and the warnings quote their values.
warnings.filterwarnings("ignore", module=r"pydicom\.")

_PIXEL_DATA, _ITEM, _ITEMS_END = (0x7FE0, 0x0010), (0xFFFE, 0xE000), (0xFFFE, 0xE0DD)
_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_PIXEL_MODULE = slice(0x00280002, 0x00280104)

Span = tuple[int, int]


class DicomFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, "DICOM"), path.open("rb") as stream:
            if stream.read(132)[128:] == b"DICM":
                stated = read_file_meta_info(path).get("TransferSyntaxUID")
                if stated == uid.DeflatedExplicitVRLittleEndian:
                    raise ValueError("it is deflated as a whole; save it in another syntax")
            stream.seek(0)
            self.header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
            self._start = stream.tell()
            self.has_pixels = stream.read(4) in (b"\xe0\x7f\x10\x00", b"\x7f\xe0\x00\x10")
            self.frames = int(self.header.get("NumberOfFrames") or 1)
            self.size = int(self.header.get("Columns") or 0), int(self.header.get("Rows") or 0)
            self.modality = str(self.header.get("Modality", ""))
            implicit = self.header.original_encoding[0]
            self.syntax = self.header.file_meta.get("TransferSyntaxUID") or (
                uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
            )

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
        _ = self._spans

    def pixels(self, frame: int) -> Array:
        """The stored values of a frame, with colour turned to grey."""
        parts = []
        with reading(self.path, "DICOM"):
            with self.path.open("rb") as stream:
                for start, length in self._spans[frame]:
                    stream.seek(start)
                    parts.append(stream.read(length))
            image = self._decode(b"".join(parts), frame)
            if image.shape[:2] != self.size[::-1]:
                raise ValueError(f"frame {frame} is not of the size that the header states")
            if self.header.PhotometricInterpretation == "PALETTE COLOR":
                image = apply_color_lut(image, self.header)
        return to_grey(image.astype(image.dtype.newbyteorder("="), copy=False))

    @cached_property
    def _spans(self) -> list[list[Span]]:
        """Where in the file the bytes of each frame lie."""
        if not self.has_pixels:
            icon = ", only an icon" if "IconImageSequence" in self.header else ", or is cut short"
            raise InputError(f"{self.path} holds no pixel data{icon}.")
        limits.check_frames(self.path, *self.size, self.frames)
        with reading(self.path, "DICOM"), self.path.open("rb") as stream:
            start = self._start + (8 if self.header.original_encoding[0] else 12)
            end = self.path.stat().st_size
            if self.syntax in uid.MPEGTransferSyntaxes:
                raise ValueError("it wraps a video; export the video, or the frames")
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
        if len(spans) < self.frames:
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
        if len(fragments) == self.frames or self.syntax == uid.RLELossless:
            openings = list(range(len(fragments)))
        elif self.frames == 1:
            openings = openings[:1]
        elif closed and len(offsets) == self.frames:
            openings = [bisect_left(fragments, (first + offset, 0)) for offset in offsets]
        spans = [fragments[a:b] for a, b in pairwise([*openings, len(fragments)])]
        return spans if closed else spans[: self.frames - 1]

    def _decode(self, data: bytes, frame: int) -> Array:
        if self.header.BitsAllocated == 1:
            bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
            skipped = frame * self._frame_bits % 8
            return bits[skipped : skipped + self._frame_bits].reshape(self.size[::-1])
        if self.syntax in _JPEG:
            grey = self.header.SamplesPerPixel == 1
            if self.header.BitsAllocated == 8 and (grey or self.syntax == uid.JPEGBaseline8Bit):
                return decode_picture(data, self.path)
            return self._decode_with_itk(data)
        source = encapsulate([data]) if self.syntax.is_encapsulated else data
        return get_decoder(self.syntax).as_array(source, index=0, **self._options)[0]

    @cached_property
    def _options(self) -> dict[str, Any]:
        options = as_pixel_options(self.header, number_of_frames=1, pixel_keyword="PixelData")
        options.pop("extended_offsets", None)
        return {**options, "pixel_vr": "OW" if self.header.BitsAllocated > 8 else "OB"}

    def _decode_with_itk(self, data: bytes) -> Array:
        """pydicom's only decoder of deep JPEG is under the GPL. ITK has one, for whole files."""
        import SimpleITK

        single = self.header[_PIXEL_MODULE]
        single.add_new("NumberOfFrames", "IS", 1)
        if single.SamplesPerPixel == 1:  # Or ITK would invert MONOCHROME1.
            single.add_new("PhotometricInterpretation", "CS", "MONOCHROME2")
        single.SOPClassUID, single.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "2.25.1"
        single.file_meta = FileMetaDataset()
        single.file_meta.TransferSyntaxUID = self.syntax
        single.add_new(_PIXEL_DATA, "OB", encapsulate([data]))
        with TemporaryDirectory() as folder:
            path = Path(folder, "frame.dcm")
            single.save_as(path, enforce_file_format=True)
            try:
                image = SimpleITK.ReadImage(str(path), imageIO="GDCMImageIO")
            except RuntimeError as error:
                raise ValueError("a JPEG frame in it is damaged") from error
        return SimpleITK.GetArrayFromImage(image)[0]
