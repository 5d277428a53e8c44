"""Writes videos that browsers play: VP8 in MP4.

OpenCV's wheels have no H.264 encoder, their VP8 and VP9 cannot be set to run quickly, and Pillow's
AV1 takes twice as long at its quickest. A WebP picture is one key frame of VP8, so Pillow encodes
each frame as that, and the frames are put into an MP4 here.
"""

import struct
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import Image, features

from intraop.errors import JobError
from intraop.geometry import Array
from intraop.io.images.boxes import box, words
from intraop.io.outputs import writing
from intraop.io.sources import PathLike

_WAITING = 8
"""Frames that may be with the encoders."""
_TICKS = 90_000
_IDENTITY = words(1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
_START = box(b"ftyp", b"isom\0\0\2\0isomiso2mp41")
_CODEC = box(b"vpcC", words(1 << 24), bytes([0, 41, 0x82, 1, 13, 6, 0, 0]))
"""Profile 0, level 4.1, 8 bits of 4:2:0 in limited range, and sRGB through BT.601's matrix."""


def can_write_video() -> bool:
    """False for a Pillow that was built without WebP. Its wheels have it."""
    return bool(features.check("webp"))


class VideoWriter:
    """Writes uint8 grey or RGB images of one size, at 15 fps if the rate is unknown.

    Use it in a ``with`` block. It encodes on as many threads as OpenCV has. The file holds no date.
    """

    def __init__(self, path: PathLike, fps: float | None) -> None:
        if not can_write_video():
            raise JobError("Videos need a Pillow with WebP, as 'pip install pillow' brings.")
        self.path = Path(path)
        self._step = round(_TICKS / float(np.clip(fps or 15, 1, 240)))
        self._encoders = ThreadPoolExecutor(min(max(cv2.getNumThreads(), 1), 4))
        self._waiting: deque[Future[bytes]] = deque()
        self._sizes: list[int] = []

    def write(self, image: Array) -> None:
        rows, columns = image.shape[:2]  # Hardware decoders need even sides.
        image = cv2.copyMakeBorder(image, 0, rows % 2, 0, columns % 2, cv2.BORDER_REPLICATE)
        self._size = image.shape[1::-1]
        self._waiting.append(self._encoders.submit(_key_frame, image))
        if len(self._waiting) > _WAITING:
            self._append(self._waiting.popleft().result())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        self._encoders.shutdown()
        if error_type is not None or not self._waiting:
            return
        for frame in self._waiting:
            self._append(frame.result())
        with writing(self.path), self.path.open("r+b") as stream:
            stream.write(_START + struct.pack(">I4sQ", 1, b"mdat", 16 + sum(self._sizes)))
            stream.seek(0, 2)
            stream.write(self._index())

    def _append(self, frame: bytes) -> None:
        with writing(self.path), self.path.open("ab" if self._sizes else "wb") as stream:
            stream.write(frame if self._sizes else bytes(len(_START) + 16) + frame)
        self._sizes.append(len(frame))

    def _index(self) -> bytes:
        """The ``moov`` box of ISO 14496-12: one track, with all its frames in one chunk."""
        count, (width, height) = len(self._sizes), self._size
        ticks = count * self._step
        picture = words(0, 1, 0, 0, 0, 0, width << 16 | height, 72 << 16, 72 << 16, 0)
        codec = box(b"vp08", picture, b"\0\1", bytes(32), b"\0\x18\xff\xff", _CODEC)
        times = b"\1\0\0\0" + struct.pack(">QQIQ", 0, 0, _TICKS, ticks)
        table = box(
            b"stbl",
            box(b"stsd", words(0, 1), codec),
            box(b"stts", words(0, 1, count, self._step)),
            box(b"stsc", words(0, 1, 1, count, 1)),
            box(b"stsz", words(0, 0, count, *self._sizes)),
            box(b"stco", words(0, 1, len(_START) + 16)),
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


def _key_frame(image: Array) -> bytes:
    """Its error stays under the noise, or a faint wire would be smoothed away with that."""
    rgb = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    steps = np.abs(np.diff(rgb[::16, :, 1].astype(np.int16)))
    noise = np.median(steps[steps > 0]) if steps.any() else 0
    encoded, quality = BytesIO(), np.interp(noise, (1, 7), (90, 55))
    Image.fromarray(rgb).save(encoded, "WEBP", method=0, quality=float(quality))
    return encoded.getvalue()[20:]  # After the headers of the file and of its only chunk.
