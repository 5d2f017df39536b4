"""One (A, beta) for each set of weights, out of the many that predict alike."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

NEGLIGIBLE = 1e-3  # of the leading column's weight; a column below it moves no cosine by more than 1e-6


class CanonicalForm(NamedTuple):
    """A (inputs, factors) and beta (factors, outputs) in float64, and which columns of A the data determine."""

    a: Tensor
    beta: Tensor
    determined: Tensor


def canonical_form(weights: Tensor, factors: int) -> CanonicalForm:
    """Factorise `weights` (outputs, inputs), of rank `factors` or less, so that A·beta equals it.

    Columns come in order of contribution (the length of their row of beta), and each one's largest entry is positive.
    Columns past the rank only complete the orthonormal set. A is orthonormal to float64 rounding.
    """
    weights = weights.detach().to("cpu", torch.float64)
    a = leading_directions(weights, factors)
    largest_entries = a.gather(0, a.abs().argmax(0, keepdim=True))
    a = a * largest_entries.sign()
    beta = a.T @ weights.T
    contribution = torch.linalg.vector_norm(beta, dim=1)
    return CanonicalForm(a.contiguous(), beta, contribution > NEGLIGIBLE * contribution[0])


def leading_directions(weights: Tensor, factors: int) -> Tensor:
    """Orthonormal (..., inputs, factors): the leading singular directions of (..., outputs, inputs), then fillers."""
    columns = weights.mT
    if weights.shape[-2] > 1:
        columns = torch.linalg.svd(columns, full_matrices=False).U[..., :factors]
    # Householder's QR completes zero columns to an orthonormal set, with no random draw.
    return torch.linalg.qr(pad(columns, (0, factors - columns.shape[-1]))).Q
