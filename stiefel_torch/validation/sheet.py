"""One protocol's scores, collected split by split, and then summed up."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stiefel_torch.validation.metrics import PeriodScores
from stiefel_torch.validation.result import SCORE_COLUMNS, Evidence
from stiefel_torch.validation.significance import REUSE, Estimate, estimate
from stiefel_torch.validation.splits import OTHER_STOCKS, Protocol, Split


@dataclass
class _Sums:
    total: np.ndarray  # for each period, over the splits that score it
    count: np.ndarray
    by_stock: np.ndarray


class ScoreSheet:
    """Scores of any methods under `protocol`, on data with these `periods` and this many `stocks`.

    `horizon` is how many periods a target spans.
    """

    def __init__(self, protocol: Protocol, periods: pd.Index, stocks: int = 0, horizon: int = 1) -> None:
        self.protocol, self._periods, self._stocks, self._horizon = protocol, periods, stocks, horizon
        self._sums: dict[tuple[str, str, str], _Sums] = {}

    def add(self, split: Split, method: str, scores: Mapping[tuple[str, str], PeriodScores]) -> None:
        """Note a method's `scores` on one split, given by treatment and metric."""
        rows = slice(split.score_periods.start, split.score_periods.stop)
        for (treatment, metric), own in scores.items():
            if (key := (treatment, method, metric)) not in self._sums:
                self._sums[key] = _Sums(
                    np.zeros(len(self._periods)), np.zeros(len(self._periods)), np.zeros(self._stocks)
                )
            sums, known = self._sums[key], ~np.isnan(own.values)
            sums.total[rows] += np.where(known, own.values, 0.0)
            sums.count[rows] += known
            if own.by_stock is not None:
                sums.by_stock[slice(None) if split.score_stocks is None else list(split.score_stocks)] += own.by_stock

    def pooled(self) -> dict[tuple[str, str, str], PeriodScores]:
        """By treatment, method and metric: each period's mean over the splits that score it."""
        return {
            key: PeriodScores(
                np.divide(sums.total, sums.count, out=np.full_like(sums.total, np.nan), where=sums.count > 0),
                sums.by_stock / max(1, sums.count.sum()),
            )
            for key, sums in self._sums.items()
        }

    def table(self) -> pd.DataFrame:
        """The long table: a row for each treatment, method, metric and scored period."""
        if not (pooled := self.pooled()):
            return pd.DataFrame(columns=SCORE_COLUMNS)
        values = np.stack([each.values for each in pooled.values()])
        series, periods = np.nonzero(~np.isnan(values))
        table = pd.DataFrame(list(pooled), columns=["treatment", "method", "metric"]).take(series)
        table = table.assign(protocol=self.protocol.name, period=self._periods[periods], value=values[series, periods])
        return table[SCORE_COLUMNS].reset_index(drop=True)

    def evidence(self, model: str, fixed: Collection[str] = ()) -> Evidence:
        """Every mean with its interval, and the paired edge of `model`. The methods in `fixed` learn nothing."""
        pooled = self.pooled()
        found = Evidence(self.protocol.name, self.protocol.meaning, self.protocol.fingerprint)
        for (treatment, method, metric), own in pooled.items():
            estimates = found.treatments.setdefault(treatment, {}).setdefault(method, {})
            estimates[metric] = self._estimate(own, learns=method not in fixed)
            if method != model and (ours := pooled.get((treatment, model, metric))):
                edge = PeriodScores(ours.values - own.values, np.subtract(ours.by_stock, own.by_stock))  # type: ignore[arg-type]
                estimates[f"{metric}_edge"] = self._estimate(edge, learns=True)
        return found

    def _estimate(self, scores: PeriodScores, learns: bool) -> Estimate:
        if self.protocol.name != OTHER_STOCKS or not self._stocks:
            return estimate(scores.values, self._horizon)
        reuse = REUSE if learns and len(self.protocol.splits) > 1 else 1.0
        assert scores.by_stock is not None
        return estimate(scores.values, self._horizon, scores.by_stock[scores.by_stock != 0], reuse)
