"""Fluoroscopy of a guidewire with exact truth, over a real run or generated anatomy."""

from intraop.simulate.xray.case import WireCase, wire_case
from intraop.simulate.xray.scene import Conditions

__all__ = ["Conditions", "WireCase", "wire_case"]
