"""What a period's own labelled rows say about its beta, and about what the factors leave unexplained."""

import math

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from stiefel_torch.methods.tables.base import Sample
from stiefel_torch.methods.tables.linear_head import PeriodBetas

# The widths, and the terms' starting sizes below, were chosen on the NYSE half-year table.
_WIDTHS = (0.4, 1.2)  # of the similarity kernels, in units of a stock's mean squared length
_ROUNDS = 8  # of MacKay's iteration
_TRUST = 0.25  # each variance's starting value counts as this many observations
_BLOCK = 2000  # guide rows in one solve, whose cost is cubic


def guided_scores(
    betas: PeriodBetas, inputs: np.ndarray, expected: np.ndarray, guide_rows: Sample, remainder: str
) -> np.ndarray:
    """The posterior mean of every stock's rank, given the guide rows among `inputs` (stocks, features).

    rank = expected + x·A·surprise + remainder(x) + noise. Past betas give the surprise in beta a Gaussian prior. The
    remainder is a Gaussian process (Rasmussen and Williams, 2006): a linear term in all the features, and under
    `similarity` also exp(-|x - x'|² / width), by which stocks that resemble each other share a surprise.
    """
    inputs, rows, ranks = inputs.astype(np.float64), guide_rows.rows, guide_rows.ranks
    exposures = inputs @ betas.a
    scaled = inputs / (math.sqrt((inputs**2).sum(1).mean()) or 1.0)
    blocks, correction = math.ceil(len(rows) / _BLOCK), np.zeros(len(inputs))
    for first in range(blocks):
        block = slice(first, None, blocks)
        guide = rows[block]
        kernels = _kernels(exposures @ betas.spread, scaled, guide, remainder)
        sizes, weights = _fit([kernel[guide] for kernel in kernels], ranks[block] - expected[guide])
        correction += sum(size * (kernel @ weights) for size, kernel in zip(sizes, kernels, strict=True))
    return expected + correction / blocks


def _kernels(swings: np.ndarray, scaled: np.ndarray, guide: np.ndarray, remainder: str) -> list[np.ndarray]:
    """Each term's prior covariance between all the stocks and the guide rows, at its starting size."""
    kernels = [2 * swings @ swings[guide].T]
    if remainder != "none":
        overlap = scaled @ scaled[guide].T
        kernels.append(0.1 * overlap)
    if remainder == "similarity":
        lengths = (scaled**2).sum(1)
        distance = lengths[:, None] + lengths[guide] - 2 * overlap
        kernels += [0.15 * np.exp(distance / -width) for width in _WIDTHS]
    return kernels


def _fit(kernels: list[np.ndarray], target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each kernel's size, by MacKay's iteration on the marginal likelihood, and K⁻¹·target for their sum K.

    The noise is one more kernel. The constant added to K is the period's intercept.
    """
    terms = np.stack([*kernels, 0.6 * np.eye(len(target))])
    sizes = np.ones(len(terms))
    for finished in range(_ROUNDS + 1):
        cholesky, _ = dpotrf(np.tensordot(sizes, terms, 1) + 1.0)  # the noise keeps K positive definite
        upper, _ = dpotri(cholesky)  # the upper triangle of K⁻¹
        inverse = upper + np.triu(upper, 1).T
        weights = inverse @ target
        if finished < _ROUNDS:
            explained = terms @ weights @ weights
            freedom = np.tensordot(terms, inverse, 2)
            sizes = (sizes**2 * explained + _TRUST) / (sizes * freedom + _TRUST)
    return sizes[:-1], weights
