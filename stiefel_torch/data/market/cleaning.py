"""From a file's numbers to returns. Only rows and cells that hold no trade are set aside, and never a move."""

from dataclasses import replace
from typing import Any

import numpy as np

from stiefel_torch.data.layouts.quotes import Quotes, ReadLog, show_date
from stiefel_torch.data.market import calendars
from stiefel_torch.data.market.gaps import find_gaps
from stiefel_torch.data.market.marks import unchanged
from stiefel_torch.data.market.values import missing_codes, to_fractions
from stiefel_torch.errors import StiefelError

_PRICE_FIELDS = ("open", "high", "low", "close")
_BLOCK_STOCKS = 32  # so that a temporary array stays in the processor's cache


def one_row_a_period(quotes: Quotes, reading: ReadLog) -> Quotes:
    """Without empty rows, and with the rows joined that are one period under several dates. The last date names it."""
    quoted = ~np.isnan(quotes.values)
    if quoted.any() and (empty := ~quoted.any(axis=1)).any():
        quotes, quoted = _drop(quotes, empty, "empty rows", reading), quoted[~empty]
    joined = np.zeros(len(quoted), bool)
    for rows in calendars.split_periods(quoted, quotes.dates):
        source, stock = np.nonzero(quoted[rows])
        for values in _arrays(quotes):
            values[rows[-1], stock] = values[rows[source], stock]
        joined[rows[:-1]] = True
    return _drop(quotes, joined, "rows joined to their period", reading)


def valid_numbers(quotes: Quotes, kind: str, reading: ReadLog) -> Quotes:
    """Positive prices or simple returns, from numbers of the `kind` that `data.values` names; NaN for all else."""
    values = quotes.values
    _mask(values, np.isinf(values), "infinite values", reading)
    if kind == "prices":
        _mask(values, values <= 0, "zero or negative prices", reading)
    else:
        _mask(values, missing_codes(values), "codes for missing, such as -99.99", reading)
        values = to_fractions(values, kind, reading)
    for name, field in quotes.fields.items():
        wrong = np.isinf(field)
        if name in (*_PRICE_FIELDS, "volume"):
            wrong |= field < 0 if name == "volume" else field <= 0
        np.copyto(field, np.nan, where=wrong)
    return replace(quotes, values=values)


def trading_rows(
    quotes: Quotes, kind: str, reading: ReadLog, *, drop_holidays: bool
) -> tuple[Quotes, list[dict[str, Any]]]:
    """The rows on which the market was open, and the summary's `dropped_last_rows`.

    A price's move on a dropped row is part of the next return.
    """
    values, dates, quoted = quotes.values, quotes.dates, ~np.isnan(quotes.values)
    counts = calendars.count_rows(quoted)
    empty, closed = counts == 0, np.zeros(len(counts), bool)
    if drop_holidays and kind != "prices":
        closed = calendars.closed_rows(values == 0, quoted)
    elif drop_holidays and not empty.all():
        closed[~empty] = calendars.thin_rows(counts[~empty])
        rest = ~(empty | closed)
        closed[rest] = calendars.stale_rows(_rows(values, rest), _rows(quoted, rest), dates[rest])
    kept = np.flatnonzero(~(empty | closed))
    last_rows = []
    if len(kept) and closed[kept[-1] :].any():
        usual = int(calendars.usual(np.r_[counts[kept], 0], first=0)[-1])
        at_rest = values[kept[-1]] if kind == "prices" else 0
        for row in kept[-1] + np.flatnonzero(closed[kept[-1] :]):
            moved = int(np.count_nonzero(np.abs(values[row] - at_rest) > 0))
            last_rows.append(
                {"date": show_date(dates[row]), "quoted": int(counts[row]), "moved": moved, "usual": usual}
            )
    reading.set_aside["empty rows"] += int(empty.sum())
    reading.set_aside["holiday rows"] += int(closed.sum())
    return _keep(quotes, ~(empty | closed)), last_rows


def price_returns(prices: np.ndarray) -> None:
    """Write p[t] / p[s] - 1 over `prices`, where s is the stock's last row with a price. A first price gives NaN."""
    stock, before, after = find_gaps(~np.isnan(prices))
    with np.errstate(over="ignore"):
        resumed = prices[after, stock] / prices[before, stock] - 1
        for first in range(0, prices.shape[1], _BLOCK_STOCKS):
            block = prices[:, first : first + _BLOCK_STOCKS]
            np.subtract(block[1:] / block[:-1], 1, out=block[1:])
    prices[after, stock] = resumed
    prices[:1] = np.nan


def set_aside_days_without_trade(quotes: Quotes, reading: ReadLog) -> np.ndarray | None:
    """Make NaN the returns and fields of a day with no move and no volume, in a stock that has had volume before.

    `quotes` holds returns. The result says which cells these are.
    """
    if "volume" not in quotes.fields:
        return None
    has_volume = quotes.fields["volume"] > 0
    idle = unchanged(quotes.values) & ~has_volume & np.logical_or.accumulate(has_volume)
    reading.set_aside["days without trade"] += int(np.count_nonzero(idle))
    for values in _arrays(quotes):
        np.copyto(values, np.nan, where=idle)
    return idle


def apply_delistings(quotes: Quotes, kind: str, reading: ReadLog) -> list[str]:
    """Put each stated delisting return among the returns in `quotes`, and name those stocks.

    It is compounded with the return of its own period. If that has none, it follows the stock's last return.
    """
    if quotes.delistings is None:
        return []
    stated = quotes.delistings[~missing_codes(quotes.delistings["value"].to_numpy())]
    rows = quotes.dates.searchsorted(stated["date"])
    losses = to_fractions(stated["value"].to_numpy(), "percent_returns" if kind == "percent_returns" else "", reading)
    if (losses < -1).any():
        raise StiefelError(f"a delisting return is {losses.min():g}, a loss of over 100%; write it as the returns are")
    for row, stock, loss in zip(rows, stated["stock"], losses, strict=True):
        returns = quotes.values[:, stock]
        traded = np.flatnonzero(~np.isnan(returns[: row + 1]))
        if not len(traded):
            continue
        if traded[-1] < min(row, len(returns) - 1):
            returns[traded[-1] + 1] = loss
        elif returns[traded[-1]] != loss:  # some files have already copied it there
            returns[traded[-1]] = (1 + returns[traded[-1]]) * (1 + loss) - 1
    return quotes.stocks[stated["stock"].unique()].tolist()


def _arrays(quotes: Quotes) -> list[np.ndarray]:
    return [quotes.values, *quotes.fields.values()]


def _mask(values: np.ndarray, wrong: np.ndarray, cause: str, reading: ReadLog) -> None:
    if count := int(np.count_nonzero(wrong)):
        reading.set_aside[cause] += count
        np.copyto(values, np.nan, where=wrong)


def _drop(quotes: Quotes, rows: np.ndarray, cause: str, reading: ReadLog) -> Quotes:
    reading.set_aside[cause] += int(rows.sum())
    return _keep(quotes, ~rows)


def _keep(quotes: Quotes, rows: np.ndarray) -> Quotes:
    fields = {name: _rows(values, rows) for name, values in quotes.fields.items()}
    return replace(quotes, values=_rows(quotes.values, rows), dates=quotes.dates[rows], fields=fields)


def _rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The flagged rows, with each stock's history still in one stretch of memory."""
    return values if rows.all() else values.T.compress(rows, axis=1).T
