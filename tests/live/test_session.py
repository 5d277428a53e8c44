"""What clients hear from a session, with stand-ins for the trackers."""

import json
from itertools import count

import numpy as np
import pytest

from intraop.geometry import LiverEstimate, Registration, Status, TargetEstimate
from intraop.geometry.transforms import affine, apply, rigid, translation
from intraop.igtl.frames import FrameAssembler
from intraop.igtl.messages import Message, Transform
from intraop.igtl.poses import Poses
from intraop.liver import Scan
from intraop.workflows.live.liver_task import LiverTask
from intraop.workflows.live.wire_task import WireTask
from tests.live.peers import (
    PROBE_FROM_IMAGE,
    Client,
    StraightWire,
    image,
    probe_pose,
    running,
    stamp,
    until,
)

FIRST, SECOND = rigid((0.2, 0.9, -0.4), (30, -70, 110)), rigid((1, 0, 0), (5, 6, 7))


def states(client):
    return [json.loads(message.content.text) for message in client.named("TrackingStatus")]


def test_the_wire_lies_on_the_image_and_goes_when_the_source_falls_silent(plus):
    tracker, matrix = StraightWire(), affine(np.diag([-0.2, -0.3, 1]), (5, 6, 7))
    with running(WireTask(tracker), plus.port) as session, Client(session.server.port) as client:
        plus.accept()
        until(lambda: any("No images" in state["reason"] for state in states(client)))
        plus.send(image(3, "Fluoro", matrix))
        until(lambda: len(client.named("WireTips")) > 1)
        client.say("Find_Wire")
        until(lambda: tracker.resets)
        client.say("dance")
        until(lambda: "'dance' is not a command" in states(client)[-1]["note"])
    shown, cleared = client.named("Wire")[:2]
    np.testing.assert_allclose(shown.content.points[-1], (5 - 4, 6 - 9, 7), atol=1e-5)
    assert list(client.named("WireTips")[0].content.positions) == ["CatheterTip", "WireTip"]
    assert (shown.stamp, len(cleared.content.points)) == (stamp(3), 0)
    fresh, stale = [state for state in states(client) if state["frame"] == 0][:2]
    assert (fresh["status"], fresh["confidence"], stale["status"]) == ("ok", 0.9, "lost")
    assert stale["age_ms"] > 300 and fresh["tip"] == "outside"


def test_frozen_video_is_not_ok(plus):
    with running(WireTask(StraightWire()), plus.port) as session:
        plus.accept()
        for n in count():
            plus.send(image(n / 30, seed=0))
            until(lambda n=n: len(session.estimates) > n)
            if session.estimates[-1].status != Status.OK:
                break
    assert n > 0
    assert session.estimates[-1].reason == "The video is frozen."


class StillLiver:
    def __init__(self, start):
        self.start = start.ct_from_reference

    def update(self, frame):
        target = TargetEstimate(np.array([1.0, 2, 3]), None, None, 1.0)
        status = Status.UNCERTAIN if frame.reference_from_image is None else Status.OK
        return LiverEstimate(
            frame.index,
            frame.time_s,
            status,
            0.8,
            1,
            ct_from_reference=self.start,
            targets=(target,),
        )

    def predict(self, time_s):
        return translation((time_s, 0, 0)) @ self.start


class Sweep(list):
    add = list.append


@pytest.fixture
def liver(plus):
    """A session with no registration, whose sweeps end as ``session.outcomes`` says."""
    outcomes, sweeps, clock = [], [], count()

    def frame(probe="ProbeToReference", also=()):
        """Send one, and give its estimate."""
        known, time_s = len(session.estimates), next(clock) / 30
        poses = [Message(n, Transform(probe_pose(time_s)), stamp(time_s)) for n in (probe, *also)]
        plus.send(*poses, image(time_s))
        return until(lambda: session.estimates[known:])[0]

    def sweep(outcome, **options):
        outcomes.append(outcome)
        session.commands.put(task.next_command)
        until(lambda: "started" in task.note)
        assert [frame(**options).status for _ in range(3)] == [Status.REGISTERING] * 3
        session.commands.put(task.next_command)
        until(lambda: "matched" in task.note or "failed" in task.note)

    task = LiverTask(
        None,
        new_sweep=Sweep,
        new_scan=Scan,
        register=lambda sweep: outcomes.pop(),
        new_tracker=StillLiver,
        on_registration=lambda registration, sweep: sweeps.append((registration.ok, len(sweep))),
        ahead_s=0.1,
    )
    assembler = FrameAssembler(Poses({("Image", "Probe"): PROBE_FROM_IMAGE}))
    with running(task, plus.port, assembler) as session:
        plus.accept()
        session.frame, session.sweep, session.sweeps = frame, sweep, sweeps
        yield session


def test_a_registration_outlives_a_failed_sweep_and_a_restarted_source(plus, liver):
    assert "Put the probe over the liver" in liver.frame().coverage.advice
    liver.sweep(Registration(True, 0.9, FIRST))
    liver.sweep(Registration(False, 0.1, SECOND, "No match."))
    assert "last good registration is kept" in liver.task.note
    plus.accept()
    assert (liver.frame().ct_from_reference == FIRST).all()
    liver.sweep(Registration(True, 0.9, SECOND))
    assert (liver.frame().ct_from_reference == SECOND).all()
    assert liver.sweeps == [(True, 3), (True, 3)]


def test_the_transform_moves_the_ct_in_ras_onto_the_patient_and_is_withdrawn_when_stale(liver):
    with Client(liver.server.port, version=2) as new, Client(liver.server.port) as old:
        liver.sweep(Registration(True, 0.9, FIRST))
        estimate = liver.frame()
        sent, withdrawn = until(lambda: (all_ := new.named("CtToReference"))[1:] and all_)
        until(lambda: states(old)[-1]["frame"] == estimate.frame and old.named("Targets")[1:])
    in_reference = np.array([12.0, -34, 56])
    in_ras = apply(FIRST, in_reference) * (-1, -1, 1)
    np.testing.assert_allclose(apply(sent.content.matrix, in_ras), in_reference, atol=1e-4)
    assert sent.stamp == stamp(estimate.frame / 30)
    assert [m.metadata["TransformStatus"] for m in (sent, withdrawn)] == ["OK", "INVALID"]
    assert len(old.named("CtToReference")) == 1  # It could not be told that a repeat is stale.
    assert old.named("Targets")[0].content.positions["Target1"].tolist() == [1, 2, 3]
    assert list(old.named("Targets")[1].content.positions) == ["lost"]
    ahead = old.named("CtToReferenceAhead")[0].content.matrix
    expected = in_ras - (estimate.time_s + 0.1, 0, 0)
    np.testing.assert_allclose(apply(ahead, expected), in_reference, atol=1e-4)
