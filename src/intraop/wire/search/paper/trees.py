"""Probabilistic boosting trees (Tu, ICCV 2005) on Haar features: the paper's Eq. 7."""

from dataclasses import dataclass, fields
from pathlib import Path
from zipfile import BadZipFile

import cv2
import numpy as np
from numba import njit

from intraop.errors import InputError
from intraop.geometry import Array

HALF_WINDOW = np.array([14, 10])
"""A detector sees this far along and across the wire from the pixel that it judges."""
WINDOW = 2 * HALF_WINDOW + 1
UNSURE = 0.1
"""Tu's ε: a sample whose probability is this near one half goes down both branches."""

_FORMAT = 1


@dataclass(frozen=True, eq=False)
class Tree:
    """A full binary tree of AdaBoost classifiers. Node ``n`` has children ``2n+1`` and ``2n+2``.

    Attributes
    ----------
    boxes
        ``[node, stump, 2, (left, top, right, bottom)]`` in the window. A feature is the mean of
        the first box less the mean of the second.
    thresholds, votes
        ``[node, stump]``: a stump adds its vote if its feature is above its threshold, and
        otherwise subtracts it. A node with no votes is a leaf.
    shares
        The share of positives among the training samples that reached each node or leaf.
    """

    boxes: Array
    thresholds: Array
    votes: Array
    shares: Array

    def scan(self, patch: Array, stride: tuple[int, int]) -> Array:
        """The probability at every ``stride`` pixels at which the window fits in the patch."""
        integral = cv2.integral(patch, sdepth=cv2.CV_32F)
        left, top, right, bottom = np.moveaxis(self.boxes, -1, 0)
        top, bottom = top * integral.shape[1], bottom * integral.shape[1]
        corners = np.stack([top + left, top + right, bottom + left, bottom + right], axis=-1)
        scales = np.array([1, -1]) / np.prod(self.boxes[..., 2:] - self.boxes[..., :2], axis=-1)
        x, y = (np.arange(0, patch.shape[1 - i] - WINDOW[i] + 1, stride[i]) for i in (0, 1))
        origins = y[:, None] * integral.shape[1] + x
        return _posteriors(
            integral.ravel(),
            origins.ravel().astype(np.uint32),
            corners.astype(np.uint32),
            scales.astype(np.float32),
            self.thresholds,
            self.votes,
            self.shares,
        ).reshape(origins.shape)

    def is_sound(self) -> bool:
        """Whether the kernel, which checks no bounds, can run this tree."""
        start, end = self.boxes[..., :2], self.boxes[..., 2:]
        return bool(
            self.boxes.shape == (*self.votes.shape, 2, 4)
            and self.thresholds.shape == self.votes.shape
            and self.shares.shape == (2 * len(self.votes) + 1,)
            and ((start >= 0) & (start < end) & (end <= WINDOW)).all()
        )


@dataclass(frozen=True, eq=False)
class Detectors:
    """One tree for each part of the wire. Each expects the wire along the x axis of its patch,
    and a tip's detector expects the rest of the wire on its left."""

    catheter_tip: Tree
    body: Tree
    wire_tip: Tree

    def save(self, path: Path) -> None:
        arrays = {
            f"{part}.{name}": array
            for part, tree in vars(self).items()
            for name, array in vars(tree).items()
        }
        with path.open("wb") as stream:
            np.savez_compressed(stream, format=_FORMAT, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Detectors":
        try:
            with np.load(path) as saved:
                version = saved["format"]
                trees = [
                    Tree(*(saved[f"{part.name}.{array.name}"] for array in fields(Tree)))
                    for part in fields(cls)
                ]
        except (OSError, EOFError, ValueError, KeyError, TypeError, BadZipFile) as error:
            raise InputError(f"{path} cannot be loaded as boosting trees: {error}") from error
        if version != _FORMAT or not all(tree.is_sound() for tree in trees):
            raise InputError(f"{path} is damaged, or holds trees from a later version of intraop.")
        return cls(*trees)


@njit(cache=True, fastmath=True)
def _posteriors(
    integral: Array,
    origins: Array,
    corners: Array,
    scales: Array,
    thresholds: Array,
    votes: Array,
    shares: Array,
) -> Array:
    result = np.zeros(len(origins))
    nodes, weights = np.empty(len(shares), np.int64), np.empty(len(shares))
    for i, origin in enumerate(origins):
        nodes[0], weights[0], waiting = 0, 1.0, 1
        while waiting:
            waiting -= 1
            node, weight = nodes[waiting], weights[waiting]
            if node >= len(votes) or votes[node, 0] == 0:
                result[i] += weight * shares[node]
                continue
            total = 0.0
            for stump in range(votes.shape[1]):
                feature = np.float32(0)
                for box in range(2):
                    at = corners[node, stump, box]
                    inside = integral[origin + at[0]] - integral[origin + at[1]]
                    inside += integral[origin + at[3]] - integral[origin + at[2]]
                    feature += inside * scales[node, stump, box]
                total += votes[node, stump] * (2 * (feature > thresholds[node, stump]) - 1)
            q = 1 / (1 + np.exp(-2 * total))
            for child, share in (2 * node + 1, 1 - q), (2 * node + 2, q):
                if share >= 0.5 - UNSURE:
                    nodes[waiting], weights[waiting] = child, weight * share
                    waiting += 1
                else:
                    result[i] += weight * share * shares[child]
    return result
