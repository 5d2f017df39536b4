"""Small markets, and the backtester with short arguments."""

from unittest import mock

import numpy as np
import pandas as pd

from stiefel_torch.config.book import BookSettings, ReportSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.data.summary import Summary
from stiefel_torch.validation.books.backtest import trade_all
from stiefel_torch.validation.books.strategy import Strategy


def market(returns, per_year=12, dates=None, **parts):
    return Panel(pd.DataFrame(returns, dates, dtype=float), Summary("a test", "frame", per_year), **parts)


class JudgedOnTime(Strategy):
    """So that a book's positions can be checked beside the scores of their own row."""

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.too_soon, self.judged_timing = False, "on time"


def judge(scores, panel, *, quantiles=2, cost=10.0, horizon=1, lag=0, own=False, labels=None, **book):
    """Trade one method, "m". `panel` may be an array of monthly returns."""
    panel = panel if isinstance(panel, Panel) else market(panel)
    frame = pd.DataFrame(np.asarray(scores, float), panel.returns.index[-len(scores) :], panel.returns.columns)
    report = ReportSettings(quantiles=quantiles, cost_bps=cost)
    terms = {"horizon": horizon, "delay": lag, "weights": ["m"] if own else [], "labels": labels}
    return trade_all({"m": frame}, panel, model="m", book=BookSettings(**book), report=report, **terms)


def run(*arguments, **settings):
    """The same, but judged on time, for checks of arithmetic."""
    with mock.patch("stiefel_torch.validation.books.backtest.Strategy", JudgedOnTime):
        return judge(*arguments, **settings)


def series(books, column, timing="on time", treatment="as read"):
    rows = books.series
    return rows.loc[(rows["timing"] == timing) & (rows["treatment"] == treatment), column].to_numpy()
