"""Against a real Dask scheduler and worker processes, on loopback."""

import csv
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from distributed import LocalCluster

from intraop import run_batch
from intraop.io import read_estimates
from intraop.report.study import Row, index_page
from intraop.simulate.xray import wire_case
from intraop.workflows import extras
from intraop.workflows.batch.cases import find_cases
from intraop.workflows.progress import SILENT, Progress
from tests.io.builders import dicom, images, save, sequence

FRAMES = 8


@pytest.fixture(scope="module")
def cluster():
    """A scheduler whose workers are started as a lab would start them."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    workers = []
    with LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **options) as scheduler:

        def add_worker():
            flags = "--nthreads 1 --no-nanny --no-dashboard --host 127.0.0.1 --death-timeout 20"
            command = [sys.executable, "-m", "distributed.cli.dask_worker", *flags.split()]
            command += ["--dashboard-address", "127.0.0.1:0", scheduler.scheduler_address]
            workers.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            return workers[-1]

        add_worker()
        yield SimpleNamespace(
            address=scheduler.scheduler_address, add_worker=add_worker, state=scheduler.scheduler
        )
        for worker in workers:
            worker.kill()
            worker.wait()


@pytest.fixture(scope="module")
def run_file(tmp_path_factory):
    pixels = np.array([frame.image for frame in wire_case(1, FRAMES).frames])
    return save(dicom(pixels, FrameTime=66), tmp_path_factory.mktemp("run") / "run.dcm")


def summary(out):
    with (out / "summary.csv").open(encoding="utf-8", newline="") as stream:
        return {row["name"]: row for row in csv.DictReader(stream)}


def stamps(out):
    return {path.parent.name: path.stat().st_mtime_ns for path in out.glob("*/frames.jsonl")}


def test_a_bad_file_is_a_row_and_a_rerun_does_only_what_is_missing(
    intraop, cluster, run_file, tmp_path
):
    study, out = tmp_path / "étude 1", tmp_path / "étude 1" / "results"
    (study / "p1").mkdir(parents=True)
    shutil.copy(run_file, study / "p1" / "a.dcm")
    shutil.copy(run_file, study / "=1+1 & co")
    save(dicom(np.full((4, 128, 128), 90, np.uint8)), study / "blank.dcm")
    (study / "cut.dcm").write_bytes(run_file.read_bytes()[:-5000])
    command = ["batch", "wire", study, "-o", out, "--scheduler", cluster.address]
    assert intraop(*command).status == 0
    rows = summary(out)
    assert set(rows) == {"p1_a", "'=1+1 & co", "blank", "cut"}
    assert (rows["blank"]["status"], rows["blank"]["lost"]) == ("doubtful", "4")
    assert rows["p1_a"]["frames"] == str(FRAMES)
    assert rows["cut"]["reason"].startswith("cut.dcm is cut short")
    page = (out / "index.html").read_text(encoding="utf-8")
    assert page.index("./blank/report.html") < page.index("./p1_a/report.html")

    before = stamps(out)
    shutil.copy(run_file, study / "cut.dcm")
    record = out / "blank" / "run.json"
    record.write_text(record.read_text().replace('"finished": true', '"finished": false'))
    assert "2 of 4 cases are left" in intraop(*command).err
    assert {name for name, stamp in stamps(out).items() if before.get(name) != stamp} == {
        "cut",
        "blank",
    }

    before = stamps(out)
    assert intraop(*command, "--fps", 30).status == 1
    assert "made with another fps" in summary(out)["cut"]["reason"] and stamps(out) == before


def test_nothing_is_lost_with_a_worker_killed_midway(cluster, run_file, tmp_path):
    victim = cluster.add_worker()
    while len(cluster.state.workers) < 2:
        assert victim.poll() is None
        time.sleep(0.1)
    (tmp_path / "cases.csv").write_text("name,run\n" + "".join(f"{n},{run_file}\n" for n in "abcd"))
    out = tmp_path / "out"
    with ThreadPoolExecutor(1) as pool:
        cases, process = tmp_path / "cases.csv", psutil.Process(victim.pid)
        batch = pool.submit(run_batch, "wire", cases, out=out, scheduler=cluster.address)
        writing = []
        while not writing:
            process.resume()
            time.sleep(0.01)
            process.suspend()
            writing = [f.path for f in process.open_files() if "frames.jsonl" in f.path]
            assert not batch.done()
        victim.kill()
        rows = batch.result().rows
    assert [(row.name, row.frames) for row in rows] == [(name, FRAMES) for name in "abcd"]
    curves = [
        [e.curve and e.curve.points.tolist() for e in read_estimates(out / n)] for n in "abcd"
    ]
    assert all(each == curves[0] for each in curves)
    redone = Path(writing[0]).parent
    record = json.loads((redone / "run.json").read_text())
    assert record["finished"] and record["settings"]["overwrite"]
    assert sorted(path.name for path in redone.iterdir()) == sorted([*record["files"], "run.json"])


def test_local_workers_listen_on_loopback_only(run_file, tmp_path):
    addresses = set()

    class Watcher(Progress):
        def steps(self, items, label, total):
            for each in items:
                for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
                    listening = (c for c in process.net_connections() if c.status == "LISTEN")
                    addresses.update(connection.laddr.ip for connection in listening)
                yield each

    (row,) = run_batch(
        "wire", run_file.parent, out=tmp_path, no_report=True, progress=Watcher()
    ).rows
    assert row.frames == FRAMES and addresses == {"127.0.0.1"}
    assert not (tmp_path / "run" / "report.html").exists()


def test_a_liver_study(intraop, cluster, demo, tmp_path):
    case = tmp_path / "study" / "case 1"
    shutil.copytree(demo / "inputs", case, ignore=shutil.ignore_patterns("xray*", "run*", "sweep*"))
    shutil.copy(demo / "liver" / "registration.tfm", case / "start.tfm")
    (tmp_path / "study" / "case 2").mkdir()
    sequence(tmp_path / "study" / "case 2" / "recording.igs.mha", images())
    flags = ["--scheduler", cluster.address, "--no-report"]
    assert intraop("batch", "liver", tmp_path / "study", "-o", tmp_path / "out", *flags).status == 0
    first, second = summary(tmp_path / "out").values()
    assert int(first["ok"]) > int(first["frames"]) / 2
    assert second["reason"] == "It has no liver file."


def test_a_csv_of_cases_as_a_spreadsheet_saves_it(tmp_path):
    (tmp_path / "cases.csv").write_text(
        "\ufeffName;Run;Ends;FPS;Spacing mm;Method;Init frame;Notes\r\n"
        "../a;sub\\x.dcm;10,20 30,40;7,5;0,25;Paper;3;fine\r\n;;;;;;;\r\n"
        "../A;y.dcm;;;;;;\r\n"
        ";z.dcm;;fast;;;;\r\n",
        encoding="utf-8",
    )
    first, second, third = find_cases(
        "wire", tmp_path / "cases.csv", tmp_path / "out", {"fps": 15}, SILENT
    )
    job = SimpleNamespace(**first.arguments)
    assert (job.run, job.out) == (tmp_path / "sub" / "x.dcm", tmp_path / "out" / "_a")
    assert (job.ends, job.fps, job.spacing_mm) == (("10,20", "30,40"), 7.5, "0.25")
    assert (job.method, job.init_frame) == ("paper", 3)
    assert (second.name, second.arguments["fps"]) == ("_A-2", 15)
    assert third.name == "line 5" and "line 5: FPS is 'fast'" in third.problem


def test_the_files_beside_a_run_go_with_it(tmp_path):
    for name in ("recording.igs.mha", "Sweep.igs.mha"):
        sequence(tmp_path / name, images())
    for name in ("CT.nii.gz", "liver.seg.nrrd", "PlusDeviceSet_1.xml", "recording.init.csv"):
        (tmp_path / name).touch()
    (case,) = find_cases("liver", tmp_path, tmp_path / "out", {}, SILENT)
    names = [case.arguments[role].name for role in ("ct", "liver", "sweep", "calibration")]
    assert names == ["CT.nii.gz", "liver.seg.nrrd", "Sweep.igs.mha", "PlusDeviceSet_1.xml"]
    cases = find_cases("wire", tmp_path, tmp_path / "out", {}, SILENT)
    assert [init.name for case in cases if (init := case.arguments["init"])] == [
        "recording.init.csv"
    ]


def test_a_named_case_shows_no_file_name(intraop, cluster, tmp_path):
    (tmp_path / "cases.csv").write_text("name,run\ncase 7,Placeholder Patient.dcm\n")
    flags = ["-o", tmp_path / "out", "--scheduler", cluster.address]
    assert intraop("batch", "wire", tmp_path / "cases.csv", *flags).status == 1
    assert summary(tmp_path / "out")["case 7"]["reason"] == "<run> does not exist."


def test_other_files_are_not_overwritten(intraop, run_file, tmp_path):
    (tmp_path / "summary.csv").write_text(f"run\n{run_file}\n")
    for cases, flags, cause in [
        (run_file.parent, [], "--overwrite"),
        (tmp_path / "summary.csv", ["--overwrite"], "is an input"),
    ]:
        ran = intraop("batch", "wire", cases, "-o", tmp_path, *flags)
        assert ran.status == 2 and cause in ran.err


def test_markup_in_a_name_stays_text():
    name = '<img src=x onerror="alert(1)">'
    page = index_page([Row(name, "failed", reason=name)], [name])
    assert "<img" not in page and page.count("&lt;img") == 2


def test_a_missing_extra_names_its_install_command(intraop, tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    for command, extra in (("batch", "cluster"), ("train", "train")):
        ran = intraop(command, "wire", tmp_path, "-o", tmp_path / "out")
        assert ran.status == 2 and f'pip install ".[{extra}]"' in ran.err
