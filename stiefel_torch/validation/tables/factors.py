"""What the factors of `stiefel` did in a table's predicted periods."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stiefel_torch.maths.cross_section import centred_rank, cosine, demean
from stiefel_torch.methods.tables.base import MIN_ROWS
from stiefel_torch.methods.tables.heads import Heads
from stiefel_torch.validation import factors
from stiefel_torch.validation.tables.labels import PredictedPeriod

HORIZONS = (1, 2, 4)  # 1 is a period's own label, and 2 the same stock's label in the next period


def factor_measurements(
    heads: Heads, periods: Sequence[PredictedPeriod], later: Sequence[PredictedPeriod], scores: Sequence[np.ndarray]
) -> dict[str, np.ndarray]:
    """The leading factors' rank ICs and bends in `periods`. `later` has all the predicted periods from there on."""
    count, widest = min(factors.MEASURED, len(heads.factors.weights)), max(map(len, scores))
    values, padded = np.full((count, len(periods), widest), np.nan), np.full((len(periods), widest), np.nan)
    ics = np.full((count, len(HORIZONS), len(periods)), np.nan)
    for position, (predicted, own_scores) in enumerate(zip(periods, scores, strict=True)):
        own = heads.factor_values(predicted.period.stocks)[:count]
        values[:, position, : len(own_scores)], padded[position, : len(own_scores)] = own, own_scores
        ranks = centred_rank(own)
        for column, horizon in enumerate(HORIZONS):
            if position + horizon <= len(later):
                ics[:, column, position] = _rank_ics(ranks, predicted, later[position + horizon - 1])
    return factors.measurements(values, padded, ics)


def _rank_ics(ranks: np.ndarray, predicted: PredictedPeriod, labelled: PredictedPeriod) -> np.ndarray | float:
    """Of the factors' `ranks` (factors, stocks) in one period, with the scored labels of the same stocks in another."""
    if labelled.scored is None:
        return np.nan
    rows, ids = labelled.scored.rows, pd.Index(predicted.period.ids)
    if labelled is not predicted:
        rows = ids.get_indexer(labelled.period.ids[rows]) if ids.is_unique else np.full(len(rows), -1)
    if (is_shared := rows >= 0).sum() < MIN_ROWS:
        return np.nan
    return cosine(demean(ranks[:, rows[is_shared]]), demean(labelled.scored.ranks[is_shared]))
