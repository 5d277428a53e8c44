"""An estimate as one flat row of a table."""

from typing import Any

from intraop.geometry import WireEstimate
from intraop.io.results.estimates import AnyEstimate, estimate_to_json

_VECTORS = {
    "reference_mm": ("reference_x_mm", "reference_y_mm", "reference_z_mm"),
    "image_px": ("x_px", "y_px"),
    "tip_mm": ("tip_x_mm", "tip_y_mm", "tip_z_mm"),
    "direction": ("direction_x", "direction_y", "direction_z"),
    "crossing_px": ("crossing_x_px", "crossing_y_px"),
}


def estimate_row(estimate: AnyEstimate) -> dict[str, Any]:
    """The numbers and words of its line in ``frames.jsonl``. A value that it lacks is left out.

    A wire gives its length and its two ends, and a liver ``m00`` to ``m23``, targets and needle.
    """
    line = estimate_to_json(estimate)
    row = _scalars(line)
    if isinstance(estimate, WireEstimate) and estimate.curve:
        for end, place in (("start", 0), ("tip", -1)):
            row[f"{end}_x_px"], row[f"{end}_y_px"] = line["points"][place]
        row["length_px"] = round(estimate.curve.length, 2)
    if matrix := line.get("ct_from_reference"):
        row |= {f"m{i}{j}": matrix[i][j] for i in range(3) for j in range(4)}
    for number, target in enumerate(line.get("targets", ()), 1):
        row |= _flattened(target, f"target{number}_")
    return row | _flattened(line.get("needle") or {}, "needle_")


def _flattened(entries: dict[str, Any], prefix: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, names in _VECTORS.items():
        values |= zip(names, entries.get(key) or (), strict=False)
    return {prefix + key: value for key, value in (values | _scalars(entries)).items()}


def _scalars(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if isinstance(value, int | float | str)}
