"""The report's section on trading the walk-forward predictions."""

from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.config.report import ReportSettings
from stiefel_torch.report import charts
from stiefel_torch.report.timeline import timeline
from stiefel_torch.validation import portfolios
from stiefel_torch.validation.portfolios import Book, Performance, Quantiles
from stiefel_torch.validation.significance import estimate

_POSITIONS_SHOWN = 5
_ON_TIME, _LATE = "on time", "one period late"


def trading_section(
    predictions: pd.DataFrame, returns: pd.DataFrame, settings: ReportSettings, periods_per_year: float
) -> dict[str, Any]:
    """What the template shows. Only the counts are there if no position was ever taken."""
    scores, earned = (np.ascontiguousarray(each.to_numpy()) for each in (predictions, returns))
    cuts = {
        _ON_TIME: Quantiles(scores, earned, settings.quantiles),
        _LATE: Quantiles(portfolios.one_period_late(scores), earned, settings.quantiles),
    }
    weights = {when: cut.long_short() for when, cut in cuts.items()}
    held = weights[_ON_TIME]
    counts = {"periods": len(held), "idle": int((~held.any(1)).sum()), "stocks": int(cuts[_ON_TIME].stocks.max())}
    if not held.any():
        return counts

    books = {when: Book.of(each, earned) for when, each in weights.items()}
    time, dates = timeline(returns.index, periods_per_year), returns.index.astype(str)
    excess = {
        when: [estimate(each) for each in cut.excess_returns().T * periods_per_year] for when, cut in cuts.items()
    }
    turnover = time.estimates(books[_ON_TIME].turnover)
    pair = (charts.BLUE, charts.ORANGE)
    return counts | {
        "unit": time.unit,
        "books": {when: _book(book, settings.cost_bps, periods_per_year, time.ticks) for when, book in books.items()},
        "quantiles": charts.bars(excess, [str(each + 1) for each in range(settings.quantiles)], pair, percent=True),
        "turnover": charts.bars({_ON_TIME: list(turnover.values())}, list(turnover), (charts.PALE_BLUE,), percent=True),
        "unpriced": portfolios.unpriced_share(held, earned),
        "total": float(books[_ON_TIME].gross.sum()),
        "largest": [
            (returns.columns[stock], dates[period], held[period, stock], earned[period, stock])
            for period, stock in portfolios.largest_gains(held, earned, _POSITIONS_SHOWN)
        ],
    }


def _book(book: Book, cost_bps: float, periods_per_year: float, ticks: dict[int, str]) -> dict[str, Any]:
    net = book.net(cost_bps)
    curves = {"after costs": net.cumsum(), "before costs": book.gross.cumsum()}
    return {
        "gross": Performance.of(book.gross, periods_per_year),
        "net": Performance.of(net, periods_per_year),
        "later_half": Performance.of(net[len(net) // 2 :], periods_per_year),
        "turnover": float(book.turnover.mean()),
        "break_even": book.break_even_bps,
        "curve": charts.lines(curves, ticks, percent=True),
    }
