"""The training loop, with checkpoints."""

import math
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from intraop.errors import InputError
from intraop.geometry import Array, Device

CHECKPOINT_STEPS = {"cpu": 100, "cuda": 1000}

DrawBatch = Callable[[np.random.Generator], Sequence[Array]]
T = TypeVar("T")


def fastest_type(device: str) -> torch.dtype:
    halved = device == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if halved else torch.float32


def check_device(device: Device) -> None:
    if device not in CHECKPOINT_STEPS:
        raise InputError(f"The device is 'cpu' or 'cuda', not {device!r}.")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "Training on 'cuda' needs an NVIDIA GPU and a build of PyTorch for it. "
            "Install those, or leave out `device`."
        )


def fit(
    network: nn.Module,
    draw_batch: DrawBatch,
    loss: Callable[..., Tensor],
    optimiser: torch.optim.Optimizer,
    steps: int,
    checkpoint: Path,
    seed: int = 0,
    *,
    device: Device = "cpu",
    arrange: Callable[[Sequence[Tensor]], Sequence[Tensor]] = tuple,
) -> Iterator[tuple[int, float]]:
    """Train ``network`` in place, yielding each step's number and loss.

    ``draw_batch`` gives arrays, which ``arrange`` turns, on the device, into the images and then
    any truth for ``loss(logits, *truth)``. The learning rate warms up to the optimiser's own and
    then falls to zero. If ``checkpoint`` exists, training resumes from it with the same draws.
    """
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    torch.backends.cudnn.benchmark = True
    rates, halved = [group["lr"] for group in optimiser.param_groups], fastest_type(device)
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, device, weights_only=True)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        done = saved["step"]

    def draw(step: int) -> list[Tensor]:
        return list(map(torch.from_numpy, draw_batch(np.random.default_rng([seed, step]))))

    remaining = range(done + 1, steps + 1)
    for step, drawn in zip(remaining, computed_ahead(draw, remaining, device), strict=True):
        share = min(step / math.ceil(0.02 * steps), 1.0, 2.0 * (1 - (step - 1) / steps))
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * share
        images, *truth = arrange([part.to(device, non_blocking=True) for part in drawn])
        with torch.autocast(device, torch.bfloat16, halved == torch.bfloat16):
            logits = network(images.contiguous(memory_format=torch.channels_last))
        value = loss(logits.float(), *truth)
        optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        if step % CHECKPOINT_STEPS[device] == 0 or step == steps:
            partial = checkpoint.with_name(checkpoint.name + ".part")
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            torch.save({**state, "step": step}, partial)
            partial.replace(checkpoint)
        yield step, value.item()
    network.cpu().eval()


def computed_ahead(compute: Callable[[int], T], numbers: range, device: Device) -> Iterator[T]:
    """The result for each number in turn, computed while the earlier ones are in use.

    A GPU leaves the cores free, so they all help where processes can be forked.
    """
    if device == "cuda" and numbers and "fork" in multiprocessing.get_all_start_methods():
        yield compute(numbers[0])  # Whatever this compiles or caches, the workers inherit.
        yield from DataLoader(
            _Results(compute),
            batch_size=None,
            sampler=numbers[1:],
            num_workers=max(cv2.getNumberOfCPUs() - 1, 1),
            collate_fn=lambda result: result,
            pin_memory=True,
            worker_init_fn=lambda _: cv2.setNumThreads(0),
            multiprocessing_context="fork",
            prefetch_factor=4,
        )
        return
    with ThreadPoolExecutor(1) as pool:
        coming: Future[T] | None = None
        for number in numbers:
            result = (coming or pool.submit(compute, number)).result()
            coming = pool.submit(compute, number + 1) if number + 1 in numbers else None
            yield result


class _Results(Dataset):
    def __init__(self, compute: Callable[[int], Any]) -> None:
        self._compute = compute

    def __getitem__(self, number: int) -> Any:
        return self._compute(number)
