"""Brings a frame to the size and contrast that the network and the searches work in."""

from intraop.wire.preprocess.contrast import RunningAverage, compressed, local_contrast
from intraop.wire.preprocess.sampling import bilinear, filled_in, sample
from intraop.wire.preprocess.view import WORKING_SIDE, View

__all__ = [
    "WORKING_SIDE",
    "RunningAverage",
    "View",
    "bilinear",
    "compressed",
    "filled_in",
    "local_contrast",
    "sample",
]
