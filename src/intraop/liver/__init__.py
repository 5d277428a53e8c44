"""Keeps a pre-operative CT aligned with tracked ultrasound of the breathing liver."""

from intraop.liver.anatomy import Anatomy
from intraop.liver.compounding import compound
from intraop.liver.segment import Label, Segmenter
from intraop.liver.sweep import Sweep, register_sweep
from intraop.liver.tracker import LiverTracker
from intraop.liver.vessels import find_vessels

__all__ = [
    "Anatomy",
    "Label",
    "LiverTracker",
    "Segmenter",
    "Sweep",
    "compound",
    "find_vessels",
    "register_sweep",
]
