"""Our results, opened by Slicer's own readers, lie where the manual says."""

from dataclasses import replace

import numpy as np
import pytest

import intraop
from intraop import io
from intraop.geometry.transforms import apply
from intraop.io.results.itk_transform import write_itk_deformation
from intraop.simulate.ultrasound import RIGID, liver_case
from intraop.simulate.xray import Conditions, wire_case
from tests.geometry.test_deformation import random_warp
from tests.io import builders
from tests.slicer import headless
from tests.slicer.headless import RAS, control_points, voxel_in_world


@pytest.fixture(scope="module")
def xray():
    case = wire_case(3, 3, Conditions(dip_over_noise=(8, 9), clutter=False))
    return np.array([frame.image for frame in case])


def as_dicom(folder, images):
    spacing = {"ImagerPixelSpacing": [0.3, 0.3], "EstimatedRadiographicMagnificationFactor": 1.4}
    timing = {"FrameTime": 66, "FrameIncrementPointer": 0x00181063}
    return builders.save(builders.dicom(images, **spacing, **timing), folder / "run.dcm")


def as_plus_recording(folder, images):
    return builders.sequence(folder / "run.igs.mha", images, lambda n: {"Timestamp": n / 15})


@pytest.mark.parametrize(
    ("saved", "name", "plane"),
    [
        (as_dicom, "wire.mrk.json", 0),
        (as_plus_recording, "wire.mrk.json", 0),
        (as_plus_recording, "wire-on-volume.mrk.json", 2),
    ],
)
def test_the_wire_lies_on_the_run_and_keeps_its_frame_when_saved_again(
    app, xray, tmp_path, saved, name, plane
):
    path = saved(tmp_path, xray)
    last = intraop.track_wire(path, out=tmp_path / "wire", no_report=True).estimates[-1]
    assert last.status == "ok"
    volume, curve = app.load_volume(path), app.load_markups(tmp_path / "wire" / name)[-1]
    if saved is as_plus_recording and not plane:  # As SlicerIGSIO's code places it.
        volume.SetIJKToRASMatrix(headless.to_vtk(np.eye(4)))
    ends = [voxel_in_world(volume, *point, plane) for point in last.curve.points[[0, -1]]]
    np.testing.assert_allclose(control_points(curve)[[0, -1]], ends, atol=0.01)
    again = io.read_curves(app.save(curve, tmp_path / "corrected.mrk.json"), io.read(path))
    assert list(again) == [last.frame]
    np.testing.assert_allclose(again[last.frame].points[-1], last.curve.points[-1], atol=0.02)


@pytest.fixture(scope="module")
def liver(tmp_path_factory):
    """An exam, its result with a frame that has no pose, and that result's folder."""
    folder, exam = tmp_path_factory.mktemp("liver"), liver_case(1, frames=6, realism=RIGID)
    frames = list(exam.frames)
    frames[4] = replace(frames[4], reference_from_image=None)
    io.write_volume(folder / "ct.nii.gz", exam.ct)
    masks = {"liver": exam.body.liver, "vessels": exam.body.vessels}
    result = intraop.track_liver(
        frames, sweep=exam.sweep, **masks, out=folder / "out", no_report=True
    )
    return exam, result, folder


def test_the_registration_moves_the_ct_onto_the_compounded_sweep(app, liver):
    exam, result, folder = liver
    ct, parent = (
        app.load_volume(folder / "ct.nii.gz"),
        app.load_transform(folder / "out/registration.tfm"),
    )
    ct.SetAndObserveTransformNodeID(parent.GetID())
    voxel = np.array([20.0, 70, 35])
    in_ct = apply(result.registration.ct_from_reference, voxel_in_world(ct, *voxel))
    np.testing.assert_allclose(in_ct, apply(exam.ct.world_from_voxel, voxel), atol=0.01)
    swept = intraop.compound_sweep(exam.sweep[::10], spacing_mm=3, out=folder / "sweep.nrrd")
    volume = app.load_volume(folder / "sweep.nrrd")
    np.testing.assert_allclose(
        voxel_in_world(volume, *voxel), apply(swept.world_from_voxel, voxel), atol=0.01
    )
    np.testing.assert_allclose(headless.voxels(volume), swept.array, atol=0.5)


def test_the_transform_sequence_plays_each_frame_and_holds_still_where_one_is_lost(app, liver):
    exam, result, folder = liver
    storage = "vtkMRMLLinearTransformSequenceStorageNode"
    sequence = app.load("vtkMRMLSequenceNode", storage, folder / "out/transforms.igs.mha")
    assert [estimate.status == "ok" for estimate in result.estimates[3:5]] == [True, False]
    in_ct = exam.body.vessels.points()[0]
    shown = [apply(headless.to_parent(sequence.GetNthDataNode(n)), in_ct * RAS) for n in range(6)]
    np.testing.assert_allclose(
        apply(result.estimates[3].ct_from_reference, shown[3]), in_ct, atol=0.01
    )
    assert np.linalg.norm(shown[4] - shown[3]) < 5


def test_the_vessels_that_we_find_can_be_corrected_and_given_back(app, liver):
    exam, _, folder = liver
    found = intraop.find_vessels(exam.ct, exam.body.liver, out=folder / "vessels.nii.gz")
    volume = app.load_volume(folder / "vessels.nii.gz")
    painted = app.paint(volume, {"vessels": headless.voxels(volume) > 0})
    again = io.read_mask(app.save(painted, folder / "corrected.seg.nrrd"), "vessels")
    np.testing.assert_allclose(again.points(), found.points(), atol=0.01)


def test_the_deformable_registration_bends_the_ct_as_we_do(app, tmp_path):
    warp, in_reference = random_warp(4)
    write_itk_deformation(tmp_path / "registration-deformable.tfm", warp)
    parent = app.load_transform(tmp_path / "registration-deformable.tfm")
    in_ct = app.place("Fiducial", "F", warp.to_ct(in_reference[:40]) * RAS)
    in_ct.SetAndObserveTransformNodeID(parent.GetID())
    assert not parent.IsLinear()
    # The field is stored on a grid, and Slicer inverts it by iteration.
    np.testing.assert_allclose(control_points(in_ct), in_reference[:40], atol=0.3)
