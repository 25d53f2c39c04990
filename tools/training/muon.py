"""The Muon optimizer (Jordan et al., 2024), which orthogonalizes each weight matrix's update.

`torch.optim.Muon` takes no convolution filters, and always computes in bfloat16. On a CPU that emulates bfloat16, its
step takes longer than the forward and backward passes together.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from tools.training.trainer import enable_mixed_precision

_MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS = 4


class Muon(torch.optim.Optimizer):
    """Treats each parameter as a matrix with one row per output channel."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": learning_rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                gradient, state = parameter.grad.flatten(1), self.state[parameter]
                if not state:
                    state["momentum"] = torch.zeros_like(gradient)
                momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
                update = _orthogonalize(gradient.lerp(momentum, _MOMENTUM))  # Nesterov momentum.
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                # The factor gives the update the RMS of AdamW's, so that both can share a learning rate.
                parameter.add_(update.reshape_as(parameter), alpha=-group["lr"] * 0.2 * max(update.shape) ** 0.5)


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Move the singular values of `matrix` toward 1, by a quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    with enable_mixed_precision(matrix.device):
        for _ in range(_NEWTON_SCHULZ_STEPS):
            gram = matrix @ matrix.T
            matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
