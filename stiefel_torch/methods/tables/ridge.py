"""The rival: a ridge on ranked features, tuned inside the labels that it may see."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import demeaned, ranked
from stiefel_torch.inputs.shared import shared
from stiefel_torch.maths.cross_section import cosine, demean
from stiefel_torch.maths.ridge import NormalEquations, pooled
from stiefel_torch.methods.tables.base import RankingMethod, Sample, Samples, TrainingData

ALPHAS = np.logspace(-3, 2, 11)  # per training row
PAST_WEIGHTS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)  # the whole history's weight, as a multiple of the guide rows'
_FOLDS = 12


class Ridge(RankingMethod):
    """w = (XᵀX + alpha · rows · I)⁻¹ Xᵀy, for ranked features X and ranked returns y."""

    fits_on_guide_rows = takes_long_tables = True
    seconds = 0.02

    def fit(self, data: TrainingData) -> Self:
        if data.guide is None:
            self.weights, alpha, _ = cross_validated_ridge(data)
            self.choice = f"alpha {alpha:.3g} a row"
        else:
            self.weights, self.choice = _guided_ridge(self._history_equations(data.history), data.guide)
        return self

    def predict(self, data: Stocks) -> np.ndarray:
        return ranked(data) @ self.weights

    @cached_property
    def _history_equations(self) -> Callable[[Samples], NormalEquations]:
        """The latest are kept, since guide rows change sooner than the history."""
        return lru_cache(1)(lambda history: pooled(map(rank_equations, history)))


@shared
def rank_equations(sample: Sample) -> NormalEquations:
    """One period's ranked features against its ranked returns. Demeaning both stands for an intercept."""
    return NormalEquations.of(demeaned(sample.take(ranked)), sample.ranks)


def cross_validated_ridge(data: TrainingData) -> tuple[np.ndarray, float, np.ndarray]:
    """The history's weights, their alpha, and each held-out period's cosine.

    The alpha is the largest whose mean cosine is within a standard error of the best.
    The rule is from Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, section 7.10.
    """
    folds = list(data.folds(_FOLDS))
    by_block = [pooled(map(rank_equations, block)) for block, _ in folds]
    whole, held_out = pooled(by_block), []
    for (block, overlapping), equations in zip(folds, by_block, strict=True):
        rest = whole - pooled([equations, *map(rank_equations, overlapping)])
        if rest.rows:
            weights = rest.path().weights(ALPHAS * rest.rows).astype(np.float32)
            held_out += [_cosines(sample, weights) for sample in block]
    if not held_out:
        return whole.ridge(1.0 * whole.rows), 1.0, np.zeros(1)
    cosines = np.array(held_out)  # (periods, alphas)
    behind = cosines[:, [cosines.mean(0).argmax()]] - cosines
    chosen = np.flatnonzero(behind.mean(0) <= behind.std(0) / np.sqrt(len(behind)))[-1]
    return whole.ridge(ALPHAS[chosen] * whole.rows), ALPHAS[chosen], cosines[:, chosen]


def _cosines(sample: Sample, weights: np.ndarray) -> np.ndarray:
    """For each row of `weights`, its scores' cosine with the ranked returns, times their standard deviation."""
    scores = (weights @ ranked(sample.stocks).T)[:, sample.rows].astype(float)
    return cosine(demean(scores), sample.ranks) * sample.ranks.std()


def _guided_ridge(past: NormalEquations, guide: Sample) -> tuple[np.ndarray, str]:
    """Pool the guide rows with the history. The history's weight and alpha minimise the leave-one-out error."""
    inputs, rows = demeaned(guide.take(ranked)), len(guide.rows)
    present, fits = NormalEquations.of(inputs, guide.ranks), []
    for past_weight in PAST_WEIGHTS:
        share = past_weight * rows / past.rows
        path = NormalEquations(present.gram + share * past.gram, present.cross + share * past.cross, rows).path()
        weights = path.weights(ALPHAS * rows)
        leverages = path.leverages(inputs, ALPHAS * rows) + 1 / rows  # the last term is the intercept's
        errors = (((guide.ranks - weights @ inputs.T) / (1 - leverages)) ** 2).mean(1)
        best = errors.argmin()
        fits.append((errors[best], weights[best], f"alpha {ALPHAS[best]:.3g} a row, past {past_weight:g}"))
    _, best_weights, choice = min(fits, key=lambda fit: fit[0])
    return best_weights, choice
