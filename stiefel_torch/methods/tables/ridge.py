"""The rival: a ridge on ranked features, tuned inside the labels that it may see."""

from functools import lru_cache
from typing import Self

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import ranked
from stiefel_torch.methods.tables.base import RankingMethod, Sample, TrainingData
from stiefel_torch.methods.tables.gram import NormalEquations, centred, rank_equations, total

ALPHAS = np.logspace(-3, 2, 11)  # per training row
PAST_WEIGHTS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)  # the whole history's weight, as a multiple of the guide rows'
_FOLDS = 12


class Ridge(RankingMethod):
    """w = (XᵀX + alpha · rows · I)⁻¹ Xᵀy, for ranked features X and ranked returns y."""

    fits_on_guide_rows = takes_long_tables = True
    seconds = 0.02

    def __init__(self, config: RankConfig) -> None:
        super().__init__(config)
        self._pooled = lru_cache(1)(lambda history: total(map(rank_equations, history)))  # guide rows change sooner

    def fit(self, data: TrainingData) -> Self:
        if data.guide is None:
            self.weights, alpha = cross_validated_ridge(data)
            self.choice = f"alpha {alpha:.3g} a row"
        else:
            self.weights, self.choice = _guided(self._pooled(data.history), data.guide)
        return self

    def predict(self, data: Stocks) -> np.ndarray:
        return ranked(data) @ self.weights


def cross_validated_ridge(data: TrainingData) -> tuple[np.ndarray, float]:
    """The history's weights, and their alpha: the largest whose held-out cosine is within a standard error of the best.

    The rule is from Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, section 7.10.
    """
    folds = list(data.folds(_FOLDS))
    blocks = [total(map(rank_equations, block)) for block, _ in folds]
    whole, cosines = total(blocks), []
    for (block, overlapping), own in zip(folds, blocks, strict=True):
        rest = whole - total([own, *map(rank_equations, overlapping)])
        if rest.rows:
            weights = rest.ridge_path(ALPHAS * rest.rows).astype(np.float32)
            cosines += [_cosines(sample, weights) for sample in block]
    alpha = 1.0
    if cosines:
        behind = np.array(cosines)[:, [np.mean(cosines, axis=0).argmax()]] - cosines
        alpha = ALPHAS[behind.mean(0) <= behind.std(0) / np.sqrt(len(behind))].max()
    return whole.ridge(alpha * whole.rows), alpha


def _cosines(sample: Sample, weights: np.ndarray) -> np.ndarray:
    scores = centred((ranked(sample.stocks) @ weights)[sample.rows])
    return sample.ranks @ scores / np.sqrt(np.maximum((scores**2).sum(0) * len(scores), 1e-300))


def _guided(past: NormalEquations, guide: Sample) -> tuple[np.ndarray, str]:
    """Pool the guide rows with the history; the history's weight and alpha minimise the leave-one-out error."""
    inputs, rows = centred(guide.take(ranked)), len(guide.rows)
    own, fits = NormalEquations.of(inputs, guide.ranks), []
    for weight in PAST_WEIGHTS:
        share = weight * rows / past.rows
        variances, axes = np.linalg.eigh(own.gram + share * past.gram)
        inverse, rotated = 1 / (variances[:, None] + ALPHAS * rows), inputs @ axes
        solutions = ((own.cross + share * past.cross) @ axes)[:, None] * inverse
        leverage = rotated**2 @ inverse + 1 / rows
        errors = (((guide.ranks[:, None] - rotated @ solutions) / (1 - leverage)) ** 2).mean(0)
        best = errors.argmin()
        fits.append((errors[best], axes @ solutions[:, best], f"alpha {ALPHAS[best]:.3g} a row, past {weight:g}"))
    return min(fits, key=lambda fit: fit[0])[1:]
