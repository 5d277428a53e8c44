"""Everything in the beam during one run, as a function of time."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from intraop.geometry import Array, Curve
from intraop.simulate.xray import clutter
from intraop.simulate.xray.detector import Field
from intraop.simulate.xray.devices import Devices
from intraop.simulate.xray.motion import Motion
from intraop.simulate.xray.shapes import SIDE, walk, wander
from intraop.simulate.xray.tubes import Tube


@dataclass(frozen=True)
class Conditions:
    """What kind of run to simulate. Everything else is drawn from the seed.

    Attributes
    ----------
    dip_over_noise
        The range from which the depth of the wire's body, in deviations of the noise, is drawn.
    contrast
        An injection fills the wire's own vessel and its branches.
    clutter
        A lead or sternal wires cross the wire.
    advancing
        The wire is pushed and pulled.
    wire
        Without it, the same run shows only the catheter.
    varied
        Wires, catheters and X-ray systems far beyond the coronary ranges, as for training.
    motion
        The size of heartbeat and breathing: 1 in the heart, and near 0 in the head or a limb.
    clutter_motion
        The share of that motion which the clutter takes: 0 on the skin, and 1 in the heart.
    """

    fps: float = 15.0
    dip_over_noise: tuple[float, float] = (2.0, 6.0)
    contrast: bool = False
    clutter: bool = True
    advancing: bool = True
    wire: bool = True
    varied: bool = False
    motion: float = 1.0
    clutter_motion: float = 0.0


class Scene:
    def __init__(self, rng: Generator, conditions: Conditions) -> None:
        self.conditions = conditions
        varied = conditions.varied
        self.field = Field(rng, 0.25 if varied else 0.1)
        self.devices = Devices(rng, self.field, varied)
        self.motion = Motion(rng, conditions.motion)
        self._lag = rng.uniform(0.1, 0.35) * (varied and rng.random() < 0.2)
        route = self.devices.route
        self._metal: list[Tube] = []
        if conditions.clutter:
            kinds = [clutter.lead, clutter.sternal_wires] + [clutter.lead, clutter.clips] * varied
            for kind in rng.choice(len(kinds), rng.integers(1, 3), replace=False):
                self._metal += kinds[kind](rng, route[rng.integers(20, len(route) - 120)])
        self._vessels: list[Tube] = []
        if conditions.contrast:
            width = rng.uniform(8, 18)
            # A wire hugs the vessel's wall more than its centre.
            aside = np.column_stack([wander(rng, len(route), 30) for _ in "xy"]) * width / 7
            self._vessels = clutter.vessel_tree(rng, route + aside, width, rng.uniform(0.15, 0.5))
        if varied and rng.random() < 0.25:
            trunk = walk(rng.uniform(0, SIDE, 2), rng.uniform(0, 7), 0.025 * wander(rng, 400, 10))
            self._vessels += clutter.vessel_tree(
                rng, trunk, rng.uniform(4, 14), rng.uniform(0.1, 0.5)
            )
        self._injection_s = rng.uniform(0.2, 0.7)

    def wire(self, time_s: float) -> Tube:
        """The wire beyond the catheter, whether in the field or not."""
        withdrawn = self.devices.stroke * self.motion.pulled_back(time_s)
        wire = self.devices.wire(withdrawn * self.conditions.advancing, time_s)
        return wire.moved(self.motion.move(wire.points, time_s))

    def metal(self, time_s: float) -> list[Tube]:
        """The leads, sternal wires and clips."""
        share = self.conditions.clutter_motion
        if not share:
            return self._metal
        return [
            tube.moved(tube.points + share * (self.motion.move(tube.points, time_s) - tube.points))
            for tube in self._metal
        ]

    def truth(self, time_s: float) -> Curve | None:
        """The longest piece of the wire that is in the field."""
        points = self.wire(time_s).points
        inside = np.r_[False, self.field.margin(*points.T) >= 0, False]
        pieces = np.flatnonzero(np.diff(inside)).reshape(-1, 2)
        if not self.conditions.wire or len(pieces) == 0:
            return None
        start, stop = pieces[np.diff(pieces).argmax()]
        return Curve(points[start:stop]) if stop - start > 1 else None

    def transmission(self, time_s: float) -> Array:
        """The share of the beam that passes the devices and the contrast."""
        attenuation = np.zeros((SIDE, SIDE), np.float32)

        def draw_moving(tubes: list[Tube], share: float = 1.0) -> None:
            for tube in tubes:
                tube.moved(self.motion.move(tube.points, time_s)).draw(attenuation, share)

        draw_moving(self.devices.catheter)
        if self.conditions.wire:
            draw_moving(self.devices.riders + [self.devices.shaft()] * self.devices.has_catheter)
            self.wire(time_s).draw(attenuation, 1 - self._lag)
            if self._lag:
                self.wire(time_s - 1 / self.conditions.fps).draw(attenuation, self._lag)
        # An injection every eight seconds: it fills quickly, stays, and washes out.
        since = (time_s - self._injection_s) % 8
        filling = float(np.interp(since, [0, 0.4, 1.6, 3], [0, 1, 1, 0]))
        if filling:
            draw_moving(self._vessels, filling)
        for tube in self.metal(time_s):
            tube.draw(attenuation)
        return np.exp(-attenuation)
