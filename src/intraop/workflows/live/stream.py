"""The sockets of a live job, and what is saved of its session."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from queue import SimpleQueue
from threading import Timer
from typing import Any, Self

from intraop import io
from intraop.errors import InputError, JobError
from intraop.geometry import Frame, Registration
from intraop.igtl.frames import FrameAssembler
from intraop.igtl.server import Server
from intraop.igtl.source import Source
from intraop.io.results.packed import PackedEstimates
from intraop.io.results.record import input_entry
from intraop.report.live import LivePage, Screen
from intraop.report.page import Section
from intraop.workflows.job import Job
from intraop.workflows.live.kept import KeptFrames
from intraop.workflows.live.recording import Recording
from intraop.workflows.live.session import Estimate, Session, Task
from intraop.workflows.live.unsaved import Unsaved
from intraop.workflows.result import Result

Attendant = Callable[[Session], None]
"""Runs a session until it is stopped."""


def until_interrupted(session: Session) -> None:
    """Run a session until its `stop` is called, or Ctrl+C. It prints the page's address."""
    if session.page:
        print(f"The live page is at {session.page.address}", file=sys.stderr, flush=True)
    with suppress(KeyboardInterrupt):
        session.run()


class Stream:
    """Serves a job's session, and keeps every estimate on the disk and a few frames in memory."""

    def __init__(self, job: Job, ultrasound: bool) -> None:
        if job.folder is None:
            raise InputError("A live session needs `out`, a folder for its results.")
        self._job, self.folder = job, job.folder
        self._address = _address(job["source"])
        self._commands: SimpleQueue[str] = SimpleQueue()
        self._server = Server(job["port"], job["host"], self._commands.put, buffer_bytes=2**14)
        self.unsaved = Unsaved()
        self.recording = Recording(self.folder if job["record"] else None, ultrasound, self.unsaved)
        self.kept: dict[int, Frame] = {}
        """A few frames by their index, for the report, once the session has ended."""
        self.estimates: Sequence[Any] = []
        """Read back once the session has ended."""
        self._keeping = KeptFrames()
        self._page: LivePage | None = None
        self._session: Session | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._close()

    def open_page(self, screen: Screen) -> LivePage:
        """Serve the live page until the session ends."""
        self._page = LivePage(screen, self._hear_page, self._job["keep_text"])
        return self._page

    def follow(self, task: Task, assembler: FrameAssembler, spacing_given: bool = False) -> io.Run:
        """Run the session, and describe what came."""
        seconds = self._job["seconds"]
        with Source(*self._address, assembler) as source, closing(task.recording):
            session = self._session = Session(
                task, source, self._server, self._commands, self._add, self.unsaved, self._page
            )
            timer = Timer(seconds or 0, session.stop)
            if seconds is not None:
                timer.start()
            try:
                self._job["attend"](session)
            finally:
                timer.cancel()
            if not session.frames:
                raise JobError(f"No frame came. {source.diagnosis()}")
        self._close()
        self.kept = self._keeping.by_index()
        run = io.Run.of_stream(
            list(self.kept.values()),
            count=self._last.index + 1,
            duration_s=self._last.time_s or 0,
            spacing_source="given by the user" if spacing_given else "stated by the source",
        )
        counts = {name: getattr(source, name) for name in ("dropped", "corrupt", "connections")}
        with self.unsaved.attempt("run.json"):
            stream = {"frames": session.frames, **counts}
            self._job.put_on_record(input=input_entry(run), stream=stream)
        with self.unsaved.attempt("frames.jsonl"):
            self.estimates = PackedEstimates(self.folder.estimates())
        if not self.estimates:
            self._raise_unsaved()
        return run

    def finish(self, sections: list[Section], registration: Registration | None = None) -> Result:
        """Write the report. A session that could not save everything then ends as failed."""
        if self.unsaved.notice:
            sections[0].notes.insert(0, self.unsaved.notice)
        with self.unsaved.attempt("the report"):
            result = self._job.finish(sections, estimates=self.estimates, registration=registration)
        if self.unsaved.notice:
            self._raise_unsaved()
        return result

    def _close(self) -> None:
        if self._page:
            self._page.close()
        self._server.close()

    def _hear_page(self, command: str) -> None:
        """The page has the key, so unlike other clients it may end the session."""
        if command != "quit":
            self._commands.put(command)
        elif self._session:
            self._session.stop()

    def _raise_unsaved(self) -> None:
        raise JobError(
            f"The session ran to its end, and {self.folder.path} has what could be saved. "
            + self.unsaved.notice
        )

    def _add(self, frame: Frame, estimate: Estimate) -> None:
        with self.unsaved.attempt("frames.jsonl"):
            self.folder.publish()
            self.folder.add(estimate)
        self._last = frame
        self._keeping.add(frame, estimate.status)


def _address(source: str) -> tuple[str, int]:
    host, _, port = source.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise InputError(f"`source` {source!r} needs a host and port: 127.0.0.1:18944")
    return host.strip("[]"), int(port)
