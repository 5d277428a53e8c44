"""Headless Chromium or Firefox, driven through WebDriver BiDi with real mouse and key events."""

import base64
import itertools
import json
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager

from websockets.sync.client import connect

PROGRAMS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr",)}
KEYS = {
    "Shift": "\ue008",
    "Enter": "\ue006",
    "End": "\ue010",
    "Home": "\ue011",
    "Left": "\ue012",
    "Right": "\ue014",
    "Delete": "\ue017",
}

# Neither browser may call out, or look up a name.
CHROMIUM = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
_FIREFOX = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "app.normandy.enabled": False,
    "dom.push.connection.enabled": False,
    "browser.region.network.url": "",
    "browser.newtabpage.enabled": False,
    "browser.startup.page": 0,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.download.alwaysOpenPanel": False,
}

_HELPERS = """() => {
  window.$ = (selector) => document.querySelector(selector);
  window.$$ = (selector) => [...document.querySelectorAll(selector)];
  window.problems = [];
  addEventListener("error", (event) => problems.push(event.message));
  addEventListener("unhandledrejection", (event) => problems.push(`${event.reason}`));
  addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
  // Each canvas keeps the text that is on it, and any text that leaves it is a problem.
  const prototype = CanvasRenderingContext2D.prototype, { fillText, reset } = prototype;
  prototype.reset = function () { this.canvas.texts = []; reset.call(this); };
  prototype.fillText = function (text, x, y) {
    const box = this.measureText(text), { clientWidth, clientHeight } = this.canvas;
    if (x - box.actualBoundingBoxLeft < 0 || x + box.actualBoundingBoxRight > clientWidth ||
        y - box.actualBoundingBoxAscent < 0 || y + box.actualBoundingBoxDescent > clientHeight)
      if (text) problems.push(`clipped: ${text}`);
    (this.canvas.texts ??= []).push(text.replaceAll("\\u00a0", " "));
    fillText.call(this, text, x, y);
  };
  window.colour = (canvas, x, y) =>
    [...canvas.getContext("2d").getImageData(x, y, 1, 1).data].slice(0, 3);
}"""


def installed(name):
    return all(map(shutil.which, PROGRAMS[name]))


@contextmanager
def launched(name, folder):
    """Downloads go to ``folder``."""
    profile, log = folder / "profile", folder / "log"
    profile.mkdir(parents=True)
    capabilities = {"unhandledPromptBehavior": {"default": "accept"}}
    if name == "firefox":
        lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in _FIREFOX.items()]
        (profile / "user.js").write_text("\n".join(lines))
        command = ["firefox-esr", "--headless", "--profile", profile, "--remote-debugging-port=0"]
    else:
        capabilities["goog:chromeOptions"] = {
            "binary": shutil.which("chromium"),
            "args": [*CHROMIUM, f"--user-data-dir={profile}"],
        }
        command = ["chromedriver", "--port=0"]
    environment = os.environ | {"HOME": str(folder), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
    try:
        announcement = r"(?:ws://127.0.0.1:|successfully on port )(\d+)"
        port = eventually(lambda: re.search(announcement, log.read_text()), 120)[1]
        with connect(f"ws://127.0.0.1:{port}/session", max_size=None, proxy=None) as socket:
            browser = Browser(socket, capabilities, folder)
            try:
                yield browser
            finally:
                browser.send("browser.close" if name == "firefox" else "session.end")
    finally:
        process.terminate()
        process.wait()


def eventually(condition, seconds=30):
    """The first true value of ``condition``."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return value


class Browser:
    def __init__(self, socket, capabilities, downloads):
        self._socket, self._ids, self.downloads = socket, itertools.count(1), downloads
        self.send("session.new", capabilities={"alwaysMatch": capabilities})
        self._context = self.send("browsingContext.getTree")["contexts"][0]["context"]
        behaviour = {"type": "allowed", "destinationFolder": str(downloads)}
        self.send("browser.setDownloadBehavior", downloadBehavior=behaviour)
        self.send("script.addPreloadScript", functionDeclaration=_HELPERS)

    def send(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (answer := json.loads(self._socket.recv(120))).get("id") != number:
            pass
        assert answer.get("type") != "error", answer
        return answer["result"]

    def open(self, address, size=(1280, 640)):
        self.resize(size)
        self.send("browsingContext.navigate", context=self._context, url=address, wait="complete")
        self.settle()

    def resize(self, size):
        viewport = {"width": size[0], "height": size[1]}
        self.send("browsingContext.setViewport", context=self._context, viewport=viewport)

    def value(self, expression):
        """Of any JavaScript expression, which may ``await``."""
        answer = self.send(
            "script.evaluate",
            expression=f"(async () => JSON.stringify(({expression}) ?? null))()",
            target={"context": self._context},
            awaitPromise=True,
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def text(self, selector):
        return self.value(f"$({selector!r}).innerText").replace("\N{NO-BREAK SPACE}", " ")

    def wait_for(self, expression, seconds=30):
        try:
            return eventually(lambda: self.value(expression), seconds)
        except AssertionError as error:
            state = self.value("[window.problems, document.body.innerText]")
            raise AssertionError(f"Never true: {expression}\n{state}") from error

    def settle(self):
        self.value("await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def box(self, selector):
        return self.value(f"$({selector!r}).getBoundingClientRect()")

    def press(self, *keys):
        """Holds them together."""
        values = [KEYS.get(key, key) for key in keys]
        downs = [{"type": "keyDown", "value": value} for value in values]
        self._perform("key", downs + [{"type": "keyUp", "value": v} for v in values[::-1]])

    def drag(self, *points):
        """Through points in the window. One point is a click."""
        moves = [{"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in points]
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self._perform("pointer", [moves[0], down, *moves[1:], up])

    def click(self, text):
        """The visible button or link whose text begins so."""
        found = f"e.offsetParent && e.textContent.startsWith({text!r})"
        box = self.wait_for(f"$$('button, a').find((e) => {found})?.getBoundingClientRect()")
        self.drag((box["x"] + box["width"] / 2, box["y"] + box["height"] / 2))

    def screenshot(self, path):
        answer = self.send("browsingContext.captureScreenshot", context=self._context)
        path.write_bytes(base64.b64decode(answer["data"]))

    def _perform(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self.send("input.performActions", context=self._context, actions=[source])
