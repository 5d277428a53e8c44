"""Masks and targets that do not lie where the CT's liver does."""

from dataclasses import replace

import numpy as np
import pytest

from intraop import Anatomy, InputError, LiverTracker, Volume
from intraop.geometry.transforms import translation
from intraop.io import read_mask, read_volume
from intraop.liver.mask_fit import check_masks_fit
from intraop.liver.targets import target_points


def shifted(volume, shift):
    return Volume(volume.array, translation(shift) @ volume.world_from_voxel)


def test_masks_beside_the_cts_liver_are_refused(exam):
    with pytest.raises(InputError, match=r"do not fit the CT.* about 1\d mm"):
        Anatomy(exam.liver, exam.vessels, shifted(exam.ct, (0, 15, 0)))


def test_masks_against_a_real_ct_with_and_without_contrast(data):
    folder = data / "ct" / "ircad17"
    ct = read_volume(folder / "ct.nii.gz")
    real = Anatomy(*(read_mask(folder / f"{n}.nii.gz", n) for n in ("liver", "vessels")), ct)
    liver, vessels = real.liver_distance, real.vessel_distance
    ct = ct.resampled(Volume.around(ct.corners(), 2.0), -1000)
    enhanced = (ct.array > 40) & (ct.array < 300)
    unenhanced = ct.with_array(np.where(enhanced, 34 + 0.15 * ct.array, ct.array))
    for scan in ct, unenhanced:
        for grown_mm in 0, 3, -3:
            check_masks_fit(
                shifted(scan, (2, 0, 2)), liver.with_array(liver.array - grown_mm), vessels
            )
        wrong = [shifted(scan, shift) for shift in 15 * np.eye(3)]
        wrong += [scan.with_array(np.flip(scan.array, axes)) for axes in ((1, 2), 0, 2)]
        for each in wrong:
            with pytest.raises(InputError, match="do not fit the CT"):
                check_masks_fit(each, liver, vessels)
    with pytest.raises(InputError, match="the vessel mask fits it better"):
        check_masks_fit(ct, liver, shifted(vessels, (0, 15, 0)))


def test_a_mask_from_another_frame_of_reference_is_refused(exam):
    with pytest.raises(InputError, match="vessel mask was drawn on another scan"):
        vessels = replace(exam.vessels, frame_of_reference="1.3")
        Anatomy(exam.liver, vessels, replace(exam.ct, frame_of_reference="1.2"))


@pytest.fixture(scope="module")
def ball():
    """A liver of radius 50 mm around (-90, 30, 0), with a hole of radius 22 mm in the middle."""
    z, y, x = 2 * (np.indices((60, 60, 60)) - 30)
    radius, grid = np.sqrt(x**2 + y**2 + z**2), np.diag([2.0, 2, 2, 1])
    grid[:3, 3] = -150, -30, -60
    masks = (radius < 50) & (radius > 22), (np.hypot(x - 35, y) < 4) & (abs(z) < 20)
    return Anatomy(*(Volume(mask, grid) for mask in masks))


def test_a_target_outside_the_liver_is_refused(ball):
    inside = [(-90, 30, 0), (-90, 30, 57)]
    np.testing.assert_array_equal(target_points(inside, ball), inside)
    with pytest.raises(InputError, match=r"Target 3.* 1[789] mm outside.*same scan"):
        target_points([*inside, (-90, 30, 67)], ball)
    with pytest.raises(InputError, match="RAS and LPS"):
        LiverTracker(ball, np.eye(4), targets=(90, -30, 35))


def test_a_mask_gives_the_centre_of_each_tumour(ball):
    mask = np.zeros((60, 60, 60), bool)
    mask[10:13, 29:32, 29:32] = mask[43:48, 28:33, 28:33] = True
    found = target_points(ball.liver.with_array(mask), ball)
    np.testing.assert_allclose(found, [(-90, 30, 30), (-90, 30, -38)])
