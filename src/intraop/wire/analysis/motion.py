"""Splits the wire's motion into breathing and heartbeat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from intraop.geometry import Array, Curve, Status, WireEstimate

_SHORTEST_S = 1.5
_WINDOW = 150  # frames fitted at once
_RATES_BPM = np.geomspace(42, 180, 60)
_HARMONICS = 0.6, 0.12, 0.03  # the variance of the beat at its rate, and at twice and thrice that
_BREATH_S = 1.1  # how long breathing takes to change
_BEAT_MEMORY_S = 3.0  # how long the beat keeps its shape and phase


@dataclass(frozen=True, eq=False)
class MotionSignals:
    """The wire's shift from its mean place, in the input's pixels, with a row for each frame.

    Rows are NaN where the wire was not ``ok``.

    Attributes
    ----------
    breathing_px, heartbeat_px
        Shifts ``(x, y)``.
    breathing, heartbeat
        The same along the main direction of each, which points down the image.
    heart_rate_bpm
        ``None`` if no beat stands out from the noise.
    """

    frames: Array
    time_s: Array
    breathing_px: Array
    heartbeat_px: Array
    breathing: Array
    heartbeat: Array
    heart_rate_bpm: float | None


def motion_signals(estimates: Sequence[WireEstimate]) -> MotionSignals | None:
    """``None`` if the frames have no times, or the wire was ``ok`` for under 1.5 seconds."""
    estimates = sorted(estimates, key=lambda estimate: estimate.frame)
    times = np.array([estimate.time_s for estimate in estimates], float)
    ok = np.array([e.status is Status.OK for e in estimates], bool) & np.isfinite(times)
    if ok.sum() < 8 or np.median(np.diff(times[ok])) * ok.sum() < _SHORTEST_S:
        return None
    shifts = _shifts([e.curve for e, use in zip(estimates, ok, strict=True) if use and e.curve])
    breathing, heartbeat = np.full((2, len(estimates), 2), np.nan)
    breathing[ok], heartbeat[ok], rate = _separate(times[ok], shifts)
    breathing -= np.nanmean(breathing, axis=0)
    frames = np.array([estimate.frame for estimate in estimates])
    signals = [part @ _main_direction(part[ok]) for part in (breathing, heartbeat)]
    return MotionSignals(frames, times, breathing, heartbeat, signals[0], signals[1], rate)


def _shifts(curves: list[Curve]) -> Array:
    """The mean place of the stretch that nearly every frame has, measured from the catheter.

    That stretch lies in the same piece of vessel however far the wire is pushed or pulled.
    """
    shared = 0.85 * np.percentile([curve.length for curve in curves], 5)
    return np.array([curve.at(np.linspace(0, shared, 50)).mean(axis=0) for curve in curves])


def _separate(times: Array, shifts: Array) -> tuple[Array, Array, float | None]:
    """Fit overlapping windows and blend them, so that the heart rate may change."""
    parts, total, rates = np.zeros((2, *shifts.shape)), np.zeros((len(times), 1)), []
    size = min(_WINDOW, len(times))
    starts = np.linspace(0, len(times) - size, 1 + int(np.ceil(2 * (len(times) / size - 1))))
    taper = np.hanning(size + 2)[1:-1, None]
    for start in np.rint(starts).astype(int):
        window = slice(start, start + size)
        fitted, rate = _fit(times[window], shifts[window])
        parts[:, window] += taper * fitted
        total[window] += taper
        rates.append(rate)
    breathing, heartbeat = parts / total
    beats = heartbeat.std() > 2 * (shifts - breathing - heartbeat).std() + 0.1
    return breathing, heartbeat, float(np.median(rates)) if beats else None


def _fit(times: Array, shifts: Array) -> tuple[Array, float]:
    """Gaussian-process regression: a slow part, plus a nearly periodic one at the likeliest rate.

    A filter would need a run of several breaths; this also serves one of two beats, with gaps.
    """
    mean, lag = shifts.mean(axis=0), times[:, None] - times
    slow = 2 * np.exp(-0.5 * (lag / _BREATH_S) ** 2)
    memory = np.exp(-0.5 * (lag / _BEAT_MEMORY_S) ** 2)
    slow_and_noise = slow + 0.01 * np.eye(len(times))
    best = np.inf, np.zeros((2, *shifts.shape)), 0.0
    for rate in _RATES_BPM[30 / np.median(np.diff(times)) > _RATES_BPM].tolist() or _RATES_BPM[:1]:
        phases = np.outer(2 * np.pi * rate / 60 * times, (1, 2, 3))
        waves = np.hstack([np.cos(phases), np.sin(phases)])  # Products give the cosines of lags.
        beat = memory * (waves * np.tile(_HARMONICS, 2) @ waves.T)
        factor = cho_factor((slow_and_noise + beat).T, overwrite_a=True, check_finite=False)
        solved = cho_solve(factor, shifts - mean, check_finite=False)
        # Minus the log likelihood, with the overall size of the motion fitted too.
        misfit = len(times) * np.log(np.sum((shifts - mean) * solved) + 1e-9)
        misfit += 2 * np.log(np.diag(factor[0])).sum()
        if misfit < best[0]:
            best = misfit, np.array([mean + slow @ solved, beat @ solved]), rate
    return best[1], best[2]


def _main_direction(shifts: Array) -> Array:
    direction = np.linalg.eigh(shifts.T @ shifts)[1][:, -1]
    return direction if direction[1] >= 0 else -direction
