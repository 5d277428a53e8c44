"""Brings a frame to the size and contrast that the network and the searches work in."""

from intraop.wire.preprocess.contrast import RunningAverage, compressed, local_contrast
from intraop.wire.preprocess.panel import Box, find_panel
from intraop.wire.preprocess.sampling import bilinear, evenly, filled_in, sample
from intraop.wire.preprocess.screen import Screen
from intraop.wire.preprocess.view import WORKING_SIDE, Framing, View

__all__ = [
    "WORKING_SIDE",
    "Box",
    "Framing",
    "RunningAverage",
    "Screen",
    "View",
    "bilinear",
    "compressed",
    "evenly",
    "filled_in",
    "find_panel",
    "local_contrast",
    "sample",
]
