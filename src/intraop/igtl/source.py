"""A client of an image source such as PlusServer, which keeps only the newest frame."""

import socket
import threading
import time
from collections import deque
from contextlib import closing
from typing import Self

from intraop.igtl.connection import Connection
from intraop.igtl.frames import Arrival, FrameAssembler
from intraop.igtl.messages import (
    CorruptMessageError,
    DeviceStatus,
    Image,
    Message,
    Transform,
    encode,
)

_RETRY_S = 0.25
_KEEP_ALIVE_S = 2.0
_HELLO = encode(Message("intraop", DeviceStatus()), version=2)
"""PlusServer takes this as a keep-alive, and from then on sends the status of every pose."""


class Source:
    """Receives in a thread of its own, and connects again whenever it must."""

    def __init__(self, host: str, port: int, assembler: FrameAssembler) -> None:
        self.address, self.assembler = (host, port), assembler
        self.dropped = 0
        """Frames that a newer one overtook."""
        self.corrupt = 0
        self.connections = 0
        self._failure: str | None = "not tried yet"
        self._corruption: str | None = None
        self._names: dict[str, None] = {}
        self._frames: deque[Arrival] = deque()
        self._drained = threading.Condition()
        self._crash: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._closing.set()
        self._thread.join()

    def take(self, timeout_s: float) -> Arrival | None:
        """The newest frame, if one has come by then."""
        with self._drained:
            if not self._frames:
                self._drained.wait(timeout_s)
            if self._crash:
                raise self._crash
            return self._frames.popleft() if self._frames else None

    def diagnosis(self) -> str:
        """Why no frames are coming."""
        where = "{}:{}".format(*self.address)
        if self._failure:
            return f"No connection to {where}: {self._failure}."
        if self.assembler.refusal:
            return self.assembler.refusal
        seen = ", ".join(list(self._names)) or "nothing"
        corrupt = f" A message was corrupt: {self._corruption}." if self._corruption else ""
        return f"No images are coming from {where}. So far it has sent {seen}.{corrupt}"

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                peer = socket.create_connection(self.address, timeout=1.0)
                with closing(Connection(peer, [Image.TYPE, Transform.TYPE])) as connection:
                    self._failure, self._corruption, self._names = None, None, {}
                    self.connections += 1
                    self.assembler.reconnected()
                    self._receive(connection)
            except OSError as error:
                self._failure = error.strerror or str(error)
                self._hand_over(now=float("inf"), wake=True)
                self._closing.wait(_RETRY_S)
            except Exception as error:  # A fault of ours must not pass for a silent source.
                self._crash = error
                return

    def _receive(self, connection: Connection) -> None:
        connection.send(_HELLO)
        heard = time.perf_counter()
        while not self._closing.is_set():
            if connection.wait(0.005 if self.assembler.waiting else 0.1):
                self._receive_one(connection)
                heard = time.perf_counter()
            elif time.perf_counter() - heard > _KEEP_ALIVE_S:
                connection.send(_HELLO)  # Only sending shows that a silent peer has gone.
                heard = time.perf_counter()
            # While more is waiting to be read, a newer frame may be among it.
            self._hand_over(time.perf_counter(), wake=not connection.wait(0))

    def _receive_one(self, connection: Connection) -> None:
        try:
            message = connection.receive()
        except CorruptMessageError as error:
            self.corrupt += 1
            self._corruption = str(error)
            return
        if isinstance(message, Message):
            self.assembler.add(message, time.perf_counter())
        if message.name and len(self._names) < 20:
            kind = message.content.TYPE if isinstance(message, Message) else message.type
            self._names[f"{kind} {message.name}"] = None

    def _hand_over(self, now: float, wake: bool) -> None:
        with self._drained:
            for arrival in self.assembler.ready(now):
                # Frames without a pose come late and in a bunch, and cost nothing to answer.
                while self._frames and (len(self._frames) > 15 or self._costly(self._frames[-1])):
                    self._frames.pop()
                    self.dropped += 1
                self._frames.append(arrival)
            if wake and self._frames:
                self._drained.notify()

    def _costly(self, arrival: Arrival) -> bool:
        return self.assembler.poses is None or arrival.frame.reference_from_image is not None
