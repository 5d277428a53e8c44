"""The pictures of a run that its report and its videos show."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np

from intraop.geometry import Array, Frame
from intraop.io import Run
from intraop.report.redact import Redaction

_XRAY_SIDE, _ULTRASOUND_SIDE = 512, 640
_KEPT_PIXELS = 80 * 2**20
_BACKLOG = 6
"""Frames that may wait for their pictures, at their full size."""


class RunPictures:
    """Makes each picture once, in other threads, with writing covered.

    ``frames`` is the run, or by index the few frames that are left of it.
    """

    def __init__(
        self,
        frames: Sequence[Frame] | Mapping[int, Frame],
        keep_text: bool = False,
        ultrasound: bool = False,
    ) -> None:
        self._frames, self._side = frames, _ULTRASOUND_SIDE if ultrasound else _XRAY_SIDE
        self.available = set(frames) if isinstance(frames, Mapping) else None
        """The indexes of the frames that are left; ``None`` for a whole run."""
        samples = list(frames.values()) if isinstance(frames, Mapping) else frames
        self.redaction = Redaction(samples, keep_text, ultrasound)
        self._pool = ThreadPoolExecutor(min(max(cv2.getNumThreads(), 1), 4))
        self._kept: dict[int, Future[tuple[Frame, Array]]] = {}
        self._latest: deque[Future[tuple[Frame, Array]]] = deque(maxlen=_BACKLOG)

    def watching(self, run: Run) -> Run:
        """The same run. As a tracker reads it, the first pictures are made on a spare core."""

        def load(index: int) -> Array:
            frame = run[index]
            keeping_up = not self._latest or self._latest[0].done()
            if keeping_up and self._has_room and index not in self._kept:
                self._begin(index, frame)
            return frame.image

        if cv2.getNumThreads() < 2:
            return run
        return replace(run, images=replace(run.images, load=load))

    def of(self, indexes: Iterable[int]) -> Iterator[tuple[Frame, Array]]:
        """Each frame, whose image has its shape but not its values, and its picture."""
        waiting: deque[Future[tuple[Frame, Array]]] = deque()
        for index in indexes:
            waiting.append(self._kept.get(index) or self._begin(index, self._frames[index]))
            if len(waiting) > _BACKLOG:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)

    @property
    def _has_room(self) -> bool:
        return len(self._kept) * self._side**2 < _KEPT_PIXELS

    def _begin(self, index: int, frame: Frame) -> Future[tuple[Frame, Array]]:
        future = self._pool.submit(self._make, frame)
        self._latest.append(future)
        if self._has_room:
            self._kept[index] = future
        return future

    def _make(self, frame: Frame) -> tuple[Frame, Array]:
        hollow = replace(frame, image=np.broadcast_to(np.uint8(0), frame.image.shape), field=None)
        return hollow, self.redaction.picture(frame.image, self._side)
