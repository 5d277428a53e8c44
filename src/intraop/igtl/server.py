"""Serves messages to any number of clients, none of which can hold up another."""

import socket
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

from intraop.errors import InputError
from intraop.igtl.connection import STALL_S, Connection
from intraop.igtl.messages import CorruptMessageError, Message, Text, encode

LOOPBACK = "127.0.0.1"
_CLIENT_STALL_S = 30.0
_BACKLOG = 8
"""Batches kept for a client that is behind; older ones are forgotten."""


class _Client:
    def __init__(self, peer: socket.socket, on_text: Callable[[str], None]) -> None:
        self.connection = Connection(peer, [Text.TYPE], _CLIENT_STALL_S)
        self._on_text = on_text
        self._outbox: deque[bytes] = deque(maxlen=_BACKLOG)
        self._changed = threading.Condition()
        self._open = True
        self.thread = threading.Thread(target=self._serve, daemon=True)
        self.thread.start()

    def post(self, data: bytes) -> None:
        with self._changed:
            self._outbox.append(data)
            self._changed.notify()

    def finish(self) -> None:
        """Hang up once the outbox is empty."""
        with self._changed:
            self._open = False
            self._changed.notify()

    def _serve(self) -> None:
        reader = threading.Thread(target=self._listen, daemon=True)
        reader.start()
        with suppress(OSError):
            while data := self._next():
                self.connection.send(data)
        self.finish()
        self.connection.interrupt()
        reader.join()
        self.connection.close()

    def _next(self) -> bytes | None:
        with self._changed:
            self._changed.wait_for(lambda: self._outbox or not self._open)
            return self._outbox.popleft() if self._outbox else None

    def _listen(self) -> None:
        with suppress(OSError):
            while self._open:
                if self.connection.wait(0.25):
                    self._receive()
        self.finish()

    def _receive(self) -> None:
        with suppress(CorruptMessageError):
            message = self.connection.receive()
            if isinstance(message, Message) and isinstance(message.content, Text):
                self._on_text(message.content.text)


class Server:
    """Listens on ``port``; 0 takes any free one. ``on_text`` hears every client's STRINGs.

    Like PlusServer, it gives a client header version 1 until that client has sent version 2.
    ``buffer_bytes`` limits what the system holds for a client, which would otherwise be minutes of
    small messages that look current when it reads again.
    """

    def __init__(
        self,
        port: int,
        host: str = LOOPBACK,
        on_text: Callable[[str], None] = lambda text: None,
        buffer_bytes: int | None = None,
    ) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._listener = socket.create_server((host, port), family=family)
        except OSError as error:
            os_reason = str(error.strerror).partition(" (")[0]
            raise InputError(
                f"Cannot listen on {host}:{port}: {os_reason}. Check `port` and `host`."
            ) from error
        self._listener.settimeout(0.1)
        if buffer_bytes:  # Each client's socket inherits it.
            self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, buffer_bytes)
        self.host: str = host
        self.port: int = self._listener.getsockname()[1]
        self._on_text = on_text
        self._clients: list[_Client] = []
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    @property
    def clients(self) -> int:
        return len(self._clients)

    def publish(self, messages: Sequence[Message], from_version: int = 1) -> None:
        """Queue these, to stay together, for each client of at least that header version."""
        encoded: dict[int, bytes] = {}
        for client in self._clients:
            version = client.connection.version
            if version >= from_version:
                if version not in encoded:
                    encoded[version] = b"".join(encode(message, version) for message in messages)
                client.post(encoded[version])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop listening, and hang up on each client once it has what was published."""
        self._closing.set()
        self._thread.join()
        self._listener.close()
        for client in self._clients:
            client.finish()
        for client in self._clients:
            client.thread.join(STALL_S)
            client.connection.interrupt()

    def _accept(self) -> None:
        while not self._closing.is_set():
            clients = [client for client in self._clients if client.thread.is_alive()]
            self._clients = clients
            try:
                self._clients = [*clients, _Client(self._listener.accept()[0], self._on_text)]
            except TimeoutError:
                pass
            except OSError:  # The client has already gone, or no descriptor is free.
                self._closing.wait(0.1)
