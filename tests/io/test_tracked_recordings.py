import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from intraop import InputError
from intraop.io import find_chain, read, split_transform_name, write_picture
from tests.io.builders import (
    PROBE_FROM_IMAGE,
    TRACKER_FROM_REFERENCE,
    calibration,
    images,
    numbers,
    pose,
    reference_from_image,
    sequence,
    stack,
    tracked,
    tracker_from_probe,
)

inv = np.linalg.inv
TRUTH = np.array([reference_from_image(frame) for frame in range(3)])


@pytest.fixture
def xml(tmp_path):
    return calibration(tmp_path / "config.xml")


def poses(run):
    return np.array([frame.reference_from_image for frame in run])


@pytest.mark.parametrize("form", ["grey", "colour", "16 bits"])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("name", ["a.igs.mha", "a.mhd", "a.igs.nrrd", "a.seq.nrrd"])
def test_every_container_gives_the_same_frames(tmp_path, xml, name, compressed, form):
    grey = images(bits=12 if form == "16 bits" else 8)
    pixels = np.repeat(grey[..., None], 3, -1) if form == "colour" else grey
    run = read(sequence(tmp_path / name, pixels, compressed=compressed), calibration=xml)
    assert np.array_equal(stack(run), grey)
    assert np.allclose(poses(run), TRUTH)
    assert [frame.time_s for frame in run] == [100, 100.05, 100.1]
    assert run[0].spacing_mm == pytest.approx((0.4, 0.3))
    assert run.chain == "Image > Probe > Tracker > Reference" and not run.notes


@pytest.mark.parametrize(
    ("orientation", "axes"), [("MF", ()), ("UFA", 2), ("MN", 1), ("UND", (1, 2))]
)
def test_pixels_are_flipped_to_mf_and_matrices_left(tmp_path, xml, orientation, axes):
    path = sequence(tmp_path / "a.mha", np.flip(images(), axes), orientation=orientation)
    run = read(path, calibration=xml)
    assert np.array_equal(stack(run), images()) and np.allclose(poses(run), TRUTH)


def test_links_may_run_backwards_and_through_other_frames(tmp_path):
    probe_from_transducer = pose((0, 0.5, 0), (3, 4, 5))
    xml = calibration(
        tmp_path / "config.xml",
        Transducer_Image=inv(PROBE_FROM_IMAGE) @ probe_from_transducer,
        Transducer_Probe=probe_from_transducer,
        Phantom_Reference=np.eye(4),
    )

    def fields(frame):
        return {
            "TrackerToProbeTransform": numbers(inv(tracker_from_probe(frame))),
            "TrackerToReferenceTransform": numbers(inv(TRACKER_FROM_REFERENCE)),
        }

    run = read(sequence(tmp_path / "a.mha", images(), fields), calibration=xml)
    assert np.allclose(poses(run), TRUTH) and run.times_s is None


@given(st.lists(st.booleans(), min_size=2, max_size=6), st.integers(0, 1000))
def test_any_chain_is_the_product_of_its_links(backwards, seed):
    rng = np.random.default_rng(seed)
    names = ["Image", *(f"Tool{n}" for n in range(len(backwards) - 1)), "Reference"]
    links, expected = {}, np.eye(4)
    for place, reverse in enumerate(backwards):
        step = pose(rng.normal(size=3), rng.normal(0, 50, 3)) @ np.diag(
            [*rng.uniform(0.5, 2, 3), 1]
        )
        link = names[place], names[place + 1]
        links[link[::-1] if reverse else link] = inv(step) if reverse else step
        expected = step @ expected
    moving = dict([list(links.items())[rng.integers(len(links))]])
    fixed = {link: matrix for link, matrix in links.items() if link not in moving}
    assert np.allclose(find_chain(moving, fixed).pose(moving), expected)


def test_names_split_at_the_to_before_a_capital():
    assert split_transform_name("ToolToTracker") == ("Tool", "Tracker")
    assert split_transform_name("TrackerToTool") == ("Tracker", "Tool")
    assert split_transform_name("Tomography") is None


def test_without_a_reference_marker_the_tracker_serves(tmp_path):
    xml = calibration(tmp_path / "c.xml", Image_Probe=PROBE_FROM_IMAGE, Phantom_Reference=np.eye(4))
    path = sequence(
        tmp_path / "a.mha",
        images(),
        lambda frame: {k: v for k, v in tracked(frame).items() if "Reference" not in k},
    )
    run = read(path, calibration=xml)
    assert np.allclose(poses(run), TRACKER_FROM_REFERENCE @ TRUTH)
    assert run.reference_name == run[0].reference == "Tracker"


def test_a_given_calibration_replaces_the_one_in_a_stored_pose(tmp_path, xml):
    stale = TRUTH @ pose((0, 0, 0), (20, 0, 0))
    path = sequence(
        tmp_path / "a.mha",
        images(),
        lambda frame: {**tracked(frame), "ImageToReferenceTransform": numbers(stale[frame])},
    )
    assert np.allclose(poses(read(path)), stale)
    assert np.allclose(poses(read(path, calibration=xml)), TRUTH)


def test_skew_is_kept(tmp_path):
    skew = np.eye(4)
    skew[0, 1] = 0.05
    xml = calibration(tmp_path / "c.xml", Image_Probe=PROBE_FROM_IMAGE @ skew)
    run = read(sequence(tmp_path / "a.mha", images()), calibration=xml)
    assert np.allclose(poses(run), TRUTH @ skew)


@pytest.mark.parametrize("scale", [(1, 1), (3e-4, 3e-4), (30, 30), (0.05, 0.4)])
def test_an_absurd_calibration_is_refused(tmp_path, scale):
    xml = calibration(tmp_path / "c.xml", Image_Probe=np.diag([*scale, 1, 1]))
    run = read(sequence(tmp_path / "a.mha", images(1, 480, 64)), calibration=xml)
    with pytest.raises(InputError, match=r"a\.mha.*the calibration"):
        run.require_poses()


@pytest.mark.parametrize(
    "fault",
    [
        {"ProbeToTrackerTransformStatus": "INVALID"},
        {"ReferenceToTrackerTransformStatus": "OUT_OF_VIEW"},
        {"ProbeToTrackerTransform": "nan " * 16},
        {"ProbeToTrackerTransform": "-nan(ind) " * 16},
        {"ReferenceToTrackerTransform": "0 " * 16},
        {"ImageStatus": "INVALID"},
    ],
)
def test_an_invalid_frame_has_no_pose_and_is_counted(tmp_path, xml, fault):
    path = sequence(tmp_path / "a.mha", images(), lambda n: tracked(n) | (fault if n == 1 else {}))
    run = read(path, calibration=xml)
    assert [frame.reference_from_image is None for frame in run] == [False, True, False]
    assert run.notes == ("1 of 3 frames have no valid pose.",)


def test_a_change_of_depth_ends_a_fixed_calibration(tmp_path, xml):
    def fields(frame):
        return {**tracked(frame), "DepthMm": 90 if frame < 2 else 135}

    run = read(sequence(tmp_path / "a.mha", images(), fields), calibration=xml)
    assert run[0].setup.conflict(run[1].setup) is None
    assert "no longer holds" in run[0].setup.conflict(run[2].setup)

    def recalibrated(frame):
        scale = np.diag([1, 1, 1, 1] if frame < 2 else [1.5, 1.5, 1.5, 1])
        return {**fields(frame), "ImageToProbeTransform": numbers(PROBE_FROM_IMAGE @ scale)}

    run = read(sequence(tmp_path / "b.mha", images(), recalibrated), calibration=xml)
    assert run.valid.all() and run[2].spacing_mm == pytest.approx((0.6, 0.45))


@pytest.mark.parametrize(
    ("options", "calibrated", "cause"),
    [
        ({}, False, r"calibration \(ImageToProbe\) is missing.*`calibration`"),
        ({"fields": lambda n: {"Timestamp": n}}, True, "no tracked transforms"),
        (
            {"fields": lambda n: tracked(n) | {"ReferenceToTrackerTransformStatus": "MISSING"}},
            True,
            "ReferenceToTracker is never valid",
        ),
        ({"fields": lambda n: {"NeedleToTrackerTransform": numbers(np.eye(4))}}, True, "no chain"),
        ({"pixels": np.zeros((3, 0, 0), np.uint8)}, True, "no images, only poses"),
        ({"kind": "RF_IQ_LINE", "orientation": "FM"}, True, "RF"),
    ],
)
def test_what_is_missing_is_named(tmp_path, xml, options, calibrated, cause):
    path = sequence(tmp_path / "a.igs.mha", **{"pixels": images(), **options})
    with pytest.raises(InputError, match=rf"a\.igs\.mha.*{cause}"):
        read(path, calibration=xml if calibrated else None).require_poses()


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("name", ["a.mha", "a.nrrd"])
def test_a_cut_short_recording_is_refused(tmp_path, name, compressed):
    path = sequence(tmp_path / name, images(), compressed=compressed)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match="cut short"):
        list(read(path))


def test_clock_times_lose_their_date(tmp_path):
    path = sequence(tmp_path / "a.mha", images(), lambda n: {"Timestamp": 1718800000 + n / 4})
    assert read(path).times_s.tolist() == [0, 0.25, 0.5]


def test_a_compressed_recording_is_read_in_any_order_in_little_memory(tmp_path):
    pixels = np.tile(images(700, 30, 40), (1, 10, 10))
    path = sequence(tmp_path / "a.mha", pixels, lambda frame: {}, compressed=True)
    tracemalloc.start()
    run = read(path)
    for index in [350, 351, 349, 699, 0, *range(420, 400, -1), *range(700)]:
        assert np.array_equal(run[index].image, pixels[index])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pixels.nbytes / 4


@pytest.fixture
def pictures(tmp_path):
    folder = tmp_path / "sweep"
    folder.mkdir()
    for name, image in zip(("1", "2", "10"), images(), strict=True):
        write_picture(folder / f"{name}.png", image)
    return folder


MATRIX = ",".join(f"m{row}{column}" for row in range(4) for column in range(4))


def test_pictures_with_image_poses_by_name(pictures):
    rows = [f"{name},{n / 10},{numbers(TRUTH[n]).replace(' ', ',')}" for n, name in enumerate(
        ("1.png", "2.png", "10.png"))]  # fmt: skip
    text = "\r\n".join([f"File,Time (s),{MATRIX.upper()}", *rows[::-1], ",,"])
    (pictures / "p.csv").write_text(
        text.replace(",", ";").replace(".", ",").replace(",png", ".png")
    )
    for path in (pictures, pictures / "p.csv"):
        run = read(path)
        assert np.allclose(poses(run), TRUTH) and run.times_s.tolist() == [0, 0.1, 0.2]
        assert np.array_equal(stack(run), images())


def test_pictures_with_probe_poses_need_a_calibration(pictures, xml):
    lines = ["x,y,z,qx,qy,qz,qw,status"]
    for matrix, status in zip(TRUTH @ inv(PROBE_FROM_IMAGE), ("OK", "MISSING", "OK"), strict=True):
        values = [*matrix[:3, 3], *Rotation.from_matrix(matrix[:3, :3]).as_quat(), status]
        lines.append(",".join(map(str, values)))
    (pictures / "poses.csv").write_text("\n".join(lines))
    run = read(pictures, calibration=xml)
    assert np.allclose(run.poses[::2], TRUTH[::2]) and run[1].reference_from_image is None
    with pytest.raises(InputError, match="`calibration`"):
        read(pictures).require_poses()


def test_poses_that_do_not_match_the_pictures(pictures):
    rows = [numbers(matrix).replace(" ", ",") for matrix in TRUTH]
    (pictures / "poses.csv").write_text("\n".join([MATRIX, *rows[:2]]))
    with pytest.raises(InputError, match="2 poses for 3 pictures"):
        read(pictures).require_poses()
    (pictures / "poses.csv").write_text("\n".join([MATRIX, *rows]))
    write_picture(pictures / "10.png", images(1, 60, 56)[0])
    run = read(pictures)
    assert "no longer holds" in run[0].setup.conflict(run[2].setup)
