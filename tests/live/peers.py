"""Stand-ins for the programs on either side of a live session. All are on loopback."""

import socket
import threading
import time
from contextlib import closing, contextmanager, suppress
from queue import SimpleQueue

import numpy as np

from intraop.geometry import Curve, End, Status, WireEstimate
from intraop.geometry.transforms import affine, rigid
from intraop.igtl.connection import Connection
from intraop.igtl.frames import FrameAssembler
from intraop.igtl.messages import DeviceStatus, Image, Message, Text, encode, stamp_from_seconds
from intraop.igtl.server import Server
from intraop.igtl.source import Source
from intraop.workflows.live.session import Session

PROBE_FROM_IMAGE = affine(np.diag([0.5, 0.4, 0.45]), (-12, 3, 1))
PATIENCE_S = 30


def probe_pose(time_s):
    return rigid((0.3 + 0.1 * time_s, -0.2, 0.5), (10 + 40 * time_s, -20, 30))


def stamp(time_s):
    return stamp_from_seconds(1.7e9 + time_s)


def image(time_s, name="Image_Image", matrix=None, shape=(40, 48), seed=None, **metadata):
    rng = np.random.default_rng(round(1000 * time_s) if seed is None else seed)
    pixels = rng.integers(0, 255, (1, *shape, 1), np.uint8)
    matrix = np.eye(4) if matrix is None else matrix
    return Message(name, Image(pixels, matrix), stamp(time_s), metadata)


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return value


class Client:
    """Collects all that a server sends."""

    def __init__(self, port, version=1):
        self.connection = Connection(socket.create_connection(("127.0.0.1", port)))
        self.messages = []
        if version == 2:
            self.connection.send(encode(Message("", DeviceStatus()), 2))
        self.thread = threading.Thread(target=self._collect, daemon=True)
        self.thread.start()

    def _collect(self):
        with suppress(OSError), closing(self.connection):
            while self.connection.wait(None):
                self.messages.append(self.connection.receive())

    def named(self, name):
        return [message for message in self.messages if message.name == name]

    def say(self, text):
        self.connection.send(encode(Message("Command", Text(text))))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.connection.interrupt()
        self.thread.join()


class RawSource:
    """A listening socket whose bytes a test writes itself."""

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(PATIENCE_S)
        self.port = self.listener.getsockname()[1]
        self.peer = None

    def accept(self):
        self.hang_up()
        self.peer = self.listener.accept()[0]
        self.peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, *messages, version=2):
        self.peer.sendall(b"".join(encode(message, version) for message in messages))

    def hang_up(self):
        if self.peer:
            self.peer.close()

    def close(self):
        self.hang_up()
        self.listener.close()


class StraightWire:
    """A tracker that sees the same wire in every frame."""

    resets = 0

    def update(self, frame):
        curve = Curve([[2, 3], [10, 5], [20, 30]])
        return WireEstimate(
            frame.index, frame.time_s, Status.OK, 0.9, 1.0, curve=curve, tip=End.OUTSIDE
        )

    def reset(self, ends=None):
        self.resets += 1


@contextmanager
def running(task, source_port, assembler=None):
    """A session in a thread, with its ``estimates`` in a list."""
    commands, estimates = SimpleQueue(), []
    with (
        Server(0, on_text=commands.put) as server,
        Source("127.0.0.1", source_port, assembler or FrameAssembler()) as source,
    ):
        session = Session(task, source, server, commands, lambda _, each: estimates.append(each))
        session.estimates = estimates
        thread = threading.Thread(target=session.run)
        thread.start()
        try:
            yield session
        finally:
            session.stop()
            thread.join()
