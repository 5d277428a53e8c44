"""CT series as scanners write them, and masks as planning systems and segmenters do."""

import highdicom
import nibabel
import nrrd
import numpy as np
import pytest
import trimesh
from pydicom import uid
from pydicom.dataset import FileMetaDataset
from pydicom.sr.codedict import codes

from intraop import InputError
from intraop.geometry import Volume
from intraop.geometry.transforms import apply
from intraop.io import read_mask, read_targets, read_volume, write_volume
from intraop.io.volumes.names import role_of
from tests.io.builders import ct_slices, item, pose, save, save_all


def scan(folder, heights, stated=None, numbers=None, acquisitions=None, **attributes):
    """A CT whose value is ten times the height."""
    slices = ct_slices(np.rint(np.multiply.outer(heights, np.full((4, 5), 10))).astype(np.int16))
    for n, each in enumerate(slices):
        each.ImagePositionPatient[2] = float((heights if stated is None else stated)[n])
        each.InstanceNumber = n + 1 if numbers is None else numbers[n]
        each.update(attributes)
        each.AcquisitionNumber = acquisitions[n] if acquisitions else 1
    return save_all(slices, folder)


def assert_placed(volume, heights):
    z = apply(volume.world_from_voxel, np.outer(np.arange(len(volume.array)), (0, 0, 1)))[:, 2]
    assert np.allclose(z[[0, -1]], (min(heights), max(heights)), atol=0.06)
    assert np.allclose(volume.array[:, 0, 0], 10 * z, atol=1.3)  # Whole numbers, rounded twice.


@pytest.mark.parametrize("step", [0.625, 1.25])
def test_rounded_positions_keep_the_true_step(tmp_path, step):
    heights = -31.3 + step * np.arange(20)
    volume = read_volume(scan(tmp_path, heights, heights.round(1)))
    assert len(volume.array) == 20 and volume.spacing_mm[2] == pytest.approx(step, abs=0.003)
    assert_placed(volume, heights)


@pytest.mark.parametrize(
    "steps", [[5, 5, 5, 2.5, 2.5, 2.5, 5, 5], [3, 3, 3, 2.5, 2, 2, 2], [2, 2, 2, 0.7, 2, 2, 2]]
)
def test_uneven_steps_are_resampled_by_position(tmp_path, steps):
    heights = np.cumsum([10, *steps])
    assert_placed(read_volume(scan(tmp_path, heights)), heights)


@pytest.mark.parametrize("acquisitions", [None, [1] * 5 + [2] * 5])
def test_blocks_that_share_a_slice_are_one_scan(tmp_path, acquisitions):
    heights = [0, 5, 10, 15, 20, 20, 22.5, 25, 27.5, 30]
    assert_placed(read_volume(scan(tmp_path, heights, acquisitions=acquisitions)), heights)


@pytest.mark.parametrize("left_out", [[1], [4], [8], [3, 4, 5], [3, 5], [2, 4, 6]])
def test_a_real_gap_is_refused(tmp_path, left_out):
    kept = np.delete(np.arange(10), left_out)
    with pytest.raises(InputError, match="missing slice"):
        read_volume(scan(tmp_path, 2.5 * kept, numbers=kept.tolist()))


def test_two_scans_under_one_uid_are_never_blended(tmp_path):
    heights = 5.0 * np.arange(8)
    with pytest.raises(InputError, match="mixes the slices of two scans"):
        read_volume(scan(tmp_path / "phases", np.r_[heights, heights + 2]))
    for name, offset in (("a", 0), ("b", 2)):
        scan(tmp_path / "patients" / name, heights + offset, SeriesInstanceUID="1.2")
    with pytest.raises(InputError, match="2 series"):
        read_volume(tmp_path / "patients")
    assert_placed(read_volume(tmp_path / "patients", "2.2"), heights + 2)


def test_a_nifti_that_states_two_places_is_refused(tmp_path):
    image = nibabel.Nifti1Image(np.ones((4, 4, 4), np.uint8), np.eye(4))
    image.set_qform(pose((0, 0, 0), (12, 0, 9)), "scanner")
    image.set_sform(np.eye(4), "aligned")
    nibabel.save(image, tmp_path / "liver.nii")
    with pytest.raises(InputError, match="15 mm apart"):
        read_mask(tmp_path / "liver.nii", "liver")


def millilitres(mask):
    return mask.array.sum() * abs(np.linalg.det(mask.world_from_voxel)) / 1000


def circle(radius, z, centre=(30, -20)):
    turn = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    return np.column_stack(
        [centre[0] + radius * np.cos(turn), centre[1] + radius * np.sin(turn), 0 * turn + z]
    )


def structure_set(path, **structures):
    document = item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        StructureSetROISequence=[
            item(ROINumber=n, ROIName=name, ReferencedFrameOfReferenceUID="1.2.3.4")
            for n, name in enumerate(structures, 1)
        ],
        ROIContourSequence=[
            item(
                ReferencedROINumber=n,
                ContourSequence=[
                    item(
                        ContourGeometricType="CLOSED_PLANAR",
                        ContourData=each.round(3).ravel().tolist(),
                    )
                    for each in contours
                ],
            )
            for n, contours in enumerate(structures.values(), 1)
        ][::-1],
    )
    document.file_meta = FileMetaDataset()
    document.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return save(document, path)


@pytest.mark.parametrize("tilt", [0, 0.3])
@pytest.mark.parametrize(("planes", "height"), [(range(0, 30, 3), 30), ([0, 4, 8, 10, 12, 14], 17)])
def test_a_structure_set_with_a_hole(tmp_path, tilt, planes, height):
    turn = pose((tilt, 0, 0), (0, 0, 50))
    rings = [apply(turn, circle(radius, z)) for z in planes for radius in (20, 8)]
    mask = read_mask(structure_set(tmp_path / "rs.dcm", Liver=rings), "liver")
    assert millilitres(mask) == pytest.approx(np.pi * (20**2 - 8**2) * height / 1000, 0.01)
    middle = height / 2 - planes[1] / 2
    assert np.allclose(mask.points().mean(axis=0), apply(turn, (30, -20, middle)), atol=0.1)
    assert mask.frame_of_reference == "1.2.3.4"


@pytest.mark.parametrize("heights", [[0, 2, 4, 6, 8, 10], [0, 3, 6, 8, 10, 12]])
def test_a_deflated_seg_on_any_steps(tmp_path, heights):
    slices = ct_slices(np.zeros((6, 5, 7), np.int16))
    for each, height in zip(slices, heights, strict=True):
        each.ImagePositionPatient[2] = height
    vein = codes.SCT.PortalVein
    description = highdicom.seg.SegmentDescription(1, "Segment 1", vein, vein, "MANUAL")
    other = highdicom.seg.SegmentDescription(2, "Segment 2", vein, codes.SCT.Liver, "MANUAL")
    pixels = np.zeros((6, 5, 7, 2), np.uint8)
    pixels[:, 1, 2:5, 0] = pixels[:, 3, :, 1] = 1
    identity = uid.generate_uid(), 9, uid.generate_uid(), 1, "maker", "model", "1", "1"
    made = highdicom.seg.Segmentation(slices, pixels, "BINARY", [description, other], *identity)
    made.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    mask = read_mask(save(made, tmp_path / "seg.dcm"), "vessels")
    low, high = -heights[1] / 2, heights[-1] + 1
    assert 1000 * millilitres(mask) == pytest.approx(3 * 0.8 * 0.7 * (high - low))
    assert np.allclose(mask.points().mean(axis=0), (-17.6, 35.7, (low + high) / 2))


def test_tumours_of_a_plan_stay_apart(tmp_path):
    liver = [circle(20, z) for z in range(0, 40, 2)]
    tumours = [circle(6, z) for z in (4, 6, 8)] + [circle(4, 30)]
    structure_set(
        tmp_path / "rs", **{"Liver": liver, "Liver-GTV": liver, "GTV1": tumours, "Isocentre": []}
    )
    save_all(ct_slices(np.zeros((4, 4, 4), np.int16)), tmp_path)
    assert np.allclose(read_targets(tmp_path).centres(), [(30, -20, 6), (30, -20, 30)], atol=0.1)
    assert read_volume(tmp_path).array.shape == (4, 4, 4)


BOX = trimesh.creation.box((20, 14, 9), pose((0.3, 0.5, -0.2), (40, -25, 60)))


def assert_is_the_box(mask, centre=(40, -25, 60)):
    assert millilitres(mask) == pytest.approx(20 * 14 * 9 / 1000, 0.01)
    assert np.allclose(mask.points().mean(axis=0), centre, atol=0.1)


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "obj", "ply"])
def test_a_closed_surface(tmp_path, kind):
    BOX.export(tmp_path / f"liver.{kind[:3]}", kind)
    assert_is_the_box(read_mask(tmp_path / f"liver.{kind[:3]}", "liver"))
    assert_is_the_box(read_mask(tmp_path, "liver"))


@pytest.mark.parametrize("version", [3, 5])
@pytest.mark.parametrize("binary", [False, True])
def test_legacy_vtk_in_ras(tmp_path, version, binary):
    def block(values, kind):
        values = np.ravel(values).astype(kind)
        return (values.tobytes() if binary else " ".join(map(str, values)).encode()) + b"\n"

    data = f"# vtk DataFile Version {version}.1\n3D Slicer output. SPACE=RAS\n".encode()
    data += b"BINARY\n" if binary else b"ASCII\n"
    data += b"DATASET POLYDATA\nPOINTS 8 float\n" + block(BOX.vertices, ">f4")
    if version == 3:
        data += b"POLYGONS 12 48\n" + block(np.c_[[3] * 12, BOX.faces], ">i4")
    else:
        data += b"POLYGONS 13 36\nOFFSETS vtktypeint64\n" + block(range(0, 37, 3), ">i8")
        data += b"CONNECTIVITY vtktypeint64\n" + block(BOX.faces, ">i8")
    (tmp_path / "a.vtk").write_bytes(data)
    assert_is_the_box(read_mask(tmp_path / "a.vtk", "liver"), (-40, 25, 60))


def test_surfaces_with_faults(tmp_path):
    def mask(vertices, faces):
        trimesh.Trimesh(vertices, faces, process=False).export(tmp_path / "a.stl")
        return read_mask(tmp_path / "a.stl", "liver")

    fine = BOX.subdivide().subdivide()
    assert_is_the_box(mask(fine.vertices, fine.faces[1:]))
    assert_is_the_box(mask(fine.vertices, np.vstack([fine.faces[:50, ::-1], fine.faces[50:]])))
    crossing = trimesh.creation.box((30, 4, 4)) + trimesh.creation.box((4, 30, 6))
    assert millilitres(mask(crossing.vertices, crossing.faces)) == pytest.approx(1.136, 0.01)
    with pytest.raises(InputError, match="not a closed surface"):
        mask(BOX.vertices, BOX.faces[:4])
    with pytest.raises(InputError, match="must be in millimetres"):
        mask(BOX.vertices / 1000, BOX.faces)


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (
            "vessels",
            "Hepatic Portal HV PV RHV MPV IVC V_Portal V_Venacava_I venoussystem portalvein",
        ),
        (
            "vessels",
            "HepaticVein hepatic_vessels Lebervenen Pfortader Lebergefäße veine_porte vena_portae",
        ),
        ("liver", "Liver Leber foie Hígado liver_portal_phase hepatic_parenchyma liver_segment_4"),
        ("tumour", "GTV_1 GTVp HepaticLesion livertumor01 Läsion"),
        (None, "A_Hepatic hepatic_artery bile_duct V_Venacava_S pulmonary_vein Liver-GTV Body PTV"),
    ],
)
def test_the_usual_names(role, names):
    assert {name: role_of(name) for name in names.split()} == dict.fromkeys(names.split(), role)


def test_both_trees_are_taken_and_that_is_said(tmp_path):
    for place, name in enumerate(["Liver", "Hepatic", "Portal", "Other"]):
        write_volume(
            tmp_path / f"HCC_07_{name}.nii",
            Volume(np.arange(4).reshape(1, 1, 4) == place, np.eye(4)),
        )
    said = []
    assert read_mask(tmp_path, "vessels", say=said.append).array.ravel().tolist() == [0, 1, 1, 0]
    assert said == ["Taken as the vessels: Hepatic, Portal. Left out: Other, Liver."]
    assert read_mask(tmp_path, "liver").array.sum() == 1
    assert read_mask(tmp_path, "vessels", "HCC_07_Other").array.sum() == 1


def test_a_segment_without_a_telling_name_goes_by_its_code(tmp_path):
    header = {"space": "left-posterior-superior", "space directions": np.eye(3)}
    for n, term in enumerate(["10200004^Liver", "8993003^", "85756007^Tissue"]):
        header |= {
            f"Segment{n}_Name": f"Segment_{n + 1}",
            f"Segment{n}_LabelValue": n + 1,
            f"Segment{n}_Tags": f"TerminologyEntry:List~SCT^123037004^Structure~SCT^{term}~^^|",
        }
    nrrd.write(str(tmp_path / "a.seg.nrrd"), np.arange(4, dtype="u1").reshape(4, 1, 1), header)
    assert read_mask(tmp_path / "a.seg.nrrd", "vessels").array.ravel().tolist() == [0, 0, 1, 0]
