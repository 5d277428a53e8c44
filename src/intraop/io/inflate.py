"""Reads any part of a deflated stream, in bounded memory."""

from io import RawIOBase
from pathlib import Path
from typing import Any

from zlib_ng import zlib_ng

ZLIB_OR_GZIP, BARE = 47, -15
LARGEST_RATIO = 1032
"""Deflate shrinks nothing more than this."""

_CHUNK = 1 << 16
_BOOKMARKS = 100


class Inflated(RawIOBase):
    """What a file inflates to from ``offset`` on, as a stream that can seek. It holds no file open.

    Deflate can only be read forwards, so the inflater's state is kept at a bounded number of
    places in the ``length`` expected, from which earlier parts can be reached again.
    """

    def __init__(self, path: Path, offset: int, wrapping: int, length: int) -> None:
        self._path = path
        self._every = max(length // _BOOKMARKS, 1 << 20)
        inflater: Any = zlib_ng.decompressobj(wbits=wrapping)
        self._inflater = inflater
        self._packed, self._made, self._wanted = offset, 0, 0
        self._bookmarks = {0: (self._inflater.copy(), offset)}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._wanted = offset + (0, self._wanted)[whence]
        return self._wanted

    def readinto(self, buffer: Any) -> int:
        target, start = memoryview(buffer).cast("B"), self._wanted
        bookmark = max(place for place in self._bookmarks if place <= start)
        if not bookmark <= self._made <= start:
            inflater, self._packed = self._bookmarks[bookmark]
            self._inflater, self._made = inflater.copy(), bookmark
        with self._path.open("rb") as stream:
            while self._made < start + len(target):
                stop = start if self._made < start else start + len(target)
                stream.seek(self._packed)
                packed = stream.read(_CHUNK)
                piece = self._inflater.decompress(packed, min(stop - self._made, 1 << 24))
                self._packed += len(packed) - len(self._inflater.unconsumed_tail)
                if not piece and (self._inflater.eof or not packed):
                    break
                if self._made >= start:
                    target[self._made - start :][: len(piece)] = piece
                self._made += len(piece)
                if self._made >= max(self._bookmarks) + self._every:
                    self._bookmarks[self._made] = self._inflater.copy(), self._packed
        self._wanted = max(self._made, start)
        return self._wanted - start
