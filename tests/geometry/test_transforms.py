import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from intraop.geometry.transforms import apply, fit_rigid, is_rigid, rigid, rigid_parameters

vectors = st.tuples(*[st.floats(-200, 200)] * 3).map(np.array)
axes = vectors.filter(lambda v: np.linalg.norm(v) > 1).map(lambda v: v / np.linalg.norm(v))
angles = st.sampled_from([0, 1e-9, 1e-4, np.pi - 1e-6, np.pi]) | st.floats(0, np.pi)


def test_a_quarter_turn_about_an_off_centre_point():
    turn = rigid((0, 0, np.pi / 2), (0, 0, 5), centre=(10, 0, 0))
    np.testing.assert_allclose(apply(turn, (12, 0, 1)), (10, 2, 6), atol=1e-12)


@given(axes, angles, vectors, vectors)
def test_rigid_agrees_with_scipy_and_gives_its_parameters_back(axis, angle, shift, centre):
    transform = rigid(axis * angle, shift, centre)
    expected = Rotation.from_rotvec(axis * angle).as_matrix()
    np.testing.assert_allclose(transform[:3, :3], expected, atol=1e-8)
    again = rigid(*rigid_parameters(transform, centre), centre)
    np.testing.assert_allclose(again, transform, atol=1e-5)


@given(axes, angles, vectors)
def test_fit_rigid_recovers_a_pose_from_three_points(axis, angle, shift):
    points = np.array([(0, 0, 0), (40, 0, 5), (-10, 30, 0)], dtype=float)
    pose = rigid(axis * angle, shift)
    np.testing.assert_allclose(fit_rigid(points, apply(pose, points)), pose, atol=1e-6)


@pytest.mark.parametrize("diagonal", [(1.02, 1, 1, 1), (-1, 1, 1, 1), (1, 1, 1, 2), (np.nan,) * 4])
def test_scale_mirroring_and_nan_are_not_rigid(diagonal):
    assert not is_rigid(np.diag(diagonal))
