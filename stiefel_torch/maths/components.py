"""The moves that stocks share: principal components that stand clear of the noise.

The noise's largest eigenvalue is that of Marchenko and Pastur (1967), as Laloux et al. (1999) apply it to returns.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.maths.cross_section import length, reciprocal

_MOST = 32  # components looked for in a large panel; later ones are treated as noise
_EXACT_UP_TO = 128  # stocks; up to here a full eigendecomposition costs no more than iterating
_POWER_STEPS = 2  # of subspace iteration, as Halko, Martinsson and Tropp (2011) advise
_LEAST_SPECIFIC = 0.1  # the share of a stock's variance that counts as its own, even if it is listed twice


def noise_edge(dates: int, stocks: int) -> float:
    """The largest eigenvalue that pure noise gives, where the mean eigenvalue is one."""
    return (1 + math.sqrt(stocks / dates)) ** 2


def principal_components(values: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues of valuesᵀ·values, largest first, and its eigenvectors (stocks, components).

    Where stocks outnumber dates, the smaller matrix of dates by dates gives the same.
    """
    is_wide = values.shape[1] > len(values)
    eigenvalues, vectors = torch.linalg.eigh((values @ values.T if is_wide else values.T @ values).double())
    eigenvalues, vectors = eigenvalues.flip(0).clamp_min(0).to(values), vectors.flip(1).to(values)
    return eigenvalues, values.T @ vectors * reciprocal(eigenvalues.sqrt()) if is_wide else vectors


class Components(NamedTuple):
    """A date's returns x have the factor returns `x @ projection`, and the shared part `x @ projection @ loadings.T`.

    Attributes:
        loadings: (stocks, components).
        projection: (stocks, components).
        strength: 1 - edge / eigenvalue for each component, between zero and one.
    """

    loadings: Tensor
    projection: Tensor
    strength: Tensor

    def remove(self, values: Tensor, share: Tensor | float = 1.0) -> Tensor:
        """`values` (dates, stocks) less the given share of each component, in place."""
        return values.addmm_(values @ self.projection, (self.loadings * share).T, alpha=-1)


def shared_components(values: Tensor, edge: float | str) -> Components:
    """The components of `values` (dates, stocks; no NaN) with an eigenvalue above `edge`, or "auto" for the noise's.

    The first pass takes the correlation matrix. The second scales each stock by its specific risk from the first,
    which makes the noise equal across stocks, as the edge assumes.
    """
    total = length(values.T)  # (stocks, 1)
    stocks = max(1, int(total.count_nonzero()))
    scale = total
    for _ in range(2):
        eigenvalues, vectors = _leading_components(values, reciprocal(scale))
        bound = _fitted_edge(eigenvalues.tolist(), len(values), stocks) if isinstance(edge, str) else edge
        is_shared = eigenvalues > bound
        eigenvalues, vectors = eigenvalues[is_shared], vectors[:, is_shared]
        components = Components(vectors * scale, vectors * reciprocal(scale), 1 - bound / eigenvalues)

        shared_variance = components.loadings.square() @ (eigenvalues - bound)
        scale = (total.square() - shared_variance[:, None]).maximum(_LEAST_SPECIFIC * total.square()).sqrt()
        scale *= ((total * reciprocal(scale)).square().sum() / stocks).sqrt()  # so the mean eigenvalue stays one
    return components


def _leading_components(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The principal components of `values` with each stock times its weight. A large panel gives only the first few."""
    if values.shape[1] <= _EXACT_UP_TO:
        return principal_components(values * weights.T)
    # Starting from mixes of the panel's own dates makes the result independent of the stocks' order.
    mixes = torch.randn(len(values), _MOST, generator=torch.Generator().manual_seed(0)).to(values)
    for _ in range(1 + _POWER_STEPS):
        space = torch.linalg.qr(values.T @ mixes * weights).Q
        mixes = values @ (space * weights)
    eigenvalues, rotation = principal_components(mixes)
    return eigenvalues, space @ rotation


def _fitted_edge(eigenvalues: list[float], dates: int, stocks: int) -> float:
    """The noise's edge, times the mean of the eigenvalues that do not exceed the result."""
    edge = noise_edge(dates, stocks)
    variance_left = float(stocks)
    for taken, eigenvalue in enumerate(eigenvalues[: stocks // 2], 1):
        if eigenvalue <= edge:
            break
        variance_left -= eigenvalue
        edge = noise_edge(dates, stocks) * max(variance_left / (stocks - taken), 0.01)
    return edge
