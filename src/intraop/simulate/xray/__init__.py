"""Fluoroscopy of a guidewire with exact truth, over a real run or generated anatomy."""

from intraop.simulate.xray.case import WireCase, wire_case
from intraop.simulate.xray.routes import centre_lines
from intraop.simulate.xray.scene import Conditions

__all__ = ["Conditions", "WireCase", "centre_lines", "wire_case"]
