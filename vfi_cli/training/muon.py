"""The Muon optimiser, for convolutions. torch's own takes only two-dimensional weights."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

QUINTIC = (3.4445, -4.7750, 2.0315)  # Jordan et al. 2024: pushes singular values towards 1


def orthogonalise(matrix: Tensor) -> Tensor:
    """Nearly the closest matrix whose singular values are all 1, by Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = QUINTIC
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum for weights, Adam for the rest, both sized for one rate."""

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if weight.ndim > 1 and min(weight.shape[:2]) >= 8:
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    update = self._orthogonal_update(weight, weight.grad)
                else:
                    update = self._adam_update(weight, weight.grad)
                weight.sub_(update, alpha=group["lr"])

    def _orthogonal_update(self, weight: Tensor, gradient: Tensor) -> Tensor:
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        ahead = gradient.lerp(state["momentum"].lerp_(gradient, 0.05), 0.95).flatten(1)
        return (orthogonalise(ahead) * (0.2 * max(ahead.shape) ** 0.5)).reshape(weight.shape)

    def _adam_update(self, weight: Tensor, gradient: Tensor) -> Tensor:
        state = self.state[weight]
        if not state:
            state["step"] = torch.zeros(())
            state["mean"], state["square"] = torch.zeros_like(weight), torch.zeros_like(weight)
        step = float(state["step"].add_(1))
        mean = state["mean"].lerp_(gradient, 0.1) / (1 - 0.9**step)
        square = state["square"].lerp_(gradient.square(), 0.01) / (1 - 0.99**step)
        return mean / (square.sqrt() + 1e-10)
