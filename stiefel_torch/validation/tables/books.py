"""A ranking's scores and labels as a market, for the backtester and for the check that a forecast lasts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.doubts import Doubt
from stiefel_torch.data.market.marks import unchanged
from stiefel_torch.data.panel import Panel, Summary
from stiefel_torch.data.tables.periods import periods_per_year
from stiefel_torch.data.tables.table import Period, RankingTable
from stiefel_torch.maths.cross_section import percentile
from stiefel_torch.portfolio.failures import possible_failures
from stiefel_torch.portfolio.market import Labels
from stiefel_torch.validation.books.backtest import trade_all
from stiefel_torch.validation.books.result import Books
from stiefel_torch.validation.lasting import with_forecast_checked
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.tables.facts import LabelFacts

SCORE = "score:"  # begins the name of each method's column among the traded rows
_SCALES = {"returns": 1.0, "percent": 0.01}
_LARGEST_YEARLY_MOVE = 0.55  # the median at a volatility of 80%; larger labels may be a quiet asset's, in percent
_USUAL_MOVE, _USUAL_PERIODS = 0.05, 12.0  # a stock's median move in a month, and the months in a year
_MOST_CELLS_FOR_A_ROW = 50  # of periods by stocks; sixty years of all American stocks have about five


def units_of(periods: Sequence[Period], config: RankConfig, span: int) -> str:
    """`table.units`. Labels count as returns only if they look like nothing else: percent is never guessed."""
    if config.table.units != "auto":
        return config.table.units
    by_period = [period.returns[~np.isnan(period.returns)] for period in periods]
    by_period = [labels for labels in by_period if len(labels) > 1]
    labels = np.concatenate(by_period)
    per_year = config.data.periods_per_year or periods_per_year([period.name for period in periods]) or span
    yearly_move = np.median(np.abs(labels)) * np.sqrt(per_year / span)
    look_like_returns = yearly_move < _LARGEST_YEARLY_MOVE and np.mean(labels < -1) < 0.01 and (labels < 0).any()
    spreads = np.array([values.std() for values in by_period])
    are_rescaled = spreads.std() < 0.01 * spreads.mean()  # ranks and z-scores have one spread in every period
    return "returns" if look_like_returns and not are_rescaled and not config.table.is_challenge else "normalised"


def are_linked(table: RankingTable) -> bool:
    """Whether stocks keep their ids for long enough to be held from one period to the next."""
    ids = np.concatenate([period.ids for period in table.periods])
    return table.ids_repeat and len(table.periods) * len(pd.unique(ids)) <= _MOST_CELLS_FOR_A_ROW * len(ids)


class TableMarket:
    """The `traded` rows, with their period, stock, label and each method's score, as periods down and stocks across.

    Attributes:
        panel: The labels, as fractions if they are returns.
        labels: What they are.
    """

    def __init__(self, traded: pd.DataFrame, facts: LabelFacts, config: RankConfig) -> None:
        self._traded, self._config = traded, config
        self._rows, periods = traded["period"].factorize()
        self._columns, self._stocks = traded["stock"].factorize()
        if not facts.linked:  # each period's stocks fill the first columns
            self._columns = traded.groupby("period", sort=False).cumcount().to_numpy()
            self._stocks = pd.Index([f"row {number + 1}" for number in range(self._columns.max() + 1)])
        dates = pd.to_datetime(periods, format="%Y-%m-%d", errors="coerce")
        self._periods = periods if dates.hasnans else dates

        per_year = config.data.periods_per_year or periods_per_year(periods)
        returns = self._wide(traded["label"] * _SCALES.get(facts.units, 1.0))
        can_be_stale = facts.linked and facts.units in _SCALES
        summary = Summary("a feature table", "long", per_year or _USUAL_PERIODS)
        self.panel = Panel(returns, summary, doubts=_stale_labels(returns) if can_be_stale else None)
        self.labels = Labels(facts.linked, facts.units in _SCALES and per_year is not None, facts.delay, facts.span)

    def books(self, model: str) -> Books:
        """Every method's book."""
        methods = [name.removeprefix(SCORE) for name in self._traded if name.startswith(SCORE)]
        scores = {method: self._scores(method, self.panel) for method in methods}
        book, report, labels = self._config.book, self._config.report, self.labels
        return trade_all(
            scores, self.panel, model=model, book=book, report=report, horizon=labels.span, delay=0, labels=labels
        )

    def with_forecast_checked(self, result: Result) -> Result:
        """Labels of unknown units are first put on the scale of monthly returns, so that a failure has a size."""
        panel = self.panel
        if not self.labels.money:
            centred = panel.returns.sub(panel.returns.mean(axis=1), axis=0)
            panel = replace(panel, returns=centred * _USUAL_MOVE / (np.nanmean(centred.abs()) or 1))
        scores, loss = self._scores(result.model, panel), self._config.book.delisting_return
        return with_forecast_checked(result, scores, panel, ModelSettings(), loss, self.labels)

    def _scores(self, method: str, panel: Panel) -> pd.DataFrame:
        scores = self._wide(self._traded[SCORE + method])
        if not (self.labels.linked and self._config.book.delisting_return):
            return scores
        return _with_dropped_rows(scores, panel.returns.to_numpy(), *possible_failures(panel, self.labels.span))

    def _wide(self, values: pd.Series) -> pd.DataFrame:
        cells = np.full((len(self._periods), len(self._stocks)), np.nan, np.float32)
        cells[self._rows, self._columns] = values
        return pd.DataFrame(cells, self._periods, self._stocks, copy=False)


def _stale_labels(labels: pd.DataFrame) -> np.ndarray | None:
    """Marks on the labels that are exactly zero, as a price that was carried forward gives, and on the next ones."""
    is_stale = unchanged(labels.to_numpy())
    is_stale[1:] |= is_stale[:-1] & labels.notna().to_numpy()[1:]
    return is_stale * np.int8(Doubt.STALE) if is_stale.any() else None


def _with_dropped_rows(scores: pd.DataFrame, labels: np.ndarray, rows: np.ndarray, stocks: np.ndarray) -> pd.DataFrame:
    """`scores`, with one in each of these cells, whose row may have been dropped for want of a label.

    A trader would have had a score there. It is taken from the stock that was most alike, by its last score and labels.
    """
    filled = scores.to_numpy(copy=True)
    for row, stock in zip(rows, stocks, strict=True):
        if np.isnan(filled[row, stock]):
            last = np.flatnonzero(~np.isnan(labels[:row, stock]))[-1]
            traits = percentile(np.vstack([filled[last], labels[max(last - 1, 0) : last + 1]]))
            distances = ((traits - traits[:, [stock]]) ** 2).sum(0)
            filled[row, stock] = filled[row, np.where(np.isnan(filled[row]), np.inf, distances).argmin()]
    return pd.DataFrame(filled, scores.index, scores.columns, copy=False)
