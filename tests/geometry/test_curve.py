import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intraop import Curve, InputError

ANGLES = np.linspace(0, np.pi / 2, 200)
QUARTER = Curve(100 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]))


def test_a_quarter_circle_has_its_length_and_normals():
    assert QUARTER.length == pytest.approx(50 * np.pi, abs=0.01)
    np.testing.assert_allclose(QUARTER.normals(), -QUARTER.points / 100, atol=0.005)


@given(st.floats(0.1, 1.4), st.floats(40, 160))
def test_projection_onto_a_circle_is_radial(angle, radius):
    distance, along = QUARTER.project([radius * np.cos(angle), radius * np.sin(angle)])
    assert distance[0] == pytest.approx(abs(radius - 100), abs=0.01)
    assert along[0] == pytest.approx(100 * angle, abs=0.7)  # One chord of the polygon.


def test_a_spline_through_few_points_follows_the_circle():
    spline = Curve(QUARTER.at(np.linspace(0, QUARTER.length, 9))).spline(1.0)
    assert np.abs(np.hypot(*spline.points.T) - 100).max() < 0.25


@pytest.mark.parametrize("points", [[], [(1, 2)], [(1, 2), (1, 2)], [(0, 0), (np.nan, 1)]])
def test_what_is_no_curve_is_refused(points):
    with pytest.raises(InputError):
        Curve(points)
