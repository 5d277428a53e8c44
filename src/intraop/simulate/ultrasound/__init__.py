"""Tracked ultrasound of a breathing liver: from a CT and its masks, from masks, or generated."""

from intraop.simulate.ultrasound.body import Body
from intraop.simulate.ultrasound.exam import Exam, liver_case
from intraop.simulate.ultrasound.phantom import generate_liver
from intraop.simulate.ultrasound.realism import RIGID, Realism

__all__ = ["RIGID", "Body", "Exam", "Realism", "generate_liver", "liver_case"]
