"""Reads video through OpenCV's FFmpeg."""

import re
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io import limits
from intraop.io.read_ahead import ReadAhead
from intraop.io.run import Images, Run
from intraop.io.sources import is_video, reading

_BLOCK = 16

Opener = Callable[[], cv2.VideoCapture]


def open_video(path: Path, data: bytes | None = None) -> Run:
    """The video at ``path``, or the one in ``data`` that it wraps.

    It is all decoded once, since neither the header nor the packets tell which frames are shown.
    """
    with reading(path), path.open("rb") if data is None else BytesIO(data) as stream:
        start = stream.read(1024)
    if not cv2.videoio_registry.hasBackend(cv2.CAP_FFMPEG):
        raise InputError(
            f"{path} is a video, and this OpenCV was built without FFmpeg. Install one that has "
            "it, such as PyPI's or conda-forge's, or export the frames as pictures."
        )

    def opener() -> cv2.VideoCapture:
        if data is not None:
            return cv2.VideoCapture(BytesIO(data), cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
        # An absolute path, so that FFmpeg never takes the start of a name for a protocol.
        return cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)

    if not is_video(start) or not (capture := opener()).isOpened():
        raise InputError(f"{path} is a video that is damaged, cut short or in an unknown codec.")
    size = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
    stated, fps = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
    # Only AVI and MP4 count their frames. Others state a length, which may be the sound's, or none.
    counted = b"RIFF" in start[:8] or b"ftyp" in start[:8]
    bare = not counted and re.match(rb"\0\0\0?\x01[^\xba]", start) is not None
    limits.check_frames(path, *size, max(int(stated), 1) if counted else 1)
    stamps: list[float] = []
    while len(stamps) <= limits.FRAMES and capture.grab():
        stamps.append(capture.get(cv2.CAP_PROP_POS_MSEC))
    limits.check_frames(path, *size, len(stamps))
    times_s: Array | None = (np.array(stamps) - stamps[0]) / 1000
    if bare and start[3] != 0xB3:  # FFmpeg gives a bare H.264 or H.265 stream a rate of its own.
        times_s = None
    elif (np.diff(stamps) <= 0).any():  # The container keeps no time for each frame.
        times_s = np.arange(len(stamps)) / fps if fps > 0 else None
    decoder = _Decoder(path, opener, np.array(stamps), seekable=not bare)
    load = ReadAhead(decoder.load, len(stamps), in_order=True)
    run = Run(path, "video", Images(len(stamps), size, load), times_s)
    short = not bare and fps > 0 and max(stamps) / 1000 < 0.98 * (stated - 3) / fps
    if not (short and _packets(opener()) < stated):
        return run
    if counted:
        raise InputError(f"{path} is cut short: it holds {len(run)} of {stated:.0f} frames.")
    return run.noting("The video ends before its stated length; it may be cut short.")


def _packets(capture: cv2.VideoCapture) -> int:
    """How many frames are stored. A trimmed clip stores some that it does not show."""
    capture.set(cv2.CAP_PROP_FORMAT, -1)
    return sum(1 for _ in iter(capture.grab, False))


class _Decoder:
    """Decodes forwards. A step back decodes a block again, which serves the next steps too."""

    def __init__(self, path: Path, opener: Opener, stamps_ms: Array, seekable: bool) -> None:
        self._path, self._opener, self._stamps_ms = path, opener, stamps_ms
        self._capture, self._seekable = opener(), seekable
        self._grabbed = -1
        self._kept: dict[int, Array] = {}

    def load(self, index: int) -> Array:
        if index not in self._kept:
            first = index
            if index <= self._grabbed:
                first = max(index + 1 - _BLOCK, 0)
                self._rewind(first)
            self._kept = {each: self._decode(each) for each in range(first, index + 1)}
        return self._kept[index].copy()

    def _rewind(self, index: int) -> None:
        """OpenCV's seek is not exact, so the time of the frame that it reaches says where it is."""
        if index > _BLOCK and self._seekable:
            self._capture.set(cv2.CAP_PROP_POS_MSEC, self._stamps_ms[index - 4])
            if self._capture.grab():
                stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC)
                reached = np.flatnonzero(np.abs(self._stamps_ms - stamp) < 0.1)
                if len(reached) == 1 and 0 < reached[0] <= index:
                    self._grabbed = int(reached[0])
                    return
        self._capture, self._grabbed = self._opener(), -1

    def _decode(self, index: int) -> Array:
        while self._grabbed < index and self._capture.grab():
            self._grabbed += 1
        found, image = self._capture.retrieve()
        if self._grabbed < index or not found:
            raise InputError(f"{self._path} is damaged or cut short at frame {index}.")
        return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
