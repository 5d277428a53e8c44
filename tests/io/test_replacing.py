"""What ``overwrite`` may and may not replace."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from intraop import Frame, InputError, JobError
from intraop.io import ResultFolder, output_file, read, read_estimates
from intraop.io.fingerprint import fingerprint, is_unchanged
from intraop.io.results import replacing
from tests.io.builders import dicom, images, save, sequence
from tests.io.test_results import contents, python, wire


def session(folder, frame, *stems, **options):
    with ResultFolder(folder, **options) as out:
        out.add(wire(frame))
        for stem in stems:
            with out.recorder(stem, tracked=False) as recorder:
                recorder.add(Frame(images()[frame]))


def frames_in(folder):
    return [estimate.frame for estimate in read_estimates(folder)]


def test_no_later_job_takes_a_recording(tmp_path):
    session(tmp_path, 0, "recording", "recording-after-find1")
    recordings = {name: data for name, data in contents(tmp_path).items() if ".igs." in name}
    session(tmp_path, 1, overwrite=True, inputs=[tmp_path / "recording-after-find1.igs.mhd"])
    session(tmp_path, 2, "recording", overwrite=True)
    session(tmp_path, 1, "recording", overwrite=True)
    assert len(recordings) == 4 and recordings.items() <= contents(tmp_path).items()
    for name, frame in (("session2-recording", 2), ("session3-recording", 1)):
        assert np.array_equal(read(tmp_path / f"{name}.igs.mhd")[0].image, images()[frame])


@pytest.mark.parametrize("name", ["a.igs.mha", "a.dcm", "a.igs.raw"])
def test_a_single_file_does_not_land_on_a_recording(tmp_path, name):
    sequence(tmp_path / "a.igs.mha", images())
    save(dicom(images()), tmp_path / "a.dcm")
    (tmp_path / "a.igs.raw").write_bytes(bytes(99))
    with pytest.raises(InputError, match="recording"), output_file(tmp_path / name, overwrite=True):
        pass


def test_the_inputs_that_the_first_release_listed_are_no_result(tmp_path):
    (tmp_path / "ct.nii.gz").write_text("scan")
    (tmp_path / "run.json").write_text('{"format": 1, "finished": true, "files": ["ct.nii.gz"]}')
    session(tmp_path, 0, overwrite=True)
    assert (tmp_path / "ct.nii.gz").read_text() == "scan"


def test_a_strangers_file_is_not_replaced_for_having_our_name(tmp_path):
    session(tmp_path, 0)
    (tmp_path / "1.png").write_text("another job's picture")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="no part of an earlier result"):
        session(tmp_path, 1, overwrite=True, names=["1.png"])
    assert contents(tmp_path) == before


def test_a_registration_that_served_as_a_start_stays_whole(tmp_path):
    with ResultFolder(tmp_path) as out:
        for name in ("registration.json", "registration.tfm", "report.html"):
            with out.file(name) as partial:
                partial.write_text(name)
    session(tmp_path, 0, overwrite=True, inputs=[tmp_path / "registration.json"])
    session(tmp_path, 1, overwrite=True)
    kept = {"registration.json", "registration.tfm", "frames.jsonl", "run.json"}
    assert set(contents(tmp_path)) == kept


OVERWRITER = """
import sys
from intraop.io import ResultFolder
from tests.io.test_results import wire
with ResultFolder(sys.argv[1], overwrite=True) as out:
    out.add(wire(9))
    print("running", flush=True)
    sys.stdin.read()
"""


def test_a_job_holds_its_folder_and_its_death_leaves_the_earlier_result_in_view(tmp_path):
    session(tmp_path, 0)
    before = contents(tmp_path)
    with python(OVERWRITER, tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == "running\n"
        with pytest.raises(InputError, match="Another job is writing"):
            session(tmp_path, 1, overwrite=True)
        process.kill()
    assert frames_in(tmp_path) == [0]
    with pytest.raises(KeyboardInterrupt), ResultFolder(tmp_path, overwrite=True) as out:
        out.add(wire(1))
        raise KeyboardInterrupt
    assert contents(tmp_path) == before


@pytest.mark.parametrize("step", range(4))
def test_a_replacement_that_is_cut_off_is_completed_by_the_next_job(tmp_path, monkeypatch, step):
    session(tmp_path, 0)
    steps = iter(range(99))

    def failing(real):
        def call(path, *rest, **options):
            deciding = (tmp_path / replacing._DECIDED).exists() and path.name != ".lock"
            if deciding and next(steps) == step:
                raise OSError("cut off")
            return real(path, *rest, **options)

        return call

    with monkeypatch.context() as patch, pytest.raises(JobError):
        patch.setattr(Path, "unlink", failing(Path.unlink))
        patch.setattr(Path, "replace", failing(Path.replace))
        session(tmp_path, 1, overwrite=True)
    with pytest.raises(InputError, match="earlier result"):
        session(tmp_path, 2)
    assert frames_in(tmp_path) == [1] and set(contents(tmp_path)) == {"frames.jsonl", "run.json"}
    assert json.loads((tmp_path / "run.json").read_text())["finished"]


def test_of_two_jobs_that_write_one_file_the_later_is_refused(tmp_path):
    with pytest.raises(InputError, match="exists"), output_file(tmp_path / "a.nrrd") as partial:
        partial.write_text("later")
        (tmp_path / "a.nrrd").write_text("earlier")
    assert contents(tmp_path) == {"a.nrrd": b"earlier"}


@pytest.mark.parametrize("given", ["mask.mhd", "."])
def test_a_fingerprint_sees_one_voxel_in_the_middle_of_detached_data(tmp_path, given):
    header = "NDims = 3\nDimSize = 200 200 100\nElementType = MET_UCHAR\nElementDataFile = b.raw\n"
    (tmp_path / "mask.mhd").write_text(header)
    voxels = np.zeros(4_000_000, np.uint8)
    voxels.tofile(tmp_path / "b.raw")
    before = fingerprint(tmp_path / given)
    session(tmp_path / "results", 0)
    assert is_unchanged(tmp_path / given, before, 0)
    voxels[2_000_000] = 1
    voxels.tofile(tmp_path / "b.raw")
    assert not is_unchanged(tmp_path / given, before, 0)
