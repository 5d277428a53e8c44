"""The few frames of a session that stay in memory, for its report."""

from intraop.geometry import Frame, Status
from intraop.report.timeline import MAX_PICTURES

_BYTES = 32 * 2**20


class KeptFrames:
    """Frames evenly spread over the session, and the first frames of its doubtful stretches."""

    def __init__(self) -> None:
        self._any, self._doubtful = _Thinned(2 / 3), _Thinned(1 / 3)
        self._in_doubt = False

    def add(self, frame: Frame, status: Status) -> None:
        self._any.add(frame)
        in_doubt = status in (Status.UNCERTAIN, Status.LOST)
        if in_doubt and not self._in_doubt:
            self._doubtful.add(frame)
        self._in_doubt = in_doubt

    def by_index(self) -> dict[int, Frame]:
        frames = sorted(self._any.frames + self._doubtful.frames, key=lambda frame: frame.index)
        return {frame.index: frame for frame in frames}


class _Thinned:
    """Every n-th of the frames added, with n doubled when they outgrow their share of the room."""

    def __init__(self, share: float) -> None:
        self.frames: list[Frame] = []
        self._share, self._stride, self._count = share, 1, 0

    def add(self, frame: Frame) -> None:
        if self._count % self._stride == 0:
            self.frames.append(frame)
        self._count += 1
        if len(self.frames) > self._share * min(max(_BYTES // frame.image.nbytes, 9), MAX_PICTURES):
            self.frames, self._stride = self.frames[::2], 2 * self._stride
