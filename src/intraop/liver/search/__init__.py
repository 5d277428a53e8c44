"""Searches propose poses and measure them. They decide nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from intraop.geometry import Array, Device, Method
from intraop.geometry.deformation import Shape
from intraop.geometry.estimate import check_method
from intraop.liver.anatomy import Anatomy
from intraop.liver.deformation.model import Equipment
from intraop.liver.deformation.views import View
from intraop.liver.features import Features, Observation
from intraop.liver.match import Match
from intraop.liver.search import default, default_sweep, paper
from intraop.liver.search.refine import Prior

SweepSearch = Callable[
    [Anatomy, Sequence[View], Array | None, Equipment, Device], default_sweep.Placement
]


class FrameSearch(Protocol):
    """Places one frame in the CT, as a motion from the pose that the search was made with."""

    def find(self, observation: Observation, prior: Prior) -> Match:
        """The best match over the search's whole range."""


@runtime_checkable
class LocalSearch(FrameSearch, Protocol):
    """A search that can also refine a prediction, which following the breath needs."""

    def bend(self, shape: Shape) -> None:
        """From now on, take the liver to have this shape."""

    def near(self, features: Features, prior: Prior) -> Match: ...

    def anywhere(self, features: Features, prior: Prior) -> Match: ...


@dataclass(frozen=True)
class Searches:
    """A method's two searches.

    Attributes
    ----------
    frames
        Makes the search for single frames from the anatomy, the start pose and the device.
    sweep
        Places the views of a sweep's frames, with or without a first guess of the pose.
    """

    frames: Callable[[Anatomy, Array, Device], FrameSearch]
    sweep: SweepSearch


_METHODS = {
    "default": Searches(default.DefaultSearch, default_sweep.search_sweep),
    "paper": Searches(paper.PaperSearch, paper.search_sweep),
}


def searches(method: Method) -> Searches:
    check_method(method)
    return _METHODS[method]
