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
    needle_ahead_mm, needle_miss_mm
        How far it lies along the needle from the tip, and from the needle's line. Like the
        figures below, ``None`` while no needle is tracked.
    needle_best_miss_mm, needle_best_breath
        The least miss that this line had in the last few breaths, and when in the breath that
        was, as in `NeedleEstimate.breath`. ``None`` until a breath has been seen.
    needle_wait_s
        The expected time until the miss is within 1 mm of that least.
    """

    reference_mm: Array
    image_px: Array | None
    plane_distance_mm: float | None
    error_mm: float
    needle_ahead_mm: float | None = None
    needle_miss_mm: float | None = None
    needle_best_miss_mm: float | None = None
    needle_best_breath: float | None = None
    needle_wait_s: float | None = None


@dataclass(frozen=True, eq=False)
class NeedleEstimate:
    """A tracked needle. What cannot be known in a frame is ``None``.

    Attributes
    ----------
    tip_mm, direction
        In the tracker's reference frame, shape (3,). The direction has unit length.
    crossing_px, crossing_ahead_mm
        Where its line meets the image plane ``(x, y)``, and how far ahead of the tip that is.
        ``None`` within 2° of parallel.
    clearance_mm, clearance_ahead_mm
        The least distance from a large vessel's wall on the way to the first target, and how far
        ahead of the tip that is. It is 0 through a vessel, and ``None`` with none within 20 mm.
    breath
        From 0, breathed out, to 1, as far in as the last few breaths went.
    """

    tip_mm: Array
    direction: Array
    crossing_px: Array | None = None
    crossing_ahead_mm: float | None = None
    clearance_mm: float | None = None
    clearance_ahead_mm: float | None = None
    breath: float | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class LiverEstimate(Estimate):
    """The map from the tracker's reference frame to the CT (LPS, mm); ``None`` when lost."""

    ct_from_reference: Array | None
    targets: tuple[TargetEstimate, ...] = ()
    needle: NeedleEstimate | None = None
    guided: bool = False
    """Whether a needle was looked for. If so, and there is none, it is hidden."""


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
