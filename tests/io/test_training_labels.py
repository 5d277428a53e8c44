import cv2
import nrrd
import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from intraop import Curve, InputError
from intraop.io import read, write_picture
from intraop.io.annotations.datasets import find_entries
from intraop.io.annotations.labels import read_liver_truth, read_wire_truth
from tests.io.builders import dicom, images, item, markups, save

LABELS = np.zeros((40, 56), np.uint8)
LABELS[5:31, 10:51] = 1
LABELS[10:16, 20:31] = 2
CORNERS = {
    "Liver": np.array([[10, 5], [50, 5], [50, 30], [10, 30]]),
    "Portal vein": np.array([[20, 10], [30, 10], [30, 15], [20, 15]]),
}


def picture(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_picture(path, image)
    return path


@pytest.fixture
def clip(tmp_path):
    return read(save(dicom(images(), ImagerPixelSpacing=[0.3, 0.4]), tmp_path / "clip.dcm"))


def label_map(folder):
    return picture(folder / "labels" / "frame_0002.png", LABELS).parent


def palette(folder):
    (folder / "labels").mkdir()
    image = Image.fromarray(LABELS).convert("P")
    image.putpalette([0, 0, 0, 200, 30, 30, 30, 30, 200])
    image.save(folder / "labels" / "2.png")
    return folder / "labels"


def class_masks(folder):
    for name, mask in (("liver", LABELS > 0), ("vessels", LABELS == 2)):
        picture(folder / "labels" / name / "frame_2_mask.png", mask * np.uint8(255))
    return folder / "labels"


def cvat(folder):
    tracks = "".join(
        f'<track label="{name}"><polygon frame="2" keyframe="1" outside="0" '
        f'points="{";".join(f"{x},{y}" for x, y in corners + 0.5)}"/></track>'
        for name, corners in reversed(CORNERS.items())
    )
    (folder / "clip.xml").write_text(f"<annotations>{tracks}</annotations>")
    return folder / "clip.xml"


def closed_curves(folder):
    curves = [
        {"type": "ClosedCurve", "name": name, "points": np.c_[corners * (0.4, 0.3), [0] * 4]}
        for name, corners in CORNERS.items()
    ]
    return markups(folder / "clip_frame_2.mrk.json", *curves)


def segmentation(folder):
    header = {
        "space": "left-posterior-superior",
        "space directions": np.diag([0.4, 0.3, 1]),
        "space origin": [4, 1.5, 2],
    }
    for n, name in enumerate(CORNERS):
        header |= {f"Segment{n}_Name": name, f"Segment{n}_LabelValue": n + 1}
    nrrd.write(str(folder / "clip.seg.nrrd"), LABELS[None, 5:31, 10:51].T, header)
    return folder / "clip.seg.nrrd"


@pytest.mark.parametrize(
    "form", [label_map, palette, class_masks, cvat, closed_curves, segmentation]
)
def test_every_form_of_liver_label_gives_the_same_map(tmp_path, clip, form):
    source = form(tmp_path)
    (entry,) = find_entries(tmp_path)
    assert (entry.images, entry.labels) == (clip.path, (source,))
    ((image, labels),) = read_liver_truth(entry.labels, clip)
    assert np.array_equal(image, images()[2]) and np.array_equal(labels, LABELS)


@pytest.mark.parametrize(
    ("name", "labels", "cause"),
    [
        ("frame_0001.png", LABELS * 50, "other values"),
        ("frame_0001.png", LABELS[:20], "is 56×20, but its image is 56×40"),
        ("frame_0007.png", LABELS, "label of no image"),
        ("frame_0001.png", np.dstack([LABELS, 0 * LABELS, LABELS]), "in colour"),
    ],
)
def test_a_label_that_does_not_fit_is_refused(tmp_path, clip, name, labels, cause):
    with pytest.raises(InputError, match=rf"{name}.*{cause}"):
        list(read_liver_truth((picture(tmp_path / "labels" / name, labels).parent,), clip))


@pytest.mark.parametrize("width", [1, 3, 5])
def test_a_wire_mask_gives_its_centreline(tmp_path, width):
    run = read(picture(tmp_path / "a.png", images(1, 200, 200)[0]))
    angles = np.linspace(0.3, 4.5, 300)
    truth = Curve(100 + 70 * np.c_[np.cos(angles), np.sin(angles)])
    distance = truth.project(np.argwhere(np.ones((200, 200)))[:, ::-1])[0].reshape(200, 200)
    mask = np.uint8(distance <= max(width / 2, 0.6))
    (curve,) = read_wire_truth((picture(tmp_path / "mask.png", mask),), run).values()
    assert truth.project(curve.points)[0].mean() < 0.3
    assert curve.length == pytest.approx(truth.length, abs=4)
    cv2.line(mask, (100, 100), (180, 20), 1, width)
    with pytest.raises(InputError, match="broken, forked or looped"):
        read_wire_truth((picture(tmp_path / "mask.png", mask),), run)
    assert read_wire_truth((picture(tmp_path / "mask.png", 0 * mask),), run) == {0: None}


def test_labels_go_with_their_own_run_and_patient(tmp_path):
    for name in ("a/run1.dcm", "a/run10.dcm", "b/day 2/run1.dcm"):
        save(dicom(images()), tmp_path / name)
    for name in ("c/images/1.png", "c/images/2.png", "c/labels/1.png", "a/run10_masks/0.png"):
        picture(tmp_path / name, LABELS)
    for name in ("a/run1.cvat.xml", "b/day 2/annotations.xml"):
        (tmp_path / name).write_text("<annotations/>")
    found = [
        (entry.patient, entry.images.name, [path.name for path in entry.labels])
        for entry in find_entries(tmp_path)
    ]
    assert found == [
        ("a", "run1.dcm", ["run1.cvat.xml"]),
        ("a", "run10.dcm", ["run10_masks"]),
        ("b", "run1.dcm", ["annotations.xml"]),
        ("c", "images", ["labels"]),
    ]
    assert [entry.patient for entry in find_entries(tmp_path / "c")] == ["c"]


def test_a_table_keeps_one_patient_together(tmp_path):
    (tmp_path / "a.csv").write_text("Patient;Images;Labels\n007;a.png;m\\a.png\n7;b.png;\n")
    first, second = find_entries(tmp_path / "a.csv")
    assert first.patient == second.patient
    assert (first.labels, second.labels) == ((tmp_path / "m" / "a.png",), ())


@pytest.mark.parametrize(
    ("regions", "mm", "beside"),
    [(1, 0.3, False), (1, 1.0, False), (1, 1.0, True), (1, 0.3, True), (2, 1.0, False)],
)
def test_labels_on_dicom_ultrasound_however_slicer_loaded_it(tmp_path, regions, mm, beside):
    region = item(PhysicalDeltaX=0.03, PhysicalDeltaY=0.03)
    dataset = dicom(images(1, 200, 300)[0], SOPClassUID=uid.UltrasoundImageStorage, Modality="US")
    dataset.SequenceOfUltrasoundRegions = [region] * regions
    run = read(save(dataset, tmp_path / "us.dcm"))
    # Near the corner a curve fits at either scale; only what lies beside it can tell.
    centre = np.array((40.5, 30.5) if beside or regions > 1 else (150.5, 90.5))
    corners = [(*(centre + step) * mm, 0) for step in ((-9, -9), (9, -9), (9, 9), (-9, 9))]
    curve = {"type": "ClosedCurve", "name": "CC", "points": corners}
    sources = [markups(tmp_path / "vessel.mrk.json", curve)]
    if beside:
        painted = np.zeros((300, 200, 1), np.uint8)
        painted[31:51, 21:41] = 1
        header = {"space": "LPS", "space directions": np.diag([mm, mm, 1]), "Segment0_Name": "vein"}
        sources.append(tmp_path / "us.seg.nrrd")
        nrrd.write(str(sources[1]), painted, header)
    for source in sources:
        [(_, labels)] = read_liver_truth((source,), run)
        assert np.allclose(np.argwhere(labels == 2).mean(axis=0)[::-1], centre, atol=0.6)
