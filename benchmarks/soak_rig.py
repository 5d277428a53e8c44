"""``intraop live`` in a process of its own, between a source and a client that share one clock."""

import json
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.speed_inputs import Inputs, back_and_forth
from benchmarks.timed import OURS, environment
from intraop import io
from intraop.igtl.connection import Connection
from intraop.igtl.messages import encode, stamp_from_seconds
from intraop.igtl.replay import frame_messages
from intraop.igtl.server import LOOPBACK

_TAIL_BYTES = 32


class Rig:
    """Sends a run's frames back and forth at a steady rate, and times the status of each.

    A latency runs from just before a frame's last bytes are sent until the client has read its
    result and the status that follows it.
    """

    def __init__(self, run: io.Run, listener: socket.socket, port: int, pid: int, fps: float):
        self._run, self._frames, self._listener = run, list(run), listener
        self.port, self.process, self._period_s = port, psutil.Process(pid), 1 / fps
        self._sent: dict[int, float] = {}
        self.count, self.page = 0, ""
        self.results: list[tuple[float, str]] = []
        """The latency in ms and the status of each frame answered."""
        self.status, self.changed = "lost", 0.0
        self._client = Connection(socket.create_connection((LOOPBACK, port)), ["STRING"])
        threading.Thread(target=self._listen, daemon=True).start()
        self._epoch = time.time() - time.perf_counter()
        self.accept()

    def accept(self) -> None:
        self.peer = self._listener.accept()[0]
        self.peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._due = time.perf_counter() + 0.1

    def play(self, seconds: float, pieces: int = 1) -> None:
        """Send frames for that long, each in that many pieces."""
        self._due = max(self._due, time.perf_counter())
        for _ in range(round(seconds / self._period_s)):
            stamp, data = self.next_frame()
            time.sleep(max(self._due - time.perf_counter(), 0))
            self._due = max(self._due + self._period_s, time.perf_counter())
            body, step = data[:-_TAIL_BYTES], len(data) // pieces + 1
            for start in range(0, len(body), step):
                self.peer.sendall(body[start : start + step])
            self._sent[stamp] = time.perf_counter()
            self.peer.sendall(data[-_TAIL_BYTES:])
            self.count += 1

    def next_frame(self) -> tuple[int, memoryview]:
        frame = self._frames[back_and_forth(self.count, len(self._frames))]
        stamp = stamp_from_seconds(self._epoch + self._due)
        messages = frame_messages(self._run, frame, stamp)
        return stamp, memoryview(b"".join(encode(message, 2) for message in messages))

    def _listen(self) -> None:
        with suppress(OSError), closing(self._client):
            while self._client.wait(None):
                message, now = self._client.receive(), time.perf_counter()
                if message.name == "TrackingStatus":
                    status = json.loads(message.content.text)["status"]
                    if status != self.status:
                        self.status, self.changed = status, now
                    if sent := self._sent.pop(message.stamp, None):
                        self.results.append((1000 * (now - sent), status))


@contextmanager
def live(
    inputs: Inputs, tracker: str, size: tuple[int, int], fps: float = 30.0, source: Path = OURS
) -> Iterator[Rig]:
    if tracker == "wire":
        run, options = inputs.xray(size[0]), ["--init", inputs.first_wire(size[0])]
    else:
        swept = size == io.read(inputs.sweep()).size
        start = ["--sweep", inputs.sweep()] if swept else ["--start", inputs.start(size)]
        run, options = inputs.breathing(size), [*inputs.anatomy(), *start]
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server((LOOPBACK, 0)))
        out = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        command = [sys.executable, "-m", "intraop", "live", tracker, *options, "-o", out / "result"]
        command += ["--source", f"{LOOPBACK}:{listener.getsockname()[1]}", "--port", "0"]
        log = stack.enter_context((out / "log").open("w"))
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment(source)
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        while not (serving := re.search(r"Serving.*:(\d+)\.\n", said := (out / "log").read_text())):
            if process.poll() is not None:
                raise SystemExit(said)
            time.sleep(0.1)
        rig = Rig(io.read(run), listener, int(serving[1]), process.pid, fps)
        page = re.search(r"http://\S+", (out / "log").read_text())  # Version 0.1.0 has none.
        rig.page = page[0] if page else ""
        yield rig
        process.communicate(b"q\n")
        rig.peer.close()
        if process.returncode:
            raise SystemExit((out / "log").read_text())
