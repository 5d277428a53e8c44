import struct
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st

from intraop.io.dicom.file import DicomFile
from intraop.io.dicom.jpeg import decode_jpeg
from intraop.io.images.pictures import to_grey
from tests.io.builders import encoded, images, lossless_jpeg

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


@given(
    st.integers(0, 10**6),
    st.sampled_from([8, 16]),
    st.sampled_from([None, 0, 1, 2]),
    st.sampled_from([0, 0, 3]),
)
def test_jpeg_ls_agrees_with_charls(seed, bits, interleave, near):
    charls, rng = pytest.importorskip("jpeg_ls"), np.random.default_rng(seed)
    rows, columns = rng.integers(8, 70, 2)
    image = images(3, rows, columns, bits).transpose(1, 2, 0)
    image = image + rng.integers(0, 2 ** rng.integers(bits - 3), image.shape).astype(image.dtype)
    image[rng.integers(rows) :, rng.integers(columns) :] = rng.integers(256)  # For runs.
    image[rng.random(image.shape) < 0.01] = 2**bits - 1
    planes = {None: image[..., 0], 0: image.transpose(2, 0, 1)}.get(interleave, image)
    data = charls.encode_array(np.ascontiguousarray(planes), near, interleave)
    decoded = decode_jpeg(bytes(data), (columns, rows))
    decoded = {None: decoded[..., 0], 0: decoded.transpose(2, 0, 1)}.get(interleave, decoded)
    assert np.abs(decoded.astype(int) - planes).max() <= near


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("JPGExtended.dcm", 1),
        ("SC_rgb_jpeg_gdcm.dcm", 0),
        ("MR_small_jpeg_ls_lossless.dcm", 0),
        ("JPEGLSNearLossless_16.dcm", 0),
        ("image_dfl.dcm", 0),
    ],
)
def test_files_of_other_encoders_agree_with_gdcm(name, tolerance):
    expected = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(SAMPLES / name)))[0]
    decoded = DicomFile(SAMPLES / name).pixels(0)
    assert np.abs(decoded.astype(int) - to_grey(expected)).max() <= tolerance


def test_padding_before_the_end_marker():
    image = images(1, 9, 12, 12)[0]
    data = lossless_jpeg(image, 12)[:-2] + bytes(30) + b"\xff\xff\xd9"
    assert np.array_equal(decode_jpeg(data, (12, 9))[..., 0], image)


def test_restart_markers_in_a_dct():
    image = images(1, 45, 59)[0]
    data = encoded(image, "JPEG", quality=98, restart_marker_blocks=5)
    assert np.abs(decode_jpeg(data, (59, 45))[..., 0] - image.astype(int)).max() < 3


@given(st.integers(0, 10**6))
def test_damage_is_an_error_or_stays_in_bounds(seed):
    rng, data = np.random.default_rng(seed), bytearray(lossless_jpeg(images(1, 9, 12, 12)[0], 12))
    with pytest.raises(ValueError, match="damaged"):
        decode_jpeg(bytes(data[: rng.integers(70, len(data) - 12)] + data[-2:]), (12, 9))
    data[rng.integers(len(data))] = rng.integers(256)
    try:
        assert decode_jpeg(bytes(data), (12, 9)).shape == (9, 12, 1)
    except (ValueError, KeyError, IndexError, struct.error):
        return
