"""The liver, live: it registers by itself or from a sweep, and tracks from the last match."""

import json
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from intraop.errors import InputError, JobError
from intraop.geometry import Array, Coverage, Frame, LiverEstimate, Registration, Status
from intraop.geometry.transforms import LPS_FROM_RAS
from intraop.igtl.frames import Arrival
from intraop.igtl.messages import Content, Points, Text, Transform
from intraop.io.results.estimates import needle_figures
from intraop.liver import LiverTracker, NeedleGuide, Scan, Sweep
from intraop.liver.state import MOVED
from intraop.liver.threads import in_background
from intraop.workflows.live.recording import Recording
from intraop.workflows.live.session import Estimate

MAX_SWEEP_FRAMES = 1800
"""A minute at 30 frames a second. The sweep then ends."""


class LiverTask:
    """Sends ``CtToReference``, the targets and the needle's figures.

    Parameters
    ----------
    tracker
        ``None`` to register from the frames as they come, and again if the patient moves.
    new_sweep, new_scan, register, new_tracker
        Make an empty sweep or scan, find its place in the CT, and make a warmed tracker from that.
    on_registration
        Hears of every sweep that matches, and of failures until one has.
    guide
        Adds the figures of a needle, if there is one.
    ahead_s
        Also send ``CtToReferenceAhead``, predicted for this long after each frame.
    """

    def __init__(
        self,
        tracker: LiverTracker | None,
        *,
        new_sweep: Callable[[], Sweep],
        new_scan: Callable[[], Scan],
        register: Callable[[Sweep], Registration],
        new_tracker: Callable[[Registration], LiverTracker],
        on_registration: Callable[[Registration, Sweep], None] = lambda registration, sweep: None,
        guide: NeedleGuide | None = None,
        recording: Recording | None = None,
        ahead_s: float = 0.0,
    ) -> None:
        self._tracker, self._guide, self._ahead_s = tracker, guide, ahead_s
        self._new_sweep, self._register, self._new_tracker = new_sweep, register, new_tracker
        self._on_registration = on_registration
        self.recording = recording or Recording()
        self.commands = {"start sweep": self._start_sweep, "stop sweep": self._stop_sweep}
        self.note = ""
        self._sweep: Sweep | None = None
        self._sweeps = 0
        self._new_scan, self._automatic = new_scan, tracker is None
        self._scan = new_scan() if tracker is None else None
        self._has_targets = False
        self._search: Future[tuple[Sweep, Registration, LiverTracker | None]] | None = None

    @property
    def next_command(self) -> str:
        return "start sweep" if self._sweep is None else "stop sweep"

    def poll(self) -> None:
        if self._search is None or not self._search.done():
            return
        (sweep, registration, tracker), self._search = self._search.result(), None
        if self._scan is not None:
            self._scanned(self._scan, sweep, registration, tracker)
            return
        if tracker or not self._tracker:
            self._on_registration(registration, sweep)
        if tracker:
            self._tracker, self._automatic = tracker, False
            self.note = f"Sweep {self._sweeps} matched, confidence {registration.confidence:.2f}."
        else:
            kept = " The last good registration is kept." if self._tracker else ""
            self.note = f"Sweep {self._sweeps} failed: {registration.reason}{kept}"
        self.recording.begin(f"recording-after-sweep{self._sweeps}")

    def update(self, arrival: Arrival) -> LiverEstimate:
        frame = arrival.frame
        if self._sweep is not None:
            self._add_to_sweep(self._sweep, arrival)
            return _registering(frame, "A sweep is being made.")
        if self._search and self._scan is None:
            return _registering(frame, "Searching the CT for the sweep.")
        if self._tracker is None:
            coverage = self._add_to_scan(frame)
            return _registering(frame, coverage.advice, coverage)
        estimate = self._tracker.update(frame)
        if self._automatic and estimate.reason == MOVED:
            self.note = f"Registering again. {self._add_to_scan(frame).advice}"
        elif self._scan is not None and estimate.status == Status.OK:
            self._scan, self._search, self.note = None, None, ""
        return self._guide.update(frame, estimate) if self._guide else estimate

    def lost(self, frame: Frame, reason: str) -> LiverEstimate:
        return LiverEstimate(
            frame.index, frame.time_s, Status.LOST, 0.0, 0.0, reason, ct_from_reference=None
        )

    def contents(self, estimate: Estimate | None, arrival: Arrival) -> dict[str, Content]:
        liver = estimate if isinstance(estimate, LiverEstimate) else None
        contents = self._liver_contents(liver)
        if self._guide:  # Always sent, so that no client is left showing an old figure.
            contents["NeedleGuidance"] = Text(json.dumps(needle_figures(liver)))
        return contents

    def _liver_contents(self, estimate: LiverEstimate | None) -> dict[str, Content]:
        if estimate is None or estimate.ct_from_reference is None:
            return {"Targets": Points({})} if self._has_targets else {}
        targets = {f"Target{n}": t.reference_mm for n, t in enumerate(estimate.targets, start=1)}
        contents: dict[str, Content] = {"CtToReference": _for_slicer(estimate.ct_from_reference)}
        if targets:
            self._has_targets = True
            contents["Targets"] = Points(targets)
        if self._ahead_s and self._tracker and estimate.time_s is not None:
            ahead = self._tracker.predict(estimate.time_s + self._ahead_s)
            if ahead is not None:
                contents["CtToReferenceAhead"] = _for_slicer(ahead)
        return contents

    def _add_to_scan(self, frame: Frame) -> Coverage:
        if self._scan is None:
            self._scan = self._new_scan()
        self._scan.add(frame)
        if self._search is None and self._scan.due:
            self._search = in_background(self._find, self._scan.snapshot())
        return self._scan.coverage()

    def _scanned(
        self, scan: Scan, sweep: Sweep, registration: Registration, tracker: LiverTracker | None
    ) -> None:
        if tracker is None:
            scan.failed(registration)
            return
        self._tracker, self._scan = tracker, None
        self._on_registration(registration, sweep)
        self.note = f"The scan matched the CT, confidence {registration.confidence:.2f}."

    def _start_sweep(self) -> None:
        if self._scan is not None:
            self._scan = self._search = None
        if self._search:
            self.note = "The last sweep is still being searched for; start again when it is done."
            return
        self._sweep = self._new_sweep()
        self._sweeps += 1
        self.recording.begin(f"sweep{self._sweeps}")
        self.note = f"Sweep {self._sweeps} has started."

    def _add_to_sweep(self, sweep: Sweep, arrival: Arrival) -> None:
        sweep.add(arrival.frame)
        self.note = f"Sweep {self._sweeps} has {len(sweep)} frames so far."
        if len(sweep) >= MAX_SWEEP_FRAMES:
            self._stop_sweep()

    def _stop_sweep(self) -> None:
        if self._sweep is None:
            self.note = "No sweep has been started."
            return
        sweep, self._sweep = self._sweep, None
        self.recording.begin(f"recording-during-search{self._sweeps}")
        self.note = f"Sweep {self._sweeps} has ended, with {len(sweep)} frames."
        # Clients go on hearing the status meanwhile. The old tracker rests: it would only compete.
        self._search = in_background(self._find, sweep)

    def _find(self, sweep: Sweep) -> tuple[Sweep, Registration, LiverTracker | None]:
        try:
            registration = self._register(sweep)
            tracker = self._new_tracker(registration) if registration.ok else None
        except (InputError, JobError) as error:
            return sweep, Registration(False, 0.0, None, str(error)), None
        return sweep, registration, tracker


def _registering(frame: Frame, reason: str, coverage: Coverage | None = None) -> LiverEstimate:
    return LiverEstimate(
        frame.index,
        frame.time_s,
        Status.REGISTERING,
        0.0,
        0.0,
        reason,
        ct_from_reference=None,
        coverage=coverage,
    )


def _for_slicer(ct_from_reference: Array) -> Transform:
    """From the CT in RAS to the reference frame, which Slicer takes for RAS as it is."""
    return Transform(np.linalg.inv(ct_from_reference) @ LPS_FROM_RAS)
