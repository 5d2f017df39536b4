"""The IEEE Investment Ranking Challenge's scores, for one period. `places` are (..., stocks), and place 1 is best."""

import numpy as np
import pandas as pd

from stiefel_torch.maths.cross_section import centred_rank, cosine


def spearman(places: np.ndarray, true_ranks: np.ndarray) -> np.ndarray:
    """Spearman's correlation with the returns' centred ranks, in which tied returns share their mean rank."""
    middle = (places.shape[-1] + 1) / 2
    return cosine(middle - places, true_ranks)


def ndcg(places: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """Σ return · n / (n + place) over the top 20% of `places`, over the same sum under the true places.

    This is the challenge's formula, not the textbook's: it takes normalised returns, and can be negative.
    """

    def gain(order: np.ndarray) -> np.ndarray:
        is_top = order <= np.percentile(order, 20, axis=-1, keepdims=True)
        last = order.max(-1, keepdims=True)
        return (is_top * last / (last + order)) @ returns

    true_places = (len(returns) + 1) / 2 - centred_rank(returns)
    return gain(places) / (gain(true_places) or np.nan)


def final_scores(scores: pd.DataFrame) -> pd.Series:
    """Each method's mean of four ranks among the methods: Spearman and NDCG, in round 1 and in round 2.

    `scores` has the columns method, period, spearman and ndcg, with periods in time order. The last period is round 2,
    and the mean of the others is round 1. Lower is better.
    """
    is_last = scores["period"] == scores["period"].iloc[-1]
    rounds = [scores[is_last], scores[is_last] if is_last.all() else scores[~is_last]]
    means = pd.concat([rows.groupby("method")[["spearman", "ndcg"]].mean() for rows in rounds], axis=1)
    return means.rank(ascending=False).mean(axis=1)
