"""Whole OpenIGTLink messages over one TCP connection."""

import selectors
import socket
from collections.abc import Collection
from contextlib import suppress

from intraop.igtl.messages import CONTENTS, HEADER, Header, Message, decode

MAX_BODY_BYTES = 64 * 2**20
"""Twice a 3840×2160 frame of four components. A header that claims more ends the connection."""

STALL_S = 3.0
"""A peer that stops for this long in the middle of a message is gone."""


class Connection:
    """Raises `OSError` when the peer has gone, or when what it sends can no longer be framed.

    Messages of other ``types`` are skipped. ``version`` is the highest header version heard.
    """

    def __init__(
        self, peer: socket.socket, types: Collection[str] = CONTENTS, stall_s: float = STALL_S
    ) -> None:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer.settimeout(stall_s)
        self._peer, self._types = peer, types
        self._selector = selectors.DefaultSelector()
        self._selector.register(peer, selectors.EVENT_READ)
        self.version = 1

    def wait(self, timeout_s: float | None) -> bool:
        """Whether something has arrived, by then."""
        return bool(self._selector.select(timeout_s))

    def receive(self) -> Message | Header:
        """The next message, or only its header if it was skipped."""
        header = Header.unpack(self._read(HEADER.size))
        if header.version not in (1, 2) or not header.type.isidentifier():
            raise ConnectionError("what it sent is not OpenIGTLink of header version 1 or 2")
        if header.size > MAX_BODY_BYTES:
            raise ConnectionError(
                f"it announced a message of {header.size:,} bytes; the limit is {MAX_BODY_BYTES:,}"
            )
        self.version = max(self.version, header.version)
        if header.type in self._types:
            return decode(header, self._read(header.size))
        for start in range(0, header.size, 2**16):
            self._read(min(header.size - start, 2**16))
        return header

    def send(self, data: bytes) -> None:
        self._peer.sendall(data)

    def interrupt(self) -> None:
        """End the connection, and wake any other thread that waits on it."""
        with suppress(OSError):
            self._peer.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._selector.close()
        self._peer.close()

    def _read(self, size: int) -> memoryview:
        data, filled = memoryview(bytearray(size)), 0
        while filled < size:
            count = self._peer.recv_into(data[filled:])
            if not count:
                raise ConnectionError("it closed the connection")
            filled += count
        return data
