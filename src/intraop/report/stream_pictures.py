"""Pictures of a stream, with writing covered as in a report."""

import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from intraop.geometry import Array, Frame
from intraop.report.pictures import Window
from intraop.report.redact import Redaction

_PIXELS = 400_000
"""At most, in a picture. The search for writing takes time in proportion."""
_SAMPLES, _SAMPLE_EVERY_S = 12, 0.3
_RENEW_S = 5.0


class StreamPictures:
    """A report's `Redaction` learns from a whole run. This one learns from the last few seconds.

    So it finds faint standing writing, and recovers from a stream that begins blank.
    """

    def __init__(self, keep_text: bool, ultrasound: bool) -> None:
        self._options = keep_text, ultrasound
        self._samples: deque[Frame] = deque(maxlen=_SAMPLES)
        self._worker = ThreadPoolExecutor(1)
        self._next: Future[Redaction] | None = None
        self._notes: list[str] = []
        self._sampled = self._renewed = self._began = 0.0

    def picture(self, frame: Frame) -> tuple[Array, list[str]]:
        """As it may be shown, and the notes on what has been covered."""
        now = time.perf_counter()
        if not self._samples or self._samples[-1].image.shape != frame.image.shape:
            self._samples.clear()
            self._redaction, self._next = Redaction([frame], *self._options), None
            self._sampled, self._renewed, self._began = -_SAMPLE_EVERY_S, now, now
        if self._next and self._next.done():
            renewed, self._next = self._next, None
            window, self._redaction = self._redaction.window, renewed.result()
            self._redaction.window = window
        if now - self._sampled > _SAMPLE_EVERY_S:
            self._samples.append(frame)
            step = max(frame.image.shape) // 384 + 1
            self._redaction.window = Window([each.image[::step, ::step] for each in self._samples])
            self._sampled = now
            if not self._next and now - self._renewed > min(self._renewed - self._began, _RENEW_S):
                self._next = self._worker.submit(Redaction, [*self._samples], *self._options)
                self._renewed = now
        side = round(max(frame.image.shape) * (_PIXELS / frame.image.size) ** 0.5)
        picture = self._redaction.picture(frame.image, side)
        self._notes = self._redaction.notes or self._notes
        return picture, self._notes

    def close(self) -> None:
        self._worker.shutdown()
