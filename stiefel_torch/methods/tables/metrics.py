"""The IEEE Investment Ranking Challenge's scores. Rank 1 is best."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata


def ranks_of(scores: np.ndarray) -> np.ndarray:
    """Ranks 1 to n down the first axis: the highest score first, and ties in row order."""
    order = np.argsort(-scores, axis=0, kind="stable")
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.arange(1, len(order) + 1).reshape(-1, *[1] * (order.ndim - 1)), axis=0)
    return ranks


class TrueRanking:
    """Scores predicted ranks, (stocks,) or (stocks, candidates), against one period's returns."""

    def __init__(self, returns: np.ndarray) -> None:
        actual = rankdata(-returns)
        self._returns = returns
        self._centred = actual - actual.mean()
        self._best_gain = self._top_gain(actual)

    def spearman(self, ranks: np.ndarray) -> np.ndarray:
        """The correlation of `ranks` with the true ranks, in which tied returns share their mean rank."""
        centred = ranks - ranks.mean(0)
        return self._centred @ centred / np.sqrt((self._centred @ self._centred) * (centred * centred).sum(0))

    def ndcg(self, ranks: np.ndarray) -> np.ndarray:
        """Σ return · n / (n + rank) over the top 20% of `ranks`, over the same sum under the true ranks.

        This is the challenge's formula, not the textbook's: it takes normalised returns, and can be negative.
        """
        return self._top_gain(ranks) / (self._best_gain or np.nan)

    def _top_gain(self, ranks: np.ndarray) -> np.ndarray:
        top, last = ranks <= np.percentile(ranks, 20, axis=0), ranks.max(0)
        return self._returns @ (top * last / (last + ranks))


def final_scores(scores: pd.DataFrame) -> pd.Series:
    """Each method's mean of four ranks among the methods: Spearman and NDCG, in round 1 and in round 2.

    `scores` has the columns method, period, spearman and ndcg, with periods in time order. The last period is round 2,
    and the mean of the others is round 1. Lower is better.
    """
    last = scores["period"] == scores["period"].iloc[-1]
    rounds = [scores[last], scores[last] if last.all() else scores[~last]]
    means = pd.concat([each.groupby("method")[["spearman", "ndcg"]].mean() for each in rounds], axis=1)
    return means.rank(ascending=False).mean(axis=1)
