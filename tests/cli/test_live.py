"""Whole live sessions with the real trackers."""

import json
import re
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest
from rich.console import Console

from intraop import io, live_liver
from intraop.cli.panel import panel
from intraop.geometry.transforms import LPS_FROM_RAS, apply
from intraop.igtl.frames import FrameAssembler
from intraop.igtl.poses import Poses
from intraop.igtl.replay import frame_messages
from tests.live.peers import PATIENCE_S, Client, RawSource, stamp, until


def lines(folder):
    return [json.loads(line) for line in (folder / "frames.jsonl").read_text().splitlines()]


@contextmanager
def serving(*arguments):
    """The command in a process of its own, and the port that it says it serves on."""
    command = [sys.executable, "-m", "intraop", *map(str, arguments), "--port", "0"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            said = next(line for line in process.stdout if line.startswith(("Serving", "Error")))
            yield process, int(re.search(r"127\.0\.0\.1:(\d+)", said)[1])
        finally:
            process.kill()


def test_a_live_sweep_and_tracking_give_what_the_files_give(intraop, demo, anatomy, tmp_path):
    inputs, out = demo / "inputs", tmp_path / "live"
    sweep, breathing = (io.read(inputs / f"{name}.igs.mhd") for name in ("sweep", "breathing"))
    heard, screen = [], Console(record=True, width=120)

    def drive(session, client):
        def play(run, start_s):
            for frame in run:
                answered = session.frames
                plus.send(*frame_messages(run, frame, stamp(start_s + frame.time_s)))
                until(lambda answered=answered: session.frames > answered)

        plus.accept()
        client.say("start sweep")
        until(lambda: "started" in session.task.note)
        play(sweep, 0)
        client.say("stop sweep")
        until(lambda: "matched" in session.task.note)
        play(breathing, 100)
        screen.print(panel(session))
        until(lambda: len(client.named("CtToReference")) == len(breathing))
        heard.extend(client.named("CtToReference"))

    def attend(session):
        thread = threading.Thread(target=session.run)
        thread.start()
        try:
            with Client(session.server.port) as client:
                drive(session, client)
        finally:
            session.stop()
            thread.join()

    with closing(RawSource()) as plus:
        masks = {name: inputs / f"{name}.nii.gz" for name in ("liver", "vessels")}
        source = f"127.0.0.1:{plus.port}"
        live_liver(out=out, source=source, port=0, record=True, attend=attend, **masks)
    assert "146 answered, 0 dropped" in screen.export_text()
    assert (out / "report.html").exists()

    recording, start = out / "recording-after-sweep1.igs.mhd", out / "registration.json"
    again = tmp_path / "again"
    intraop("liver", "track", recording, *anatomy, "--start", start, "-o", again, "--no-report")
    assert len(io.read(out / "sweep1.igs.mhd")) == len(sweep)
    point = apply(breathing[0].reference_from_image, (320, 240))
    results = [
        list(io.read_estimates(each))[-len(heard) :] for each in (out, again, demo / "liver")
    ]
    for live, replayed, offline, message, frame in zip(*results, heard, breathing, strict=True):
        in_ct = [each.to_ct(point) for each in (live, replayed, offline)]
        assert np.linalg.norm(in_ct[0] - in_ct[1]) < 0.02 and live.status == replayed.status
        assert np.linalg.norm(in_ct[0] - in_ct[2]) < 0.2
        back = apply(message.content.matrix @ LPS_FROM_RAS, apply(live.ct_from_reference, point))
        assert np.linalg.norm(back - point) < 0.01
        assert message.stamp == stamp(100 + frame.time_s)


def test_a_recording_survives_a_kill_and_tracks_to_the_same_wire(intraop, demo, tmp_path):
    out = tmp_path / "live"
    with (
        serving("replay", demo / "inputs/xray.igs.mhd", "--loop") as (_, source),
        serving("live", "wire", "--source", f"127.0.0.1:{source}", "-o", out, "--record") as live,
        Client(live[1]) as client,
    ):
        until(lambda: sum(len(m.content.points) > 0 for m in client.named("Wire")) > 8)
    ran = intraop("wire", "track", out / "recording.igs.mhd", "-o", tmp_path / "again")
    pairs = list(zip(lines(out), lines(tmp_path / "again"), strict=False))
    assert ran.status == 0 and len(pairs) >= 8
    assert all(live["points"] == offline["points"] for live, offline in pairs)


def test_the_live_demo_ends_on_a_key_with_a_report(tmp_path):
    with serving("demo", "--live", "--only", "wire", "--frames", 8, "-o", tmp_path) as (demo, port):
        with Client(port) as client:
            until(lambda: client.named("Wire"))
            demo.stdin.write("\n")
            demo.stdin.flush()
            until(lambda: "began again" in client.named("TrackingStatus")[-1].content.text)
        demo.communicate("q\n", timeout=PATIENCE_S)
    assert demo.returncode == 0 and lines(tmp_path / "wire")
    assert (tmp_path / "report.html").exists()


def test_a_session_in_which_nothing_came_says_why(intraop, tmp_path):
    with closing(RawSource()) as silent:
        source = f"127.0.0.1:{silent.port}"
        ran = intraop(
            "live", "wire", "--source", source, "--port", 0, "--seconds", 0.5, "-o", tmp_path
        )
    assert ran.status == 1 and f"No images are coming from {source}" in ran.err


@pytest.mark.parametrize("calibrated", [False, True])
def test_replay_sends_a_real_recording_as_plusserver_would(data, calibrated):
    folder = data / "ultrasound/plus"
    recording = folder / "SpinePhantomFreehand.igs.mha"
    xml = folder / "PlusDeviceSet_VolumeReconstructionOnly_SpinePhantom_NN_MEAN.xml"
    run = io.read(recording, calibration=xml)
    options = ["--fps", 10, *(["--calibration", xml] if calibrated else [])]
    with serving("replay", recording, *options) as (process, port), Client(port, 2) as client:
        assert process.wait(PATIENCE_S) == 0
        client.thread.join()
    assembler = FrameAssembler(Poses(None if calibrated else io.read_calibration(xml)))
    for message in client.messages:
        assembler.add(message, 0)
    assert client.named("Image_Reference" if calibrated else "Image_Image")
    for arrival, frame in zip(assembler.ready(np.inf), run, strict=True):
        np.testing.assert_array_equal(arrival.frame.image, frame.image)
        np.testing.assert_allclose(
            arrival.frame.reference_from_image, frame.reference_from_image, atol=1e-3
        )
