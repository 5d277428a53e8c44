"""Our DICOM, checked by dicom3tools' validator and stored in an Orthanc server."""

import json
import shutil
import subprocess

import pytest

from intraop import io
from intraop.geometry.transforms import rigid
from intraop.io.dicom.registration import write_spatial_registration
from tests.io import builders
from tests.namespace import isolated

# This Orthanc cannot be told to listen on loopback alone, so it gets a namespace with nothing else.
STORE = """
import json, pathlib, subprocess, time, urllib.request

def ask(path, data=None):
    kind = {"Content-Type": "application/dicom"}
    return json.load(urllib.request.urlopen(urllib.request.Request(ORTHANC + path, data, kind)))

ORTHANC = "http://127.0.0.1:8042/"
start_loopback()
settings = {"DicomServerEnabled": False, "AuthenticationEnabled": False, "StorageDirectory": "db"}
pathlib.Path("orthanc.json").write_text(json.dumps(settings))
with subprocess.Popen([PROGRAM, "orthanc.json"]) as server:
    try:
        while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", 8042)):
            time.sleep(0.05)
        for path in [*pathlib.Path("ct").iterdir(), pathlib.Path("registration.dcm")]:
            assert ask("instances", path.read_bytes())["Status"] == "Success"
        print(json.dumps(ask("studies?expand")))
    finally:
        server.terminate()
"""


def program(name):
    return (
        shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"needs {name}")
    )


def registration(folder):
    ct = builders.save_all(builders.ct_slices(builders.ct_values(3)), folder / "ct")
    path, matrix = folder / "registration.dcm", rigid((0.3, -1, 2), (10, -200, 35))
    write_spatial_registration(path, io.read_volume(ct).headers, matrix)
    return path


def test_the_validator_finds_no_error(tmp_path):
    command = [program("dciodvfy"), registration(tmp_path)]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert "SpatialRegistration" in lines
    assert not [line for line in lines if line.startswith("Error")]


def test_a_pacs_files_it_in_the_cts_own_study(tmp_path):
    registration(tmp_path)
    studies = json.loads(isolated(f"PROGRAM = {program('Orthanc')!r}\n{STORE}", tmp_path).stdout)
    assert [len(study["Series"]) for study in studies] == [2]
    assert studies[0]["PatientMainDicomTags"]["PatientID"] == builders.IDENTIFIERS["PatientID"]
