"""Keeps a pre-operative CT aligned with tracked ultrasound of the breathing liver.

`anatomy` prepares the CT's side and `features` the ultrasound's. A `search` proposes a `match`,
`scoring` says how far to believe it, and `state` turns that into a status over time. `tracker` and
`sweep` join these steps.
"""

from intraop.liver.anatomy import Anatomy
from intraop.liver.compounding import compound
from intraop.liver.needle import NeedleGuide
from intraop.liver.scan import Scan
from intraop.liver.segment import Label, Segmenter
from intraop.liver.sweep import Sweep, register_sweep
from intraop.liver.tracker import LiverTracker
from intraop.liver.vessels import find_vessels

__all__ = [
    "Anatomy",
    "Label",
    "LiverTracker",
    "NeedleGuide",
    "Scan",
    "Segmenter",
    "Sweep",
    "compound",
    "find_vessels",
    "register_sweep",
]
