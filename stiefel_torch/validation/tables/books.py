"""A ranking's scores and labels, handed to the backtester."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.panel import Panel, Summary
from stiefel_torch.data.tables.periods import periods_per_year
from stiefel_torch.data.tables.table import Period
from stiefel_torch.portfolio.market import Labels
from stiefel_torch.validation.books.backtest import trade_all
from stiefel_torch.validation.books.result import Books
from stiefel_torch.validation.tables.facts import LabelFacts

SCORE = "score:"  # begins the name of each method's column among the traded rows
_SCALES = {"returns": 1.0, "percent": 0.01}


def units_of(periods: Sequence[Period], config: RankConfig) -> str:
    """`table.units`. Labels count as returns only if they look like nothing else: percent is never guessed."""
    if config.table.units != "auto":
        return config.table.units
    by_period = [period.returns[~np.isnan(period.returns)] for period in periods]
    by_period = [labels for labels in by_period if len(labels) > 1]
    labels = np.concatenate(by_period)
    look_like_returns = np.median(np.abs(labels)) < 0.5 and np.mean(labels < -1) < 0.01 and (labels < 0).any()
    spreads = np.array([values.std() for values in by_period])
    are_rescaled = spreads.std() < 0.01 * spreads.mean()  # ranks and z-scores have one spread in every period
    return "returns" if look_like_returns and not are_rescaled and not config.table.is_challenge else "normalised"


def books_of(traded: pd.DataFrame, labels: LabelFacts, model: str, config: RankConfig) -> Books:
    """Every method's book, from the `traded` rows: their period, stock and label, and each method's score."""
    rows, periods = traded["period"].factorize()
    columns, stocks = traded["stock"].factorize()
    if not labels.linked:  # each period's stocks fill the first columns
        columns = traded.groupby("period", sort=False).cumcount().to_numpy()
        stocks = pd.Index([f"row {number + 1}" for number in range(columns.max() + 1)])

    def wide(values: pd.Series) -> pd.DataFrame:
        cells = np.full((len(periods), len(stocks)), np.nan, np.float32)
        cells[rows, columns] = values
        return pd.DataFrame(cells, _dated(periods), stocks, copy=False)

    per_year = config.data.periods_per_year or periods_per_year(periods)
    returns = wide(traded["label"] * _SCALES.get(labels.units, 1.0))
    return trade_all(
        {name.removeprefix(SCORE): wide(traded[name]) for name in traded if name.startswith(SCORE)},
        Panel(returns, Summary("a feature table", "long", per_year or 1.0)),
        model=model,
        book=config.book,
        report=config.report,
        horizon=labels.span,
        delay=0,
        labels=Labels(labels.linked, money=labels.units in _SCALES and per_year is not None),
    )


def _dated(periods: pd.Index) -> pd.Index:
    dates = pd.to_datetime(periods, format="%Y-%m-%d", errors="coerce")
    return periods if dates.hasnans else dates
