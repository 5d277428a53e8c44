"""3D Slicer's own libraries, without its window: a scene, its loaders and the red slice view."""

from contextlib import ExitStack

import numpy as np
import pytest

slicer = pytest.importorskip("slicer", reason="needs the slicer extra: make test-slicer")
vtk = pytest.importorskip("vtk")
numpy_support = pytest.importorskip("vtk.util.numpy_support")

RAS = np.array([-1, -1, 1])
VIEW_SIDE = 256


def to_vtk(matrix):
    converted = vtk.vtkMatrix4x4()
    converted.DeepCopy(np.ravel(matrix).tolist())
    return converted


def to_parent(transform):
    matrix = vtk.vtkMatrix4x4()
    transform.GetMatrixTransformToParent(matrix)
    return np.array([[matrix.GetElement(row, column) for column in range(4)] for row in range(4)])


def image_data(array):
    data = vtk.vtkImageData()
    data.SetDimensions(array.shape[::-1])
    data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(array.ravel(), deep=True))
    return data


def voxels(volume):
    data = volume.GetImageData()
    values = numpy_support.vtk_to_numpy(data.GetPointData().GetScalars())
    return values.reshape(data.GetDimensions()[::-1])


def in_world(node, ras):
    """Where Slicer shows a point of a node, through all its parent transforms."""
    shown = [0.0] * 3
    node.TransformPointToWorld(list(ras), shown)
    return np.array(shown)


def voxel_in_world(volume, column, row, plane=0):
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return in_world(volume, matrix.MultiplyPoint((column, row, plane, 1))[:3])


def control_points(markup):
    count = markup.GetNumberOfControlPoints()
    return np.array([tuple(markup.GetNthControlPointPositionWorld(n)) for n in range(count)])


class Slicer:
    """Loads and saves through the logics and storage nodes that the application uses."""

    def __init__(self):
        self.scene, self.application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
        self.application.SetMRMLScene(self.scene)
        self._attached = ExitStack()
        self.colours = self._logic(slicer.vtkMRMLColorLogic())
        self.application.SetColorLogic(self.colours)
        self.volumes = self._logic(slicer.vtkSlicerVolumesLogic())
        self.markups = self._logic(slicer.vtkSlicerMarkupsLogic())
        self.transforms = self._logic(slicer.vtkSlicerTransformLogic())
        self.segmentations = self._logic(slicer.vtkSlicerSegmentationsModuleLogic())
        self.application.SetModuleLogic("Markups", self.markups)
        self.application.SetModuleLogic("Colors", self.colours)

    def _logic(self, logic):
        logic.SetMRMLApplicationLogic(self.application)
        logic.SetMRMLScene(self.scene)
        self._attached.callback(logic.SetMRMLScene, None)
        return logic

    def close(self):
        """The libraries crash if the scene goes before what observes it."""
        self._attached.close()
        self.application.SetMRMLScene(None)

    def load_volume(self, path):
        volume = self.volumes.AddArchetypeVolume(str(path), path.name, 0)
        assert volume, path
        return volume

    def load_transform(self, path):
        transform = self.transforms.AddTransform(str(path), self.scene)
        assert transform, path
        return transform

    def load_markups(self, path):
        assert self.markups.LoadMarkups(str(path)), path
        return list(self.scene.GetNodesByClass("vtkMRMLMarkupsNode"))

    def load(self, kind, storage_kind, path):
        node, storage = map(self.scene.AddNewNodeByClass, (kind, storage_kind))
        storage.SetFileName(str(path))
        assert storage.ReadData(node), path
        return node

    def save(self, node, path):
        storage = self.scene.AddNewNodeByClass(node.GetDefaultStorageNodeClassName(str(path)))
        if path.suffix == ".fcsv":
            storage = self.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialStorageNode")
        storage.SetFileName(str(path))
        assert storage.WriteData(node), path
        return path

    def place(self, kind, name, points_ras):
        """A markup as a user makes it, by one click after another."""
        markup = self.scene.AddNewNodeByClass(f"vtkMRMLMarkups{kind}Node", name)
        markup.CreateDefaultDisplayNodes()
        for point in points_ras:
            markup.AddControlPointWorld(vtk.vtkVector3d(*point))
        return markup

    def paint(self, volume, masks):
        """A segmentation on a volume's grid, from masks by their names."""
        node = self.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
        node.CreateDefaultDisplayNodes()
        node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
        for name, mask in masks.items():
            labels = self.scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode", name)
            labels.CopyOrientation(volume)
            labels.SetAndObserveImageData(image_data(mask.astype(np.uint8)))
            assert self.segmentations.ImportLabelmapToSegmentationNode(labels, node)
            segments = node.GetSegmentation()
            segments.GetNthSegment(segments.GetNumberOfSegments() - 1).SetName(name)
            self.scene.RemoveNode(labels)
        return node


class RedView:
    """The red slice view, drawn off screen."""

    def __init__(self, app):
        self._logic = app._logic(slicer.vtkMRMLSliceLogic())
        self.node = self._logic.AddSliceNode("Red")
        self._logic.ResizeSliceNode(VIEW_SIDE, VIEW_SIDE)
        self._window, renderer = vtk.vtkEGLRenderWindow(), vtk.vtkRenderer()
        self._window.SetOffScreenRendering(True)
        self._window.SetSize(VIEW_SIDE, VIEW_SIDE)
        self._window.AddRenderer(renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self._window)
        self._mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        actor.SetMapper(self._mapper)
        renderer.AddViewProp(actor)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.SetRenderer(renderer)
        manager = slicer.vtkMRMLModelSliceDisplayableManager()
        manager.SetMRMLApplicationLogic(app.application)
        self._managers.AddDisplayableManager(manager)
        self._managers.SetMRMLDisplayableNode(self.node)
        app._attached.callback(self._managers.SetMRMLDisplayableNode, None)

    def picture(self):
        """Red, green and blue, with the top row first."""
        self._mapper.SetInputConnection(self._logic.GetImageDataConnection())
        self._window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self._window)
        grab.ReadFrontBufferOff()
        grab.Update()
        values = numpy_support.vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars())
        return values.reshape(VIEW_SIDE, VIEW_SIDE, 3)[::-1].astype(int)
