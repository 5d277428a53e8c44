"""The status and figures of every frame of a run, and the choice of frames to show."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import ArrayLike

from intraop.geometry import Array, Frame, LiverEstimate, Status
from intraop.geometry.estimate import Estimate
from intraop.report.marks import Shot
from intraop.report.page import Section
from intraop.report.pictures import spread
from intraop.report.run_pictures import RunPictures

MAX_PICTURES = 240
_PICTURE_BYTES = 19 * 2**20
"""For all the pictures of a run; with the outlines and plots, a page stays under 30 MB."""

_MAX_ROWS = 12_000
_LEVELS = [Status.OK, Status.UNCERTAIN, Status.LOST, Status.REGISTERING]

EstimateT = TypeVar("EstimateT", bound=Estimate)


class Timeline:
    """`add` each estimate in order, with any numbers of its own to plot."""

    def __init__(self) -> None:
        self._columns: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._reasons: dict[str, int] = {"": 0}
        self._plots: list[tuple[str, str, Mapping[str, Array]]] = []
        self._omitted: list[tuple[str, str]] = []
        self._found: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._columns["frame"])

    def __getitem__(self, name: str) -> Array:
        return np.array(self._columns[name])

    def add(self, estimate: Estimate, **numbers: float) -> None:
        row = {
            "frame": estimate.frame,
            "time_s": np.nan if estimate.time_s is None else estimate.time_s,
            "level": _LEVELS.index(estimate.status),
            "confidence": estimate.confidence,
            "latency_ms": estimate.latency_ms,
            "reason": self._reasons.setdefault(estimate.reason or "", len(self._reasons)),
        }
        for name, value in (row | numbers).items():
            self._columns[name].append(value)
        if isinstance(estimate, LiverEstimate) and estimate.status is Status.OK:
            if estimate.lag_ms is not None:
                self._found["video's lag"] = f"{estimate.lag_ms:.0f} ms"
            if estimate.scale is not None:
                self._found["calibration's scale"] = f"{100 * (estimate.scale - 1):+z.1f}%"

    @property
    def _doubtful(self) -> Array:
        return np.isin(self["level"], [_LEVELS.index(Status.UNCERTAIN), _LEVELS.index(Status.LOST)])

    def plot(self, title: str, unit: str, series: Mapping[str, ArrayLike], why_empty: str) -> None:
        """One value a frame in each series; NaN leaves a gap. An empty plot becomes its reason."""
        values = {label: np.asarray(each, dtype=float) for label, each in series.items()}
        if any(np.isfinite(each).any() for each in values.values()):
            self._plots.append((title, unit, values))
        else:
            self._omitted.append((title, why_empty))

    def shots(
        self,
        estimates: Iterable[EstimateT],
        pictures: RunPictures,
        draw: Callable[[Frame, Array, EstimateT, int], Shot],
        wanted: Iterable[int] = (),
    ) -> list[Shot]:
        """Have the frames that are shown drawn from their pictures, each in a number of bytes.

        Where not all can be shown, the ``wanted`` ones come first, in their order.
        """
        chosen = self._chosen(pictures.available, wanted)
        shown = [each for each in estimates if each.frame in chosen]
        shots: list[Future[Shot]] = []
        with ThreadPoolExecutor(max(min(cv2.getNumThreads(), 4), 1)) as pool:
            for pictured, each in zip(pictures.of(e.frame for e in shown), shown, strict=True):
                wait(shots[-8:-7])  # So that few pictures are in memory at once.
                shots.append(pool.submit(draw, *pictured, each, _PICTURE_BYTES // len(chosen)))
        return [shot.result() for shot in shots]

    def _chosen(self, available: Collection[int] | None, wanted: Iterable[int]) -> set[int]:
        """After the wanted: the first of each doubtful stretch, more of those, and of all."""
        frames = self["frame"].astype(int)
        if available is not None:
            return set(frames.tolist()) & set(available)
        if len(frames) <= MAX_PICTURES:
            return set(frames.tolist())
        doubtful = np.flatnonzero(self._doubtful)
        firsts = doubtful[np.diff(doubtful, prepend=-2) > 1]
        rows = set(
            np.flatnonzero(np.isin(frames, [*dict.fromkeys(wanted)][:MAX_PICTURES])).tolist()
        )
        for others, most in (
            (firsts, 2 * MAX_PICTURES // 3),
            (doubtful, MAX_PICTURES // 3),
            (np.arange(len(frames)), MAX_PICTURES),
        ):
            others = np.setdiff1d(others, list(rows))
            rows |= set(others[spread(len(others), max(most - len(rows), 0))].tolist())
        return set(frames[list(rows)].tolist())

    def section(self, title: str) -> Section:
        """A section with the verdict and the figures that every tracker has."""
        frames, levels, latency_ms = self["frame"], self["level"], self["latency_ms"]
        ok, uncertain, lost, registering = np.bincount(levels.astype(int), minlength=4).tolist()
        tracked = ok + uncertain + lost  # Registering is a normal step, and counts for nothing.
        verdict = f"{ok:,} of {tracked:,} frames are ok."
        if ok < tracked:
            verdict += f" Uncertain: {uncertain:,}. Lost: {lost:,}."
        if not tracked:
            last = list(self._reasons)[int(self["reason"][-1])]
            verdict = f"The liver was not registered in {registering:,} frames. {last}".strip()
        elif registering:
            verdict += f" Registering took {registering:,} more."
        share = ok / max(tracked, 1)
        level = Status.OK if share >= 0.9 else Status.UNCERTAIN if share >= 0.5 else Status.LOST
        tiles = [
            (f"{int(100 * share)}%", "of frames ok"),
            (f"{np.median(latency_ms):.1f} ms", "median latency"),
            (f"{np.percentile(latency_ms, 99):.1f} ms", "99th percentile"),
        ]
        tiles += [(value, label) for label, value in self._found.items()]
        if dropped := int(frames.max() + 1 - len(self)):
            tiles.append((f"{dropped:,}", "dropped"))
        reasons, counts = list(self._reasons), Counter(self["reason"][self._doubtful].astype(int))
        notes = [
            f"{count:,} frame{'s' * (count > 1)}: {reasons[reason]}"
            for reason, count in counts.most_common(5)
            if reason
        ]
        return Section(title, level, verdict, tiles, notes)

    def player(self, shots: Sequence[Shot], **viewer: Any) -> dict[str, Any]:
        """What ``web/player.js`` plays. ``shots`` are the pictured frames."""
        frames, times_s = self["frame"], self["time_s"]
        rows = np.union1d(self._rows(), np.searchsorted(frames, [s["frame"] for s in shots]))
        rows = rows.astype(int)
        plots = [
            *self._plots,
            ("Confidence", "", {"confidence": self["confidence"]}),
            ("Latency", "ms", {"latency": self["latency_ms"]}),
        ]
        return viewer | {
            "count": len(self),
            "stride": self._stride,
            "frames": frames[rows].astype(int).tolist(),
            "times": _numbers(times_s[rows] - times_s[0]),
            "levels": self["level"][rows].astype(int).tolist(),
            "confidence": _numbers(self["confidence"][rows]),
            "reason": self["reason"][rows].astype(int).tolist(),
            "reasons": list(self._reasons),
            "shots": shots,
            "omitted": self._omitted,
            "plots": [
                {
                    "title": title,
                    "unit": unit,
                    "series": {k: _numbers(v[rows]) for k, v in s.items()},
                }
                for title, unit, s in plots
            ],
        }

    @property
    def _stride(self) -> int:
        return -(-len(self) // _MAX_ROWS)

    def _rows(self) -> Array:
        """Every row, or of a very long run the worst of each few and each change of status."""
        levels, step = self["level"], self._stride
        blocks = np.pad(levels, (0, -len(self) % step), constant_values=-1).reshape(-1, step)
        changes = np.flatnonzero(np.diff(levels, prepend=-1))
        worst = np.arange(0, len(self), step) + blocks.argmax(axis=1)
        return np.union1d(worst, changes[spread(len(changes), _MAX_ROWS)])


def _numbers(values: Array) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.round(3).tolist()]
