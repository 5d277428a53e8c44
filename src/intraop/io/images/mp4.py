"""Writes videos that browsers play: AV1 in MP4.

OpenCV's wheels have no H.264 encoder, and their VP9 takes ten times as long as Pillow's AV1.
Pillow writes AV1 only as an animated AVIF, whose frames are moved into an MP4 here.
"""

import struct
from io import BytesIO
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import Image, features

from intraop.errors import JobError
from intraop.geometry import Array
from intraop.io.outputs import writing
from intraop.io.sources import PathLike

_GROUP = 30
"""Frames from one key frame to the next. They wait in memory until the group is full."""
_TICKS = 90_000
_IDENTITY = struct.pack(">9I", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
_BRANDS = b"isom\0\0\2\0isomav01mp41"


def can_write_video() -> bool:
    """False for a Pillow that was built without AVIF. Its wheels have it."""
    return bool(features.check("avif"))


class VideoWriter:
    """Writes uint8 grey or RGB images of one size, at 15 fps if the rate is unknown.

    Use it in a ``with`` block. The file holds no date.
    """

    def __init__(self, path: PathLike, fps: float | None) -> None:
        if not can_write_video():
            raise JobError("Videos need a Pillow with AVIF, as 'pip install pillow' brings.")
        self.path = Path(path)
        self._step = round(_TICKS / float(np.clip(fps or 15, 1, 240)))
        self._waiting: list[Image.Image] = []
        self._sizes: list[int] = []
        self._start = _box(b"ftyp", _BRANDS)

    def write(self, image: Array) -> None:
        rows, columns = image.shape[:2]  # Hardware decoders need even sides.
        image = cv2.copyMakeBorder(image, 0, rows % 2, 0, columns % 2, cv2.BORDER_REPLICATE)
        self._waiting.append(Image.fromarray(image).convert("RGB"))
        if len(self._waiting) == _GROUP:
            self._encode()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if error_type is not None or not (self._waiting or self._sizes):
            return
        if self._waiting:
            self._encode()
        with writing(self.path), self.path.open("r+b") as stream:
            stream.seek(len(self._start))
            stream.write(struct.pack(">I4sQ", 1, b"mdat", 16 + sum(self._sizes)))
            stream.seek(0, 2)
            stream.write(self._index())

    def _encode(self) -> None:
        first, *rest = self._waiting
        encoded = BytesIO()
        first.save(
            encoded,
            "AVIF",
            save_all=True,
            append_images=rest or [first],  # One frame alone would be coded as a still picture.
            quality=85,  # Less, and a faint wire is smoothed away with the noise.
            speed=10,
            advanced={"tune": "psnr"},  # A sixth quicker than the default.
            range="limited",
            autotiling=False,
            max_threads=max(cv2.getNumThreads(), 1),
        )
        avif = encoded.getvalue()
        table = _find(avif, b"moov", b"trak", b"mdia", b"minf", b"stbl")
        sizes = struct.unpack_from(f">{1 + len(rest)}I", _find(table, b"stsz"), 12)
        (start,) = struct.unpack_from(">I", _find(table, b"stco"), 8)
        with writing(self.path), self.path.open("ab" if self._sizes else "wb") as stream:
            if not self._sizes:
                self._size, self._format = first.size, _find(table, b"stsd")
                stream.write(self._start + bytes(16))
            stream.write(avif[start : start + sum(sizes)])
        self._sizes += sizes
        self._waiting = []

    def _index(self) -> bytes:
        """The ``moov`` box of ISO 14496-12: one track, with all its frames in one chunk."""
        count, (width, height) = len(self._sizes), self._size
        ticks, keys = count * self._step, range(1, count + 1, _GROUP)
        times = b"\1\0\0\0" + struct.pack(">QQIQ", 0, 0, _TICKS, ticks)
        table = _box(
            b"stbl",
            _box(b"stsd", self._format),
            _box(b"stts", _words(0, 1, count, self._step)),
            _box(b"stss", _words(0, len(keys), *keys)),
            _box(b"stsc", _words(0, 1, 1, count, 1)),
            _box(b"stsz", _words(0, 0, count, *self._sizes)),
            _box(b"stco", _words(0, 1, len(self._start) + 16)),
        )
        in_this_file = _box(b"dinf", _box(b"dref", _words(0, 1), _box(b"url ", _words(1))))
        media = _box(
            b"mdia",
            _box(b"mdhd", times, _words(0x55C40000)),  # No language.
            _box(b"hdlr", bytes(8), b"vide", bytes(13)),
            _box(b"minf", _box(b"vmhd", _words(1, 0, 0)), in_this_file, table),
        )
        track = b"\1\0\0\3" + struct.pack(">QQIIQ", 0, 0, 1, 0, ticks) + bytes(16) + _IDENTITY
        return _box(
            b"moov",
            _box(b"mvhd", times, _words(1 << 16, 1 << 24, 0, 0), _IDENTITY, bytes(24), _words(2)),
            _box(b"trak", _box(b"tkhd", track, _words(width << 16, height << 16)), media),
        )


def _words(*values: int) -> bytes:
    return struct.pack(f">{len(values)}I", *values)


def _box(kind: bytes, *parts: bytes) -> bytes:
    return _words(8 + sum(map(len, parts))) + kind + b"".join(parts)


def _find(boxes: bytes, *kinds: bytes) -> bytes:
    """The content of a box, each of ``kinds`` inside the one before."""
    for kind in kinds:
        while (head := struct.unpack_from(">I4s", boxes))[1] != kind:
            boxes = boxes[head[0] :]
        boxes = boxes[8 : head[0]]
    return boxes
