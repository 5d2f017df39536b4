"""One (A, beta) for each set of weights, out of the many that predict alike."""

from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.engine.model import leading_directions

NEGLIGIBLE = 1e-3  # of the leading column's weight; a column below it moves no cosine by more than 1e-6


class Factors(NamedTuple):
    """A (inputs, factors) and beta (factors, heads) in float64, and which columns of A the data determine."""

    a: Tensor
    beta: Tensor
    determined: Tensor


def canonical_form(weights: Tensor, factors: int) -> Factors:
    """Factorise `weights` (heads, inputs), of rank `factors` or less, so that A·beta equals it.

    Columns come in order of contribution (the length of their row of beta), and each one's largest entry is positive.
    Columns past the rank only complete the orthonormal set. A is orthonormal to float64 rounding.
    """
    weights = weights.detach().to("cpu", torch.float64)
    a = leading_directions(weights, factors)
    a = a * a.gather(0, a.abs().argmax(0, keepdim=True)).sign()
    beta = a.T @ weights.T
    contribution = torch.linalg.vector_norm(beta, dim=1)
    return Factors(a.contiguous(), beta, contribution > NEGLIGIBLE * contribution[0])
