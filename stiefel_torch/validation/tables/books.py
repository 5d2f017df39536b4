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
from stiefel_torch.validation.result import Result

TRADED = "traded.parquet"  # period, stock, label, and `score:METHOD` for each method
SCORE = "score:"
_SCALES = {"returns": 1.0, "percent": 0.01}


def units_of(periods: Sequence[Period], config: RankConfig) -> str:
    """`table.units`. Labels count as returns only if they look like nothing else: percent is never guessed."""
    if config.table.units != "auto":
        return config.table.units
    known = [labels for period in periods if len(labels := period.returns[~np.isnan(period.returns)]) > 1]
    labels, spreads = np.concatenate(known), np.array([each.std() for each in known])
    small = np.median(np.abs(labels)) < 0.5 and np.mean(labels < -1) < 0.01 and (labels < 0).any()
    rescaled = spreads.std() < 0.01 * spreads.mean()  # ranks and z-scores have one spread in every period
    return "returns" if small and not rescaled and not config.table.is_challenge else "normalised"


def books_of_table(result: Result, config: RankConfig) -> Books | None:
    """Every method's book, under the `[book]` and `[report]` of `config`. A guided ranking cannot be traded."""
    if TRADED not in result.tables:
        return None
    traded, terms = result.tables[TRADED], result.details["labels"]
    rows, periods = traded["period"].factorize()
    columns, stocks = traded["stock"].factorize()
    if not terms["linked"]:  # each period's stocks fill the first columns
        columns = traded.groupby("period", sort=False).cumcount().to_numpy()
        stocks = pd.Index([f"row {number + 1}" for number in range(columns.max() + 1)])

    def wide(values: pd.Series) -> pd.DataFrame:
        cells = np.full((len(periods), len(stocks)), np.nan, np.float32)
        cells[rows, columns] = values
        return pd.DataFrame(cells, _dated(periods), stocks, copy=False)

    per_year = config.data.periods_per_year or periods_per_year(periods)
    money = terms["units"] in _SCALES and per_year is not None
    labels = wide(traded["label"] * _SCALES.get(terms["units"], 1.0))
    return trade_all(
        {name.removeprefix(SCORE): wide(traded[name]) for name in traded if name.startswith(SCORE)},
        Panel(labels, Summary("a feature table", "long", per_year or 1.0)),
        model=result.model,
        book=config.book,
        report=config.report,
        horizon=terms["span"],
        delay=0,
        labels=Labels(terms["linked"], money),
    )


def _dated(periods: pd.Index) -> pd.Index:
    dates = pd.to_datetime(periods, format="%Y-%m-%d", errors="coerce")
    return periods if dates.hasnans else dates
