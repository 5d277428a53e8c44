"""The files that a wire's result has besides ``frames.jsonl``."""

from collections.abc import Sequence

import numpy as np

from intraop import io, wire
from intraop.geometry import WireEstimate

EXPORTS = (
    "wire.csv",
    "wire.mrk.json",
    "wire-on-volume.mrk.json",
    "wire.cvat.xml",
    "motion.csv",
    "tip.csv",
)


def export(
    out: io.ResultFolder,
    run: io.Run,
    estimates: Sequence[WireEstimate],
    signals: wire.MotionSignals | None,
) -> None:
    """Write the result in other programs' formats, its tip, and its motion if that can be told."""
    io.export_wire(out, run, estimates)
    with out.file("tip.csv") as path:
        tips = wire.tip_table(estimates, run.spacing_mm)
        io.write_table(path, wire.TIP_COLUMNS, (list(row.values()) for row in tips))
    if signals is None:
        return
    columns = {"time_s": signals.time_s}
    for name, along, shift in (
        ("breathing", signals.breathing, signals.breathing_px),
        ("heartbeat", signals.heartbeat, signals.heartbeat_px),
    ):
        columns |= {f"{name}_px": along, f"{name}_x_px": shift[:, 0], f"{name}_y_px": shift[:, 1]}
        if run.spacing_mm:
            x_mm, y_mm = (shift * run.spacing_mm).T
            columns |= {f"{name}_x_mm": x_mm, f"{name}_y_mm": y_mm}
    table = np.column_stack(list(columns.values())).round(4).tolist()
    rows = (
        [frame, *(None if np.isnan(value) else value for value in row)]
        for frame, row in zip(signals.frames.tolist(), table, strict=True)
    )
    with out.file("motion.csv") as path:
        io.write_table(path, ["frame", *columns], rows)
