"""The place and speed of the wire's tip, and the length in view."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from intraop.geometry import Array, Curve, End, Status, WireEstimate

TIP_COLUMNS = (
    *("frame", "time_s", "status", "tip"),
    *("x_px", "y_px", "speed_px_s", "length_px"),
    *("x_mm", "y_mm", "speed_mm_s", "length_mm"),
)


def tip_table(
    estimates: Iterable[WireEstimate], spacing_mm: tuple[float, float] | None = None
) -> Iterator[dict[str, Any]]:
    """A row of `TIP_COLUMNS` for each frame, with ``None`` for what is not known.

    The speed is over the step from the frame before, in the image plane. It is given only if the
    tip is ``seen`` in both frames and both are ``ok``: where a wire leaves the field, or vanishes
    behind a lead, the curve's end does not move as the tip does.

    Parameters
    ----------
    estimates
        In the order of their frames.
    spacing_mm
        The pixel size ``(x, y)``, for the columns in millimetres.

    Examples
    --------
    >>> curves = Curve([[0, 0], [30, 0]]), Curve([[0, 0], [30, 4]])
    >>> estimates = [
    ...     WireEstimate(n, n / 10, Status.OK, 1, 0, curve=curve, tip=End.SEEN)
    ...     for n, curve in enumerate(curves)
    ... ]
    >>> [row["speed_mm_s"] for row in tip_table(estimates, (0.25, 0.25))]
    [None, 10.0]
    """
    units = {"px": (1.0, 1.0)} | ({"mm": spacing_mm} if spacing_mm else {})
    before = None
    for now in estimates:
        row: dict[str, Any] = dict.fromkeys(TIP_COLUMNS)
        row.update(frame=now.frame, time_s=now.time_s, status=str(now.status))
        if now.curve is not None:
            row["tip"] = now.tip and str(now.tip)
            velocity = _velocity(before, now) if before else None
            for unit, scale in units.items():
                curve = Curve(now.curve.points * scale)
                values = {"x_{}": curve.points[-1, 0], "y_{}": curve.points[-1, 1]}
                values["length_{}"] = curve.length
                if velocity is not None:
                    values["speed_{}_s"] = np.hypot(*velocity * scale)
                row |= {name.format(unit): round(float(v), 3) for name, v in values.items()}
        before = now
        yield row


def _velocity(before: WireEstimate, now: WireEstimate) -> Array | None:
    seen = all(each.status is Status.OK and each.tip is End.SEEN for each in (before, now))
    if not (seen and before.curve and now.curve) or before.time_s is None or now.time_s is None:
        return None
    seconds = now.time_s - before.time_s
    return (now.curve.points[-1] - before.curve.points[-1]) / seconds if seconds > 0 else None
