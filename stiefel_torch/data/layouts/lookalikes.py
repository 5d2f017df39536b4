"""Columns that pass for stocks, but are one stock's fields under names that are not known."""

import re
from itertools import permutations

import numpy as np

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


def check_are_stocks(quotes: Quotes) -> None:
    """Ask for `data.column` if the columns move like a high, a low and a close, or like a price beside other things."""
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
            raise StiefelError(
                f"the columns {names.listing(list(quotes.stocks))} look like one stock's fields; name its close with "
                "data.column, or set data.layout=dates_down if each is a stock"
            )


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
