"""The moves that stocks share: principal components that stand clear of the noise.

The noise's largest eigenvalue is that of Marchenko and Pastur (1967), as Laloux et al. (1999) apply it to returns.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.methods.goals.scaling import lengths, reciprocal

_MOST = 32  # components looked for in a large panel; later ones are treated as noise
_EXACT_UP_TO = 128  # stocks; up to here a full eigendecomposition costs no more than iterating
_POWER_STEPS = 2  # of subspace iteration, as Halko, Martinsson and Tropp (2011) advise
_LEAST_OWN = 0.1  # of a stock's variance; a stock listed twice has none


class Components(NamedTuple):
    """A day's returns x have the scores `projection.T @ x`, and the part `loadings @ scores` is shared.

    Both matrices are (stocks, components). `strength` is 1 - edge / eigenvalue, between zero and one.
    """

    loadings: Tensor
    projection: Tensor
    strength: Tensor

    def remove(self, values: Tensor, share: Tensor | float = 1.0) -> Tensor:
        """`values` (stocks, days) less the given share of each component, in place."""
        return values.addmm_(self.loadings * share, self.projection.T @ values, alpha=-1)


def shared_components(values: Tensor, edge: float | str) -> Components:
    """Components of `values` (stocks, days; no NaN) with an eigenvalue above `edge`, where the mean one is one.

    The first pass takes the correlation. The second scales each stock by what the first found to be its own, which
    makes the noise equal across stocks, as the edge assumes.
    """
    size = total = lengths(values, 1)
    stocks = max(1, int(total.count_nonzero()))
    for _ in range(2):
        inverse = reciprocal(size)
        eigenvalues, vectors = _leading(values, inverse)
        bound = _noise_edge(eigenvalues.tolist(), stocks, values.shape[1]) if isinstance(edge, str) else edge
        eigenvalues, vectors = eigenvalues[eigenvalues > bound], vectors[:, eigenvalues > bound]
        components = Components(vectors * size, vectors * inverse, 1 - bound / eigenvalues)
        shared = components.loadings.square() @ (eigenvalues - bound)
        size = (total.square() - shared[:, None]).maximum(_LEAST_OWN * total.square()).sqrt()
        size *= ((total * reciprocal(size)).square().sum() / stocks).sqrt()
    return components


def _leading(values: Tensor, inverse: Tensor) -> tuple[Tensor, Tensor]:
    """The largest eigenvalues, first to last, and eigenvectors of the correlation; by subspace iteration if large."""
    if len(values) <= _EXACT_UP_TO:
        space = torch.eye(len(values), dtype=values.dtype, device=values.device)
    else:
        # Starting from the panel's own days makes the result independent of the stocks' order.
        mixes = torch.randn(values.shape[1], _MOST, generator=torch.Generator().manual_seed(0)).to(values)
        space = torch.linalg.qr(values @ mixes * inverse).Q
        for _ in range(_POWER_STEPS):
            space = torch.linalg.qr(values @ ((space * inverse).T @ values).T * inverse).Q
    scores = (space * inverse).T @ values
    eigenvalues, rotation = torch.linalg.eigh((scores @ scores.T).double())
    return eigenvalues.flip(0).to(values), space @ rotation.flip(1).to(values)


def _noise_edge(eigenvalues: list[float], stocks: int, days: int) -> float:
    """σ² (1 + √(stocks / days))², where σ² is the mean of the eigenvalues that do not exceed that bound."""
    width = (1 + math.sqrt(stocks / days)) ** 2
    left, edge = float(stocks), width
    for taken, eigenvalue in enumerate(eigenvalues[: stocks // 2], 1):
        if eigenvalue <= edge:
            break
        left -= eigenvalue
        edge = width * max(left / (stocks - taken), 0.01)
    return edge
