"""Tracks or detects the wire through a whole recorded run."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry import Curve, Device, Frame, Method, WireEstimate
from intraop.wire.tracker import ModelPath, WireTracker


def track_run(
    frames: Sequence[Frame],
    given: Mapping[int, Curve],
    *,
    ends: ArrayLike | None = None,
    method: Method = "default",
    model: ModelPath = None,
    device: Device = "cpu",
) -> Iterator[WireEstimate]:
    """One estimate for every frame, yielded as it is known, which may be out of order.

    ``given`` holds the wire in some frames, by their place in ``frames``. Every other frame is
    tracked, forwards or backwards, from the nearest of them. With none given, tracking starts
    on the first frame, from ``ends`` or unaided.
    """
    keys = sorted(given)
    if keys and ends is not None:
        raise InputError("Give the wire's curve or its two ends, not both.")
    for key in keys:
        if not 0 <= key < len(frames):
            raise InputError(
                f"A wire is given for frame {key}, but the run has {len(frames)} frames."
            )
    tracker = WireTracker(ends=ends, method=method, model=model, device=device)
    if not keys:
        yield from map(tracker.update, frames)
    borders = [0, *((a + b) // 2 + 1 for a, b in pairwise(keys)), len(frames)]
    for key, first, stop in zip(keys, borders, borders[1:], strict=False):
        tracker.reset(given[key])
        yield from (tracker.update(frames[index]) for index in range(key, stop))
        if first < key:
            tracker.reset(given[key])
            tracker.update(frames[key])
            yield from (tracker.update(frames[index]) for index in range(key - 1, first - 1, -1))


def detect_run(
    frames: Sequence[Frame],
    *,
    ends: ArrayLike | None = None,
    model: ModelPath = None,
    device: Device = "cpu",
) -> Iterator[WireEstimate]:
    """The wire in every frame on its own, near ``ends`` if they are given."""
    tracker = WireTracker(model=model, device=device)
    for frame in frames:
        tracker.reset(ends=ends)
        yield tracker.update(frame)
