"""The probe's set-up and the needle, through files and through a live session."""

import csv
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import intraop
from intraop import io
from intraop.geometry import Registration
from intraop.geometry.transforms import affine, apply, rigid
from intraop.io.results.registration import write_registration
from intraop.liver import LiverTracker, NeedleGuide
from intraop.workflows.live.liver_task import LiverTask


def recorded(path, frames):
    with io.SequenceRecorder(path, True) as recorder:
        for frame in frames:
            recorder.add(frame)
    return path


@pytest.fixture(scope="module")
def pierced(exam, frames):
    """A needle along -x of its own frame, 30 mm short of the target and 4 mm to its side."""

    def needle(index):
        target = exam.frames.locate(index, exam.target[None])[0]
        return None if index in (6, 7) else affine(np.eye(3), target + np.array([30, 4, 0]))

    return [replace(frame, tools={"Tip": needle(frame.index)}) for frame in frames[:10]]


def test_needle_figures_from_a_recording(tmp_path, exam, pierced):
    path = recorded(tmp_path / "pierced.igs.mhd", pierced)
    options = {"liver": exam.liver, "vessels": exam.vessels, "target": exam.target}
    options |= {"start": exam.sweep_truth, "no_report": True}
    out = tmp_path / "out"
    intraop.track_liver(path, needle="Tip", needle_axis="-x", out=out, **options)
    lines = [json.loads(line) for line in (out / "frames.jsonl").read_text().splitlines()]
    ahead, miss = ([n["targets"][0][f"needle_{k}_mm"] for n in lines] for k in ("ahead", "miss"))
    assert ahead[6:8] == miss[6:8] == [None, None]
    assert (ahead[9], miss[9]) == pytest.approx((30, 4), abs=2)
    rows = list(csv.DictReader((out / "liver.csv").read_text("utf-8-sig").splitlines()))
    assert [row["target1_needle_miss_mm"] for row in rows[7:9]] == ["", str(miss[8])]

    without = intraop.track_liver(path, **options).estimates
    for line, estimate in zip(lines, without, strict=True):
        np.testing.assert_allclose(line["ct_from_reference"], estimate.ct_from_reference, atol=1e-6)
    with pytest.raises(intraop.InputError, match="'Needle'; there are Image, Reference, Tip"):
        intraop.track_liver(path, needle="Needle", **options)


def test_a_tip_is_reached_through_its_calibration(tmp_path, frames):
    pose = rigid((0.1, 0.2, 0.3), (5, 6, 7))
    path = recorded(tmp_path / "a.igs.mhd", [replace(frames[0], tools={"Needle": pose})])
    (config := tmp_path / "plus.xml").write_text(
        '<P><CoordinateDefinitions><Transform From="NeedleTip" To="Needle" '
        'Matrix="1 0 0 0 0 1 0 0 0 0 1 150 0 0 0 1"/></CoordinateDefinitions></P>'
    )
    tip = io.read(path, calibration=config, tool="NeedleTip")[0].tools["NeedleTip"]
    np.testing.assert_allclose(tip[:3, 3], apply(pose, (0, 0, 150)))


def test_clients_get_the_needles_figures_only_while_ok(anatomy, exam, pierced):
    tracker = LiverTracker(anatomy, exam.sweep_truth, targets=exam.target)
    guide = NeedleGuide(anatomy, "Tip", "-x")
    task = LiverTask(
        tracker, new_sweep=None, new_scan=None, register=None, new_tracker=None, guide=guide
    )

    def sent(frame):
        arrival = SimpleNamespace(frame=frame)
        estimate = frame and task.update(arrival)
        return json.loads(task.contents(estimate, arrival)["NeedleGuidance"].text)

    *_, seen, hidden = map(sent, pierced[:7])
    assert seen["targets"][0]["needle_ahead_mm"] == pytest.approx(30, abs=2)
    assert (hidden["status"], hidden["needle"]) == ("ok", None)
    unsure = sent(replace(pierced[8], reference_from_image=None))
    assert (unsure["needle"], unsure["targets"][0]["needle_miss_mm"]) == (None, None)
    assert sent(None) == {"status": "lost", "needle": None, "targets": []}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reference": "Tracker"}, "lead to Tracker"),
        ({"depth_setting": "90"}, "depth or image size"),
        ({"image": np.ones((400, 640), np.uint8)}, "depth or image size"),
    ],
)
def test_a_stored_start_from_another_set_up_is_refused(tmp_path, exam, frames, change, message):
    frame = replace(frames[0], reference="Reference", depth_setting="160")
    start = tmp_path / "registration.json"
    write_registration(start, Registration(True, 1.0, exam.sweep_truth, setup=frame.setup))
    path = recorded(tmp_path / "later.igs.mhd", [replace(frame, **change)])
    with pytest.raises(intraop.InputError, match=message):
        intraop.track_liver(path, liver=exam.liver, vessels=exam.vessels, start=start)
