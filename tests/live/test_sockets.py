"""The source and the server against peers that misbehave."""

import socket
import time
from contextlib import closing

import numpy as np
import pytest

from intraop.errors import InputError
from intraop.igtl.connection import Connection
from intraop.igtl.frames import FrameAssembler
from intraop.igtl.messages import HEADER, DeviceStatus, Header, Message, Text, encode
from intraop.igtl.server import Server
from intraop.igtl.source import Source
from tests.live.peers import Client, image, stamp, until


@pytest.fixture
def source(plus):
    with Source("127.0.0.1", plus.port, FrameAssembler()) as source:
        plus.accept()
        yield source


def next_frame(source):
    return until(lambda: source.take(0.05))


def test_it_asks_for_version_2(plus, source):
    assert Header.unpack(plus.peer.recv(HEADER.size, socket.MSG_WAITALL)).version == 2


def test_split_unknown_and_corrupt_messages(plus, source):
    corrupt = bytearray(encode(image(0)))
    corrupt[-5] ^= 1
    unknown = HEADER.pack(1, b"NDARRAY", b"x", 0, 70_000, 0) + bytes(70_000)
    plus.peer.sendall(corrupt + unknown)
    whole = encode(image(1), 2)
    for start, end in ((0, 1), (1, 57), (57, 60), (60, 900), (900, None)):
        plus.peer.sendall(whole[start:end])
        time.sleep(0.01)
    arrival = next_frame(source)
    np.testing.assert_array_equal(arrival.frame.image, image(1).content.pixels[0, ..., 0])
    assert (source.corrupt, source.connections) == (1, 1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (HEADER.pack(1, b"IMAGE", b"x", 0, 2**62, 0), "the limit is"),
        (b"HTTP/1.1 400 Bad Request\r\n" * 4, "not OpenIGTLink"),
        (encode(image(0))[:500], "No connection"),
    ],
    ids=["oversized", "another protocol", "cut short"],
)
def test_it_says_why_and_connects_again(plus, source, data, cause):
    plus.peer.recv(1000)
    plus.peer.sendall(data)
    plus.hang_up()
    until(lambda: cause in source.diagnosis())
    plus.accept()
    plus.send(image(1))
    assert next_frame(source).stamp == stamp(1)


def test_the_newest_frame_wins(plus, source):
    plus.send(*(image(n) for n in range(10)))
    until(lambda: source.dropped == 9)
    arrival = next_frame(source)
    assert (arrival.frame.index, arrival.stamp) == (9, stamp(9))


def test_a_source_without_images_is_described(plus, source):
    plus.send(Message("", DeviceStatus()), Message("Gain", Text("3")))
    until(lambda: "No images" in source.diagnosis() and "STRING Gain" in source.diagnosis())


def test_each_client_gets_the_version_that_it_speaks():
    heard = []
    with Server(0, on_text=heard.append) as server, Client(server.port) as old:
        assert server.host == "127.0.0.1"
        with Client(server.port, version=2) as new:
            new.say("hello")
            until(lambda: heard == ["hello"] and server.clients == 2)
            server.publish([Message("A", Text("a"), 7, {"Status": "ok"})])
            until(lambda: old.messages and new.messages)
        assert (old.messages[0].metadata, new.messages[0].metadata) == ({}, {"Status": "ok"})
        until(lambda: server.clients == 1)


def test_a_stalled_client_holds_up_nobody(monkeypatch):
    monkeypatch.setattr("intraop.igtl.server._CLIENT_STALL_S", 2.0)
    with (
        Server(0) as server,
        Client(server.port) as reader,
        socket.create_connection(("127.0.0.1", server.port)),
    ):
        until(lambda: server.clients == 2)
        large = image(0, shape=(1000, 1000))
        for count in range(1, 41):  # Far more than the stalled client's buffers hold.
            server.publish([large])
            until(lambda count=count: len(reader.messages) == count)
        until(lambda: server.clients == 1)


def test_a_client_that_reads_again_soon_reaches_the_newest():
    with Server(0, buffer_bytes=2**14) as server:
        peer = socket.create_connection(("127.0.0.1", server.port))
        until(lambda: server.clients)
        for number in range(1, 301):
            server.publish([Message("A", Text("x" * 5000), number)])
            time.sleep(0.001)
        with closing(Connection(peer)) as connection:
            old = list(iter(lambda: connection.receive().stamp, 300))
    assert len(old) < 150


def test_a_port_in_use():
    with Server(0) as server, pytest.raises(InputError, match=f"{server.port}.*`port`"):
        Server(server.port)
