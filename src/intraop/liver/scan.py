"""Registration with no sweep to start and stop: the user just scans."""

from copy import copy

import numpy as np

from intraop.geometry import Array, Coverage, Frame, Registration
from intraop.liver.deformation.views import View
from intraop.liver.features import LENGTH, POINT
from intraop.liver.sweep import LEAST_VESSEL_MM, Sweep

_STEP_S, _MOST_VIEWS = 0.095, 200
_CELL_MM, _NEEDED_CELLS, _NEEDED_DEG, _NEEDED_S = 10.0, 50, 25.0, 4.0
"""A first search is worth its time once this many cells show vessels, over this fan and time."""
READ_AHEAD_S = 12.0
"""A recording can be read ahead, so its first search waits for this much."""
_PATIENCE_S = 8.0
"""After this long a live search is made with whatever there is."""
_RETRY_S, _RETRY_GROWTH, _LONGEST_RETRY_S = 3.0, 1.4, 20.0
_SHOWN = 600
_REPEATS = 3
"""A frame grabber may repeat this many frames in a row with nothing wrong."""


class Scan(Sweep):
    """The last 20 s or so of frames that show the liver, and whether they are worth a search.

    While it is `due`, give a `snapshot` to `register_sweep`, and any failure to `failed`.
    """

    _candidate: Registration | None = None
    _taken_s = -np.inf
    _skipped = 0
    _scanned_s = _searched_s = _retry_s = 0.0

    @property
    def scanned_s(self) -> float:
        """For how long the liver has been in view."""
        return self._scanned_s

    @property
    def due(self) -> bool:
        if self._scanned_s <= self._searched_s + self._retry_s:
            return False
        views = self.views
        if sum(view.features.vessel_mm for view in views) < LEAST_VESSEL_MM:
            return False
        return self._scanned_s > _PATIENCE_S or min(self._shares(views)) >= 1

    def add(self, frame: Frame) -> None:
        before = len(self)
        super().add(frame)
        self._skipped = self._skipped + 1 if len(self) == before else 0

    def snapshot(self) -> Sweep:
        """The frames so far, which later ones leave alone. The next search is due a while later."""
        self._searched_s = self._scanned_s
        self._retry_s = min(max(_RETRY_GROWTH * self._retry_s, _RETRY_S), _LONGEST_RETRY_S)
        sweep = copy(self)
        sweep._views, sweep.check, sweep.sides = (
            list(self._views),
            copy(self.check),
            self.sides.so_far(),
        )
        return sweep

    def failed(self, registration: Registration) -> None:
        self._candidate = registration

    def coverage(self) -> Coverage:
        views = self.views
        vessels, fan, time = shares = self._shares(views)
        if self.check.left_out and (self._skipped > _REPEATS or not len(self)):
            advice = self.check.left_out
        elif not views or abs(self._taken_s - views[-1].time_s) > 1:
            advice = "Put the probe over the liver, below or between the right ribs."
        elif vessels < min(fan, 1):
            advice = "Scan across the large veins: the portal vein's fork and the hepatic veins."
        elif fan < 1:
            advice = "Tilt the probe slowly through the liver, about 25° each way."
        elif self._candidate and time >= 1:
            advice = (
                "Nothing in the CT matches yet. Scan other parts of the liver, and check that the "
                "CT is this patient's and that the calibration fits the scanner's depth."
            )
        else:
            advice = "Keep scanning slowly through the liver."
        some = views[:: len(views) // 30 + 1]
        return Coverage(
            min(*shares, 1.0),
            advice,
            _some([view.features.cells for view in some]),
            _some([view.features.vessels for view in some]),
            self._candidate.ct_from_reference if self._candidate else None,
        )

    def _wants(self, time_s: float) -> bool:
        return abs(time_s - self._taken_s) >= _STEP_S

    def _keep(self, views: list[View]) -> None:
        elapsed_s, self._taken_s = abs(views[0].time_s - self._taken_s), views[0].time_s
        if any(view.features.shows_liver for view in views):
            self._scanned_s += min(elapsed_s, 3 * _STEP_S)
            self._views = [*self._views[1 - _MOST_VIEWS :], views]

    def _shares(self, views: list[View]) -> tuple[float, float, float]:
        """Of the vessels, the fan and the time that are needed."""
        if not views:
            return 0.0, 0.0, 0.0
        views = views[:: len(views) // 30 + 1]
        outlines = np.vstack([view.features.vessels[::4] for view in views])
        sure = outlines[outlines[:, LENGTH] > 0.2, POINT]
        cells = len(np.unique((sure // _CELL_MM) @ (1, 2**16, 2**32)))
        # Sliding the probe serves as well as tilting it: what counts is how far the plane moves.
        probes = np.array([view.probe for view in views])
        across = (probes[:, :3, 3] + 80 * probes[:, :3, 1]) @ probes[len(probes) // 2, :3, 2]
        fan_deg = float(np.degrees(np.ptp(across) / 80))
        return cells / _NEEDED_CELLS, fan_deg / _NEEDED_DEG, self._scanned_s / _NEEDED_S


def _some(parts: list[Array]) -> Array:
    count = max(_SHOWN // max(len(parts), 1), 1)
    return np.vstack([np.zeros((0, 3)), *(p[:: len(p) // count + 1, POINT] for p in parts)])
