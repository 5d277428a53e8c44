"""Saves what a live session sees, as PLUS sequences."""

from intraop.geometry import Frame
from intraop.io import ResultFolder, SequenceRecorder


class Recording:
    """One sequence for each stretch that a tracker or a sweep took in, so each can be run again.

    With no ``folder`` it saves nothing.
    """

    def __init__(self, folder: ResultFolder | None = None, tracked: bool = False) -> None:
        self._folder, self._tracked = folder, tracked
        self._stem = "recording"
        self._recorder: SequenceRecorder | None = None

    def add(self, frame: Frame) -> None:
        if self._folder is None:
            return
        if self._recorder is None:
            self._recorder = self._folder.recorder(self._stem, self._tracked)
        self._recorder.add(frame)

    def begin(self, stem: str) -> None:
        """Later frames go to a sequence of this name."""
        self.close()
        self._stem = stem

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()
        self._recorder = None
