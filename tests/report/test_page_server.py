import json
import socket
import time
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosedOK, InvalidStatus
from websockets.sync.client import connect

from intraop.report.page_server import PageServer
from tests.report.browser import eventually


@pytest.fixture
def server():
    encoded, commands = [], []

    def encode(state):
        encoded.append(state)
        return json.dumps(state)

    with closing(PageServer("<p>é</p>", [0], encode, commands.append)) as server:
        server.encoded, server.commands, server.url = encoded, commands, urlsplit(server.address)
        yield server


def get(server, path, **headers):
    with closing(HTTPConnection(server.url.netloc)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def opened(server, **options):
    return connect(server.address.replace("http", "ws", 1), proxy=None, **options)


def ask(browser):
    browser.send("")
    return json.loads(browser.recv(30))


def test_nothing_is_served_without_the_key_or_to_another_site(server):
    key, port = server.url.path, server.url.port
    assert server.url.hostname == "127.0.0.1" and len(key) > 22
    assert get(server, key) == get(server, key, Host=f"localhost:{port}") == (200, "<p>é</p>")
    for path in ("/", key[:-1], f"{key}x", "/favicon.ico"):
        assert get(server, path) == (404, "")
    assert get(server, key, Host=f"other.example:{port}") == (403, "")
    for origin in ("http://other.example", "null", f"http://127.0.0.1:{port + 1}"):
        assert get(server, key, Origin=origin) == (403, "")
        with pytest.raises(InvalidStatus, match="403"), opened(server, origin=origin):
            pass
    keyless = f"ws://{server.url.netloc}/"
    with pytest.raises(InvalidStatus, match="404"), connect(keyless, proxy=None):
        pass
    with closing(PageServer("", 0, str, print)) as other:
        assert urlsplit(other.address).path != key


def test_a_browser_gets_only_the_newest_state_with_its_age(server):
    server.keep("match", "1")
    with opened(server) as slow, opened(server, origin=f"http://{server.url.netloc}") as other:
        assert ask(slow)["match"] == 1
        for number in range(1, 100):
            server.post([number], time.perf_counter() - 5)
        answer = ask(slow)
        assert answer.keys() == {"state", "born_ms"} and answer["born_ms"] < -5000
        assert answer["state"] == ask(other)["state"] == [99]
        assert server.encoded == [[0], [99]]
        slow.send("find wire")
        eventually(lambda: server.commands == ["find wire"])
        server.close()
        with pytest.raises(ConnectionClosedOK, match="1001"):
            other.recv(30)


def test_a_state_that_leaves_no_pause_is_still_shown_if_no_other_follows(server):
    with opened(server) as browser:
        ask(browser)
        for number in (1, 2, 3):
            server.post([number], time.perf_counter() - 5)
            assert ask(browser)["state"] == [number]


def test_a_browser_that_stops_reading_holds_up_nobody(server):
    stuck = socket.create_connection((server.url.hostname, server.url.port))
    with opened(server, sock=stuck, max_size=None, max_queue=1, close_timeout=0) as asleep:
        for _ in range(8):
            asleep.send("")
        with opened(server, max_size=None) as awake:
            for number in range(8):
                server.post([number, "x" * 4_000_000], time.perf_counter())
                assert ask(awake)["state"][0] == number
        server.close()
    assert server.browsers == 0
    server.post([], 0.0)
