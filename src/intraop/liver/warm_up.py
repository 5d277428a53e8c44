"""Runs every kernel once on a toy liver, so that none is compiled in mid-stream."""

import numpy as np

from intraop.geometry import Device, Volume
from intraop.geometry.transforms import translation
from intraop.liver.anatomy import Anatomy
from intraop.liver.breathing import ANY_BREATH
from intraop.liver.compounding import Compounder
from intraop.liver.deformation.bundle import Bundle, adjust
from intraop.liver.deformation.model import Equipment, Model
from intraop.liver.deformation.views import Viewer
from intraop.liver.fan import Canvas
from intraop.liver.features import Observation
from intraop.liver.search import Searches
from intraop.liver.search.refine import Prior
from intraop.liver.search.shifts import ShiftSearch
from intraop.liver.segment import Segmentation, Segmenter


def compile_kernels(segmenter: Segmenter, searches: Searches, device: Device) -> None:
    segmenter.segment(np.zeros((48, 64), np.uint8))
    z, y, x = np.indices((24, 24, 24)) - 12
    liver, vessels = (Volume(a, np.eye(4)) for a in (x**2 + y**2 + z**2 < 120, x**2 + y**2 < 9))
    anatomy = Anatomy(liver, vessels, liver.with_array(liver.array * np.float32(100)))
    inside, lumen = (each.array[12].astype(np.float32) for each in (liver, vessels))
    canvas = Canvas(np.uint8(inside), np.uint8(inside), np.ones(2), np.zeros(2))  # type: ignore[arg-type]
    seen = Segmentation(canvas, inside, inside, lumen, inside)
    observation = Observation(seen, np.eye(4))
    prior = Prior(np.zeros(3), np.zeros(6), ANY_BREATH)
    searches.frames(anatomy, np.eye(4), device).find(observation, prior)
    ShiftSearch(anatomy, 4.0, device).best(observation.features, np.eye(3)[None], (1, 1, 1, 1))
    belief = Model(np.eye(3) * 9, np.zeros(3), Equipment()).prior()
    view = Viewer().view(0.0, observation)
    adjust(
        anatomy, Bundle([view], translation((0, 0, 12)), np.zeros((1, 6)), belief, belief), [2.0]
    )
    belief.warp(view.probe, np.eye(4), 0.0).to_reference(belief.shape.displaced(np.zeros((1, 3))))
    Compounder(np.zeros((1, 3)), 1.0).add(np.zeros((1, 3)), np.zeros(1))
