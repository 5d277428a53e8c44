"""Video files, through OpenCV's FFmpeg."""

from pathlib import Path
from typing import Self

import cv2
import numpy as np

from intraop.errors import InputError, JobError
from intraop.geometry import Array
from intraop.io import limits
from intraop.io.run import Run
from intraop.io.sources import PathLike

_BLOCK = 16


def open_video(path: Path) -> Run:
    """Decodes it all once, since neither the header nor the packets tell which frames are shown."""
    capture = _capture(path)
    if not capture.isOpened():
        raise InputError(f"{path} is a video that is damaged, cut short or in an unknown codec.")
    size = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
    stated, fps = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
    limits.check_frames(path, *size, max(int(stated), 1))
    stamps: list[float] = []
    while len(stamps) <= limits.FRAMES and capture.grab():
        stamps.append(capture.get(cv2.CAP_PROP_POS_MSEC))
    limits.check_frames(path, *size, len(stamps))
    times_s: Array | None = (np.array(stamps) - stamps[0]) / 1000
    if (np.diff(stamps) <= 0).any():  # The container keeps no time for each frame.
        times_s = np.arange(len(stamps)) / fps if fps > 0 else None
    run = Run(path, "video", len(stamps), size, _Decoder(path, np.array(stamps)).load, times_s)
    if _packets(path) < stated and fps > 0 and max(stamps) / 1000 < 0.98 * (stated - 3) / fps:
        with path.open("rb") as stream:
            start = stream.read(8)
        # Only AVI and MP4 count their frames. The others state a length, which may be the sound's.
        if b"RIFF" in start or b"ftyp" in start:
            raise InputError(f"{path} is cut short: it holds {len(run)} of {stated:.0f} frames.")
        run.notes.append("The video ends before its stated length; it may be cut short.")
    return run


class VideoWriter:
    """Writes uint8 grey or RGB images of one size as MPEG-4, at 15 fps if the rate is unknown."""

    def __init__(self, path: PathLike, fps: float | None) -> None:
        self.path = Path(path)
        self._fps = round(float(np.clip(fps or 15, 1, 240)), 2)
        self._writer: cv2.VideoWriter | None = None
        self._count = 0

    def write(self, image: Array) -> None:
        # The codec needs even sides, and OpenCV would crop to get them.
        rows, columns = image.shape[:2]
        image = cv2.copyMakeBorder(image, 0, rows % 2, 0, columns % 2, cv2.BORDER_REPLICATE)
        if self._writer is None:
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), (image.shape[1], image.shape[0])
            name = str(self.path.resolve())
            self._writer = cv2.VideoWriter(
                name, cv2.CAP_FFMPEG, codec, self._fps, size, image.ndim == 3
            )
        self._writer.write(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        self._count += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if self._writer is None:
            return
        self._writer.release()
        # OpenCV reports no failed write, so the file is the only witness.
        if error_type is None and _capture(self.path).get(cv2.CAP_PROP_FRAME_COUNT) != self._count:
            raise JobError(f"A video could not be written in {self.path.parent}. Is the disk full?")


def _capture(path: Path) -> cv2.VideoCapture:
    # An absolute path, so that FFmpeg never takes the start of a name for a protocol.
    return cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)


def _packets(path: Path) -> int:
    """How many frames are stored. A trimmed clip stores some that it does not show."""
    capture = _capture(path)
    capture.set(cv2.CAP_PROP_FORMAT, -1)
    return sum(1 for _ in iter(capture.grab, False))


class _Decoder:
    """Decodes forwards. A step back decodes a block again, which serves the next steps too."""

    def __init__(self, path: Path, stamps_ms: Array) -> None:
        self._path, self._stamps_ms = path, stamps_ms
        self._capture = _capture(path)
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
        if index > _BLOCK:
            self._capture.set(cv2.CAP_PROP_POS_MSEC, self._stamps_ms[index - 4])
            if self._capture.grab():
                stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC)
                reached = np.flatnonzero(np.abs(self._stamps_ms - stamp) < 0.1)
                if len(reached) == 1 and 0 < reached[0] <= index:
                    self._grabbed = int(reached[0])
                    return
        self._capture, self._grabbed = _capture(self._path), -1

    def _decode(self, index: int) -> Array:
        while self._grabbed < index and self._capture.grab():
            self._grabbed += 1
        found, image = self._capture.retrieve()
        if self._grabbed < index or not found:
            raise InputError(f"{self._path} is damaged or cut short at frame {index}.")
        return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
