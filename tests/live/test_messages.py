import struct
from contextlib import suppress

import numpy as np
import pyigtl
import pytest
from fastcrc import crc64
from hypothesis import given
from hypothesis import strategies as st

from intraop.geometry.transforms import affine, rigid
from intraop.igtl.messages import (
    CONTENTS,
    HEADER,
    CorruptMessageError,
    DeviceStatus,
    Header,
    Image,
    Message,
    Points,
    Polyline,
    Text,
    Transform,
    decode,
    encode,
    stamp_from_seconds,
)

OBLIQUE = rigid((0.4, -0.9, 0.2), (11, -22, 33)) @ affine(np.diag([0.3, 0.2, 0.5]))
versions = pytest.mark.parametrize("version", [1, 2])


def decoded(data):
    return decode(Header.unpack(data[: HEADER.size]), memoryview(bytearray(data[HEADER.size :])))


def read_by_pyigtl(message, version):
    data = encode(message, version)
    header = pyigtl.MessageBase.parse_header(data[: HEADER.size])
    theirs = pyigtl.MessageBase.create_message(header["message_type"])
    theirs.unpack(header, data[HEADER.size :])
    return theirs


def written_by_pyigtl(theirs, version):
    theirs.header_version = version
    theirs.metadata = {"TransformStatus": "MISSING", "Gain": "5"} if version == 2 else {}
    ours = decoded(theirs.pack())
    assert ours.metadata == theirs.metadata
    return ours


def test_a_transform_goes_column_by_column_under_the_right_checksum():
    matrix = np.vstack([np.arange(12.0).reshape(3, 4), (0, 0, 0, 1)])
    data = encode(Message("CtToReference", Transform(matrix), stamp_from_seconds(2.5)))
    assert data[:34] == b"\0\1TRANSFORM\0\0\0CtToReference" + bytes(7)
    assert struct.unpack(">IIQ", data[34:50]) == (2, 2**31, 48)
    assert struct.unpack(">12f", data[58:]) == (0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11)
    assert crc64.ecma_182(b"123456789") == 0x6C40DF5F0B497347
    assert data[50:58] == struct.pack(">Q", pyigtl.messages.CRC64(data[58:]))


@versions
@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "f4"])
def test_images_agree_with_pyigtl(version, dtype):
    pixels = np.arange(35).reshape(1, 5, 7).astype(dtype)
    theirs = read_by_pyigtl(Message("Image_Reference", Image(pixels[..., None], OBLIQUE)), version)
    np.testing.assert_array_equal(theirs.image.squeeze(), pixels[0])
    np.testing.assert_allclose(theirs.ijk_to_world_matrix, OBLIQUE, atol=1e-5)

    ours = written_by_pyigtl(pyigtl.ImageMessage(pixels, OBLIQUE, timestamp=12.25), version)
    np.testing.assert_array_equal(ours.content.pixels[..., 0], pixels)
    np.testing.assert_allclose(ours.content.world_from_pixel, OBLIQUE, atol=1e-5)
    assert ours.time_s == pytest.approx(12.25)


@versions
def test_transforms_points_and_text_agree_with_pyigtl(version):
    theirs = read_by_pyigtl(Message("AToB", Transform(OBLIQUE), 0, {"Status": "ok"}), version)
    np.testing.assert_allclose(theirs.matrix, OBLIQUE, atol=1e-5)
    assert theirs.metadata == ({"Status": "ok"} if version == 2 else {})
    ours = written_by_pyigtl(pyigtl.TransformMessage(OBLIQUE, device_name="AToB"), version)
    np.testing.assert_allclose(ours.content.matrix, OBLIQUE, atol=1e-5)

    theirs = read_by_pyigtl(Message("P", Points({"a": (1, 2, 3), "b": (4, 5, 6)})), version)
    assert (theirs.names, np.ravel(theirs.positions).tolist()) == (["a", "b"], [1, 2, 3, 4, 5, 6])
    ours = written_by_pyigtl(pyigtl.PointMessage([[1, 2, 3]], ["tip"]), version)
    assert ours.content.positions["tip"].tolist() == [1, 2, 3]

    assert read_by_pyigtl(Message("S", Text("640×480")), version).string == "640×480"
    assert written_by_pyigtl(pyigtl.StringMessage("find wire"), version).content.text == "find wire"


def test_big_endian_pixels():
    content = bytearray(Image(np.array([1, 2], "<u2").reshape(1, 1, 2, 1), np.eye(4)).pack())
    content[4] = 1
    assert Image.unpack(memoryview(content)).pixels.ravel().tolist() == [256, 512]


def test_a_long_name_is_whole_only_with_version_2():
    message = Message("TransducerOriginToReference", Transform(OBLIQUE))
    assert decoded(encode(message, 1)).name == "TransducerOriginToRe"
    assert decoded(encode(message, 2)).name == message.name


@pytest.mark.parametrize("count", [0, 3])
def test_polylines_and_status_come_back(count):
    points = np.arange(3.0 * count).reshape(-1, 3)
    assert (
        decoded(encode(Message("W", Polyline(points)))).content.points.tolist() == points.tolist()
    )
    status = DeviceStatus(13, "uncertain", "why")
    assert decoded(encode(Message("T", status), 2)).content == status


@given(st.integers(50, 57 + 48 + 14), st.integers(0, 7))
def test_any_flipped_bit_is_noticed(place, bit):
    data = bytearray(encode(Message("AToB", Transform(OBLIQUE)), 2))
    data[place] ^= 1 << bit
    with pytest.raises(CorruptMessageError, match="checksum"):
        decoded(data)


@pytest.mark.parametrize("kind", CONTENTS)
@given(st.sampled_from([1, 2]), st.binary(max_size=150))
def test_any_body_gives_a_message_or_is_called_corrupt(kind, version, body):
    header = Header(version, kind, "x", 0, len(body), crc64.ecma_182(body))
    with suppress(CorruptMessageError):
        assert isinstance(decode(header, memoryview(body)).content, CONTENTS[kind])
