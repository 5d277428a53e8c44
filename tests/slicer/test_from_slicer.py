"""What a user makes in Slicer and saves with its own writers, read by ours."""

import numpy as np
import pytest

from intraop import io
from intraop.geometry import Volume
from intraop.geometry.transforms import apply, rigid
from intraop.io.annotations.labels import read_liver_truth, read_wire_truth
from tests.io import builders
from tests.slicer import headless
from tests.slicer.headless import voxel_in_world

WORLD_FROM_VOXEL = rigid((0.2, -0.1, 0.3), (40, -90, 310)) @ np.diag([0.8, 0.7, 2.5, 1])
VOXELS = np.array([[3.0, 20, 2], [25, 4, 9], [12, 13, 5], [28, 22, 11]])
WIRE = np.array([[5.0, 30], [10, 27], [15, 25], [20, 21], [24, 16]])


@pytest.fixture
def ct(app, tmp_path):
    io.write_volume(
        tmp_path / "ct.nii.gz", Volume(np.zeros((12, 24, 30), np.int16), WORLD_FROM_VOXEL)
    )
    return app.load_volume(tmp_path / "ct.nii.gz")


def cine(path, modality):
    """Three frames of 56 × 40 pixels, which are not square."""
    region = builders.item(
        RegionSpatialFormat=1,
        RegionDataType=1,
        RegionFlags=0,
        RegionLocationMinX0=0,
        RegionLocationMinY0=0,
        RegionLocationMaxX1=55,
        RegionLocationMaxY1=39,
        PhysicalUnitsXDirection=3,
        PhysicalUnitsYDirection=3,
        PhysicalDeltaX=0.03,
        PhysicalDeltaY=0.04,
    )
    attributes = {
        "XA": {"ImagerPixelSpacing": [0.3, 0.2], "EstimatedRadiographicMagnificationFactor": 1.4},
        "US": {
            "SOPClassUID": "1.2.840.10008.5.1.4.1.1.3.1",
            "SequenceOfUltrasoundRegions": [region],
        },
    }[modality]
    timing = {"FrameTime": 40, "FrameIncrementPointer": 0x00181063, "Modality": modality}
    return builders.save(builders.dicom(builders.images(), **attributes, **timing), path)


@pytest.mark.parametrize("suffix", [".tfm", ".h5", ".mat", ".txt"])
def test_an_alignment_made_by_hand_is_a_start(app, ct, tmp_path, suffix):
    parent = app.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    parent.SetMatrixTransformToParent(headless.to_vtk(rigid((1.2, -0.4, 2), (15, -200, 70))))
    ct.SetAndObserveTransformNodeID(parent.GetID())
    ct_from_reference = io.read_transform(app.save(parent, tmp_path / f"start{suffix}"))
    shown = np.array([voxel_in_world(ct, *voxel) for voxel in VOXELS])
    np.testing.assert_allclose(
        apply(ct_from_reference, shown), apply(WORLD_FROM_VOXEL, VOXELS), atol=1e-3
    )


@pytest.mark.parametrize("suffix", [".mrk.json", ".fcsv"])
def test_points_clicked_in_the_ct_are_targets(app, ct, tmp_path, suffix):
    clicks = app.place("Fiducial", "F", [voxel_in_world(ct, *voxel) for voxel in VOXELS])
    targets = io.read_targets(app.save(clicks, tmp_path / f"targets{suffix}"))
    np.testing.assert_allclose(targets, apply(WORLD_FROM_VOXEL, VOXELS), atol=1e-2)


def test_overlapping_segments_are_the_masks_and_the_target(app, ct, tmp_path):
    masks = {name: np.zeros((12, 24, 30), bool) for name in ("Liver", "Portal vein", "Tumor")}
    masks["Liver"][1:11, 2:22, 3:28] = masks["Portal vein"][4:6, 5:9, 6:25] = True
    masks["Tumor"][6:9, 12:17, 18:23] = True
    path = app.save(app.paint(ct, masks), tmp_path / "Segmentation.seg.nrrd")
    for role, name in (("liver", "Liver"), ("vessels", "Portal vein")):
        expected = apply(WORLD_FROM_VOXEL, np.argwhere(masks[name])[:, ::-1].astype(float))
        np.testing.assert_allclose(io.read_mask(path, role).points(), expected, atol=1e-2)
    np.testing.assert_allclose(
        io.read_targets(path).centres()[0],
        apply(WORLD_FROM_VOXEL, np.array([20.0, 14, 7])),
        atol=1e-2,
    )


def test_a_curve_drawn_on_a_slice_of_an_x_ray_is_that_frames_wire(app, tmp_path):
    volume = app.load_volume(cine(tmp_path / "run.dcm", "XA"))
    curve = app.place("Curve", "OC", [voxel_in_world(volume, *pixel, 2) for pixel in WIRE])
    curves = io.read_curves(
        app.save(curve, tmp_path / "OC.mrk.json"), io.read(tmp_path / "run.dcm")
    )
    assert list(curves) == [2]
    np.testing.assert_allclose(curves[2].points[[0, -1]], WIRE[[0, -1]], atol=0.01)


def test_a_wire_painted_on_an_x_ray_is_a_training_label(app, tmp_path):
    mask = np.zeros((3, 40, 56), bool)
    mask[1, 17, 6:40] = True
    painted = app.paint(app.load_volume(cine(tmp_path / "run.dcm", "XA")), {"wire": mask})
    path = app.save(painted, tmp_path / "run.seg.nrrd")
    ((frame, curve),) = read_wire_truth((path,), io.read(tmp_path / "run.dcm")).items()
    assert frame == 1
    np.testing.assert_allclose(curve.points[:, 1], 17, atol=0.1)


def as_volume(volume):
    """Dragged in as data, which gives it pixels of 1 mm."""


def from_the_dicom_browser(volume):
    """Its code gives a cine with one ultrasound region that region's pixel size."""
    volume.SetSpacing(0.3, 0.4, volume.GetSpacing()[2])


@pytest.mark.parametrize("opened", [as_volume, from_the_dicom_browser])
@pytest.mark.parametrize("tool", ["paint", "closed curve"])
def test_labels_drawn_on_dicom_ultrasound(app, tmp_path, opened, tool):
    volume, mask = app.load_volume(cine(tmp_path / "run.dcm", "US")), np.zeros((3, 40, 56), bool)
    opened(volume)
    mask[0, 10:17, 30:37] = True
    if tool == "paint":
        path = app.save(app.paint(volume, {"vessel": mask}), tmp_path / "run.seg.nrrd")
    else:
        corners = [voxel_in_world(volume, *p) for p in ((30, 10), (36, 10), (36, 16), (30, 16))]
        path = app.save(app.place("ClosedCurve", "vessel", corners), tmp_path / "vessel.mrk.json")
    ((_, labels),) = read_liver_truth((path,), io.read(tmp_path / "run.dcm"))
    np.testing.assert_array_equal(labels == 2, mask[0])


def test_two_point_lists_are_landmarks(app, ct, tmp_path):
    seen = np.array([[10.0, -20, 5], [40, 3, 8], [-7, 31, 60], [2, 2, -45]])
    (folder := tmp_path / "landmarks").mkdir()
    in_ct = app.place("Fiducial", "CT", [voxel_in_world(ct, *voxel) for voxel in VOXELS])
    app.save(in_ct, folder / "CT.mrk.json")
    app.save(app.place("Fiducial", "US", seen), folder / "US.mrk.json")
    pairs = io.read_landmarks(folder)
    np.testing.assert_allclose(pairs.ct_mm, apply(WORLD_FROM_VOXEL, VOXELS), atol=1e-2)
    np.testing.assert_allclose(pairs.reference_mm, seen, atol=1e-6)


@pytest.mark.parametrize("suffix", [".stl", ".vtk", ".ply", ".obj"])
def test_a_closed_surface_is_a_mask(app, tmp_path, suffix):
    ball, centre = headless.vtk.vtkSphereSource(), np.array([40.0, -25, 300])
    ball.SetCenter(*centre * headless.RAS)
    ball.SetRadius(20)
    ball.SetPhiResolution(40)
    ball.SetThetaResolution(40)
    ball.Update()
    model = app.scene.AddNewNodeByClass("vtkMRMLModelNode", "liver")
    model.SetAndObservePolyData(ball.GetOutput())
    model.CreateDefaultDisplayNodes()
    points = io.read_mask(app.save(model, tmp_path / f"liver{suffix}"), "liver").points()
    np.testing.assert_allclose(points.mean(axis=0), centre, atol=0.5)
    assert np.linalg.norm(points - centre, axis=1).max() == pytest.approx(20, abs=1)


def test_a_sequence_of_x_ray_frames_is_a_run(app, tmp_path):
    sequence, images = app.scene.AddNewNodeByClass("vtkMRMLSequenceNode"), builders.images()
    for index, image in enumerate(images):
        frame = headless.slicer.vtkMRMLScalarVolumeNode()
        frame.SetAndObserveImageData(headless.image_data(image[None]))
        sequence.SetDataNodeAtValue(frame, str(0.25 * index))
    run = io.read(app.save(sequence, tmp_path / "run.seq.nrrd"))
    np.testing.assert_array_equal(builders.stack(run), images)
    assert run.fps == pytest.approx(4)
