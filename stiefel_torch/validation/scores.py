"""Each period's scores in each split, pooled over a protocol's splits into means with intervals."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.validation.estimates import ProtocolScores
from stiefel_torch.validation.result import SCORE_COLUMNS
from stiefel_torch.validation.significance import REUSE, Estimate, estimate
from stiefel_torch.validation.splits import OTHER_STOCKS, Protocol


class PeriodScores(NamedTuple):
    """A score for each period (NaN where there is no target), and perhaps each stock's influence on their sum."""

    values: np.ndarray
    by_stock: np.ndarray | None = None


Scores = dict[str, dict[str, PeriodScores]]  # of one method in one split: by treatment of doubtful values, and metric


def least_favourable(splits: Sequence[Scores], metric: str) -> float:
    """The mean of `metric` over all periods of `splits`, under the treatment with the lowest; NaN if none has one."""
    series = [np.concatenate([scores[treatment][metric].values for scores in splits]) for treatment in splits[0]]
    means = [np.nanmean(values) for values in series if not np.isnan(values).all()]
    return float(min(means, default=np.nan))


class ScoreSheet:
    """Methods' scores under one protocol. A period that several splits score gets their mean.

    Args:
        periods: The labels of the periods that splits count.
        scores: For each method, its scores in each split.
        stocks: How many stocks splits count, or zero.
        horizon: How many periods a target spans.

    Attributes:
        pooled: By treatment, method and metric.
    """

    def __init__(
        self,
        protocol: Protocol,
        periods: pd.Index,
        scores: Mapping[str, Sequence[Scores]],
        stocks: int = 0,
        horizon: int = 1,
    ) -> None:
        self.protocol, self.horizon = protocol, horizon
        self._periods, self._stocks = periods, stocks
        self.pooled = {
            (treatment, method, metric): self._pool([split[treatment][metric] for split in splits])
            for method, splits in scores.items()
            for treatment, metrics in splits[0].items()
            for metric in metrics
        }

    def table(self) -> pd.DataFrame:
        """The long table: a row for each treatment, method, metric and scored period."""
        values = np.stack([scores.values for scores in self.pooled.values()])
        series, periods = np.nonzero(~np.isnan(values))
        table = pd.DataFrame(list(self.pooled), columns=["treatment", "method", "metric"]).take(series)
        table = table.assign(protocol=self.protocol.name, period=self._periods[periods], value=values[series, periods])
        return table[SCORE_COLUMNS].reset_index(drop=True)

    def estimates(self, model: str, fixed: Collection[str] = ()) -> ProtocolScores:
        """Every mean with its interval, and the edge of `model` over each method. Those in `fixed` learn nothing."""
        result = ProtocolScores(self.protocol.name, self.protocol.meaning, self.protocol.fingerprint)
        for (treatment, method, metric), scores in self.pooled.items():
            by_metric = result.treatments.setdefault(treatment, {}).setdefault(method, {})
            by_metric[metric] = self._estimate(scores, learns=method not in fixed)
            if method != model:
                by_metric[f"{metric}_edge"] = self.edge(model, method, metric, treatment)
        return result

    def edge(self, method: str, rival: str, metric: str, treatment: str = AS_READ) -> Estimate:
        """The score of `method` less that of `rival`, paired by period."""
        ours, theirs = self.pooled[treatment, method, metric], self.pooled[treatment, rival, metric]
        assert ours.by_stock is not None
        return self._estimate(PeriodScores(ours.values - theirs.values, ours.by_stock - theirs.by_stock), learns=True)

    def _pool(self, by_split: Sequence[PeriodScores]) -> PeriodScores:
        total, count = np.zeros((2, len(self._periods)))
        by_stock = np.zeros(self._stocks)
        for split, scores in zip(self.protocol.splits, by_split, strict=True):
            rows, is_scored = slice(split.score_periods.start, split.score_periods.stop), ~np.isnan(scores.values)
            total[rows] += np.where(is_scored, scores.values, 0.0)
            count[rows] += is_scored
            if scores.by_stock is not None:
                by_stock[slice(None) if split.score_stocks is None else list(split.score_stocks)] += scores.by_stock
        means = np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)
        return PeriodScores(means, by_stock / max(1, count.sum()))

    def _estimate(self, scores: PeriodScores, learns: bool) -> Estimate:
        if self.protocol.name != OTHER_STOCKS or not self._stocks:
            return estimate(scores.values, self.horizon)
        assert scores.by_stock is not None
        reuse = REUSE if learns and len(self.protocol.splits) > 1 else 1.0
        return estimate(scores.values, self.horizon, scores.by_stock[scores.by_stock != 0], reuse)
