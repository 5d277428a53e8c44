"""A headless Chromium with nothing listening in.

The tests' WebDriver keeps a copy of every WebSocket message, which doubles the cost of a page.
"""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from websockets.sync.client import ClientConnection, connect

from tests.report.browser import CHROMIUM, eventually


class Tab:
    """Of 1280×720 pixels."""

    def __init__(self, socket: ClientConnection) -> None:
        self._socket, self._session = socket, {}
        target = self._send("Target.createTarget", url="about:blank")
        self._session = self._send("Target.attachToTarget", **target, flatten=True)
        size = {"width": 1280, "height": 720, "deviceScaleFactor": 1, "mobile": False}
        self._send("Emulation.setDeviceMetricsOverride", **size)

    def open(self, address: str) -> None:
        self._send("Page.navigate", url=address)
        eventually(
            lambda: self.value("`${location} ${document.readyState}`") == f"{address} complete"
        )

    def value(self, expression: str) -> Any:
        answer = self._send("Runtime.evaluate", expression=expression, returnByValue=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(answer["exceptionDetails"])
        return answer["result"].get("value")

    def _send(self, method: str, **params: Any) -> dict[str, Any]:
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params} | self._session))
        while "id" not in (answer := json.loads(self._socket.recv(120))):
            pass
        return answer["result"]


@contextmanager
def chromium() -> Iterator[Tab]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        log = Path(folder, "log")
        command = ["chromium", *CHROMIUM, "--remote-debugging-port=0", f"--user-data-dir={folder}"]
        with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:
            try:
                address = eventually(lambda: re.search(r"(ws://\S+)\n", log.read_text()), 120)[1]
                with connect(address, proxy=None) as socket:
                    yield Tab(socket)
            finally:
                process.terminate()
