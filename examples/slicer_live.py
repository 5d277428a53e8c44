"""Sets 3D Slicer up for a live session of intraop. It needs the SlicerOpenIGTLink extension.

Load the CT and its segmentations, if any, and type this in Slicer's Python console:

    exec(open("examples/slicer_live.py").read())
    live = LiveScene("liver")  # or "wire"
    live.send("start sweep")

It runs in Slicer's own Python, so it imports nothing of intraop.
"""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import slicer
import vtk

COLOURS = {"ok": (0.18, 0.83, 0.75), "uncertain": (0.98, 0.75, 0.14), "lost": (0.97, 0.35, 0.35)}


class LiveScene:
    """The red view follows the live image, with the wire or the moving CT drawn on it.

    A connector fills the node that has a message's name, so those are made here in advance.

    Parameters
    ----------
    tracker
        ``"wire"`` or ``"liver"``.
    images, results
        The host and port of the image source, and of intraop.
    """

    def __init__(
        self,
        tracker: str,
        images: tuple[str, int] = ("127.0.0.1", 18944),
        results: tuple[str, int] = ("127.0.0.1", 18945),
    ) -> None:
        if tracker not in ("wire", "liver"):
            raise ValueError(f"The tracker is 'wire' or 'liver', not {tracker!r}.")
        self._scene = slicer.mrmlScene
        if not hasattr(slicer, "vtkMRMLIGTLConnectorNode"):
            raise RuntimeError("Install the SlicerOpenIGTLink extension, and start Slicer again.")
        self._view = self._scene.GetNodeByID("vtkMRMLSliceNodeRed")
        self._layers = self._scene.GetNodeByID("vtkMRMLSliceCompositeNodeRed")
        self._fitted: tuple[float, ...] | None = None
        self._segmentations: list[Any] = []
        self._ct: Any = None
        self._wire: Any = None
        self._watched: set[str] = set()
        self._status: str | None = None
        if tracker == "wire":
            self._show_wire()
        else:
            self._show_liver()
        status = self._node("vtkMRMLTextNode", "TrackingStatus")
        status.AddObserver(status.TextModifiedEvent, self._on_status)
        self._show_status("lost")
        self._scene.AddObserver(self._scene.NodeAddedEvent, self._watch_images)
        self._watch_images()
        self._connect("intraop images", *images)
        self._results = self._connect("intraop results", *results)
        self._command = self._node("vtkMRMLTextNode", "Command")
        self._command.DisableModifiedEventOn()  # Or a new text would be sent twice.
        self._results.RegisterOutgoingMRMLNode(self._command)

    def send(self, command: str) -> None:
        """Send ``"start sweep"``, ``"stop sweep"`` or ``"find wire"``."""
        self._command.SetText(command)
        self._results.PushNode(self._command)

    def _node(self, kind: str, name: str) -> Any:
        return self._scene.GetFirstNode(name, kind) or self._scene.AddNewNodeByClass(kind, name)

    def _connect(self, name: str, host: str, port: int) -> Any:
        connector = self._node("vtkMRMLIGTLConnectorNode", name)
        connector.Stop()
        connector.SetTypeClient(host, port)
        connector.Start()
        return connector

    def _show_wire(self) -> None:
        model = self._node("vtkMRMLModelNode", "Wire")
        model.CreateDefaultDisplayNodes()
        self._wire = model.GetDisplayNode()
        # A line that lies in a slice has no intersection with it to draw.
        self._wire.SetVisibility2D(True)
        self._wire.SetSliceDisplayModeToProjection()
        self._wire.SetSliceIntersectionThickness(2)
        self._show_points("WireTips")

    def _show_liver(self) -> None:
        parent = self._node("vtkMRMLLinearTransformNode", "CtToReference")
        for kind in ("vtkMRMLScalarVolumeNode", "vtkMRMLSegmentationNode"):
            for node in self._scene.GetNodesByClass(kind):
                if _is_live(node) or node.GetHideFromEditors():
                    continue
                node.SetAndObserveTransformNodeID(parent.GetID())
                if kind == "vtkMRMLSegmentationNode":
                    self._segmentations.append(node)
                elif self._ct is None and not node.IsA("vtkMRMLLabelMapVolumeNode"):
                    self._ct = node
        self._layers.SetForegroundOpacity(0.4)
        self._show_points("Targets")

    def _show_points(self, name: str) -> None:
        points = self._node("vtkMRMLMarkupsFiducialNode", name)
        points.CreateDefaultDisplayNodes()
        points.SetLocked(True)
        points.GetDisplayNode().SetSliceProjection(True)

    def _on_status(self, node: Any, event: str) -> None:
        self._show_status(json.loads(node.GetText())["status"])

    def _show_status(self, status: str) -> None:
        """Slicer leaves the CT where it last was, so it is shown only while that is measured."""
        if status == self._status:
            return
        self._status, measured = status, status == "ok"
        if self._wire:
            self._wire.SetColor(COLOURS[status])
        if self._ct:
            self._layers.SetForegroundVolumeID(self._ct.GetID() if measured else None)
        for segmentation in self._segmentations:
            segmentation.SetDisplayVisibility(measured)

    def _watch_images(self, *event: object) -> None:
        for node in self._scene.GetNodesByClass("vtkMRMLVolumeNode"):
            if _is_live(node) and node.GetID() not in self._watched:
                self._watched.add(node.GetID())
                node.AddObserver("ModifiedEvent", self._on_image)

    def _on_image(self, image: Any, event: str) -> None:
        """Lay the view in the image's plane, with its first row at the top."""
        if image.GetImageData() is None:
            return
        matrix, size = vtk.vtkMatrix4x4(), np.array(image.GetImageData().GetDimensions()[:2])
        image.GetIJKToRASMatrix(matrix)
        ras_from_pixel = np.array([[matrix.GetElement(r, c) for c in range(4)] for r in range(3)])
        right, down = ras_from_pixel[:, :2].T
        normal = np.cross(down, right)
        axes = np.column_stack([right, np.cross(normal, right), normal])
        ras_from_view = np.eye(4)
        ras_from_view[:3, :3] = axes / np.linalg.norm(axes, axis=0)
        ras_from_view[:3, 3] = ras_from_pixel @ (*(size - 1) / 2, 0, 1)
        self._view.GetSliceToRAS().DeepCopy(ras_from_view.ravel().tolist())
        extent = tuple(np.round(size * image.GetSpacing()[:2]))
        if extent != self._fitted:
            self._fitted, shown = extent, np.array(self._view.GetDimensions()[:2])
            self._view.SetFieldOfView(*shown * max(extent / shown), 1)
            self._layers.SetBackgroundVolumeID(image.GetID())
        self._view.UpdateMatrices()


def _is_live(node: Any) -> bool:
    return node.GetDescription() == "Received by OpenIGTLink"
