import json

import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st

from intraop import InputError
from intraop.io import (
    Layout,
    read,
    read_curves,
    read_landmarks,
    read_points,
    read_transform,
    read_wire_labels,
    write_picture,
)
from tests.io.builders import calibration, images, markups, pose, reference_from_image, sequence

LAYOUT = Layout(20, (200, 100), (0.4, 0.3, 66.0))
POINTS = np.array([[10.25, 20.5], [14, 22], [18.5, 25.75]])
F = np.diag([-1, -1, 1, 1])


def in_slicer(pixels, z=0):
    return np.c_[pixels * (0.4, 0.3), np.full(len(pixels), z)]


@pytest.mark.parametrize(("system", "signs"), [("LPS", (1, 1, 1)), ("RAS", (-1, -1, 1))])
@pytest.mark.parametrize("step", [1, -1])
def test_markups_in_either_system_from_either_end(tmp_path, system, signs, step):
    curve = {"coordinateSystem": system, "points": in_slicer(POINTS[::step]) * signs}
    curves = read_curves(markups(tmp_path / "OC.mrk.json", curve), LAYOUT)
    assert list(curves) == [0] and np.allclose(curves[0].points, POINTS[::step])


@pytest.mark.parametrize(
    ("name", "curve", "frame"),
    [
        ("a.mrk.json", {"name": "Wire frame 7", "points": in_slicer(POINTS)}, None),
        ("frame_07.mrk.json", {"points": in_slicer(POINTS)}, None),
        ("a.mrk.json", {"points": in_slicer(POINTS, 7 * 66)}, None),
        ("a.mrk.json", {"points": in_slicer(POINTS)}, 7),
    ],
)
def test_markups_on_any_frame(tmp_path, name, curve, frame):
    assert list(read_curves(markups(tmp_path / name, curve), LAYOUT, frame)) == [7]


def test_markups_named_after_a_picture_go_with_it(tmp_path):
    for number in (1, 2, 3):
        write_picture(tmp_path / f"frame_{number}.png", images(1)[0])
    path = markups(tmp_path / "frame_2.mrk.json", {"points": np.c_[POINTS, [0, 0, 0]]})
    assert list(read_curves(path, read(tmp_path))) == [1]


@pytest.mark.parametrize(("mode", "frame"), [("annotation", 2), ("interpolation", 1)])
def test_a_cvat_track_on_pictures_counts_them_in_lexical_order(tmp_path, mode, frame):
    for name in ("1", "2", "10"):
        write_picture(tmp_path / f"{name}.png", images(1)[0])
    (tmp_path / "a.xml").write_text(
        f"<annotations><meta><task><mode>{mode}</mode></task></meta>"
        f'<track label="wire"><polyline frame="1" {CORNER_POINTS}/></track></annotations>'
    )
    assert list(read_curves(tmp_path / "a.xml", read(tmp_path))) == [frame]


def test_sparse_markups_follow_the_curve_that_slicer_draws(tmp_path):
    angles = np.linspace(0, np.pi, 9)
    arc = (100, 20) + 60 * np.c_[np.cos(angles), np.sin(angles)]
    curve = read_curves(markups(tmp_path / "a.mrk.json", {"points": in_slicer(arc)}), LAYOUT)[0]
    # Straight lines between these points would be 1.15 px inside the circle.
    assert np.abs(np.hypot(*(curve.points - (100, 20)).T) - 60).mean() < 0.2


def test_markups_that_cannot_be_placed(tmp_path):
    one, far = {"points": in_slicer(POINTS)}, {"points": in_slicer(POINTS + 500)}
    for lists, run, cause in [
        ([one], None, "needs the run"),
        ([one, one], LAYOUT, "several curves for frame 0"),
        ([far], LAYOUT, "outside the 200×100 image"),
        ([{**one, "name": "frame 20"}], LAYOUT, "the run has 0 to 19"),
        ([], LAYOUT, "no curve"),
    ]:
        with pytest.raises(InputError, match=rf"a\.mrk\.json.*{cause}"):
            read_curves(markups(tmp_path / "a.mrk.json", *lists), run)


CORNER_POINTS = 'points="10.75,21.0;14.5,22.5;19.0,26.25"'


def test_only_cvat_key_frames_are_truth(tmp_path):
    shapes = "".join(
        f'<polyline frame="{frame}" keyframe="{key}" outside="{outside}" {CORNER_POINTS}/>'
        for frame, key, outside in [(2, 1, 0), (3, 0, 0), (4, 1, 1), (9, 1, 0)]
    )
    path = tmp_path / "a.xml"
    path.write_text(
        "<annotations><meta><task><original_size><width>200</width><height>100</height>"
        f'</original_size></task></meta><track id="0" label="Guidewire">{shapes}</track>'
        f'<track id="1" label="lead">{shapes}</track></annotations>'
    )
    labels = read_wire_labels(path, LAYOUT)
    assert list(labels) == [2, 4, 9] and labels[4] is None
    assert np.allclose(read_curves(path)[9].points, POINTS)
    with pytest.raises(InputError, match="drawn on images of 200×100"):
        read_curves(path, Layout(20, (400, 200)))


def test_cvat_images_go_by_name_not_id(tmp_path):
    for name in ("1", "2", "10"):
        write_picture(tmp_path / f"{name}.png", images(1)[0])
    (tmp_path / "a.xml").write_text(
        '<annotations><image id="0" name="run/1.png"/><image id="1" name="run/10.png" width="56" '
        f'height="40"><polyline label="wire" {CORNER_POINTS}/></image>'
        '<image id="2" name="run/2.png"/></annotations>'
    )
    for run in (read(tmp_path), None):
        curves = read_curves(tmp_path / "a.xml", run)
        assert list(curves) == [2] and np.allclose(curves[2].points, POINTS)


@given(
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ",")]),
    st.sampled_from(["frame,x,y", "Frame, X (px), Y (px)", '"FRAME","X_PX","Y_PX"']),
    st.sampled_from(["", "\ufeff", "Wire labels\n\n"]),
    st.sampled_from(["\n", "\r\n", "\n\n", "\n,,\n"]),
)
def test_csv_as_people_save_it(tmp_path_factory, marks, header, start, newline):
    rows = newline.join([header, *(f"3,{x},{y}" for x, y in POINTS), "4,,"])
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    path.write_bytes((start + rows.replace(",", marks[0]).replace(".", marks[1])).encode())
    labels = read_wire_labels(path)
    assert np.allclose(labels[3].points, POINTS) and labels[4] is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("frame,x,y\n0,1,5,2,5\n0,3,5,4,5", "line 2: there are more values than columns"),
        ("frame;x;y\n0;1.234;2,5\n0;3;4", r"line 2: x is '1\.234'.*decimal comma"),
        ("frame,x,y\n0,1,2\n0,three,4", "line 3: x is 'three'"),
        ("frame,x,y\n0.5,1,2\n", "must count from 0"),
        ("0,1,2\n0,3,4", "no header row"),
        ("frame,x,x,y\n0,1,2,3", "more than one column 'x'"),
    ],
)
def test_an_ambiguous_csv_is_refused(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=rf"a\.csv.*{cause}"):
        read_curves(tmp_path / "a.csv")


LINE = {"frame": 3, "points": POINTS.tolist()}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(LINE),
        "\ufeff" + json.dumps(LINE) + '\r\n\r\n{"frame": 4, "status": "lost", "points": null}\r\n',
        json.dumps(LINE, indent=2),
        json.dumps([LINE]),
    ],
)
def test_json_lines_in_any_layout(tmp_path, text):
    (tmp_path / "init").write_bytes(text.encode())
    curves = read_curves(tmp_path / "init")
    assert list(curves) == [3] and np.allclose(curves[3].points, POINTS)


@given(st.binary(max_size=60), st.sampled_from([".jsonl", ".csv", ".xml", ".mrk.json"]))
def test_any_bytes_give_curves_or_a_sentence(tmp_path_factory, data, suffix):
    path = tmp_path_factory.mktemp("noise") / f"noise{suffix}"
    path.write_bytes(data)
    with pytest.raises(InputError, match="noise"):
        read_curves(path, LAYOUT)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "name,X,Y,Z\ntip,1,2,3"),
        ("a.csv", "label,r,a,s,defined\nF-1,-1,-2,3,1\nF-2,0,0,0,0"),
        ("a.csv", "label,l,p,s\nF-1,1,2,3"),
        ("a.fcsv", "# CoordinateSystem = 0\n# columns = id,x,y,z,label\n1,-1,-2,3,F,2,0"),
        ("a.fcsv", "# CoordinateSystem = LPS\n# columns = id,x,y,z,label\n1,1,2,3,F"),
    ],
)
def test_points_come_in_lps(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_points(tmp_path / name).tolist() == [[1, 2, 3]]


def test_landmarks_from_slicer_undo_its_view_of_the_reference_frame(tmp_path):
    path = markups(
        tmp_path / "a.mrk.json",
        {"type": "Fiducial", "name": "Ultrasound", "points": [[-1, -2, 3]]},
        {"type": "Fiducial", "name": "CT_points", "points": [[4, 5, 6]]},
    )
    landmarks = read_landmarks(path)
    assert (landmarks.reference_mm.tolist(), landmarks.ct_mm.tolist()) == ([[1, 2, 3]], [[4, 5, 6]])


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("name,x,y,z\n#1,1,2,3\n# 2,1,2,3\n#three,1,2,3\n# checked twice, in June\n#note", 3),
        ("name;x;y;z\na;1;2;3\nb;1;2;3\n;;;\nTotal;2;4;6\nMean (mm);1;2;3", 2),
        ("name,x,y,z\nTotal,1,2,3\nname,x,y,z\nb,1,2,3", 2),
    ],
)
def test_only_comments_and_totals_are_no_targets(tmp_path, text, count):
    (tmp_path / "a.csv").write_text(text)
    assert read_points(tmp_path / "a.csv").tolist() == [[1, 2, 3]] * count


def test_a_point_of_unknown_status_is_not_dropped(tmp_path):
    def load(status):
        points = [{"position": [1, 2, 3], "positionStatus": each} for each in ("defined", status)]
        document = {"markups": [{"type": "Fiducial", "controlPoints": points}]}
        (tmp_path / "a.mrk.json").write_text(json.dumps(document))
        return read_points(tmp_path / "a.mrk.json")

    assert (len(load("Defined ")), len(load("preview"))) == (2, 1)
    with pytest.raises(InputError, match="positionStatus 'placed'"):
        load("placed")


def test_a_sum_without_a_label_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z\n1,2,3\n40,50,60\n41,52,63")
    with pytest.raises(InputError, match="line 4: this row is the sum"):
        read_points(tmp_path / "a.csv")


def test_landmarks_in_the_files_that_slicer_can_save(tmp_path):
    def save(name, **points):
        listed = [{"label": label, "position": point} for label, point in points.items()]
        document = {"markups": [{"type": "Fiducial", "controlPoints": listed}]}
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    files = [save("CT.mrk.json", F_1=[4, 5, 6]), save("US.mrk.json", F_1=[-1, -2, 3])]
    found = [read_landmarks(tmp_path), read_landmarks(files)]
    found.append(read_landmarks(save("one list.mrk.json", US_1=[-1, -2, 3], CT_1=[4, 5, 6])))
    for each in found:
        assert (each.reference_mm.tolist(), each.ct_mm.tolist()) == ([[1, 2, 3]], [[4, 5, 6]])
    with pytest.raises(InputError, match="give a folder with just those two"):
        read_landmarks(files[0])


def test_landmarks_as_pixels_of_a_recording(tmp_path):
    run = read(sequence(tmp_path / "a.mha", images()), calibration=calibration(tmp_path / "c.xml"))
    (tmp_path / "a.csv").write_text("frame,x_px,y_px,ct_x,ct_y,ct_z\n2,50,7,4,5,6")
    landmarks = read_landmarks(tmp_path / "a.csv", run)
    assert np.allclose(landmarks.reference_mm, (reference_from_image(2) @ (50, 7, 0, 1))[:3])
    assert landmarks.frames.tolist() == [2]


def itk_transforms():
    centre, shift, axis = (30, -40, 50), (5, 6, 7), (0.6, 0, 0.8)
    euler, zyx = (SimpleITK.Euler3DTransform(centre, 0.3, -0.2, 1.1, shift) for _ in "ab")
    zyx.SetComputeZYX(True)
    versor = SimpleITK.VersorRigid3DTransform(axis, 2.5, shift, centre)
    moved = SimpleITK.TranslationTransform(3, shift)
    return {
        "euler": euler,
        "zyx": zyx,
        "versor": versor,
        "similarity": SimpleITK.Similarity3DTransform(1, axis, 0.4, shift, centre),
        "affine": SimpleITK.AffineTransform(euler.GetMatrix(), shift, centre),
        "translation": moved,
        "composite": SimpleITK.CompositeTransform([euler, moved, versor]),
    }


@pytest.mark.parametrize(
    ("kind", "suffix"),
    [
        *((k, s) for k in itk_transforms() for s in (".tfm", ".h5")),
        ("euler", ".txt"),
        ("affine", ".mat"),
    ],
)
def test_an_itk_transform_with_a_centre(tmp_path, kind, suffix):
    transform = itk_transforms()[kind]
    SimpleITK.WriteTransform(transform, str(tmp_path / f"a{suffix}"))
    reference = np.array([11, -23, 37, 1.0])
    expected = transform.TransformPoint((F @ reference)[:3].tolist())
    assert np.allclose((read_transform(tmp_path / f"a{suffix}") @ reference)[:3], expected)


def test_a_registration_needs_only_its_matrix_but_must_be_sound(tmp_path):
    matrix, path = pose((0.1, 0.2, 0.3), (4, 5, 6)), tmp_path / "registration.json"
    path.write_text(json.dumps({"ct_from_reference": matrix.tolist()}))
    assert np.allclose(read_transform(tmp_path), matrix)
    for change, cause in [
        ({"status": "failed"}, "failed"),
        ({"format": 2}, "newer intraop"),
        ({"ct_from_reference": matrix.T.tolist()}, "rigid"),
        ({"ct_from_reference": None}, "rigid"),
    ]:
        path.write_text(json.dumps({"ct_from_reference": matrix.tolist(), **change}))
        with pytest.raises(InputError, match=cause):
            read_transform(path)
