"""What users stored with version 0.1.0 opens whole."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import intraop
from intraop.io import ResultFolder, estimate_to_json
from intraop.workflows.batch.cases import find_cases
from intraop.workflows.batch.rows import finished_row
from intraop.workflows.progress import SILENT


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "format1", tmp_path / "stored")


def holds(new, old):
    """Whether ``new`` has all that ``old`` has. Later versions may add keys."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    return all(map(holds, new, old)) and len(new) == len(old) if type(old) is list else new == old


@pytest.mark.parametrize("name", ["demo/wire", "demo/liver", "session", "case"])
def test_every_value_of_a_result_is_read(stored, name):
    lines = [json.loads(line) for line in (stored / name / "frames.jsonl").read_text().splitlines()]
    result = intraop.open_result(stored / name)
    assert holds([estimate_to_json(estimate) for estimate in result.estimates], lines)
    assert result.record["version"] == "0.1.0" and len(result.table) == 3


def test_a_registration_is_read_from_either_file(stored):
    folder = stored / "demo/liver"
    matrix = json.loads((folder / "registration.json").read_text())["ct_from_reference"]
    assert intraop.open_result(folder).registration.ct_from_reference.tolist() == matrix
    for name in ("registration.json", "registration.tfm"):
        np.testing.assert_allclose(intraop.read_transform(folder / name), matrix, atol=1e-6)


def test_a_recording_opens_and_outlives_a_new_result_in_its_folder(stored):
    with ResultFolder(stored / "session", overwrite=True) as out:
        out.write_run(command="wire track")
    first, hidden, last = intraop.read(stored / "session/recording.igs.mhd")
    assert np.array_equal(last.image, np.arange(32 * 40).reshape(32, 40) % 200 + 2)
    assert last.reference_from_image[:3, 3].tolist() == [2, 5, 7] and last.time_s == 2 / 30
    assert first.spacing_mm == (2, 2) and hidden.reference_from_image is None


def test_a_study_goes_on_from_its_results_unless_an_input_was_changed_since(stored):
    (stored / "cases.csv").write_text("name,run\ncase,session/recording.igs.mhd\n")
    (case,) = find_cases("wire", stored / "cases.csv", stored, {"no_report": True}, SILENT)
    for path in (stored / "session").iterdir():
        os.utime(path, (0, 0))
    assert finished_row("wire", case).lost == 3
    later = (stored / "case/run.json").stat().st_mtime + 60
    os.utime(stored / "session/recording.igs.raw", (later, later))
    with pytest.raises(intraop.InputError, match="another run"):
        finished_row("wire", case)


def test_the_demo_can_be_made_again_in_its_folder(stored):
    for name in ("xray.igs.mhd", "xray.igs.raw", "wire-truth.jsonl"):
        (stored / "demo/inputs" / name).write_text("as it was")
    intraop.run_demo(out=stored / "demo", only="wire", frames=2, overwrite=True, no_report=True)
    assert len(intraop.read(stored / "demo/inputs/xray.igs.mhd")) == 2
