import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from intraop import InputError, io
from intraop.geometry import LiverEstimate, Registration, Status
from intraop.geometry.deformation import Shape, Warp
from intraop.geometry.transforms import LPS_FROM_RAS, affine, apply, is_rigid
from intraop.io.results.itk_transform import write_itk_deformation
from intraop.io.results.registration import read_registration, write_registration

KERNEL = np.array([[30.0, 1.0], [60.0, 2.0]])


def random_warp(seed, size=0.2, press_mm=4.0):
    rng = np.random.default_rng(seed)
    shape = Shape(rng.uniform(-70, 70, (30, 3)), rng.normal(0, size, (30, 3)), KERNEL)
    pose = affine(Rotation.random(rng=rng).as_matrix(), rng.uniform(-300, 300, 3))
    probe = np.linalg.inv(pose) @ affine(np.eye(3), (0, -80, 0))
    points = apply(np.linalg.inv(pose), rng.uniform(-70, 70, (400, 3)))
    return Warp(probe, np.full(2, press_mm), pose, shape), points


def test_the_grid_holds_the_sum_of_bumps():
    shape = random_warp(0)[0].shape
    points = np.random.default_rng(1).uniform(-70, 70, (200, 3))
    squared = ((points[:, None] - shape.nodes) ** 2).sum(axis=-1)
    bumps = sum(height**2 * np.exp(-squared / 2 / width**2) for width, height in KERNEL)
    np.testing.assert_allclose(shape.displaced(points) - points, bumps @ shape.weights, atol=0.05)


@pytest.mark.parametrize(("size", "press_mm"), [(0.2, 4), (5, 30), (500, -200)])
def test_it_never_folds_and_has_an_inverse(size, press_mm):
    warp, points = random_warp(2, size, press_mm)
    slopes = [warp.to_ct(points + 1e-3 * axis) - warp.to_ct(points) for axis in np.eye(3)]
    assert np.linalg.det(np.stack(slopes, axis=-1) / 1e-3).min() > 0.01
    np.testing.assert_allclose(warp.to_reference(warp.to_ct(points)), points, atol=0.01)


def test_the_rigid_fit_is_exact_at_its_point():
    warp, points = random_warp(3)
    pose = warp.rigid_at(points[0], 15)
    assert is_rigid(pose, 1e-9)
    np.testing.assert_allclose(apply(pose, points[0]), warp.to_ct(points[0]))


def test_itk_reads_the_export(tmp_path):
    sitk = pytest.importorskip("SimpleITK")
    warp, points = random_warp(4)
    write_itk_deformation(tmp_path / "bent.tfm", warp)
    transform = sitk.ReadTransform(str(tmp_path / "bent.tfm"))
    theirs = [transform.TransformPoint(p.tolist()) for p in apply(LPS_FROM_RAS, points)]
    assert np.abs(warp.to_ct(points) - apply(warp.placed_from_reference, points)).max() > 3
    np.testing.assert_allclose(theirs, warp.to_ct(points), atol=0.2)


def test_a_registration_comes_back_whole_and_a_damaged_one_is_refused(tmp_path):
    (warp, points), path = random_warp(5), tmp_path / "registration.json"
    equations = np.add.outer(np.arange(4.0), np.arange(4.0)), np.arange(4.0)
    pose = warp.rigid_at(points[0], 30)
    write_registration(path, Registration(True, 1, pose, None, None, warp, 80.0, 1.01, equations))
    back = read_registration(path)
    np.testing.assert_allclose(back.to_ct(points), warp.to_ct(points), atol=0.01)
    np.testing.assert_array_equal(back.equations[0], equations[0])
    assert (back.lag_ms, back.scale) == (80, 1.01)
    document = json.loads(path.read_text())
    document["deformation"]["shape"]["weights"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="registration"):
        read_registration(path)


def test_each_shape_is_written_once_and_every_frame_has_its_own(tmp_path):
    (first, points), (second, _) = random_warp(6), random_warp(7)
    warps = [None, first, first, None, first, second]
    with io.ResultFolder(tmp_path / "out") as folder:
        for n, warp in enumerate(warps):
            status, pose = (Status.OK, np.eye(4)) if warp else (Status.REGISTERING, None)
            folder.add(LiverEstimate(n, None, status, 1, 0, ct_from_reference=pose, warp=warp))
    assert (tmp_path / "out" / "frames.jsonl").read_text().count('"shape"') == 2
    for estimate, warp in zip(io.read_estimates(tmp_path / "out"), warps, strict=True):
        assert estimate.status == ("ok" if warp else "registering")
        if warp:
            np.testing.assert_allclose(estimate.to_ct(points), warp.to_ct(points), atol=0.01)
