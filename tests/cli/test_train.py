import json

import numpy as np
import pytest

from intraop import WireEstimate, WireTracker, train
from intraop.io import estimate_to_json, write_picture
from intraop.liver import Segmenter
from intraop.models import file_hash, shipped
from intraop.simulate.xray import wire_case
from intraop.train import loop
from intraop.workflows.progress import Progress
from intraop.workflows.training import data as train_data
from tests.io.builders import dicom, save

PATIENTS = ["p1", "p2", "p3"]


@pytest.fixture(scope="module")
def ultrasound(tmp_path_factory):
    """Each patient's images carry its number in their first pixel."""
    folder, rng = tmp_path_factory.mktemp("ultrasound"), np.random.default_rng(0)
    labels = np.zeros((120, 160), np.uint8)
    labels[20:100, 30:130], labels[50:60, 60:90] = 1, 2
    for number, patient in enumerate(PATIENTS, 1):
        for name in ("a.png", "b.png"):
            image = (np.array([40, 110, 15])[labels] * rng.rayleigh(0.6, labels.shape)).clip(0, 255)
            image[0, 0] = number
            for kind, values in (("images", image.astype(np.uint8)), ("labels", labels)):
                (folder / patient / kind).mkdir(parents=True, exist_ok=True)
                write_picture(folder / patient / kind / name, values)
    return folder


@pytest.fixture
def seen(monkeypatch):
    """The patients whose images reach each training and each scoring."""
    calls = []
    for name in ("train_liver", "score_liver"):

        def spy(examples, *rest, name=name, real=getattr(train_data.liver, name)):  # noqa: B008
            examples = list(examples)
            calls.append((name, {f"p{example.image[0, 0]}" for example in examples}))
            return real(examples, *rest)

        monkeypatch.setattr(train_data.liver, name, spy)
    return calls


def test_fine_tuning_scores_only_patients_that_it_has_not_seen(intraop, ultrasound, seen, tmp_path):
    model = tmp_path / "ours.onnx"
    ran = intraop("train", "liver", ultrasound, "-o", model, "--steps", 2, "--json")
    assert ran.status == 0, ran.err
    result = json.loads(ran.out)
    held_out = set(result["held_out"])
    assert len(held_out) == 1
    assert seen == [("train_liver", set(PATIENTS) - held_out), *[("score_liver", held_out)] * 2]
    assert list(result["metrics"]) == ["shipped", "yours"]
    assert "6 labelled images: 6 with liver, 6 with vessels, 0 with boundary" in ran.err
    assert file_hash(model) != file_hash(shipped("liver.onnx"))
    assert Segmenter(model).labels(np.zeros((60, 80), np.uint8)).shape == (60, 80)
    assert list(tmp_path.iterdir()) == [model]
    assert "--overwrite" in intraop("train", "liver", ultrasound, "-o", model).err


def test_each_patient_is_left_out_in_turn(intraop, ultrasound, seen, tmp_path):
    flags = ["--steps", 1, "--recipe", "paper", "--leave-one-out"]
    ran = intraop("train", "liver", ultrasound, "-o", tmp_path / "m.onnx", *flags)
    assert "3 held-out patients, each left out in turn" in ran.out
    trained = [patients for name, patients in seen if name == "train_liver"]
    assert trained == [{"p2", "p3"}, {"p1", "p3"}, {"p1", "p2"}, set(PATIENTS)]


def test_a_stopped_training_goes_on_from_its_checkpoint(ultrasound, tmp_path, monkeypatch):
    monkeypatch.setitem(loop.CHECKPOINT_STEPS, "cpu", 2)
    out, options = tmp_path / "m.onnx", {"steps": 4, "recipe": "paper", "held_out": []}
    notes = []

    class Stopper(Progress):
        def note(self, text):
            notes.append(text)
            if text.startswith("Step 3"):
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("liver", ultrasound, out=out, progress=Stopper(), **options)
    assert not out.exists()
    notes.clear()
    assert train("liver", ultrasound, out=out, progress=Stopper(), **options).metrics == {}
    assert "Going on from step 3 of 4." in notes and list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--held-out", "p9"], "It has: p1, p2, p3"),
        (["--held-out", "P1, p2,p3"], "no patient to train on"),
        (["--from", shipped("wire.onnx")], "not an intraop liver model"),
    ],
)
def test_options_that_cannot_serve(intraop, ultrasound, tmp_path, flags, cause):
    ran = intraop("train", "liver", ultrasound, "-o", tmp_path / "m.onnx", *flags)
    assert ran.status == 2 and cause in ran.err


def test_a_wire_model_from_labelled_runs(intraop, tmp_path):
    for seed, patient in enumerate(PATIENTS[:2]):
        case = wire_case(seed, 2)
        save(dicom(np.array([f.image for f in case.frames])), tmp_path / patient / "run.dcm")
        line = WireEstimate(1, None, "ok", 1, 0, curve=case.truth[1])
        (tmp_path / patient / "run.jsonl").write_text(json.dumps(estimate_to_json(line)))
    model = tmp_path / "wire.onnx"
    ran = intraop("train", "wire", tmp_path, "-o", model, "--steps", 2, "--json")
    assert ran.status == 0, ran.err
    metrics = json.loads(ran.out)["metrics"]
    assert metrics["shipped"]["curve_px"] < 1 and metrics["yours"]["curve_px"] < 1
    assert WireTracker(model=model).model_paths == [model]
    for patient in PATIENTS[:2]:
        (tmp_path / patient / "run.jsonl").unlink()
    ran = intraop("train", "wire", tmp_path, "-o", tmp_path / "other.onnx")
    assert ran.status == 2 and "no labels" in ran.err
