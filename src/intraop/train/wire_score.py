"""Fits the wire's score to a network, from what the tracker proposes in simulated runs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.random import Generator
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from intraop.geometry import Array, Curve, Frame
from intraop.models import Network
from intraop.models.network import FORMAT
from intraop.simulate.xray import wire_case
from intraop.simulate.xray.shapes import log_uniform
from intraop.train.wire_examples import Angiogram, random_conditions
from intraop.wire.follower import Follower
from intraop.wire.identity import Kin
from intraop.wire.preprocess import View
from intraop.wire.scoring.score import OUTCOMES, Score
from intraop.wire.search import search_for
from intraop.wire.state import Candidate

EPISODES = 1200
"""What the shipped score had."""

_NEAR_PX, _START_PX, _TIP_PX, _EDGE_PX = 3.0, 12.0, 12.0, 30.0
_RUN_FRAMES, _RUN_SHARE = 7, 0.45
_UNITS, _EPOCHS = 24, 200
_PENALTY, _PENALTY_FROM_PRIOR = 10.0, 30.0


@dataclass(frozen=True)
class Truth:
    """A wire in view, and whether its curve begins and ends at the edge of the field."""

    curve: Curve
    leaves: tuple[bool, bool]


@dataclass(frozen=True)
class Episode:
    """A still or a short run. For each frame, the truth of our wire and of a second, if in view."""

    frames: list[Frame]
    ours: list[Truth | None]
    second: list[Truth | None]
    clicks: Array | None
    given: bool


@dataclass(frozen=True)
class Samples:
    """For each candidate: its features, its `OUTCOMES`, and whether it was the one reported."""

    features: Array
    outcomes: Array
    reported: Array


def episode(
    rng: Generator, backgrounds: Sequence[Sequence[Frame]], angiograms: Sequence[Angiogram] = ()
) -> Episode:
    """Any kind of scene. A run may go backwards, and its wire may vanish."""
    count = _RUN_FRAMES if rng.random() < _RUN_SHARE else 1
    ratio = log_uniform(rng, 1, 8) if count > 1 else log_uniform(rng, 1.5, 16)
    conditions = replace(
        random_conditions(rng, varied=0.5 if count > 1 else 0.8),
        dip_over_noise=(ratio, ratio),
        wire=rng.random() < (0.95 if count > 1 else 0.85),
        second_wire=rng.random() < (0.3 if count > 1 else 0.1),
    )
    behind, vessel, choice = None, None, rng.random()
    if angiograms and choice < 0.1:
        image, vessels = angiograms[int(rng.integers(len(angiograms)))]
        behind, vessel = [image], vessels[0] if vessels and conditions.varied else None
    elif backgrounds and choice < 0.75:
        run = backgrounds[int(rng.integers(len(backgrounds)))]
        first, turns = int(rng.integers(len(run))), int(rng.integers(4))
        # Wires are mostly steered without contrast, which a run's first frames do not have.
        frames = run[first : first + count] if choice < 0.35 else run[:3]
        images = [View(frame).image for frame in frames]
        level, power = max(images[0].mean(), 1), log_uniform(rng, 0.8, 2)
        behind = [120 * (np.rot90(image, turns).clip(0) / level) ** power for image in images]
    seed, first = int(rng.integers(2**31)), int(rng.integers(12))
    indices = list(range(first, first + count))[:: rng.choice([1, -1], p=[0.7, 0.3])]
    cases = [wire_case(seed, first + count, conditions, background=behind, vessel=vessel)] * count
    if count > 1 and rng.random() < 0.15:
        gone = replace(conditions, wire=False)
        empty = wire_case(seed, first + count, gone, background=behind, vessel=vessel)
        start, stop = int(rng.integers(1, 4)), int(rng.integers(4, count + 1))
        cases[start:stop] = [empty] * (stop - start)
    shown = list(zip(cases, indices, strict=True))
    ours = [_truth(case.truth[n], case.tips_in_view[n]) for case, n in shown]
    second = [_truth(case.second_truth[n], case.second_tips_in_view[n]) for case, n in shown]
    ends = ours[0].curve.points[[0, -1]] if ours[0] else rng.uniform(60, 450, (2, 2))
    clicks = rng.normal(ends, rng.choice([2, 4, 10], p=[0.4, 0.45, 0.15])).clip(0, 511)
    frames, given = (
        [case[n] for case, n in shown],
        bool(count > 1 and ours[0] and rng.random() < 0.8),
    )
    return Episode(frames, ours, second, clicks if count == 1 else None, given)


def _truth(curve: Curve | None, tips_in_view: tuple[bool, ...]) -> Truth | None:
    start, tip = tips_in_view
    return Truth(curve, (not start, not tip)) if curve and curve.length > 20 else None


def outcomes(candidate: Candidate, truth: Truth | None) -> tuple[bool, bool, bool, bool]:
    """Whether each of the things that a `Candidate` gives the probability of is so."""
    if truth is None:
        return False, False, False, False
    ours, theirs = (each.resampled(1).points for each in (candidate.curve, truth.curve))
    apart, nearest = KDTree(theirs).query(ours)
    on_wire, covered = (
        np.mean(apart <= _NEAR_PX),
        np.mean(KDTree(ours).query(theirs)[0] <= _NEAR_PX),
    )
    forward = np.sign(np.diff(nearest)).sum() >= 0
    either_way = all(truth.leaves) and all(candidate.leaves)
    gaps = np.hypot(*(ours[[0, -1]] - theirs[[0, -1] if forward else [-1, 0]]).T)
    start, tip = (
        gap < (_EDGE_PX if claimed and leaves else limit)
        for gap, limit, claimed, leaves in zip(
            gaps, (_START_PX, _TIP_PX), candidate.leaves, truth.leaves, strict=True
        )
    )
    return (
        bool(on_wire > 0.6),
        bool(min(on_wire, covered) >= 0.9 and (forward or either_way)),
        start,
        tip,
    )


def samples(network: Network, score: Score, episodes: Iterable[Episode]) -> Iterator[Samples]:
    """Track each episode with an earlier ``score``, and judge all that was proposed on the way.

    A still is searched unaided, and again from clicks.
    """
    search = search_for("default")
    for each in episodes:
        rows = []
        for clicks in [None] + [each.clicks] * (each.clicks is not None):
            given = each.ours[0].curve if each.given and each.ours[0] else None
            follower = Follower(network, score, search, given, clicks)
            wires = [each.ours, each.second]  # The first of them is the one that is followed.
            for index, frame in enumerate(each.frames):
                searching = follower.track.trusted is None
                verdict = follower.update(View(frame))
                for proposal in follower.proposals:
                    candidate = proposal.candidate
                    named = candidate.kin is Kin.OURS or clicks is not None
                    results = [outcomes(candidate, wire[index]) for wire in wires[: 2 - named]]
                    reported = candidate.curve is follower.track.latest
                    rows.append((proposal.measured.features, max(results), reported))
                    if searching and reported and verdict.ok and results[0] < results[-1]:
                        wires = wires[::-1]
        if rows:
            yield Samples(*map(np.array, zip(*rows, strict=True)))


def fitted(found: Iterable[Samples], prior: Score | None = None) -> Score:
    """The score of greatest likelihood, with weights that are kept small, or near a ``prior``.

    A reported candidate counts for more than the rest, since its probability is the one shown.
    """
    parts = zip(*((each.features, each.outcomes, each.reported) for each in found), strict=True)
    features, truth, reported = (torch.tensor(np.concatenate(part)).float() for part in parts)
    weights = (0.35 + 0.65 * reported[:, None]).repeat(1, len(OUTCOMES))
    weights[:, 2:] *= truth[:, 1:2]  # The ends are judged only where the whole is right.
    inputs, count = functional.pad(features, (0, 1), value=1.0), features.shape[1]
    # Weights are fitted for standardised features, and this matrix turns them into plain ones.
    spread = features.std(dim=0, correction=0).clamp(min=0.2)
    plain = torch.diag(functional.pad(1 / spread, (0, 1 + _UNITS), value=1.0))
    plain[count, :count] = -features.mean(dim=0) / spread
    shapes = (count + 1, _UNITS), (count + 1 + _UNITS, len(OUTCOMES))
    bases = [torch.zeros(shape) for shape in shapes]
    if prior:
        bases = [torch.tensor(layer).float() for layer in (prior.hidden, prior.output)]
    torch.manual_seed(0)
    changes = [(torch.randn(shape) * (0 if prior else 0.1)).requires_grad_() for shape in shapes]
    optimiser = torch.optim.LBFGS(
        changes, max_iter=_EPOCHS, history_size=20, line_search_fn="strong_wolfe"
    )

    def layers() -> list[Tensor]:
        return [
            base + plain[: len(base), : len(base)] @ change
            for base, change in zip(bases, changes, strict=True)
        ]

    def loss() -> Tensor:
        optimiser.zero_grad()
        hidden, output = layers()
        logits = inputs @ output[: count + 1] + torch.tanh(inputs @ hidden) @ output[count + 1 :]
        value = functional.binary_cross_entropy_with_logits(logits, truth, weights, reduction="sum")
        for change in changes:
            value += (_PENALTY_FROM_PRIOR if prior else _PENALTY) * change.square().sum()
        value = value / len(inputs)
        value.backward()
        return value

    optimiser.step(loss)
    return Score(*(layer.detach().double().numpy() for layer in layers()))


def fit_score(
    model: Path,
    backgrounds: Sequence[Sequence[Frame]],
    angiograms: Sequence[Angiogram],
    count: int,
    prior: Score | None = None,
    seed: int = 0,
) -> Score:
    """The score for a model, from ``count`` episodes that are tracked with the shipped score."""
    network = Network("wire", model)
    earlier = prior or Score.of(
        Network("wire") if network.metadata["format"] != FORMAT else network
    )
    episodes = (
        episode(np.random.default_rng([seed, n]), backgrounds, angiograms) for n in range(count)
    )
    return fitted(samples(network, earlier, episodes), prior)


def store(score: Score, model: Path) -> None:
    """Put the score in the model's file."""
    contents = onnx.load_from_string(model.read_bytes())
    metadata = {entry.key: entry.value for entry in contents.metadata_props}
    onnx.helper.set_model_props(contents, metadata | {"score": score.to_json()})
    model.write_bytes(contents.SerializeToString())
