import highdicom
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
from pydicom import uid
from pydicom.sr.codedict import codes

from intraop import InputError, Volume
from intraop.io import (
    read_anatomy,
    read_mask,
    read_target_names,
    read_targets,
    read_volume,
    write_volume,
)
from intraop.liver import Anatomy
from tests.io.builders import CT_GRID, ct_slices, ct_values, dicom, item, pose, save, save_all

F = np.diag([-1, -1, 1, 1])
OBLIQUE = pose((0.2, -0.1, 0.4), (5, 6, 7)) @ CT_GRID


def places(grid, shape):
    """The position of every voxel."""
    indices = np.argwhere(np.ones(shape))[:, ::-1]
    return indices @ grid[:3, :3].T + grid[:3, 3]


def assert_same(volume, values, grid):
    """The same values at the same positions, however the axes are stored."""
    assert volume.array.size == values.size
    assert np.allclose(volume.sample(places(grid, values.shape)), values.ravel(), atol=0.2)


def itk_image(values, grid):
    image = SimpleITK.GetImageFromArray(values)
    spacing = np.linalg.norm(grid[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(grid[:3, 3].tolist())
    image.SetDirection((grid[:3, :3] / spacing).ravel().tolist())
    return image


def write(path, values, grid=CT_GRID):
    path.parent.mkdir(exist_ok=True)
    SimpleITK.WriteImage(itk_image(values, grid), str(path), useCompression=True)
    return path


@pytest.mark.parametrize("axes", ["LPS", "RAS", "SRA", "PIL"])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.nhdr", "a.mha", "a.mhd"])
def test_any_format_and_axis_order(tmp_path, name, axes):
    image = SimpleITK.DICOMOrient(itk_image(ct_values(), OBLIQUE), axes)
    SimpleITK.WriteImage(image, str(tmp_path / name), useCompression=axes == "RAS")
    assert_same(read_volume(tmp_path / name), ct_values(), OBLIQUE)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
def test_any_sample_type(tmp_path, name, dtype):
    values = (ct_values() % 100).astype(dtype)
    array = read_volume(write(tmp_path / name, values)).array
    assert array.dtype == values.dtype and np.array_equal(array, values)


def test_nrrd_in_ras(tmp_path):
    ras = F @ OBLIQUE
    header = {"space": "right-anterior-superior", "space directions": ras[:3, :3].T}
    nrrd.write(str(tmp_path / "a.nrrd"), ct_values().T, header | {"space origin": ras[:3, 3]})
    assert_same(read_volume(tmp_path / "a.nrrd"), ct_values(), OBLIQUE)


def test_a_sheared_and_scaled_nifti_is_placed(tmp_path):
    grid = CT_GRID.copy()
    grid[1, 2] = 0.05
    image = nibabel.Nifti1Image((ct_values().T + 1024).astype(np.uint16), F @ grid)
    image.header.set_slope_inter(1, -1024)
    nibabel.save(image, tmp_path / "a.nii.gz")
    assert_same(read_volume(tmp_path / "a.nii.gz"), ct_values(), grid)


def test_a_volume_without_orientation_is_refused(tmp_path):
    nibabel.save(nibabel.Nifti1Image(ct_values(), None), tmp_path / "a.nii")
    nrrd.write(str(tmp_path / "a.nrrd"), ct_values())
    for name in ("a.nii", "a.nrrd"):
        with pytest.raises(InputError, match="does not say how it lies"):
            read_volume(tmp_path / name)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
def test_a_cut_short_volume_is_refused(tmp_path, name):
    path = write(tmp_path / name, ct_values())
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=name):
        read_volume(path)


TILTED = pose((np.radians(15), 0, 0), (0, 0, 0)) @ CT_GRID
TILTED[:3, 2] = 0, 0, 2.5


@pytest.mark.parametrize("grid", [CT_GRID, CT_GRID @ np.diag([1, 1, -1, 1]), OBLIQUE, TILTED])
def test_dicom_slices_are_placed_by_position(tmp_path, grid):
    slices = ct_slices(ct_values(), grid)
    save_all(slices, tmp_path / "study" / "series")
    save(slices[2], tmp_path / "study" / "copy of one")
    save_all(ct_slices(ct_values(1), OBLIQUE, number=1), tmp_path / "study" / "scout")
    (tmp_path / "study" / "README.txt").write_text("Exported")
    volume = read_volume(tmp_path / "study")
    assert_same(volume, ct_values(), grid)
    assert volume.array.dtype == np.int16


def test_an_enhanced_ct(tmp_path):
    planes = [item(ImagePositionPatient=[-20, 35, -110 + 2.5 * k]) for k in range(8)]
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=[0.7, 0.8])],
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelValueTransformationSequence=[item(RescaleSlope=0.5, RescaleIntercept=0)],
    )
    dataset = dicom(
        2 * ct_values()[::-1],
        Modality="CT",
        SOPClassUID=uid.EnhancedCTImageStorage,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[item(PlanePositionSequence=[p]) for p in planes[::-1]],
    )
    assert_same(read_volume(save(dataset, tmp_path / "ct.dcm")), ct_values(), CT_GRID)


@pytest.mark.parametrize("fault", ["missing", "cut short"])
def test_a_series_is_never_stretched(tmp_path, fault):
    slices = ct_slices(ct_values())
    save_all(slices[:3] + slices[4:], tmp_path)
    if fault != "missing":
        path = save(slices[3], tmp_path / "third")
        path.write_bytes(path.read_bytes()[: -50 if fault == "cut short" else None])
    with pytest.raises(InputError, match=fault):
        read_volume(tmp_path)


def test_several_series_are_listed(tmp_path):
    save_all(ct_slices(ct_values(), number=2, SeriesDescription="arterial"), tmp_path)
    save_all(ct_slices(-ct_values(), number=5, SeriesDescription="portal"), tmp_path)
    with pytest.raises(InputError, match=r"`series`:\n  2: CT, 8 .*arterial\n  5: CT.*portal"):
        read_volume(tmp_path)
    assert_same(read_volume(tmp_path, "5"), -ct_values(), CT_GRID)


@pytest.mark.parametrize("marked", [True, False])
def test_phases_in_one_series_are_listed(tmp_path, marked):
    for phase, values in enumerate((ct_values(), -ct_values())):
        slices = ct_slices(values, SeriesInstanceUID="1.9", AcquisitionNumber=marked * phase)
        for each in slices:
            each.InstanceNumber += 8 * phase
        save_all(slices, tmp_path)
    with pytest.raises(InputError, match=r"2 series or phases(.|\n)*2\.1(.|\n)*2\.2"):
        read_volume(tmp_path)
    assert_same(read_volume(tmp_path, "2.2"), -ct_values(), CT_GRID)


LIVER, VESSELS, TUMOUR = np.zeros((3, 8, 10, 14), bool)
LIVER[1:7, 1:9, 2:13] = True
VESSELS[1:3, 3:5, 4:11] = VESSELS[5, 3, 4] = True
TUMOUR[4:6, 6:8, 9:12] = True
MASKS = {"liver": LIVER, "vessels": VESSELS, "tumour": TUMOUR}


def assert_masks(path, roles=MASKS, **options):
    for role in roles:
        mask = read_mask(path, role, **options)
        assert mask.array.dtype == bool
        found = mask.sample(places(CT_GRID, LIVER.shape), order=0)
        assert np.array_equal(found > 0, MASKS[role].ravel()), role


@pytest.mark.parametrize("values", [LIVER.astype("u1"), LIVER * np.uint8(255), LIVER * 0.8 + 0.1])
def test_binary_masks_of_any_value(tmp_path, values):
    assert_masks(write(tmp_path / "m.nii.gz", values), ["liver"])


def test_a_cropped_mask_on_another_grid(tmp_path):
    finer = CT_GRID @ pose((0, 0, 0), (1.75, 0.75, 1)) @ np.diag([0.5, 0.5, 1, 1])
    assert_masks(write(tmp_path / "m.nrrd", np.ones((6, 16, 22), "u1"), finer), ["liver"])


def test_a_layered_slicer_segmentation(tmp_path):
    layers = np.stack([LIVER * 1, TUMOUR * 1 + VESSELS * 2]).astype("u1")
    header = {
        "space": "left-posterior-superior",
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": [[np.nan] * 3, *CT_GRID[:3, :3].T],
        "space origin": CT_GRID[:3, 3],
    }
    for n, (name, layer, value) in enumerate(
        [("Portal vein", 1, 2), ("Tumor", 1, 1), ("Liver", 0, 1)]
    ):
        header |= {
            f"Segment{n}_Name": name,
            f"Segment{n}_Layer": layer,
            f"Segment{n}_LabelValue": value,
        }
    path = tmp_path / "a.seg.nrrd"
    nrrd.write(str(path), layers.transpose(0, 3, 2, 1), header)
    assert_masks(path)
    assert read_mask(path, "vessels", "portal vein, Tumor").array.sum() == (VESSELS | TUMOUR).sum()
    with pytest.raises(InputError, match="It holds: Portal vein, Tumor, Liver"):
        read_mask(path, "liver", "Leber")


def test_a_totalsegmentator_folder(tmp_path):
    names = {"liver": LIVER, "liver_vessels": VESSELS, "liver_tumor": TUMOUR}
    others = ["spleen", "aorta", "pulmonary_vein", "iliac_vena_left", "superior_vena_cava"]
    names |= dict.fromkeys(others, ~LIVER) | {"inferior_vena_cava": LIVER & False}
    for name, mask in names.items():
        write(tmp_path / "ts" / f"{name}.nii.gz", mask.astype("u1"))
    assert_masks(tmp_path / "ts")


def test_an_only_segment_serves_unless_it_is_named_as_something_else(tmp_path):
    assert_masks(write(tmp_path / "a" / "Segment_1.nii", LIVER.astype("u1")).parent, ["liver"])
    with pytest.raises(InputError, match=r"no segment named as the liver\. It holds: spleen"):
        read_mask(write(tmp_path / "b" / "spleen.nii", LIVER.astype("u1")).parent, "liver")


def test_a_multi_label_file_by_name_with_its_holes_filled(tmp_path):
    labels = np.select([VESSELS, TUMOUR, LIVER], [2, 1, 5], 9).astype("u1")
    image = nibabel.Nifti1Image(labels.T, F @ CT_GRID)
    nibabel.save(image, tmp_path / "plain.nii.gz")
    table = {1: "liver_tumor", 2: "liver_vessels", 5: "liver", 9: "spleen"}
    entries = "".join(f'<Label Key="{k}"><![CDATA[{v}]]></Label>' for k, v in table.items())
    xml = (
        f'<?xml version="1.0"?><CaretExtension><LabelTable>{entries}</LabelTable></CaretExtension>'
    )
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, xml.encode()))
    nibabel.save(image, tmp_path / "named.nii.gz")
    assert_masks(tmp_path / "named.nii.gz")
    with pytest.raises(InputError, match=r"label 1, label 2, label 5.*`vessels_name`"):
        read_mask(tmp_path / "plain.nii.gz", "vessels")
    assert_masks(tmp_path / "plain.nii.gz", ["vessels"], name="2")


def segmentation(path, slices, kind):
    masks = [LIVER & ~VESSELS & ~TUMOUR if kind == "LABELMAP" else LIVER, VESSELS, TUMOUR]
    descriptions = [
        highdicom.seg.SegmentDescription(n, name, codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
        for n, name in enumerate(("Liver", "Hepatic vein", "Mass"), 1)
    ]
    pixels = np.stack(masks, -1).astype("u1")
    identity = (uid.generate_uid(), 9, uid.generate_uid(), 1, "maker", "model", "1", "1")
    highdicom.seg.Segmentation(slices, pixels, kind, descriptions, *identity).save_as(path)
    return path


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_dicom_seg(tmp_path, kind):
    assert_masks(segmentation(tmp_path / "seg.dcm", ct_slices(ct_values()), kind))


def test_a_pacs_export_serves_as_ct_and_masks(tmp_path):
    slices = ct_slices(ct_values())
    folder = save_all(slices, tmp_path / "export")
    segmentation(folder / "SEG", slices, "BINARY")
    liver, vessels, ct = read_anatomy(ct=folder, liver=folder, vessels=folder)
    assert (liver.array.sum(), vessels.array.sum()) == (LIVER.sum(), VESSELS.sum())
    assert_same(ct, ct_values(), CT_GRID)
    assert {each.frame_of_reference for each in (liver, vessels, ct)} == {"1.2.3.4"}


def test_masks_that_cannot_serve(tmp_path):
    ct = write(tmp_path / "ct.nii", ct_values())
    liver = write(tmp_path / "liver.nii", LIVER.astype("u1"))
    empty = write(tmp_path / "empty.nii", np.zeros((3, 3, 3), "u1"))
    far = write(tmp_path / "far.nii", VESSELS.astype("u1"), pose((0, 0, 0), (0, 0, 99)) @ CT_GRID)
    for options, cause in [
        ({"liver": empty}, r"empty\.nii is empty"),
        ({"liver": liver, "vessels": far}, "no vessels inside"),
        ({"liver": liver, "vessels": liver}, "the same mask"),
        ({"liver": ct}, "not a mask"),
    ]:
        with pytest.raises(InputError, match=cause):
            Anatomy(*read_anatomy(**options))


def test_each_tumour_is_a_target(tmp_path):
    mask = TUMOUR.copy()
    mask[:2, :3, :3] = True
    targets = read_targets(write(tmp_path / "t.nii", mask.astype("u1"))).centres()
    assert np.allclose(targets, [[-19.2, 35.7, -108.75], [-12, 39.55, -98.75]], atol=1e-4)


def test_names_are_in_the_order_of_the_targets(tmp_path):
    small = np.zeros_like(TUMOUR)
    small[:2, :3, :3] = True
    write(tmp_path / "lesion_a.nii", TUMOUR.astype("u1"))
    write(tmp_path / "lesion_b.nii", small.astype("u1"))
    assert np.allclose(read_targets(tmp_path).centres()[0], [-19.2, 35.7, -108.75], atol=1e-4)
    assert read_target_names(tmp_path) == ["lesion_b", "lesion_a"]
    (tmp_path / "a.csv").write_text("label,x,y,z,defined\nS4,1,2,3,0\nS7,4,5,6,1\n,7,8,9,1\n")
    assert read_target_names(tmp_path / "a.csv") == ["S7", ""]


@pytest.mark.parametrize("space", ["ct", "reference"])
@pytest.mark.parametrize("name", ["a.nrrd", "a.nii.gz", "a.mha"])
def test_a_written_volume_lies_where_slicer_should_show_it(tmp_path, name, space):
    array = np.zeros((4, 5, 6), np.float32)
    array[1, 2, 5] = 7
    write_volume(tmp_path / name, Volume(array, OBLIQUE), space)
    if name == "a.nii.gz":
        image = SimpleITK.ReadImage(str(tmp_path / name))
        assert image.GetPixel(5, 2, 1) == 7
        lps = np.array(image.TransformIndexToPhysicalPoint((5, 2, 1)))
    elif name == "a.nrrd":
        values, header = nrrd.read(str(tmp_path / name))
        assert values[5, 2, 1] == 7 and header["space"] == "left-posterior-superior"
        lps = header["space origin"] + (5, 2, 1) @ header["space directions"]
    else:
        lps = read_volume(tmp_path / name).points()[0]
    # Slicer shows the reference frame's own numbers as RAS.
    shown = lps if space == "ct" else lps * (-1, -1, 1)
    assert np.allclose(shown, (OBLIQUE @ (5, 2, 1, 1))[:3], atol=1e-4)
