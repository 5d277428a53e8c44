"""Decodes the frames that will be asked for next, while the caller works on this one."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock

import cv2

from intraop.geometry import Array

_MOST_THREADS = 4


class ReadAhead:
    """Stands in for ``load``, and follows a caller that steps forwards or backwards by one.

    It takes as many threads as OpenCV has, and none if that is one. A frame's error is raised only
    when that frame is asked for. The threads end when this object is dropped. Several threads
    may call it.

    Parameters
    ----------
    in_order
        ``load`` keeps a state, so one thread must make all the calls.
    """

    def __init__(self, load: Callable[[int], Array], count: int, in_order: bool = False) -> None:
        self._load, self._count, self._process = load, count, os.getpid()
        self._threads = 1 if in_order else min(max(cv2.getNumThreads(), 1), _MOST_THREADS)
        self._pool = ThreadPoolExecutor(self._threads, "decoder")
        self._coming: dict[int, Future[Array]] = {}
        self._last, self._asking = -2, Lock()

    def __call__(self, index: int) -> Array:
        # A fork has none of our threads.
        if os.getpid() != self._process or (cv2.getNumThreads() < 2 and self._last < 0):
            return self._load(index)
        with self._asking:
            frame = self._begin(index)
        return frame.result()

    def _begin(self, index: int) -> Future[Array]:
        step, self._last = index - self._last, index
        reach = self._threads + 2 if abs(step) == 1 else 1
        wanted = [n for n in (index + step * k for k in range(reach)) if 0 <= n < self._count]
        for stale in self._coming.keys() - wanted:
            self._coming.pop(stale).cancel()
        for each in wanted:
            if each not in self._coming:
                self._coming[each] = self._pool.submit(self._load, each)
        return self._coming.pop(index)
