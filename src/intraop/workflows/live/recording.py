"""Saves what a live session sees, as PLUS sequences."""

from intraop.geometry import Frame
from intraop.io import ResultFolder, SequenceRecorder
from intraop.workflows.live.unsaved import Unsaved


class Recording:
    """One sequence for each stretch that a tracker or a sweep took in, so each can be run again.

    With no ``folder`` it saves nothing. After a failed write, it rests until the next stretch.
    """

    def __init__(
        self,
        folder: ResultFolder | None = None,
        tracked: bool = False,
        unsaved: Unsaved | None = None,
    ) -> None:
        self._folder, self._tracked, self._unsaved = folder, tracked, unsaved or Unsaved()
        self._stem: str | None = "recording"
        self._recorder: SequenceRecorder | None = None

    def add(self, frame: Frame) -> None:
        if self._folder is None or self._stem is None:
            return
        stem, self._stem = self._stem, None
        with self._unsaved.attempt("the recording"):
            self._recorder = self._recorder or self._folder.recorder(stem, self._tracked)
            self._recorder.add(frame)
            self._stem = stem

    def begin(self, stem: str) -> None:
        """Later frames go to a sequence of this name."""
        self.close()
        self._stem = stem

    def close(self) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder:
            with self._unsaved.attempt("the recording"):
                recorder.close()
