"""The live loop: a frame in, an estimate out."""

import json
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from queue import SimpleQueue
from typing import Protocol

from intraop.errors import InputError, JobError
from intraop.geometry import Frame, LiverEstimate, Status, WireEstimate
from intraop.igtl.frames import Arrival
from intraop.igtl.messages import Content, DeviceStatus, Message, Text
from intraop.igtl.server import Server
from intraop.igtl.source import Source
from intraop.report.live import LivePage, Moment
from intraop.workflows.live.recording import Recording
from intraop.workflows.live.unsaved import Unsaved

Estimate = WireEstimate | LiverEstimate

STALE_S = 0.38
"""With no frame for this long the status becomes ``lost``. It lets 3 frames a second through."""

_POLL_S = 0.04
_PIXEL = re.compile(r"(\d{1,5}(?:\.\d+)?) *, *(\d{1,5}(?:\.\d+)?)")
_REPEAT_S = 0.25
_CODES = {
    Status.OK: DeviceStatus.OK,
    Status.UNCERTAIN: DeviceStatus.NOT_READY,
    Status.LOST: DeviceStatus.FAILED,
    Status.REGISTERING: DeviceStatus.NOT_READY,
}


class Task(Protocol):
    """What a session tracks."""

    recording: Recording
    commands: dict[str, Callable[..., None]]
    """By name. Any pixels ``x,y`` that follow the name are its arguments."""
    note: str
    """What came of the last command."""

    @property
    def next_command(self) -> str:
        """The command that a user with one key most likely wants."""

    def poll(self) -> None:
        """Take up any work that has finished in the background."""

    def update(self, arrival: Arrival) -> Estimate: ...

    def lost(self, frame: Frame, reason: str) -> Estimate: ...

    def contents(self, estimate: Estimate | None, arrival: Arrival) -> dict[str, Content]:
        """What to send, by device name. With no value, what clears the clients' displays."""


class Session:
    """Feeds ``task`` from ``source`` and serves its estimates, until `stop`.

    Put the text of a command into ``commands`` from any thread. ``on_estimate`` is called once a
    frame's result has gone out. Clients are told of whatever is ``unsaved``. The ``page`` is shown
    each frame last of all, so that its drawing falls between frames.
    """

    def __init__(
        self,
        task: Task,
        source: Source,
        server: Server,
        commands: SimpleQueue[str],
        on_estimate: Callable[[Frame, Estimate], None],
        unsaved: Unsaved | None = None,
        page: LivePage | None = None,
    ) -> None:
        self.task, self.source, self.server, self.commands = task, source, server, commands
        self.unsaved, self.page = unsaved or Unsaved(), page
        self._on_estimate = on_estimate
        self.status, self.confidence = Status.LOST, 0.0
        self.reason: str | None = None
        self.frames = 0
        self.recent: deque[tuple[float, float]] = deque(maxlen=300)
        """When each of the latest results went out, and how many ms after its frame came in."""
        self._last: Arrival | None = None
        self._shown: list[Message] = []
        self._published = 0.0
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def warnings(self) -> list[str]:
        """What is amiss with the set-up, though frames are being answered."""
        poses, found = self.source.assembler.poses, [self.unsaved.notice]
        if poses:
            found.append(poses.missing_tool() or "")
        if poses and poses.unwitnessed:
            found.append(
                "The source sends no pose status, so a hidden marker may go unnoticed. "
                "Have it send ProbeToReference too."
            )
        return [each for each in found if each]

    def run(self, on_idle: Callable[[], None] = lambda: None) -> None:
        """``on_idle`` is called between frames, when slow work such as drawing delays none."""
        try:
            while not self._stopping.is_set():
                self._step()
                on_idle()
        finally:
            self._publish(None, "The session has ended.")

    def _step(self) -> None:
        arrival = self.source.take(_POLL_S)
        self.task.poll()
        for _ in range(self.commands.qsize()):
            self._obey(self.commands.get())
        if arrival:
            self._answer(arrival)
        elif self._stale() and (self.status != Status.LOST or _since(self._published) > _REPEAT_S):
            self._publish(None, self.source.diagnosis())
            self._show(None, None)

    def _stale(self) -> bool:
        return self._last is None or _since(self._last.received) > STALE_S

    def _obey(self, text: str) -> None:
        command = " ".join(re.sub("[_-]", " ", _PIXEL.sub(" ", text.lower())).split())
        pixels = [(float(x), float(y)) for x, y in _PIXEL.findall(text)]
        try:
            signature(self.task.commands[command]).bind(*pixels)
        except (KeyError, TypeError):
            known = ", ".join(f"'{name}'" for name in self.task.commands)
            self.task.note = f"{text[:40]!r} is not a command. These are: {known}."
            return
        try:
            self.task.commands[command](*pixels)
        except (InputError, JobError):
            self.task.note = f"'{command}' failed: a file that it needs can no longer be read."

    def _answer(self, arrival: Arrival) -> None:
        try:
            estimate = self.task.update(arrival)
        except InputError as error:
            estimate = self.task.lost(arrival.frame, str(error))
        if arrival.problem:
            status = Status.UNCERTAIN if estimate.status == Status.OK else estimate.status
            estimate = replace(estimate, status=status, reason=arrival.problem)
        self._last = arrival
        self._publish(estimate, estimate.reason)
        latency_ms = 1000 * _since(arrival.received)
        self.frames += 1
        self.recent.append((time.perf_counter(), latency_ms))
        self._on_estimate(arrival.frame, replace(estimate, latency_ms=latency_ms))
        self.task.recording.add(arrival.frame)
        self._show(arrival, estimate)

    def _show(self, arrival: Arrival | None, estimate: Estimate | None) -> None:
        if self.page:
            frame, command = arrival.frame if arrival else None, self.task.next_command
            moment = Moment(
                self.status, self.reason, self.task.note, command, frame, estimate, self.warnings
            )
            self.page.show(moment, arrival.received if arrival else None)

    def _publish(self, estimate: Estimate | None, reason: str | None) -> None:
        self.status = estimate.status if estimate else Status.LOST
        self.confidence = estimate.confidence if estimate else 0.0
        self.reason, last = reason, self._last
        age_ms = round(1000 * _since(last.received), 1) if last else None
        ends = {}
        if isinstance(estimate, WireEstimate):
            ends = {"start": estimate.start, "tip": estimate.tip}
        state = json.dumps(
            {
                "frame": last and last.frame.index,
                "time_s": last and last.frame.time_s,
                "status": self.status,
                "confidence": round(self.confidence, 3),
                **ends,
                "age_ms": age_ms,
                "dropped": self.source.dropped,
                "reason": reason,
                "note": " ".join(filter(None, [self.task.note, self.unsaved.notice])),
            }
        )
        contents = self.task.contents(estimate, last) if last else {}
        contents["TrackingStatus"] = Text(state)
        contents["Tracking"] = DeviceStatus(_CODES[self.status], self.status, reason or "")
        fields = {
            "TransformStatus": "OK" if self.status == Status.OK else "INVALID",
            "Status": self.status,
            "Confidence": f"{self.confidence:.3f}",
            "AgeMs": str(age_ms),
        }
        stamp = last.stamp if last else 0
        messages = [Message(name, content, stamp, fields) for name, content in contents.items()]
        # Slicer keeps a transform's last status, so one that has stopped is sent once as not valid.
        stopped = [replace(m, metadata=fields) for m in self._shown if m.name not in contents]
        if stopped:
            self.server.publish(stopped, from_version=2)
        self.server.publish(messages)
        self._shown = messages if self.status in (Status.OK, Status.UNCERTAIN) else []
        self._published = time.perf_counter()


def _since(moment: float) -> float:
    return time.perf_counter() - moment
