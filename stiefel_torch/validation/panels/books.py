"""A panel run's predictions, handed to the backtester."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import pandas as pd

from stiefel_torch.config.book import BookSettings
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.panel import Panel
from stiefel_torch.portfolio.market import FIELDS, HISTORY
from stiefel_torch.validation.books.backtest import trade_all
from stiefel_torch.validation.books.result import Books


def traded_market(panel: Panel, periods: range) -> Panel:
    """As much of `panel` as books over `periods` need. A run saves it, so that a report can trade them again."""
    cut = panel.cut(range(max(0, periods.start - HISTORY), periods.stop))
    fields = {name: values for name, values in cut.fields.items() if name in FIELDS}
    return replace(cut, fields=fields, doubts_on_the_day=None)


def book_settings(config: TrainConfig) -> BookSettings:
    """The `[book]` table. A model that is neutral within groups has a book that is too."""
    return config.book.model_copy(update={"neutral": True}) if config.neutral == "groups" else config.book


def books_of(
    predictions: Mapping[str, pd.DataFrame],
    market: Panel,
    model: str,
    config: TrainConfig,
    weights: Collection[str] = (),
) -> Books:
    """Every method's book. The methods in `weights` predict the weights themselves."""
    book, horizon, delay = book_settings(config), config.horizons[0], config.delay
    return trade_all(
        predictions, market, model=model, book=book, report=config.report, horizon=horizon, delay=delay, weights=weights
    )
