"""A session goes on when it can no longer save."""

import errno
import json
import threading
from contextlib import closing

import pytest

import intraop
from intraop.igtl.replay import frame_messages
from intraop.io import ResultFolder, SequenceRecorder
from intraop.io.outputs import writing
from tests.live.peers import Client, RawSource, stamp, until


def live(job, drive, **options):
    """``drive`` gets the session, a client of it, and a function that plays frames to it."""

    def attend(session):
        def play(run, frames, start_s=0):
            for frame in frames:
                answered = session.frames
                plus.send(*frame_messages(run, frame, stamp(start_s + frame.time_s)))
                until(lambda answered=answered: session.frames > answered)

        thread = threading.Thread(target=session.run)
        thread.start()
        try:
            plus.accept()
            with Client(session.server.port) as client:
                drive(session, client, play)
        finally:
            session.stop()
            thread.join()

    with closing(RawSource()) as plus:
        return job(source=f"127.0.0.1:{plus.port}", port=0, attend=attend, **options)


def test_a_full_disk_ends_the_saving_and_not_the_tracking(demo, tmp_path, monkeypatch):
    run = intraop.read(demo / "inputs/xray.igs.mhd")

    def full(*arguments):
        with writing(tmp_path):
            raise OSError(errno.ENOSPC, "No space left on device")

    def drive(session, client, play):
        play(run, run[:3])
        until(lambda: (tmp_path / "recording.igs.mhd").exists())
        until(lambda: (tmp_path / "recording.igs.mhd").read_text().count("FrameNumber") == 3)
        monkeypatch.setattr(SequenceRecorder, "add", full)
        monkeypatch.setattr(ResultFolder, "add", full)
        play(run, run[3:8])
        until(lambda: any(json.loads(m.content.text)["frame"] == 7 for m in statuses(client)))
        note = json.loads(statuses(client)[-1].content.text)["note"]
        assert "the recording (No space left on device)" in note and str(tmp_path) not in note

    def statuses(client):
        return client.named("TrackingStatus")

    with pytest.raises(intraop.JobError, match="Not saved in full"):
        live(intraop.live_wire, drive, out=tmp_path, record=True)
    result = intraop.open_result(tmp_path)
    assert len(result.estimates) == len(intraop.read(tmp_path / "recording.igs.mhd")) == 3
    assert "Not saved in full" in result.report


def test_a_sweep_serves_after_the_cts_file_has_gone(demo, tmp_path):
    inputs, ct = demo / "inputs", tmp_path / "ct.nii.gz"
    ct.hardlink_to(inputs / "ct.nii.gz")
    sweep, breathing = (intraop.read(inputs / f"{name}.igs.mhd") for name in ("sweep", "breathing"))

    def drive(session, client, play):
        ct.unlink()
        client.say("start sweep")
        until(lambda: "started" in session.task.note)
        play(sweep, sweep)
        client.say("stop sweep")
        until(lambda: "matched" in session.task.note)
        play(breathing, breathing[:5], 100)

    masks = {name: inputs / f"{name}.nii.gz" for name in ("liver", "vessels")}
    result = live(intraop.live_liver, drive, out=tmp_path / "out", ct=ct, no_report=True, **masks)
    stored = intraop.open_result(result.path)
    assert stored.registration.ok and stored.estimates[-1].status == "ok"
    assert len(stored.estimates) == len(sweep) + 5
