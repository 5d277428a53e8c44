"""The values that every layer shares.

Conventions: LPS millimetres, seconds, arrays ``[row, column]``, points ``(x, y)``, integers at
pixel centres, transforms named ``target_from_source``.
"""

from intraop.geometry.curve import Curve
from intraop.geometry.estimate import (
    Coverage,
    Device,
    End,
    LiverEstimate,
    Method,
    NeedleEstimate,
    Registration,
    Status,
    TargetEstimate,
    WireEstimate,
)
from intraop.geometry.frame import Frame, LazyFrames
from intraop.geometry.probe import ProbeSetup
from intraop.geometry.transforms import Array
from intraop.geometry.volume import Volume

__all__ = [
    "Array",
    "Coverage",
    "Curve",
    "Device",
    "End",
    "Frame",
    "LazyFrames",
    "LiverEstimate",
    "Method",
    "NeedleEstimate",
    "ProbeSetup",
    "Registration",
    "Status",
    "TargetEstimate",
    "Volume",
    "WireEstimate",
]
