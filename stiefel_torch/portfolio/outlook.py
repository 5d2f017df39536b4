"""What a manager can know of a market before each period: its risk, its costs and its benchmark.

Nothing here reads a later row, or one more than a year earlier. So today's orders are the backtest's, wherever the
file starts.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from stiefel_torch.data.panel import Panel
from stiefel_torch.maths.cross_section import count, reciprocal
from stiefel_torch.portfolio import liquidity
from stiefel_torch.portfolio.replication import replicating_weights
from stiefel_torch.portfolio.risk import WINDOW, Risk, RiskModel
from stiefel_torch.portfolio.spreads import half_spreads

_MONTH = 21  # rows, where they have no dates
_INTRADAY = 1000  # periods a year


class Outlook:
    """For the rows of `panel` from `first` on, counted from there. `eligible` has the members with a price."""

    def __init__(self, panel: Panel, first: int, eligible: np.ndarray) -> None:
        self._panel, self._first, self._eligible = panel, first, eligible
        self._spreads: dict[int, np.ndarray] = {}

    def risk(self, row: int, stocks: np.ndarray) -> Risk:
        return self._risk_model.at(self._first + row, self._estimated_at[row], stocks)

    @property
    def volatility(self) -> np.ndarray:
        """That of each stock's return less the market's."""
        return self._risk_model.volatility[self._first :]

    @property
    def moves(self) -> np.ndarray:
        """What then happened: the returns less the market's, over `volatility`. Skill is measured against these."""
        return self._risk_model.excess[self._first :] / self.volatility

    @cached_property
    def value(self) -> np.ndarray:
        """What each stock usually trades in a period; zero where nothing tells."""
        return np.nan_to_num(self._before(liquidity.usual_value(self._panel)))

    @cached_property
    def impact(self) -> np.ndarray:
        """Trading a sum of money q moves the price by this times √q: the square-root law (Tóth and others, 2011)."""
        return np.nan_to_num(self._before(liquidity.usual_move(self._panel))) * reciprocal(np.sqrt(self.value))

    def half_spreads(self, row: int) -> np.ndarray:
        """Those that the prices have shown."""
        if (month := self._estimated_at[row]) not in self._spreads:
            window = self.returns[max(month - WINDOW, 0) : month]
            self._spreads[month] = half_spreads(window)[-1] if month else np.zeros(window.shape[1])
        return self._spreads[month]

    @cached_property
    def benchmark(self) -> np.ndarray:
        """Its weights: the given ones, or those that replicate an index. Where neither is known, they are equal."""
        given, weights = self._panel.benchmark, self._eligible.astype(np.float32)
        if given is not None and given.ndim == 2:
            stated = self._before(given)
            weights = np.where(np.isnan(stated), weights, stated)
        elif given is not None:
            for month in np.unique(self._estimated_at):
                rows = self._estimated_at == month
                weights[rows] *= self._replicating(given, month)
            weights = np.where(weights.any(1, keepdims=True), weights, self._eligible)
        return weights * reciprocal(weights.sum(1, keepdims=True, dtype=float))

    def _replicating(self, index: np.ndarray, row: int) -> np.ndarray:
        window = np.arange(max(row - WINDOW, 0), row)
        window = window[~np.isnan(index[window])]
        returns, members = self.returns[window], self._members[max(row - 1, 0)]
        stocks = np.flatnonzero(members & (2 * count(~np.isnan(returns).T)[:, 0] >= len(window)))
        weights = np.zeros(len(members))
        if len(stocks):
            known = np.where(np.isnan(returns[:, stocks]), index[window, None], returns[:, stocks].clip(max=1))
            weights[stocks] = replicating_weights(known, index[window])
        return weights

    @cached_property
    def _estimated_at(self) -> np.ndarray:
        """For each row, the one before which correlations were last estimated: just after a month's first close."""
        dates = self._panel.returns.index
        if isinstance(dates, pd.DatetimeIndex):
            unit = "M" if self._panel.summary.periods_per_year < _INTRADAY else "D"
            spans = dates.tz_localize(None).to_period(unit).asi8
        else:
            spans = (dates.to_numpy() if dates.dtype.kind in "iu" else np.arange(len(dates))) // _MONTH
        is_new = np.r_[True, True, spans[1:] != spans[:-1]][: len(dates)]
        return np.maximum.accumulate(is_new * np.arange(len(dates)))[self._first :]

    @cached_property
    def _risk_model(self) -> RiskModel:
        return RiskModel(self.returns, self._members)

    @cached_property
    def returns(self) -> np.ndarray:
        """All the panel's, with none beyond a doubling."""
        return self._panel.returns.to_numpy().clip(-1, 1).astype(np.float32, order="C")

    @cached_property
    def _members(self) -> np.ndarray:
        members = self._panel.members
        return np.ones(self._panel.returns.shape, bool) if members is None else np.ascontiguousarray(members)

    def _before(self, values: np.ndarray) -> np.ndarray:
        """For each row, the panel's row before it; NaN before the panel."""
        return np.vstack([np.full_like(values[:1], np.nan), values[:-1]])[self._first :]
