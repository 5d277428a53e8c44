import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from intraop.geometry import Volume
from intraop.geometry.fields import blurred, signed_distance
from intraop.geometry.transforms import affine, apply, rigid


def oblique(rng):
    pose = rigid(rng.normal(size=3), rng.uniform(-50, 50, 3)) @ np.diag([0.7, 1.1, 2.5, 1])
    return Volume(rng.random((6, 7, 8), np.float32), pose)


@given(st.integers(0, 10**6), st.sampled_from([0, 1]))
def test_sampling_an_oblique_volume_agrees_with_scipy(seed, order):
    rng = np.random.default_rng(seed)
    volume, voxels = oblique(rng), rng.uniform(0, (7, 6, 5), (50, 3))
    expected = ndimage.map_coordinates(volume.array, voxels.T[::-1], order=order)
    found = volume.sample(apply(volume.world_from_voxel, voxels), order=order)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_points_outside_or_not_finite_get_the_outside_value():
    volume = Volume(np.ones((3, 3, 3), np.float32), np.eye(4))
    points = [(-0.6, 1, 1), (1, 1, 2.6), (np.nan, 0, 0), (1e30, 0, 0), (2.4, 1, 1)]
    assert volume.sample(points, outside=-7).tolist() == [-7, -7, -7, -7, 1]


def test_resampling_places_by_position():
    source = oblique(np.random.default_rng(0))
    everywhere = source.with_array(source.array + 1).points()
    ramp = source.with_array((everywhere @ (1, -2, 3)).reshape(6, 7, 8).astype(np.float32))
    grid = Volume.around(everywhere.mean(axis=0)[None], 0.5, 0.8)
    expected = grid.with_array(grid.array + 1).points() @ (1, -2, 3)
    np.testing.assert_allclose(ramp.resampled(grid).array.ravel(), expected, atol=1e-3)


def test_cropping_keeps_every_voxel_in_place():
    volume = oblique(np.random.default_rng(1))
    mask = volume.with_array(np.pad(np.ones((1, 2, 1), bool), ((3, 2), (4, 1), (2, 5))))
    assert mask.cropped().array.shape == (3, 4, 3)
    np.testing.assert_allclose(mask.cropped().points(), mask.points())


def test_the_signed_distance_of_a_ball_is_radial():
    radius = 1.5 * np.linalg.norm(np.indices((41, 41, 41)) - 20, axis=0)
    found = signed_distance(Volume(radius < 15, affine(1.5 * np.eye(3))), 9.0).array
    error = found - np.clip(radius - 15, -9, 9)
    assert np.abs(error).max() < 0.8  # Half a voxel.
    assert abs(error[np.abs(radius - 15) < 2].mean()) < 0.1


def test_the_blur_agrees_with_scipy():
    values = np.random.default_rng(2).random((20, 21, 22))
    found = blurred(Volume(values, affine(2 * np.eye(3))), 3.0).array
    expected = ndimage.gaussian_filter(values, 1.5, mode="nearest", radius=5)
    np.testing.assert_allclose(found, expected, atol=1e-5)
