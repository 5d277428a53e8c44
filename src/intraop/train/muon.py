"""Muon (Jordan et al. 2024): momentum whose update to each filter bank is made orthogonal."""

from typing import Any

import torch
from torch import Tensor, nn

from intraop.train.loop import fastest_type


class Muon(torch.optim.AdamW):
    """Muon for the 3×3 and larger convolutions of ``network``, and AdamW for the rest.

    With ``relative``, each bank's steps are scaled by the size of its filters. That suits a network
    whose batch normalisation has been folded into them, which leaves them of very different sizes.
    """

    def __init__(self, network: nn.Module, rate: float, relative: bool = False) -> None:
        self._relative = relative
        filters = [p for p in network.parameters() if p.ndim == 4 and p.shape[-1] > 1]
        others = [p for p in network.parameters() if p.ndim != 4 or p.shape[-1] == 1]
        groups = [{"params": filters, "lr": rate}, {"params": others, "lr": 0.4 * rate}]
        super().__init__(groups, weight_decay=0.0, betas=(0.9, 0.99))

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        rate = self.param_groups[0]["lr"]
        for weight in self.param_groups[0]["params"]:
            state = self.state[weight]
            state.setdefault("step", torch.zeros(()))  # AdamW looks for it on resuming.
            momentum = state.setdefault("momentum", torch.zeros_like(weight)).lerp_(
                weight.grad, 0.08
            )
            update = _orthogonal(weight.grad.lerp(momentum, 0.92).reshape(len(weight), -1))
            size = float(weight.norm()) / len(weight) ** 0.5 if self._relative else 1
            weight.mul_(1 - 0.03 * rate).sub_(update.view(weight.shape), alpha=rate * size)
            weight.grad = None
        super().step()


def _orthogonal(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that bring every singular value near one."""
    matrix = (matrix / (matrix.norm() + 1e-12)).to(fastest_type(matrix.device.type))
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix
