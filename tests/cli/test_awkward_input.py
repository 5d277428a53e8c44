"""Awkward forms of one input, through the whole command, against the clean form's result."""

import json

import cv2
import numpy as np
import pytest

from intraop import Curve, Volume
from intraop.geometry.transforms import apply
from intraop.io import read, read_estimates, read_volume, write_volume
from intraop.simulate.xray import wire_case
from tests.cli.conftest import intraop
from tests.io import builders
from tests.io.builders import dicom, save


@pytest.fixture(scope="module")
def case():
    case = wire_case(1, 6)
    return np.array([frame.image for frame in case.frames]), list(case.truth)


def track(run, init=None):
    out = run.with_name(f"{run.name} result")
    ran = intraop("wire", "track", run, "-o", out, "--no-report", *(["--init", init] * bool(init)))
    assert ran.status == 0, ran.err
    return list(read_estimates(out))


def start(folder, points):
    (folder / "init.jsonl").write_text(json.dumps({"frame": 0, "points": points.tolist()}))
    return folder / "init.jsonl"


@pytest.fixture(scope="module")
def clean(case, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return track(save(dicom(case[0]), folder / "run.dcm"), start(folder, case[1][0].points))


def assert_same(estimates, clean, tolerance_px, scale=1):
    for estimate, expected in zip(estimates, clean, strict=True):
        points = (estimate.curve.points + 0.5) / scale - 0.5
        assert estimate.status == expected.status == "ok"
        assert expected.curve.project(points)[0].mean() < tolerance_px
        assert np.hypot(*(points[[0, -1]] - expected.curve.points[[0, -1]]).T).max() < 6


def test_inverted_in_part_of_16_bits(case, clean, tmp_path):
    run = save(dicom(4095 - 4 * case[0].astype(np.uint16), 12, "MONOCHROME1"), tmp_path / "IM1")
    assert_same(track(run, start(tmp_path, case[1][0].points)), clean, 0.05)


@pytest.mark.parametrize("scale", [(2, 2), (3, 3), (2, 1)])
def test_larger_or_not_square_pixels(case, clean, tmp_path, scale):
    pixels = np.array([cv2.resize(image, None, fx=scale[0], fy=scale[1]) for image in case[0]])
    spacing = [0.3 / scale[1], 0.3 / scale[0]]
    run = save(dicom(pixels, ImagerPixelSpacing=spacing), tmp_path / "run.dcm")
    init = start(tmp_path, (case[1][0].points + 0.5) * scale - 0.5)
    assert_same(track(run, init), clean, 0.3, scale)


def test_a_sparse_slicer_curve_from_the_wrong_end_on_a_later_frame(case, clean, tmp_path):
    run = save(dicom(case[0], ImagerPixelSpacing=[0.3, 0.3]), tmp_path / "run.dcm")
    points = case[1][3].resampled(25).points[::-1] * -0.3
    curve = {"coordinateSystem": "RAS", "points": np.c_[points, np.zeros(len(points))]}
    assert_same(track(run, builders.markups(tmp_path / "frame 3.mrk.json", curve)), clean, 0.5)


@pytest.mark.parametrize("shape", ["round", "collimated", "blank"])
def test_an_edge_or_a_blank_frame_is_never_a_wire(tmp_path, shape):
    y, x = np.mgrid[:512, :512]
    field = {
        "round": np.hypot(x - 256, y - 256) < 240,
        "collimated": (abs(x - 256) < 200) & (abs(y + 0.2 * x - 300) < 170),
        "blank": x < 0,
    }[shape]
    level = 12 + 120 * cv2.GaussianBlur(field * 1.0, (0, 0), 1)
    pixels = np.random.default_rng(0).poisson(4 * level, (3, 512, 512)) // 4 * field.any()
    edge = Curve([[56, 150], [56, 400]]).resampled(5).points
    run = save(dicom(pixels.astype(np.uint8)), tmp_path / "run.dcm")
    estimates = track(run, start(tmp_path, edge) if shape == "collimated" else None)
    measured = estimates[shape == "collimated" :]  # A drawn frame is accepted as drawn.
    assert [estimate.status for estimate in measured].count("ok") == 0


def test_a_liver_case_in_other_forms(demo, tmp_path):
    """Flipped colour frames, the pose stored backwards, and cropped masks with swapped axes."""
    inputs, frames = demo / "inputs", read(demo / "inputs" / "breathing.igs.mhd")[:8]
    first = frames[0].reference_from_image
    probe_from_image = builders.pose((0.3, 1, 0), (5, 6, 7)) @ np.diag(
        [*np.linalg.norm(first[:3, :3], axis=0), 1]
    )

    def fields(n):
        probe = frames[n].reference_from_image @ np.linalg.inv(probe_from_image)
        return {
            "ReferenceToProbeTransform": builders.numbers(np.linalg.inv(probe)),
            "ReferenceToProbeTransformStatus": "MISSING" if n == 7 else "OK",
            "Timestamp": frames[n].time_s,
        }

    pixels = np.array([np.dstack([frame.image[::-1, ::-1]] * 3) for frame in frames])
    recording = builders.sequence(tmp_path / "é 1.igs.nrrd", pixels, fields, True, "UN")
    masks = tmp_path / "masks"
    masks.mkdir()
    for old, new in (("liver", "liver"), ("vessels", "liver_vessels"), ("tumour", "liver_tumor")):
        mask = read_volume(inputs / f"{old}.nii.gz").cropped(8)
        turned = Volume(255 * mask.array.T.copy(), mask.world_from_voxel[:, [2, 1, 0, 3]])
        write_volume(masks / f"{new}.nrrd", turned)
    ran = intraop(
        *(
            "liver",
            "track",
            recording,
            "-o",
            tmp_path / "out",
            "--liver",
            masks,
            "--vessels",
            masks,
        ),
        *("--calibration", builders.calibration(tmp_path / "c.xml", Image_Probe=probe_from_image)),
        *("--start", demo / "liver" / "registration.json", "--target", masks),
    )
    assert ran.status == 0, ran.err
    *found, hidden = read_estimates(tmp_path / "out")
    for estimate, expected in zip(found, read_estimates(demo / "liver"), strict=False):
        target = expected.targets[0].reference_mm
        assert np.linalg.norm(estimate.targets[0].reference_mm - target) < 0.3
        moved = apply(estimate.ct_from_reference - expected.ct_from_reference, target)
        assert np.linalg.norm(moved) < 0.3
    assert hidden.status != "ok"
    assert "1 of 8 frames have no valid pose" in (tmp_path / "out" / "report.html").read_text(
        "utf-8"
    )
