"""The gradients that RiemannianAdam is given."""

from typing import NamedTuple

import torch
from torch import Tensor

_DAMPING = 1e-3  # a column that carries less than this share of the betas' energy is not sped up further


class Descent(NamedTuple):
    """Gradients for A and beta, the change (batch, heads, inputs) that they make in A·beta, and its size (batch,)."""

    a: Tensor
    beta: Tensor
    change: Tensor
    norm: Tensor


def descent(a: Tensor, beta: Tensor, slope: Tensor) -> Descent:
    """Split the loss's `slope` (batch, heads, inputs) into a move of A's span, and a move of the unit betas within it.

    A's part is divided by beta·betaᵀ, which measures a step by what it does to A·beta. Without that, the weak columns
    that tell similar heads apart would take hundreds of steps.
    """
    factors, heads = beta.shape[-2:]
    inside = slope @ a
    outside = torch.baddbmm(slope, inside, a.mT, alpha=-1)
    if heads == 1:
        return Descent((beta * outside).mT, inside.mT, slope, torch.linalg.vector_norm(slope, dim=(1, 2)))
    usage = torch.baddbmm(torch.eye(factors, dtype=a.dtype, device=a.device), beta, beta.mT, beta=_DAMPING * heads)
    for_a = (torch.linalg.solve_ex(usage, beta).result @ outside).mT
    change = torch.baddbmm(inside @ a.mT, beta.mT, for_a.mT)
    return Descent(for_a, inside.mT, change, (heads * (slope * change).sum((1, 2))).abs().sqrt())
