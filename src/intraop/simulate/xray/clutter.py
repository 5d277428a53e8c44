"""Things that look like a guidewire and are not: leads, sternal wires, clips and vessels."""

import numpy as np
from numpy.random import Generator

from intraop.geometry import Array
from intraop.simulate.xray.shapes import log_uniform, unit, walk, walk_through, wander
from intraop.simulate.xray.tubes import Tube


def lead(rng: Generator, through: Array) -> list[Tube]:
    """An ECG or pacing lead, or another catheter, which may end in electrodes."""
    curvature = wander(rng, 1200, 60) * rng.uniform(0.001, 0.007)
    points = walk_through(through, rng.uniform(0, 2 * np.pi), curvature)
    width, dip = log_uniform(rng, 2.8, 9), rng.uniform(0.12, 0.55)
    profile = rng.choice(["soft", "rod", "hollow" if width > 6 else "rod"])
    if rng.random() < 0.7:
        return [Tube(points, width, dip, profile)]
    points = points[: 600 + rng.integers(40, 200)]
    rings = [points[-end - 7 : -end] for end in range(1, rng.integers(2, 60), 18)]
    return [Tube(points, width, dip, profile)] + [
        Tube(ring, width * 1.5, 0.5, "rod", square=True) for ring in rings
    ]


def sternal_wires(rng: Generator, through: Array) -> list[Tube]:
    """A row of twisted steel loops."""
    heading = np.pi / 2 + rng.normal(0, 0.25)
    width, dip, gap = rng.uniform(2.2, 5), rng.uniform(0.2, 0.6), rng.uniform(55, 100)
    tubes = []
    for place in range(-rng.integers(1, 4), rng.integers(1, 4)):
        angle = np.linspace(0, 2 * np.pi * rng.choice([0.7, 1, 1, 1]), 140) + rng.uniform(0, 7)
        across, along = rng.uniform(14, 42), rng.uniform(5, 24)
        lobes = rng.choice([1, 1, 1, 2])
        loop = np.outer(across * np.cos(angle), unit(heading + np.pi / 2 + rng.normal(0, 0.3)))
        loop += np.outer(along * np.sin(lobes * angle), unit(heading))
        loop += np.column_stack([wander(rng, 140, 10), wander(rng, 140, 10)]) * rng.uniform(0, 2)
        loop += through + place * gap * unit(heading) + rng.normal(0, 6, 2)
        tubes.append(Tube(loop, width, dip))
        if rng.random() < 0.6:
            twist = walk(loop[0], rng.uniform(0, 7), wander(rng, int(rng.integers(8, 28)), 3) * 0.1)
            tubes.append(Tube(twist, width * (1.5 + 0.4 * np.sin(np.arange(len(twist)))), dip))
    return tubes


def clips(rng: Generator, near: Array) -> list[Tube]:
    """Surgical clips: short, dark and straight."""
    return [
        Tube(
            walk(near + rng.normal(0, 60, 2), rng.uniform(0, 7), np.zeros(rng.integers(4, 22))),
            rng.uniform(2, 4.5),
            rng.uniform(0.2, 0.6),
        )
        for _ in range(rng.integers(1, 7))
    ]


def vessel_tree(
    rng: Generator, trunk: Array, width: float, dip: float, levels: int = 2
) -> list[Tube]:
    """A vessel full of contrast along ``trunk``, with branches that taper, wind and fade."""
    count = len(trunk)
    taper = np.linspace(1, rng.uniform(0.3, 0.6), count) * np.exp(0.1 * wander(rng, count, 7))
    fade = np.minimum(np.linspace(count / 40, 0, count), 1)
    dips = np.minimum(dip * taper * fade * np.exp(0.12 * wander(rng, count, 9)), 0.8)
    tubes = [Tube(trunk, np.maximum(width * taper, 1.6), dips, "rod" if width > 5 else "soft")]
    for fork in rng.integers(1, count, rng.integers(1, 3 + levels) if levels else 0):
        dx, dy = trunk[fork] - trunk[fork - 1]
        heading = np.arctan2(dy, dx) + rng.choice([-1, 1]) * rng.uniform(0.4, 1.3)
        steps = int(rng.integers(30, 110 * levels))
        curvature = wander(rng, steps, 5) * rng.uniform(0.015, 0.07) + wander(rng, steps, 25) * 0.01
        share = taper[fork] * rng.uniform(0.4, 0.8)
        branch = walk(trunk[fork], heading, curvature)
        tubes += vessel_tree(rng, branch, width * share, dip * share**0.7, levels - 1)
    return tubes
