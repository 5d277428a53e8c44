"""What the trackers give back."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, get_args

from intraop.errors import InputError
from intraop.geometry.curve import Curve
from intraop.geometry.probe import ProbeSetup
from intraop.geometry.transforms import Array

Method = Literal["default", "paper"]
Device = Literal["cpu", "cuda"]


def check_method(method: str) -> None:
    if method not in get_args(Method):
        raise InputError(f"There is no method {method!r}; choose 'default' or 'paper'.")


class Status(StrEnum):
    OK = "ok"
    """Measured in this frame: trust it."""
    UNCERTAIN = "uncertain"
    """Predicted or weak: the best guess is given."""
    LOST = "lost"
    """No value."""


class End(StrEnum):
    """What the first or last point of a wire's curve is."""

    SEEN = "seen"
    """The catheter's tip, or the wire's, to within a few pixels."""
    OUTSIDE = "outside"
    """The wire leaves the field here."""
    HIDDEN = "hidden"
    """The wire goes on but can't be followed, or it is not known whether it does."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """What every tracker says of a frame. ``reason`` explains a status other than ``ok``."""

    frame: int
    time_s: float | None
    status: Status
    confidence: float
    latency_ms: float
    reason: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class WireEstimate(Estimate):
    """The wire from catheter tip to wire tip, in the input's pixels; ``None`` when lost.

    ``start`` and ``tip`` say what the curve's first and last point are. They are ``None`` when the
    wire is lost, and in a result that was stored without them.
    """

    curve: Curve | None
    start: End | None = None
    tip: End | None = None


@dataclass(frozen=True, eq=False)
class TargetEstimate:
    """Where the centre of a target is now.

    Attributes
    ----------
    reference_mm
        In the tracker's reference frame.
    image_px
        The foot of its perpendicular on the image plane. ``None`` without a probe pose.
    plane_distance_mm
        Signed distance from the image plane, along x × y. ``None`` without a probe pose.
    error_mm
        Expected (root-mean-square) error of the position.
    """

    reference_mm: Array
    image_px: Array | None
    plane_distance_mm: float | None
    error_mm: float


@dataclass(frozen=True, eq=False, kw_only=True)
class LiverEstimate(Estimate):
    """The map from the tracker's reference frame to the CT (LPS, mm); ``None`` when lost."""

    ct_from_reference: Array | None
    targets: tuple[TargetEstimate, ...] = ()


@dataclass(frozen=True, eq=False)
class Registration:
    """A sweep's place in the CT. When not ``ok``, any transform is only the best candidate.

    ``setup`` is that of the probe in the sweep, which frames must share to be tracked from it.
    """

    ok: bool
    confidence: float
    ct_from_reference: Array | None
    reason: str | None = None
    setup: ProbeSetup | None = None
