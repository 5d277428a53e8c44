"""Writes videos that browsers play: AV1 in MP4.

OpenCV's wheels have no H.264 encoder, and their VP9 takes ten times as long as Pillow's AV1.
Pillow writes AV1 only as an animated AVIF, whose frames are moved into an MP4 here.
"""

import struct
from concurrent.futures import Future, ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import Image, features

from intraop.errors import JobError
from intraop.geometry import Array
from intraop.io.images.boxes import box, find, words
from intraop.io.outputs import writing
from intraop.io.sources import PathLike

_GROUP = 30
"""Frames from one key frame to the next. They wait in memory until the group is full."""
_TICKS = 90_000
_IDENTITY = struct.pack(">9I", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
_BRANDS = b"isom\0\0\2\0isomav01mp41"
_QUICKEST = {
    "cpu-used": "11",  # Pillow's own `speed` ends at 10, which takes up to three times as long.
    "tune": "psnr",
    "enable-cdef": "0",
    "loopfilter-control": "0",
    "cdf-update-mode": "0",
} | {f"{part}-cost-upd-freq": "3" for part in ("coeff", "mode", "mv")}


def can_write_video() -> bool:
    """False for a Pillow that was built without AVIF. Its wheels have it."""
    return bool(features.check("avif"))


class VideoWriter:
    """Writes uint8 grey or RGB images of one size, at 15 fps if the rate is unknown.

    Use it in a ``with`` block. The file holds no date. A thread of its own encodes.
    """

    def __init__(self, path: PathLike, fps: float | None) -> None:
        if not can_write_video():
            raise JobError("Videos need a Pillow with AVIF, as 'pip install pillow' brings.")
        self.path = Path(path)
        self._step = round(_TICKS / float(np.clip(fps or 15, 1, 240)))
        self._waiting: list[Image.Image] = []
        self._encoder = ThreadPoolExecutor(1)
        self._encoding: Future[None] | None = None
        self._sizes: list[int] = []
        self._start = box(b"ftyp", _BRANDS)

    def write(self, image: Array) -> None:
        rows, columns = image.shape[:2]  # Hardware decoders need even sides.
        image = cv2.copyMakeBorder(image, 0, rows % 2, 0, columns % 2, cv2.BORDER_REPLICATE)
        self._waiting.append(Image.fromarray(image).convert("RGB"))
        if len(self._waiting) == _GROUP:
            self._hand_over()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        with self._encoder:
            if error_type is not None:
                return
            if self._waiting:
                self._hand_over()
        if self._encoding is None:
            return
        self._encoding.result()
        with writing(self.path), self.path.open("r+b") as stream:
            stream.seek(len(self._start))
            stream.write(struct.pack(">I4sQ", 1, b"mdat", 16 + sum(self._sizes)))
            stream.seek(0, 2)
            stream.write(self._index())

    def _hand_over(self) -> None:
        if self._encoding:
            self._encoding.result()
        self._encoding, self._waiting = self._encoder.submit(self._append, *self._waiting), []

    def _append(self, first: Image.Image, *rest: Image.Image) -> None:
        frames = [first, *(rest or [first])]  # One frame alone would be coded as a still picture.
        try:
            avif = _encoded(frames, _QUICKEST)
        except (
            ValueError,
            RuntimeError,
        ):  # Pillow was built with another or an older codec.
            avif = _encoded(frames, {})
        table = find(avif, b"moov", b"trak", b"mdia", b"minf", b"stbl")
        sizes = struct.unpack_from(f">{1 + len(rest)}I", find(table, b"stsz"), 12)
        (start,) = struct.unpack_from(">I", find(table, b"stco"), 8)
        with writing(self.path), self.path.open("ab" if self._sizes else "wb") as stream:
            if not self._sizes:
                self._size, self._format = first.size, find(table, b"stsd")
                stream.write(self._start + bytes(16))
            stream.write(avif[start : start + sum(sizes)])
        self._sizes += sizes

    def _index(self) -> bytes:
        """The ``moov`` box of ISO 14496-12: one track, with all its frames in one chunk."""
        count, (width, height) = len(self._sizes), self._size
        ticks, keys = count * self._step, range(1, count + 1, _GROUP)
        times = b"\1\0\0\0" + struct.pack(">QQIQ", 0, 0, _TICKS, ticks)
        table = box(
            b"stbl",
            box(b"stsd", self._format),
            box(b"stts", words(0, 1, count, self._step)),
            box(b"stss", words(0, len(keys), *keys)),
            box(b"stsc", words(0, 1, 1, count, 1)),
            box(b"stsz", words(0, 0, count, *self._sizes)),
            box(b"stco", words(0, 1, len(self._start) + 16)),
        )
        in_this_file = box(b"dinf", box(b"dref", words(0, 1), box(b"url ", words(1))))
        media = box(
            b"mdia",
            box(b"mdhd", times, words(0x55C40000)),  # No language.
            box(b"hdlr", bytes(8), b"vide", bytes(13)),
            box(b"minf", box(b"vmhd", words(1, 0, 0)), in_this_file, table),
        )
        track = b"\1\0\0\3" + struct.pack(">QQIIQ", 0, 0, 1, 0, ticks) + bytes(16) + _IDENTITY
        return box(
            b"moov",
            box(b"mvhd", times, words(1 << 16, 1 << 24, 0, 0), _IDENTITY, bytes(24), words(2)),
            box(b"trak", box(b"tkhd", track, words(width << 16, height << 16)), media),
        )


def _encoded(frames: list[Image.Image], options: dict[str, str]) -> bytes:
    """An animated AVIF. Its error stays under the noise, or a faint wire would go with that."""
    grey = np.asarray(frames[0].getchannel(1), np.int16)
    steps = np.abs(np.diff(grey[::4]))
    noise = np.median(steps[steps > 0]) if steps.any() else 0
    encoded = BytesIO()
    frames[0].save(
        encoded,
        "AVIF",
        save_all=True,
        append_images=frames[1:],
        quality=round(np.interp(noise, (2, 8), (85, 60))),
        speed=10,
        advanced=options,
        range="limited",
        autotiling=False,
        max_threads=max(cv2.getNumThreads() // 2, 1),  # Two videos are written at once.
    )
    return encoded.getvalue()
