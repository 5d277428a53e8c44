"""The training loop, with checkpoints."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from intraop.geometry import Array

CHECKPOINT_STEPS = 100
FASTEST_TYPE = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32

DrawBatch = Callable[[np.random.Generator], Sequence[Array]]


def fit(
    network: nn.Module,
    draw_batch: DrawBatch,
    loss: Callable[..., Tensor],
    optimiser: torch.optim.Optimizer,
    steps: int,
    checkpoint: Path,
    seed: int = 0,
) -> Iterator[tuple[int, float]]:
    """Train ``network`` in place, yielding each step's number and loss.

    ``draw_batch`` gives the images and then any truth arrays, which go to
    ``loss(logits, *truth)``. The learning rate warms up to the optimiser's own and then falls
    to zero. If ``checkpoint`` exists, training resumes from it with the same batches.
    """
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    rates = [group["lr"] for group in optimiser.param_groups]
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        done = saved["step"]
    for step, batch in _drawn_ahead(draw_batch, range(done + 1, steps + 1), seed):
        share = min(step / math.ceil(0.02 * steps), 1.0, 2.0 * (1 - (step - 1) / steps))
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * share
        images, *truth = map(torch.from_numpy, batch)
        with torch.autocast("cpu", torch.bfloat16, torch.bfloat16 == FASTEST_TYPE):
            logits = network(images.contiguous(memory_format=torch.channels_last))
        value = loss(logits.float(), *truth)
        optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        if step % CHECKPOINT_STEPS == 0 or step == steps:
            partial = checkpoint.with_name(checkpoint.name + ".part")
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            torch.save({**state, "step": step}, partial)
            partial.replace(checkpoint)
        yield step, value.item()
    network.eval()


def _drawn_ahead(
    draw_batch: DrawBatch, steps: range, seed: int
) -> Iterator[tuple[int, Sequence[Array]]]:
    """Each step's batch, drawn on another thread during the step before."""
    with ThreadPoolExecutor(1) as pool:

        def draw(step: int) -> Future[Sequence[Array]]:
            return pool.submit(draw_batch, np.random.default_rng([seed, step]))

        coming = None
        for step in steps:
            batch = (coming or draw(step)).result()
            coming = draw(step + 1) if step + 1 in steps else None
            yield step, batch
