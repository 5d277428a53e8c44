"""Each export is read by another library, and checked at a point far from any centre."""

import csv
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pydicom
import pytest
import SimpleITK

from intraop import Curve, LiverEstimate, Registration, Status, WireEstimate
from intraop.geometry import TargetEstimate
from intraop.io import (
    ResultFolder,
    export_liver,
    export_registration,
    export_wire,
    read,
    read_curves,
    read_transform,
    read_volume,
    write_picture,
    write_table,
)
from intraop.io.results.record import input_entry, layout_of, read_run_record
from tests.io.builders import (
    IDENTIFIERS,
    ct_slices,
    ct_values,
    dicom,
    images,
    pose,
    save,
    save_all,
    sequence,
)

POINTS = np.array([[47.0, 9.0], [44.5, 11.25], [42, 15]])
CT_FROM_REFERENCE = pose((0.4, -1.1, 2.0), (31, -57, 112))
REFERENCE = np.array([13, -29, 71, 1.0])
CT = CT_FROM_REFERENCE @ REFERENCE
F = np.diag([-1, -1, 1, 1])


def wire_result(folder, run):
    with ResultFolder(folder) as out:
        out.write_run(input=input_entry(run), settings={"run": run.path})
        out.add(WireEstimate(0, 0.0, Status.LOST, 0.0, 1.0, curve=None))
        out.add(WireEstimate(1, 0.1, Status.UNCERTAIN, 0.4, 1.0, curve=Curve(POINTS + 1)))
        out.add(WireEstimate(2, 0.2, Status.OK, 0.9, 1.0, curve=Curve(POINTS)))
        export_wire(out, run, out.estimates())
    return folder


@pytest.fixture
def run(tmp_path):
    dataset = dicom(
        images(), ImagerPixelSpacing=[0.3, 0.4], EstimatedRadiographicMagnificationFactor=2
    )
    return read(save(dataset, tmp_path / "Placeholder Patient" / "20240619.dcm"))


@pytest.fixture
def wire(tmp_path, run):
    return wire_result(tmp_path / "out", run)


def rows(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def test_the_wire_csv_is_at_patient_scale(wire):
    table = rows(wire / "wire.csv")
    assert [row["status"] for row in table] == ["lost"] + ["uncertain"] * 3 + ["ok"] * 3
    assert table[0]["x_px"] == ""
    assert [float(table[4][k]) for k in ("x_px", "y_px", "x_mm", "y_mm")] == [47, 9, 9.4, 1.35]


def test_markups_lie_on_the_run_as_itk_loads_it(wire, run):
    document = json.loads((wire / "wire.mrk.json").read_text())
    assert re.search(r"markups-schema-v1\.\d+\.\d+\.json#?$", document["@schema"])
    (markup,) = document["markups"]
    assert (markup["type"], markup["coordinateSystem"]) == ("Curve", "LPS")
    image = SimpleITK.ReadImage(str(run.path))
    position = markup["controlPoints"][0]["position"]
    assert image.TransformPhysicalPointToContinuousIndex(position) == pytest.approx((47, 9, 0))


def test_cvat_has_lost_frames_outside_and_starts_at_pixel_corners(wire):
    shapes = ElementTree.parse(wire / "wire.cvat.xml").findall("track/polyline")
    assert [(s.get("frame"), s.get("outside")) for s in shapes] == [
        ("0", "1"),
        ("1", "1"),
        ("2", "0"),
    ]
    assert shapes[2].get("points").startswith("47.50,9.50;")


def test_cvat_names_pictures_that_it_would_reorder(tmp_path):
    (tmp_path / "in").mkdir()
    for name, image in zip(("a&1", "a&2", "a&10"), images(), strict=True):
        write_picture(tmp_path / "in" / f"{name}.png", image)
    run = read(tmp_path / "in")
    path = wire_result(tmp_path / "out", run) / "wire.cvat.xml"
    (labelled,) = ElementTree.parse(path).findall("image[polyline]")
    assert (labelled.get("name"), labelled.get("id")) == ("a&10.png", "1")
    assert list(read_curves(path, run)) == [2]


@pytest.mark.parametrize("name", ["frames.jsonl", "wire.csv", "wire.mrk.json", "wire.cvat.xml"])
def test_every_wire_export_serves_as_a_start(wire, name):
    assert np.allclose(
        read_curves(wire / name, layout_of(read_run_record(wire)["input"]))[2].points, POINTS
    )


def test_a_curve_keeps_its_frame_when_slicer_saves_it_without_its_name(wire, run):
    document = json.loads((wire / "wire.mrk.json").read_text())
    del document["markups"][0]["name"]
    for name, frame in (("corrected.mrk.json", 2), ("wire frame 1.mrk.json", 1)):
        (wire / name).write_text(json.dumps(document))
        assert list(read_curves(wire / name, run)) == [frame]


def test_curves_on_a_plus_recording_fit_both_ways_of_loading_it(tmp_path):
    run = read(sequence(tmp_path / "a.igs.mha", images()))
    out = wire_result(tmp_path / "out", run)
    for name, lps in (("wire", (-47, -9, 0)), ("wire-on-volume", (47, 9, 2))):
        markup = json.loads((out / f"{name}.mrk.json").read_text())["markups"][0]
        assert np.allclose(markup["controlPoints"][0]["position"], lps)
        assert np.allclose(read_curves(out / f"{name}.mrk.json", run)[2].points, POINTS)


def registration(tmp_path, **options):
    ct = save_all(ct_slices(ct_values()), tmp_path / "ct")
    with ResultFolder(tmp_path / "liver") as out:
        out.write_run(settings={"ct": ct})
        scan = read_volume(ct)
        shutil.rmtree(ct)  # As when a live session's network drive goes away.
        export_registration(out, Registration(True, 0.9, CT_FROM_REFERENCE), ct=scan, **options)
    return out.path


def test_the_tfm_moves_the_ct_onto_the_live_images(tmp_path):
    path = registration(tmp_path) / "registration.tfm"
    # Slicer shows the CT moved by the file's inverse, in RAS, where the reference frame lies.
    moved = SimpleITK.ReadTransform(str(path)).GetInverse().TransformPoint(CT[:3].tolist())
    assert np.allclose(np.array(moved) * (-1, -1, 1), REFERENCE[:3])
    assert np.allclose(read_transform(path), CT_FROM_REFERENCE)


def test_the_dicom_object_moves_the_ct_the_same_way(tmp_path):
    document = pydicom.dcmread(registration(tmp_path, identity=True) / "registration.dcm")
    assert document.SOPClassUID.name == "Spatial Registration Storage"
    assert document.StudyInstanceUID == "1.2.3"
    matrices = {
        each.FrameOfReferenceUID: np.reshape(
            each.MatrixRegistrationSequence[0].MatrixSequence[0][0x300600C6].value, (4, 4)
        )
        for each in document.RegistrationSequence
    }
    assert np.allclose(matrices[document.FrameOfReferenceUID], np.eye(4))
    assert np.allclose(F @ matrices["1.2.3.4"] @ CT, REFERENCE)


def test_a_failed_registration_gives_nothing_to_load(tmp_path):
    with ResultFolder(tmp_path) as out:
        export_registration(out, Registration(False, 0.1, CT_FROM_REFERENCE, "No match."))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["registration.json", "run.json"]
    assert json.loads((tmp_path / "registration.json").read_text())["status"] == "failed"


def test_no_identifier_reaches_an_output(tmp_path, wire):
    written = b"".join(p.read_bytes() for f in (wire, registration(tmp_path)) for p in f.iterdir())
    for value in ["Placeholder", "1.2.3", tmp_path.name, *IDENTIFIERS.values()]:
        assert value.encode() not in written


def test_the_identity_is_copied_on_request(tmp_path):
    document = pydicom.dcmread(registration(tmp_path, identity=True) / "registration.dcm")
    assert {keyword: str(document[keyword].value) for keyword in IDENTIFIERS} == IDENTIFIERS
    assert len(document.ReferencedSeriesSequence[0].ReferencedInstanceSequence) == 8


def test_the_transform_sequence_and_csv(tmp_path):
    target = TargetEstimate(REFERENCE[:3], np.array([5.0, 6.0]), -2.5, 0.8)
    with ResultFolder(tmp_path) as out:
        out.add(LiverEstimate(0, 9.5, Status.LOST, 0, 1, ct_from_reference=None))
        for frame, status in ((1, Status.UNCERTAIN), (3, Status.OK)):
            values = {"ct_from_reference": CT_FROM_REFERENCE, "targets": (target,)}
            out.add(LiverEstimate(frame, 10.0 + frame, status, 0.9, 1, **values))
        export_liver(out, list(out.estimates()))
    # ITK reads the header, but refuses the sample type that PLUS uses for "no images".
    path = tmp_path / "transforms.igs.mha"
    assert b"DimSize = 0 0 3" in path.read_bytes()
    path.write_bytes(
        path.read_bytes().replace(b"MET_OTHER", b"MET_UCHAR").replace(b"0 0 3", b"1 1 3")
    )
    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    statuses = [
        reader.GetMetaData(f"Seq_Frame000{n}_CtToReferenceTransformStatus") for n in range(3)
    ]
    assert statuses == ["INVALID", "INVALID", "OK"]
    assert reader.GetMetaData("Seq_Frame0002_Timestamp") == "13.0"
    matrix = np.array(reader.GetMetaData("Seq_Frame0002_CtToReferenceTransform").split(), float)
    assert np.allclose(matrix.reshape(4, 4) @ F @ CT, REFERENCE, atol=1e-5)
    # Slicer shows a matrix whatever its status, so none may differ from the one that is ok.
    assert (
        len({reader.GetMetaData(f"Seq_Frame000{n}_CtToReferenceTransform") for n in range(3)}) == 1
    )

    lost, _, row = rows(tmp_path / "liver.csv")
    matrix = [[float(row[f"m{r}{c}"]) for c in range(4)] for r in range(3)]
    assert np.allclose(matrix @ REFERENCE, CT[:3], atol=1e-5) and lost["m00"] == ""
    assert (row["target1_y_px"], row["target1_plane_distance_mm"]) == ("6.0", "-2.5")


def test_a_formula_stays_text_in_a_table(tmp_path):
    cells = ["=1+1", "+1", "-a", "@a", " =1", "a;=1", "a-b", -1.5, None]
    write_table(tmp_path / "a.csv", "abcdefghi", [cells])
    expected = ["'=1+1", "'+1", "'-a", "'@a", "' =1", "a;'=1", "a-b", "-1.5", ""]
    assert list(rows(tmp_path / "a.csv")[0].values()) == expected
