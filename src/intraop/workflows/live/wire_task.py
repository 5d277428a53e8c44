"""The guidewire, live."""

from collections.abc import Callable

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Frame, Status, WireEstimate
from intraop.geometry.transforms import apply
from intraop.igtl.frames import Arrival
from intraop.igtl.messages import Content, Points, Polyline
from intraop.wire import WireTracker
from intraop.workflows.live.recording import Recording
from intraop.workflows.live.session import Estimate


class WireTask:
    """Sends the wire and its tips, placed by the image's matrix so that they lie on the image."""

    next_command = "find wire"

    def __init__(self, tracker: WireTracker, recording: Recording | None = None) -> None:
        self._tracker = tracker
        self.recording = recording or Recording()
        self.commands: dict[str, Callable[..., None]] = {"find wire": self._find}
        self.note = ""
        self._finds = 0

    def poll(self) -> None:
        pass

    def update(self, arrival: Arrival) -> WireEstimate:
        return self._tracker.update(arrival.frame)

    def lost(self, frame: Frame, reason: str) -> WireEstimate:
        return WireEstimate(frame.index, frame.time_s, Status.LOST, 0.0, 0.0, reason, curve=None)

    def contents(self, estimate: Estimate | None, arrival: Arrival) -> dict[str, Content]:
        if not isinstance(estimate, WireEstimate) or estimate.curve is None:
            return {"Wire": Polyline(np.empty((0, 3))), "WireTips": Points({})}
        points = apply(arrival.world_from_pixel, estimate.curve.points)
        tips = Points({"CatheterTip": points[0], "WireTip": points[-1]})
        return {"Wire": Polyline(points), "WireTips": tips}

    def _find(self, *ends: tuple[float, float]) -> None:
        """Unaided, or between a pixel at the catheter's tip and one at the wire's."""
        try:
            self._tracker.reset(ends=ends or None)
        except InputError:
            self.note = "To choose a wire, give two different pixels: its catheter tip and its tip."
            return
        self._finds += 1
        self.recording.begin(f"recording-after-find{self._finds}")
        self.note = "The search for the wire began again."
