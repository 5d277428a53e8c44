"""The guiding catheter, the wire, and what rides on the wire."""

import numpy as np
from numpy.random import Generator

from intraop.geometry import Array
from intraop.simulate.xray.detector import Field
from intraop.simulate.xray.shapes import SIDE, bend, log_uniform, walk, wander
from intraop.simulate.xray.tubes import Tube

_SHORTEST = 70


class Devices:
    """A wire in its vessel, at rest. ``varied`` reaches far beyond coronary wires.

    Attributes
    ----------
    route
        The vessel that the wire follows, from the catheter's tip on.
    approach
        The catheter's path, from its tip back out of the image.
    """

    def __init__(self, rng: Generator, field: Field, varied: bool) -> None:
        self.route, self._length, heading = _route(rng, field, varied)
        curvature = 0.003 * wander(rng, 640, 50)
        for _ in range(2):
            curvature += bend(640, rng.uniform(15, 140), rng.uniform(14, 35), rng.uniform(-2, 2))
        self.has_catheter = not varied or rng.random() < 0.85
        if not self.has_catheter:
            curvature *= 0.4
        self.approach = walk(self.route[0], heading + np.pi, curvature)

        self.dip = log_uniform(rng, 0.04, 0.45) if varied else log_uniform(rng, 0.07, 0.25)
        self.width = log_uniform(rng, 1.4, 4.6) if varied else rng.uniform(2, 3.4)
        self.dip = max(self.dip, 0.12 / self.width)
        self._tip_dip, self._tip_width = max(rng.uniform(0.28, 0.4), self.dip), rng.uniform(2, 3)
        self._tip_length = rng.uniform(30, 110)
        self._fading = np.ones(len(self.route) + 700)
        self._square = rng.random() < 0.5
        if varied:
            self._tip_dip = min(self.dip * log_uniform(rng, 1.3, 6), rng.uniform(0.5, 0.7))
            self._tip_width = max(self.width * rng.uniform(0.8, 1.4), 1.6)
            self._tip_length = log_uniform(rng, 10, 170) * (rng.random() < 0.8)
            self._fading = np.exp(rng.uniform(0, 0.25) * wander(rng, len(self._fading), 30))
        self._hook = rng.choice([0.3, 1.0, 3.0], p=[0.45, 0.4, 0.15]) * rng.uniform(0.5, 1.1)
        self._hook_length = int(rng.uniform(10, 22) + self._hook * rng.uniform(3, 12))
        self._twirl = rng.uniform(0, 7), rng.uniform(0, 2.5)
        self.stroke = min(rng.uniform(30, 150), self._length - _SHORTEST)
        self.catheter = self._catheter(rng, varied) if self.has_catheter else []
        self.riders = self._riders(rng, varied)
        self.inside_catheter = rng.choice([0.0, 1.0], p=[0.3, 0.7])

    def wire(self, withdrawn: float, time_s: float) -> Tube:
        """The wire beyond the catheter, or all of it if there is none. Its hook turns in time."""
        end = self._length - withdrawn
        neck = int(end) - self._hook_length
        dx, dy = self.route[neck] - self.route[neck - 1]
        ahead = np.diff(self.route[neck - 1 : int(end) + 2], axis=0)
        curvature = np.diff(np.unwrap(np.arctan2(ahead[:, 1], ahead[:, 0])))
        curvature += self._hook / len(curvature) * np.cos(self._twirl[0] + self._twirl[1] * time_s)
        tip = walk(self.route[neck], np.arctan2(dy, dx), curvature)
        tip[-1] += (tip[-2] - tip[-1]) * (1 - max(end % 1, 0.01))
        before = [] if self.has_catheter else [self.approach[:0:-1]]
        points = np.vstack([*before, self.route[:neck], tip])
        opaque = np.clip((self._tip_length - np.arange(len(points))[::-1]) / 3, 0, 1)
        body = np.minimum(self.dip * self._fading[: len(points)], 0.7)
        width = self.width + opaque * (self._tip_width - self.width)
        return Tube(points, width, body + opaque * (self._tip_dip - body), square=self._square)

    def shaft(self) -> Tube:
        """The wire inside the catheter."""
        return Tube(self.approach, self.width, self.dip * self.inside_catheter, square=True)

    def _catheter(self, rng: Generator, varied: bool) -> list[Tube]:
        width = log_uniform(rng, max(5, 2 * self.width), 19) if varied else rng.uniform(8, 15)
        dip = log_uniform(rng, 0.1, 0.6) if varied else rng.uniform(0.2, 0.5)
        dip = max(dip, self.dip)
        profile, square = rng.choice(["soft", "rod", "flat", "hollow"]), rng.random() < 0.6
        tubes = [Tube(self.approach, width, dip, profile, square)]
        if rng.random() < 0.3:
            start = rng.integers(0, 5)
            band = self.approach[start : start + rng.integers(4, 12)]
            tubes.append(Tube(band, width, rng.uniform(0.1, 0.4), "flat", square=True))
        return tubes

    def _riders(self, rng: Generator, varied: bool) -> list[Tube]:
        """A balloon or its markers, and the shaft that carries them."""
        room = int(self._length - self.stroke) - 45
        if rng.random() > 0.3 or room < 70:
            return []
        length = rng.integers(30, min(room - 15, 100))
        start = rng.integers(10, room - length)
        span = self.route[start : start + length]
        tubes = []
        if rng.random() < 0.55:
            taper = np.clip(np.minimum(np.arange(length), np.arange(length)[::-1]) / 8, 0.3, 1)
            taper = taper if rng.random() < 0.6 else np.ones(length)
            width, dip = rng.uniform(8, 17), rng.uniform(0.15, 0.5)
            tubes.append(Tube(span, width * taper, dip * taper, rng.choice(["rod", "soft"])))
        if not tubes or rng.random() < 0.6:
            size, dip = rng.uniform(3, 5.5), rng.uniform(0.25, 0.6)
            tubes += [Tube(marker, size, dip) for marker in (span[:4], span[-4:])]
        if varied and rng.random() < 0.5:
            tubes.append(
                Tube(self.route[:start], rng.uniform(3, 5), self.dip * rng.uniform(0.2, 1))
            )
        return tubes


def _route(rng: Generator, field: Field, varied: bool) -> tuple[Array, float, float]:
    """A vessel, the length of wire that it takes, and the heading at the catheter's tip."""
    may_leave = rng.random() < (0.2 if varied else 0.1)
    looped = rng.random() < 0.12
    while True:
        length = int(rng.uniform(100 if varied else 200, 520))
        count = length + 120
        curvature = wander(rng, count, 35) * rng.uniform(0.003, 0.014)
        curvature += wander(rng, count, 10) * rng.uniform(0, 0.022 if varied else 0.012)
        for _ in range(rng.integers(3)):
            curvature += bend(count, rng.uniform(0, length), rng.uniform(7, 20), rng.normal(0, 0.8))
        if looped:
            turn = rng.choice([-1, 1]) * rng.uniform(4.8, 6.2)
            curvature += bend(count, rng.uniform(0.4, 0.8) * length, rng.uniform(20, 45), turn)
        if varied and rng.random() < 0.15:
            curvature += bend(count, rng.uniform(2, 15), rng.uniform(3, 9), rng.normal(0, 1.5))
        heading = rng.uniform(0, 2 * np.pi)
        route = walk(rng.uniform(50, SIDE - 50, 2), heading, curvature)
        margin = field.margin(*route[:length].T)
        near_edge = np.flatnonzero(margin < 40)
        if len(near_edge) == 0:
            return route, length, heading
        # A wire that leaves does so steeply and for good, so that one piece of it shows.
        leaving = np.diff(margin[near_edge[0] :])
        if may_leave and near_edge[0] > 150 and (leaving < -0.4).all():
            return route, length, heading
