"""The live page in a browser."""

import threading
import time
from contextlib import closing, contextmanager

import cv2
import numpy as np
import pytest

import intraop
from intraop import io
from intraop.geometry import Curve, End, Frame, Status, WireEstimate
from intraop.igtl.replay import replay
from intraop.igtl.server import Server
from intraop.report import live
from intraop.report.live import LivePage, Moment, WireScreen
from intraop.report.page import Section
from intraop.simulate.ultrasound import RIGID, liver_case
from intraop.workflows.live import session as session_module
from tests.report.browser import eventually

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def patient(monkeypatch):
    """No frame goes stale, however slow the machine is."""
    monkeypatch.setattr(live, "STALE_MS", 60_000)
    monkeypatch.setattr(session_module, "STALE_S", 60)


@contextmanager
def replayed(job, frames, **options):
    """A whole session of ``job`` on frames that are played round and round."""
    stop, sessions = threading.Event(), []

    def attend(session):
        sessions.append(session)
        session.run()

    with Server(0) as source:
        options |= {"source": f"127.0.0.1:{source.port}", "port": 0, "attend": attend}
        played = replay(io.Run.of(frames), source, loop=True, stop=stop)
        threads = [
            threading.Thread(target=list, args=[played]),
            threading.Thread(target=job, kwargs=options | {"no_report": True}),
        ]
        for thread in threads:
            thread.start()
        try:
            yield eventually(lambda: sessions or not threads[1].is_alive(), 600)[0]
        finally:
            stop.set()
            for session in sessions:
                session.stop()
            for thread in threads:
                thread.join()


class Hanging(WireScreen):
    def __init__(self):
        self.hang = threading.Lock()

    def shot(self, *arguments):
        with self.hang:
            return super().shot(*arguments)


def has_status(browser, status):
    browser.wait_for(f"$('#status').textContent === {status!r}")


def moment(status=Status.OK, reason=None, image=None, **ends):
    frame = Frame(np.full((100, 100), 90, np.uint8) if image is None else image)
    estimate = WireEstimate(0, 0, status, 0.9, 1, curve=Curve([[10, 50], [90, 50]]), **ends)
    return Moment(status, reason, MARKUP, "find wire", frame, estimate, lambda: ["No `needle`."])


def test_a_stale_picture_and_a_dead_connection_are_told(browser, monkeypatch):
    monkeypatch.setattr(live, "STALE_MS", 60_000)
    screen = Hanging()
    labels = "$('.pane canvas').texts"
    with closing(LivePage(screen, print, keep_text=True)) as page:
        browser.open(page.address)
        has_status(browser, "No picture")
        page.show(moment(Status.UNCERTAIN, MARKUP, start=End.OUTSIDE, tip=End.HIDDEN))
        has_status(browser, "uncertain")
        assert browser.text("#reason") == browser.text("#note") == MARKUP
        assert browser.text("#warnings") == "No --needle."
        assert browser.value(labels) == ["catheter tip outside", "wire tip hidden"]
        assert browser.value("parseFloat(getComputedStyle($('#status')).fontSize)") > 50

        page.show(moment(), time.perf_counter() - 61)  # It was old when it came.
        has_status(browser, "Stale picture")
        assert browser.value(labels) == []
        page.show(moment(), time.perf_counter() - 56)
        has_status(browser, "ok")
        with screen.hang:  # Nothing more comes, so the browser has to notice by itself.
            page.show(moment())
            has_status(browser, "Stale picture")
            assert "grayscale" in browser.value("getComputedStyle($('.pane canvas')).filter")

        has_status(browser, "ok")
        browser.value("(window.shut = new Promise((to) => socket.addEventListener('close', to)))")
        closed = "socket.close(), await shut"
        assert browser.value(f"({closed}, $('#status').textContent)") == "No connection"
        has_status(browser, "ok")
    has_status(browser, "Ended")


def test_clicks_choose_the_wire_and_buttons_steer_the_session(browser, patient, tmp_path):
    rng, frames = np.random.default_rng(0), []
    x = np.arange(60, 340)
    wires = [np.column_stack([x, y + 25 * np.sin(x / 50)]) for y in (110, 290)]
    for index in range(4):
        shadow = np.zeros((400, 400), np.uint8)
        lines = [np.rint(16 * wire).astype(np.int32) for wire in wires]
        cv2.polylines(shadow, lines, False, 45, 2, cv2.LINE_AA, 4)
        image = rng.normal(140, 4, shadow.shape) - cv2.GaussianBlur(shadow, (0, 0), 0.8)
        frames.append(Frame(image.astype(np.uint8), index, index / 4))
    with replayed(intraop.live_wire, frames, out=tmp_path, ends=wires[0][[0, -1]]) as session:
        browser.open(session.page.address)
        browser.wait_for("shown.state.shot?.focus?.[1] < 200")
        box = browser.box(".pane canvas")
        middle = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
        for end in wires[1][[0, -1]]:
            browser.drag(middle + (end - 199.5) * box["height"] / 400)
        browser.wait_for("shown.state.shot?.focus?.[1] > 200")
        browser.click("End session")
        browser.press("q")
        has_status(browser, "Ended")
    last = list(io.read_estimates(tmp_path))[-1]
    assert np.median(last.curve.project(wires[1])[0]) < 2


@pytest.fixture(scope="module")
def exam():
    exam = liver_case(1, frames=4, fps=4, size=(400, 300), needle=True, realism=RIGID)
    return exam, list(exam.frames)


def test_a_liver_is_fused_and_guided_only_while_ok(browser, patient, exam, tmp_path):
    (exam, frames), options = exam, {"out": tmp_path, "needle": "NeedleTip"}
    options |= {"liver": exam.liver, "vessels": exam.vessels, "ct": exam.ct}
    options |= {"target": exam.tumour, "start": exam.sweep_truth}
    with replayed(intraop.live_liver, frames, **options) as session:
        browser.open(session.page.address)
        numbers = browser.wait_for("document.body.className === 'ok' && $('.numbers').innerText")
        assert "to go" in numbers and "miss, ±" in numbers
        browser.wait_for("shown.state.shot.marks[0].some((each) => each.target && each.dashed)")
        browser.click("Blend")
        assert browser.box(".ct")["width"] == 0
        browser.press("b")
        assert browser.box(".ct")["width"] > 200 and browser.box("footer")["bottom"] < 641

        browser.click("Start sweep")
        browser.wait_for("$('footer button').textContent.startsWith('Stop sweep')")
        assert browser.text(".numbers") == ""
        assert not any("mm" in text for text in browser.value("$('.pane canvas').texts"))
        has_status(browser, "registering")
        assert browser.box("progress")["width"] > 200

        browser.press("Enter")  # So short a sweep fails, and the session goes on as before.
        browser.wait_for("document.body.className === 'ok'", 600)  # The search may have to compile.
        session.page.show_match(Section("Sweep", Status.OK, "It matches."))
        browser.wait_for("$('.match').offsetWidth && $('.numbers').offsetWidth")
        browser.click("Close")
        assert browser.box(".match")["width"] == 0
