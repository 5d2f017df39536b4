"""Columns that pass for stocks, but are one stock's fields under names that are not known."""

import re
from itertools import permutations

import numpy as np
import pandas as pd

from stiefel_torch.data.files import names
from stiefel_torch.data.layouts.quotes import Quotes
from stiefel_torch.errors import StiefelError

_MOST_FIELDS = 16
_FEWEST_ROWS = 8
_FEWEST_ROWS_FOR_TICKERS = 60  # over fewer rows, stocks rebased to one level can pass for a range by chance
_TICKER = re.compile(r"\^?([A-Z]{1,5}|[A-Z]{0,2}\d+)([-.= ].*)?")
_SAMPLE_ROWS = 250
_WIDEST_RANGE = 8  # in median moves of the close; a random walk's range in a day is about 2.3 of them
_LARGEST_PRICE_MOVE = 0.25  # a median move, in logs, that no price has from row to row
_LONGEST_AVERAGE = 300  # rows
_SMOOTH = 0.9  # in `_roughness`; an average of four rows has 0.7
_SLOW = 0.15  # of how much the price's move changes from row to row; an average of ten rows has this
_FUND = r"(?![SEW]?MA$|AVG$)[A-Z]{1,5}|(?i:.*(cash|bill|bond|money|fund|rf).*)"  # which may be as slow
_BEYOND_CHANCE = 5.5  # standard errors
_REMEDY = "name its close with data.column, or set data.layout=dates_down if each is a stock"


def check_are_stocks(quotes: Quotes) -> None:
    """Ask for `data.column` if the columns move like a high, a low and a close, or like a price beside other things."""
    if pair := _find_average(quotes.values, quotes.stocks):
        price, average = quotes.stocks[list(pair)]
        raise StiefelError(f"{average!r} looks like a moving average of {price!r}, so this is one stock; {_REMEDY}")
    if not 1 < len(quotes.stocks) <= _MOST_FIELDS:
        return
    filled = np.isfinite(quotes.values).mean(axis=0) > 0.5
    values = quotes.values[:, filled]
    values = values[np.isfinite(values).all(axis=1)][-_SAMPLE_ROWS:]
    are_tickers = all(map(_TICKER.fullmatch, quotes.stocks)) and not set("OHLC") <= set(quotes.stocks)
    if are_tickers:
        values = np.unique(values, axis=1)  # a stock may be listed twice
    if len(values) < (_FEWEST_ROWS_FOR_TICKERS if are_tickers else _FEWEST_ROWS):
        return
    with np.errstate(all="ignore"):
        moves = np.median(np.nan_to_num(np.abs(np.diff(np.log(values), axis=0)), nan=np.inf), axis=0)
        is_price = (moves < _LARGEST_PRICE_MOVE) & (values > 0).all(axis=0)
        prices = values[:, is_price]
        if prices.shape[1] == 2 and not are_tickers and len(prices) >= _FEWEST_ROWS_FOR_TICKERS:
            prices = np.c_[prices, prices.min(axis=1), prices.max(axis=1)]  # a bid and an ask, or an open and a close
        if is_price.any() and (_has_range(prices) or _has_other_kinds(values, moves, is_price)):
            listed = names.listing(list(quotes.stocks))
            raise StiefelError(f"the columns {listed} look like one stock's fields; {_REMEDY}")


def _has_range(prices: np.ndarray) -> bool:
    """Whether most columns lie between two others, which move together and never drift from them."""
    logs = np.log(prices)
    moves = np.diff(logs, axis=0)
    usual_move = np.median(np.abs(moves))
    together = np.atleast_2d(np.corrcoef(moves.T)) > 0.3

    def drifts(gaps: np.ndarray) -> np.ndarray:
        """The gap between two stocks wanders, while a bar's is new each day: its steps are as large as its spread."""
        spread = np.abs(gaps - np.median(gaps, axis=0)).mean(axis=0)
        return spread > 1.2 * np.abs(np.diff(gaps, axis=0)).mean(axis=0) + 0.1 * usual_move

    for high, low in permutations(range(prices.shape[1]), 2):
        above, below = logs - logs[:, [low]], logs[:, [high]] - logs
        width = above[:, high]
        if (width < 0).any() or np.median(width) > _WIDEST_RANGE * usual_move or not together[high, low]:
            continue
        inside = (((above >= 0) & (below >= 0)).mean(axis=0) >= 0.95) & ~drifts(above) & ~drifts(below)
        if inside[high] and inside.sum() > max(2, prices.shape[1] / 2):
            return True
    return False


def _has_other_kinds(values: np.ndarray, moves: np.ndarray, is_price: np.ndarray) -> bool:
    """Whether a price stands beside a volume, whole and restless, or beside a change, which keeps changing sign."""
    calmest = max(moves[is_price].min(), 0.01)
    is_volume = (values % 1 == 0).all(axis=0) & (np.median(values, axis=0) >= 100) & (moves > 8 * calmest)
    is_change = (values[1:] * values[:-1] < 0).mean(axis=0) > 0.2
    return bool((is_volume | is_change).any())


def _find_average(values: np.ndarray, stocks: pd.Index) -> tuple[int, int] | None:
    """The positions of a price and of its moving average, up to the same row or to the row before."""
    table = values[-10 * _SAMPLE_ROWS :, :_MOST_FIELDS]
    with np.errstate(all="ignore"):
        is_rough = _roughness(table) > _SMOOTH
        if values.shape[1] > _MOST_FIELDS and is_rough.mean() > 0.5:
            return None
        for price in np.flatnonzero(is_rough).tolist():
            rows = table[np.isfinite(table[:, price])]
            if len(stocks) == 2 and not re.fullmatch(_FUND, stocks[1 - price]) and _is_slow(rows, price):
                return price, 1 - price
            for prices, others in (rows[:, price], rows), (rows[:-1, price], rows[1:]):
                # Rounding hides a slow average's move from row to row, but not from week to week.
                smoothed = [_are_smoothed(prices[::step], others[::step]) for step in (1, 5, 20)]
                if (is_average := np.any([_are_plain_averages(prices, others), *smoothed], axis=0)).any():
                    return price, int(is_average.argmax())
    return None


def _is_slow(pair: np.ndarray, price: int) -> bool:
    """Whether the other column is a slow line near the price. An average longer than the file shows no more."""
    pair = pair[np.isfinite(pair).all(axis=1)]
    if len(pair) < _FEWEST_ROWS:
        return False
    bends = np.abs(np.diff(pair, 2, axis=0)).mean(axis=0)
    return bends[1 - price] < _SLOW * bends[price] and abs(np.log(np.median(pair[:, 0] / pair[:, 1]))) < 1


def _are_plain_averages(prices: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which columns end as the mean of some number of `prices` does, but for rounding."""
    last = np.arange(len(prices))[-max(_FEWEST_ROWS, len(prices) // 10) :][-_FEWEST_ROWS_FOR_TICKERS:]
    if len(prices) <= len(last):
        return np.zeros(others.shape[1], bool)
    lengths = np.arange(2, min(int(last[0]) + 1, _LONGEST_AVERAGE) + 1)[:, None]
    sums = np.r_[0, prices.cumsum()]
    means = (sums[last + 1] - sums[last + 1 - lengths]) / lengths
    errors = np.abs(means[:, :, None] - others[last]).mean(axis=1).min(axis=0)
    gaps = np.abs(others[last] - prices[last, None]).mean(axis=0)
    return errors < 0.05 * np.minimum(gaps, others[last].std(axis=0))


def _are_smoothed(prices: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which columns are smooth, and bend as `prices` move. So does an average with any weights and of any length.

    A share class or a tracker is as rough as the price, and a money market fund does not bend with it.
    """
    prices, others = prices[-_SAMPLE_ROWS:], others[-_SAMPLE_ROWS:]
    is_smoother = _roughness(others) < np.minimum(_SMOOTH, 0.65 * _roughness(prices))
    for column in np.flatnonzero(is_smoother):
        pairs = pd.DataFrame({"move": np.diff(prices)[1:], "bend": np.diff(others[:, column], 2)}).dropna()
        together = pairs.corr("spearman").to_numpy()[0, 1]
        is_smoother[column] = (
            together > 0.5 and np.arctanh(min(together, 0.95)) * np.sqrt(len(pairs) - 3) > _BEYOND_CHANCE
        )
    return is_smoother


def _roughness(table: np.ndarray) -> np.ndarray:
    """How much each column's move changes from row to row, beside the move itself: 1.4 for a random walk."""
    moves = np.diff(table, axis=0)
    bends = np.abs(np.diff(moves, axis=0))
    return np.nansum(bends, axis=0) / np.sum(np.abs(moves[1:]), axis=0, where=~np.isnan(bends))
