"""The live scene's script, on Slicer's own nodes and slice view.

Slicer's wheel has no OpenIGTLink, so `Connector` stands in for that extension's node. Like it, it
fills the node that has a message's name, and makes one if there is none.
"""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from intraop.geometry.transforms import LPS_FROM_RAS, affine, apply, rigid
from tests.slicer import headless
from tests.slicer.headless import RedView, Slicer, slicer, vtk

SCRIPT = {}
exec((Path(__file__).parents[2] / "examples/slicer_live.py").read_text(), SCRIPT)
COLOURS, LiveScene = SCRIPT["COLOURS"], SCRIPT["LiveScene"]


class Connector:
    def __init__(self):
        self.address, self.running, self.sent = None, False, []

    def SetTypeClient(self, host, port):
        self.address = host, port

    def Start(self):
        self.running = True

    def Stop(self):
        self.running = False

    def RegisterOutgoingMRMLNode(self, node):
        node.AddObserver("ModifiedEvent", lambda *event: self.PushNode(node))

    def PushNode(self, node):
        self.sent.append(node.GetText())


class Live(Slicer):
    def __init__(self, monkeypatch):
        super().__init__()
        self.view, self.connectors = RedView(self), {}
        monkeypatch.setattr(slicer, "mrmlScene", self.scene, raising=False)
        monkeypatch.setattr(slicer, "vtkMRMLIGTLConnectorNode", Connector, raising=False)
        node = LiveScene._node

        def node_or_connector(scene, kind, name):
            if kind == "vtkMRMLIGTLConnectorNode":
                return self.connectors.setdefault(name, Connector())
            return node(scene, kind, name)

        monkeypatch.setattr(LiveScene, "_node", node_or_connector)

    def receive_image(self, pixels, world_from_pixel):
        volume = self.scene.GetFirstNodeByName("Image_Reference")
        if volume is None:
            volume = slicer.vtkMRMLScalarVolumeNode()
            volume.SetName("Image_Reference")
            volume.SetDescription("Received by OpenIGTLink")
            self.scene.AddNode(volume)
            volume.CreateDefaultDisplayNodes()
            volume.GetDisplayNode().AutoWindowLevelOff()
            volume.GetDisplayNode().SetWindowLevelMinMax(0, 255)
        volume.SetIJKToRASMatrix(headless.to_vtk(world_from_pixel))
        volume.SetAndObserveImageData(headless.image_data(pixels[None]))
        volume.Modified()

    def receive_wire(self, points):
        line = vtk.vtkPolyLineSource()
        line.SetNumberOfPoints(len(points))
        for number, point in enumerate(points):
            line.SetPoint(number, *point)
        line.Update()
        self.scene.GetFirstNode("Wire", "vtkMRMLModelNode").SetAndObservePolyData(line.GetOutput())

    def receive_status(self, status):
        self.scene.GetFirstNodeByName("TrackingStatus").SetText(json.dumps({"status": status}))


@pytest.fixture
def live(monkeypatch):
    with closing(Live(monkeypatch)) as app:
        yield app


def set_up(tracker):
    return LiveScene(tracker, ("127.0.0.1", 1), ("127.0.0.1", 2))


def centre_of(mask):
    return np.argwhere(mask).mean(axis=0)[::-1]


OBLIQUE = rigid((0.4, -1.1, 0.7), (30, -80, 12)) @ affine(np.diag([0.3, 0.3, 1]))


@pytest.mark.parametrize("world_from_pixel", [np.eye(4), OBLIQUE])
def test_the_wire_is_drawn_on_the_upright_x_ray_in_its_status_colour(live, world_from_pixel):
    set_up("wire")
    pixels = np.full((256, 256), 60, np.uint8)
    pixels[38:43, 28:33] = 255
    live.receive_image(pixels, world_from_pixel)
    live.receive_wire(apply(world_from_pixel, np.array([[60.0, 40], [140, 70], [220, 100]])))
    for status in ("ok", "uncertain"):
        live.receive_status(status)
        picture = live.view.picture()
        wire = np.abs(picture - 255 * np.array(COLOURS[status])).max(axis=2) < 10
        np.testing.assert_allclose(centre_of(picture.min(axis=2) > 200), (30, 40), atol=1)
        np.testing.assert_allclose(centre_of(wire), (140, 70), atol=2)


def test_the_ct_lies_on_the_moving_ultrasound_only_while_the_status_is_ok(live):
    values = np.zeros((40, 40, 40), np.int16)
    values[20:23, 10:13, 29:32] = 1000
    ct = live.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "CT")
    ct.SetAndObserveImageData(headless.image_data(values))
    ct.SetOrigin(-100, 50, 300)
    ct.CreateDefaultDisplayNodes()
    ct.GetDisplayNode().AutoWindowLevelOff()
    ct.GetDisplayNode().SetWindowLevelMinMax(0, 1000)
    tumour = live.paint(ct, {"tumour": values > 0})
    set_up("liver")
    in_ct = headless.voxel_in_world(ct, 30, 11, 21)
    for turn, pixel in (((0.2, 0.1, 0), (70.0, 180)), ((-1, 0.5, 2), (200.0, 40))):
        reference_from_image = rigid(turn, (5, 6, 7)) @ OBLIQUE
        moved = rigid((0.5, 0.3, -2)) @ LPS_FROM_RAS
        moved[:3, 3] = apply(reference_from_image, np.array(pixel)) - apply(moved, in_ct)
        live.receive_image(np.zeros((256, 256), np.uint8), reference_from_image)
        parent = live.scene.GetFirstNode("CtToReference", "vtkMRMLTransformNode")
        parent.SetMatrixTransformToParent(headless.to_vtk(moved))
        live.receive_status("ok")
        np.testing.assert_allclose(centre_of(live.view.picture()[..., 0] > 50), pixel, atol=1)
        assert tumour.GetParentTransformNode() is parent
        assert tumour.GetDisplayVisibility()
        live.receive_status("lost")
        assert not live.view.picture().any()
        assert not tumour.GetDisplayVisibility()


def test_both_connectors_start_and_each_command_is_sent_once(live):
    set_up("liver")
    scene = set_up("liver")
    for command in ("start sweep", "stop sweep", "stop sweep"):
        scene.send(command)
    images, results = live.connectors.values()
    assert (images.address[1], results.address[1], images.running) == (1, 2, True)
    assert results.sent == ["start sweep", "stop sweep", "stop sweep"]
    assert live.scene.GetNodesByName("Targets").GetNumberOfItems() == 1
