"""Messages exchanged with pyigtl, and with the client programs of the OpenIGTLink C++ library.

That library's servers listen on every interface, so they are never run.
"""

import re
import shutil
import signal
import socket
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pyigtl
import pytest

from intraop.igtl.connection import Connection
from intraop.igtl.messages import DeviceStatus, Message, Points, Polyline, Text, Transform
from intraop.igtl.server import Server
from intraop.workflows.live.wire_task import WireTask
from tests.live.peers import (
    PATIENCE_S,
    PROBE_FROM_IMAGE,
    StraightWire,
    image,
    running,
    stamp,
    until,
)

EXAMPLES = Path("/usr/share/doc/openigtlink-examples/examples")


@pytest.mark.parametrize("version", [1, 2])
def test_pyigtl_as_source_and_as_client(version, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *args: None)  # Its server would take Ctrl+C.
    source, tracker = pyigtl.OpenIGTLinkServer(port=0, local_server=True), StraightWire()
    with running(WireTask(tracker), source.server_address[1]) as session:
        client = pyigtl.OpenIGTLinkClient("127.0.0.1", session.server.port)
        try:
            until(lambda: session.server.clients and source.is_connected())
            frame = pyigtl.ImageMessage(np.ones((1, 40, 48), np.uint8), timestamp=5.5)
            command = pyigtl.StringMessage("find wire", device_name="Command")
            frame.header_version = command.header_version = version
            client.send_message(command)
            until(lambda: tracker.resets)
            source.send_message(frame)
            tips = client.wait_for_message("WireTips", PATIENCE_S)
            until(lambda: session.status == "lost")
            until(lambda: '"lost"' in client.wait_for_message("TrackingStatus", PATIENCE_S).string)
        finally:
            client.stop()
            source.stop()
    assert (tips.header_version, tips.timestamp) == (version, pytest.approx(5.5))
    assert np.ravel(tips.positions).tolist() == [2, 3, 0, 20, 30, 0]


@pytest.fixture
def program(tmp_path):
    """Builds one of the library's examples, which Debian ships as source, and runs it."""

    @contextmanager
    def run(source, port, *arguments):
        if not (EXAMPLES / source).exists() or not shutil.which("g++"):
            pytest.skip("needs g++, libopenigtlink-dev and openigtlink-examples")
        binary = tmp_path / "client"
        flags = ["-w", "-I/usr/include/openigtlink", "-lOpenIGTLink", "-o", binary]
        subprocess.run(["g++", EXAMPLES / source, *flags], check=True)
        command = [binary, "127.0.0.1", str(port), *arguments]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    return run


def printed(program, source, messages):
    """The program prints a message's content only if its checksum is right."""
    with Server(0) as server, program(source, server.port) as process:
        until(lambda: server.clients)
        server.publish(messages)
        server.close()
        return re.sub(r"\s+", " ", process.communicate(timeout=PATIENCE_S)[0])


def test_the_library_reads_our_messages(program):
    contents = [
        Transform(PROBE_FROM_IMAGE),
        Points({}),
        Points({"WireTip": (1.5, 2, 3)}),
        Text("hello"),
        DeviceStatus(13, "uncertain", "why"),
    ]
    messages = [Message("Ours", content, stamp(0.25)) for content in contents]
    messages.append(image(0, matrix=PROBE_FROM_IMAGE))
    text = printed(program, "Receiver/ReceiveClient.cxx", messages)
    for expected in (
        "Time stamp: 1700000000.250000000",
        "0.5, 0, 0, -12 0, 0.4, 0, 3 0, 0, 0.45, 1",
        "Name : lost GroupName : intraop RGBA : ( 0, 0, 0, 0 )",
        "Name : WireTip",
        "( 1.500000, 2.000000, 3.000000 )",
        "String: hello",
        "Code : 13 SubCode : 0 Error Name: uncertain Status : why",
        "Dimensions : (48, 40, 1) Spacing : (0.500000, 0.400000, 0.450000)",
    ):
        assert expected in text


def test_the_library_reads_our_wire(program):
    lines = [Polyline(np.arange(9.0).reshape(3, 3)), Polyline(np.empty((0, 3)))]
    text = printed(
        program, "PolyData/PolyDataClient.cxx", [Message("Wire", each) for each in lines]
    )
    assert "point[2] = (6, 7, 8)" in text
    assert "Lines ------ cell[0] = (0, 0, 1, 2)" in text  # It prints a cell's first index twice.
    assert text.count("PolyData Contents") == 2


@pytest.mark.parametrize(
    ("source", "arguments"),
    [("Imager/ImagerClient.cxx", [EXAMPLES / "Imager/img"]), ("Tracker/TrackerClient.cxx", [])],
)
def test_we_read_the_librarys_messages(program, source, arguments):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        program(source, listener.getsockname()[1], "20", *arguments),
        closing(Connection(listener.accept()[0])) as connection,
    ):
        content = connection.receive().content
    if arguments:
        assert content.pixels.tobytes() == (arguments[0] / "igtlTestImage1.raw").read_bytes()
        matrix = content.world_from_pixel
        np.testing.assert_allclose(np.linalg.norm(matrix[:3, :3], axis=0), (1, 1, 5), atol=1e-5)
        np.testing.assert_allclose(matrix @ (127.5, 127.5, 0, 1), (0, 0, 0, 1), atol=1e-3)
    else:
        np.testing.assert_allclose(content.matrix[:3, 3], (50, 0, 50), atol=1e-4)
