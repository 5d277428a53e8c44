"""Every image file of the real data opens, or is refused with its reason."""

import numpy as np
import pytest
import SimpleITK

from intraop.geometry.transforms import apply
from intraop.io import read, read_volume
from intraop.io.describe import describe


def test_all_but_the_recording_of_poses_open(data):
    found = [
        each for part in ("xray", "ultrasound", "ct/ircad17") for each in describe(data / part)
    ]
    refused = {each.path.name: each.error for each in found if each.error}
    assert list(refused) == ["WaterTankBottomTranslationTrackerBuffer-trimmed.igs.mha"]
    assert "no images, only poses" in next(iter(refused.values()))
    assert sum(each.kind == "pictures" for each in found) >= 32
    assert sum(each.kind.startswith("DICOM") for each in found) >= 14


@pytest.mark.parametrize(
    ("syntax", "tolerance"),
    [("JPLL", 0), ("JLSL", 0), ("J2KR", 0), ("RLE", 0), ("JLSN", 2), ("J2KI", 2)],
)
def test_one_frame_in_every_syntax(data, syntax, tolerance):
    plain, other = (read(data / f"xray/formats/XA1_{name}")[0].image for name in ("UNC", syntax))
    assert np.abs(plain - other.astype(int)).mean() <= tolerance


@pytest.mark.parametrize(
    "name", ["xray/wire/angioplasty.dcm", "ultrasound/dicom/JPGLosslessP14SV1_1s_1f_8b.dcm"]
)
def test_jpeg_frames_agree_with_itk(data, name):
    expected = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(data / name)))
    assert np.abs(read(data / name)[-1].image - expected[-1].astype(int)).max() <= 1


def test_a_ct_agrees_with_itk(data):
    path = min(data.glob("ct/masks/msd*/liver.nii.gz"))
    image, volume = SimpleITK.ReadImage(str(path)), read_volume(path)
    assert np.array_equal(volume.array, SimpleITK.GetArrayViewFromImage(image))
    expected = image.TransformIndexToPhysicalPoint((400, 17, 33))
    assert np.allclose(apply(volume.world_from_voxel, (400, 17, 33)), expected, atol=1e-3)


def test_one_sweep_in_both_containers_and_cropped(data):
    folder = data / "ultrasound/plus"
    xml = next(folder.glob("*Nwire*.xml"))
    whole, same, cropped = (
        read(folder / f"NwirePhantomFreehand{name}", calibration=xml)[7]
        for name in (".igs.mha", ".igs.nrrd", "Cropped.igs.mha")
    )
    assert np.array_equal(whole.image, same.image)
    assert np.array_equal(whole.reference_from_image, same.reference_from_image)
    assert np.array_equal(cropped.image, whole.image[285:435, 335:535])
    expected = apply(whole.reference_from_image, (345, 305))
    assert np.allclose(apply(cropped.reference_from_image, (10, 20)), expected)


def test_poses_put_pixels_where_plus_reconstructed_them(data):
    folder = data / "ultrasound/plus"
    run = read(
        folder / "SpinePhantomFreehand.igs.mha", calibration=next(folder.glob("*Spine*.xml"))
    )
    volume = read_volume(folder / "SpinePhantomFreehandReconstructed.mha")
    frame = run[10]
    pixels = np.argwhere(np.ones((60, 80))) * 10 + 5
    found = volume.sample(apply(frame.reference_from_image, pixels[:, ::-1]), order=0)
    assert np.corrcoef(found, frame.image[tuple(pixels.T)])[0, 1] > 0.9
