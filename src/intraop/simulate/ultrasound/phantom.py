"""A generated liver with its veins, for cases that need no data."""

import numpy as np

from intraop.geometry import Array, Volume
from intraop.geometry.fields import blurred
from intraop.geometry.transforms import apply

_STEP_MM = 4.0


def generate_liver(rng: np.random.Generator) -> tuple[Volume, Volume]:
    """The masks of a liver and of its portal and hepatic veins, in LPS."""
    size = np.array([112.0, 78.0, 92.0]) * rng.uniform(0.88, 1.12, 3)
    grid = Volume.around(np.array([-size, size]), 2.0, 12.0)
    x, y, z = (grid.with_array(grid.array + 1).points() / size).T
    dome = 1 - np.sqrt(x**2 + (y + 0.25 * x) ** 2 + (z + 0.12 * x) ** 2)
    underside = 0.7 * (z + 0.42 - rng.uniform(0.5, 0.75) * x - rng.uniform(0.1, 0.35) * y)
    spine = np.hypot(x - 0.55, 0.8 * (y - 0.85)) - 0.62
    depth = -np.log(np.exp(-14 * np.array([dome, underside, spine])).sum(axis=0)) / 14
    bumps = blurred(grid.with_array(rng.normal(size=grid.array.shape)), 10.0).array
    depth = depth.reshape(grid.array.shape) + 0.012 * bumps / bumps[20:-20, 20:-20, 20:-20].std()
    smooth = grid.with_array(depth)
    fine = Volume.around(smooth.with_array(depth > 0).points(), 1.0, 6.0)
    liver = fine.with_array(smooth.resampled(fine, -1).array > 0)

    tissue = smooth.with_array(depth > 0.07).points()
    vessels = fine.with_array(np.zeros(fine.array.shape, bool))
    for root, trunks in (((0.12, 0.22, 0.6), 1), ((0.08, 0.05, -0.25), 2)):  # Hepatic, portal.
        ends = tissue[rng.integers(len(tissue), size=rng.integers(45, 110))]
        _draw(vessels, *_grow(np.array(root) * size, ends, trunks, rng))
    return liver, vessels


def paint_ct(liver: Volume, vessels: Volume, rng: np.random.Generator) -> Volume:
    """A picture of a portal-phase CT, for display and for tests. No figure rests on it."""
    units = -60 + 160 * liver.array + 110 * vessels.array + rng.normal(0, 25, liver.array.shape)
    return liver.with_array(blurred(liver.with_array(units), 0.8).array.astype(np.int16))


def _grow(
    root: Array, ends: Array, pull: float, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Join each end to the tree at an acute angle. Gives nodes, their parents and radii."""
    nodes, parents, travelled = [root], [0], [0.0]
    flow = [0.0]
    for end in ends:
        gaps = np.linalg.norm(np.array(nodes) - end, axis=1)
        node = int(np.argmin(gaps + 0.6 / pull**0.4 * np.array(travelled)))
        start, bow = nodes[node], rng.normal(0, 0.09 * gaps[node], 3)
        for share in np.linspace(0, 1, int(gaps[node] / _STEP_MM) + 2)[1:]:
            nodes.append(start + share * (end - start) + np.sin(np.pi * share) * bow)
            parents.append(node)
            travelled.append(travelled[node] + float(np.linalg.norm(nodes[-1] - nodes[node])))
            flow.append(0.0)
            node = len(nodes) - 1
    for node in range(len(nodes) - 1, 0, -1):  # Every length of vessel drains some tissue.
        flow[node] += 1
        flow[parents[node]] += flow[node]
    radii = 0.6 + (rng.uniform(6.5, 9.0) - 0.6) * (np.array(flow) / flow[0]) ** 0.38
    return np.array(nodes), np.array(parents), radii


def _draw(mask: Volume, nodes: Array, parents: Array, radii: Array) -> None:
    """Draw tubes into a mask of 1 mm voxels."""
    nodes = apply(mask.voxel_from_world, nodes)[:, ::-1]
    for node, parent, radius in zip(nodes[1:], nodes[parents[1:]], radii[1:], strict=True):
        low = np.maximum(np.minimum(node, parent) - radius, 0).astype(int)
        high = (np.maximum(node, parent) + radius + 2).astype(int)
        box = mask.array[tuple(map(slice, low, high))]
        offsets, axis = np.moveaxis(np.indices(box.shape), 0, -1) + low - parent, node - parent
        share = np.clip(offsets @ axis / max(axis @ axis, 1e-9), 0, 1)
        box |= np.linalg.norm(offsets - share[..., None] * axis, axis=-1) <= radius
