import numpy as np
import pytest

from intraop import Anatomy, InputError, Volume
from intraop.geometry.transforms import translation
from intraop.io import read_mask, read_volume
from intraop.liver import find_vessels


def dice(found, true, liver):
    true = (true.resampled(found).array > 0.5) & (liver.resampled(found).array > 0.5)
    return 2 * (found.array & true).sum() / (found.array.sum() + true.sum())


def test_vessels_are_found_in_a_painted_ct(exam):
    assert dice(find_vessels(exam.ct, exam.liver), exam.vessels, exam.liver) > 0.8


def test_vessels_are_found_in_a_real_ct(data):
    folder = data / "ct" / "ircad17"
    liver, vessels = (read_mask(folder / f"{name}.nii.gz", name) for name in ("liver", "vessels"))
    assert dice(find_vessels(read_volume(folder / "ct.nii.gz"), liver), vessels, liver) > 0.55


def test_a_ct_without_contrast_is_refused(exam):
    noise = np.random.default_rng(0).normal(55, 12, exam.liver.array.shape).astype(np.int16)
    with pytest.raises(InputError, match="no bright vessels"):
        find_vessels(exam.liver.with_array(noise), exam.liver)


def test_masks_that_cannot_serve_are_refused(exam):
    liver, vessels = exam.liver, exam.vessels
    for arguments, message in [
        ((liver.with_array(liver.array & False), vessels), "empty"),
        ((liver,), "`vessels`"),
        ((liver, Volume(vessels.array, translation((500, 0, 0)))), "no vessels inside"),
        ((Volume(liver.array, np.diag([10, 10, 10, 1.0])), vessels), "voxel size"),
    ]:
        with pytest.raises(InputError, match=message):
            Anatomy(*arguments)
