import struct
import subprocess
import sys
import tracemalloc
import zlib

import nibabel
import numpy as np
import pytest
from pydicom import uid

from intraop import InputError
from intraop.io import read, read_calibration, read_curves, read_volume
from tests.io.builders import compress, dicom, encoded, images, save, sequence


@pytest.fixture(autouse=True)
def memory_cap():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6


@pytest.mark.parametrize("claim", [{"Rows": 60000, "Columns": 60000}, {"NumberOfFrames": 10**9}])
def test_dicom(tmp_path, claim):
    with pytest.raises(InputError, match="the limit is"):
        read(save(dicom(images(), **claim), tmp_path / "a.dcm"))


def test_a_jpeg_frame_that_claims_more_than_its_dicom_header(tmp_path):
    jpeg = encoded(images(1)[0], "JPEG").replace(struct.pack(">HH", 40, 56), b"\x70\0\x70\0")
    dataset = compress(dicom(images(1)[0]), uid.JPEGBaseline8Bit, [jpeg])
    with pytest.raises(InputError, match="limit"):
        read(save(dataset, tmp_path / "a.dcm"))[0]


@pytest.mark.parametrize("side", [9000, 100_000])
def test_a_picture(tmp_path, side):
    png = bytearray(encoded(images(1)[0], "PNG"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    with pytest.raises(InputError, match="limit"):
        read(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("claim", "cause"),
    [(b"99999 99999 3", "limit"), (b"56 40 9999999", "limit"), (b"8000 8000 9000", "cut short")],
)
def test_a_sequence(tmp_path, claim, cause):
    path = sequence(tmp_path / "a.mha", images(), compressed=True)
    path.write_bytes(path.read_bytes().replace(b"56 40 3", claim))
    with pytest.raises(InputError, match=cause):
        read(path)


def test_a_stream_is_inflated_no_further_than_its_header_states(tmp_path):
    packer = zlib.compressobj(1, wbits=31)
    bomb = b"".join(packer.compress(bytes(10**6)) for _ in range(150)) + packer.flush()
    (tmp_path / "a.nrrd").write_bytes(
        b"NRRD0004\ntype: uchar\nsizes: 4 4 4\nencoding: gzip\nspace: LPS\n"
        b"space directions: (1,0,0) (0,1,0) (0,0,1)\n\n" + bomb
    )
    assert read_volume(tmp_path / "a.nrrd").array.shape == (4, 4, 4)


@pytest.mark.parametrize(
    ("side", "cause"), [(3000, "limit is"), (700, "limit is"), (99, "cut short")]
)
def test_volumes(tmp_path, side, cause):
    header = nibabel.Nifti1Image(np.zeros((2, 2, 2), "f8"), np.eye(4)).header
    header.set_data_shape((side,) * 3)
    header["vox_offset"] = 352
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
    (tmp_path / "a.mha").write_text(
        f"NDims = 3\nDimSize = {side} {side} {side}\nElementType = MET_DOUBLE\n"
        "ElementDataFile = LOCAL\n"
    )
    for name in ("a.nii", "a.mha"):
        with pytest.raises(InputError, match=cause):
            read_volume(tmp_path / name)


@pytest.mark.parametrize("reader", [read_calibration, read_curves])
def test_xml_entities(tmp_path, reader):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    (tmp_path / "a.xml").write_text(f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><a>&e9;</a>')
    with pytest.raises(InputError, match=r"a\.xml defines XML entities"):
        reader(tmp_path / "a.xml")


def test_no_heavy_library_loads_before_a_file_needs_it():
    script = "import sys, intraop.io; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydicom", "SimpleITK", "nibabel", "numba", "scipy.ndimage"} & set(loaded)
