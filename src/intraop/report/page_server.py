"""Serves one page on loopback, and the newest state of a session to each browser that asks.

A browser asks for a state as it draws the last one. So nothing queues up for a slow one,
and nothing is drawn for one that has gone. A state is encoded just after it was posted, in the
pause before the session's next frame, so the two do not compete for Python's lock. Where
that pause is too short, only every other state is encoded.
"""

import asyncio
import json
import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Generic, TypeVar

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

State = TypeVar("State")

_LOOPBACK = "127.0.0.1"
_REPEAT_S = 0.2
"""With no new state for this long the last is sent again, so that a browser's commands are read."""

_JUST_POSTED_S, _NEXT_POST_S = 0.008, 0.04
"""A browser that asks later than the first after a post waits as long as the second for another."""

_QUIET = logging.Logger(__name__)  # Browsers open spare connections, and each would be logged.
_QUIET.addHandler(logging.NullHandler())


class PageServer(Generic[State]):
    """Listens from its making until `close`, in a thread of its own.

    Parameters
    ----------
    encode
        Turns a state into JSON. It is called in the server's thread, once for all browsers.
    on_command
        Hears the text of each command from a browser, in that thread too.
    """

    def __init__(
        self,
        html: str,
        first: State,
        encode: Callable[[State], str],
        on_command: Callable[[str], None],
    ) -> None:
        self._html, self._encode, self._on_command = html, encode, on_command
        listener = socket.create_server((_LOOPBACK, 0))
        port = listener.getsockname()[1]
        self._hosts = [f"{name}:{port}" for name in (_LOOPBACK, "localhost")]
        self._path = f"/{secrets.token_urlsafe(18)}"
        self.address = f"http://{self._hosts[0]}{self._path}"
        self.browsers = 0
        self._latest, self._posted_at = (first, time.perf_counter()), 0.0
        self._pause_s, self._encoding_s = _REPEAT_S, 0.0
        self._encoded: tuple[object, str] = None, ""
        self._kept: dict[str, str] = {}
        self._loop = asyncio.new_event_loop()
        self._posted, self._closing = asyncio.Event(), asyncio.Event()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._run(listener)], daemon=True
        )
        self._thread.start()

    def post(self, state: State, born: float) -> None:
        """Replace the state, which was true at ``born`` by `time.perf_counter`. It never waits."""
        now, period_s = time.perf_counter(), born - self._latest[1]
        self._latest, self._posted_at, self._pause_s = (state, born), now, born + period_s - now
        if self.browsers:
            self._loop.call_soon_threadsafe(self._posted.set)

    def keep(self, name: str, text: str) -> None:
        """JSON that each browser gets once, whenever it comes."""
        self._kept = self._kept | {name: text}

    def close(self) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()
            self._loop.close()

    async def _run(self, listener: socket.socket) -> None:
        server = await serve(
            self._attend,
            sock=listener,
            process_request=self._answer,
            compression=None,
            server_header=None,
            ping_interval=None,
            max_size=1024,
            logger=_QUIET,
        )
        await self._closing.wait()
        connections = list(server.connections)
        server.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(server.wait_closed(), 0.5)
        for connection in connections:  # Those of browsers that do not answer.
            connection.transport.abort()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        self.browsers = 0

    def _answer(self, connection: ServerConnection, request: Request) -> Response | None:
        """A refusal or the page; ``None`` lets a WebSocket open."""
        hosts, origins = (request.headers.get_all(name) for name in ("Host", "Origin"))
        # Another site cannot read the page by giving its own name this address, nor connect to it.
        if len(hosts) != 1 or hosts[0] not in self._hosts:
            return connection.respond(HTTPStatus.FORBIDDEN, "")
        if origins not in ([], [f"http://{hosts[0]}"]):
            return connection.respond(HTTPStatus.FORBIDDEN, "")
        if not secrets.compare_digest(request.path.encode(errors="replace"), self._path.encode()):
            return connection.respond(HTTPStatus.NOT_FOUND, "")
        if "Upgrade" in request.headers:
            return None
        response = connection.respond(HTTPStatus.OK, self._html)
        del response.headers["Content-Type"]
        response.headers.update(
            {
                "Content-Type": "text/html; charset=utf-8",
                "Content-Security-Policy": "default-src 'none'; img-src data:; "
                "style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
                f"connect-src ws://{hosts[0]}; frame-ancestors 'none'",
                "Cache-Control": "no-store",
                "Referrer-Policy": "no-referrer",
            }
        )
        return response

    async def _attend(self, connection: ServerConnection) -> None:
        """An empty message asks for a state, and any other is a command."""
        sent, known = None, dict[str, str]()
        self.browsers += 1
        try:
            with suppress(ConnectionClosed):
                async for message in connection:
                    if message:
                        self._on_command(str(message))
                        continue
                    asked = time.perf_counter()
                    sent = await self._newer_than(sent)
                    if self._pause_s < self._encoding_s and self._encoded[0] is not sent[0]:
                        sent = await self._after(sent, _NEXT_POST_S)
                    news, known = self._kept.items() - known.items(), self._kept
                    # The age is told from the browser's own question, so no clocks need agree.
                    fields = {"born_ms": f"{1000 * (sent[1] - asked):.1f}", **dict(news)}
                    fields["state"] = self._text(sent[0])
                    pairs = (f"{json.dumps(name)}:{text}" for name, text in fields.items())
                    await connection.send(f"{{{','.join(pairs)}}}")
        finally:
            self.browsers -= 1

    async def _newer_than(self, sent: object) -> tuple[State, float]:
        passed, wait_s = self._latest, _REPEAT_S
        if passed is not sent:
            in_time = time.perf_counter() - self._posted_at < _JUST_POSTED_S
            if in_time or self._encoded[0] is passed[0]:
                return passed
            wait_s = _NEXT_POST_S
        return await self._after(passed, wait_s)

    async def _after(self, passed: object, wait_s: float) -> tuple[State, float]:
        """The next state or, if none is posted by then, the latest."""
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                while self._latest is passed:
                    self._posted.clear()
                    await self._posted.wait()
        return self._latest

    def _text(self, state: State) -> str:
        if self._encoded[0] is not state:
            began = time.thread_time()
            self._encoded = state, self._encode(state)
            self._encoding_s += 0.1 * (time.thread_time() - began - self._encoding_s)
        return self._encoded[1]
