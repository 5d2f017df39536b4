"""Runs of rows in which a stock has no quote, and which of them are only an exchange's holiday."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from stiefel_torch.data.market.calendars import LONGEST_CLOSURE_DAYS, count_rows

_EXCHANGE_SHARE = 1 / 5  # of all stocks: too many to stop and start on the same dates by chance
_SUFFIX_SHARE = 4 / 5  # of the stocks with one suffix, such as .L: nearly all, since a few have stray quotes
_SUFFIX = re.compile(r"(?:\.[A-Za-z]{1,3})?\Z")


class Gaps(NamedTuple):
    """For each run of missing rows between two quotes: the stock, the row before the run, and the row after it."""

    stock: np.ndarray
    before: np.ndarray
    after: np.ndarray


def cells(flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and the stock of each flag that is set, by stock and then by row."""
    stock, row = np.divmod(np.flatnonzero(flags.T), max(len(flags), 1))
    return row, stock


def find_gaps(quoted: np.ndarray) -> Gaps:
    """The gaps in `quoted`, of shape (dates, stocks). A late listing or a delisting is none."""
    row, stock = cells(quoted[1:] != quoted[:-1])
    stops = np.flatnonzero(quoted[row[:-1], stock[:-1]] & (stock[1:] == stock[:-1]))
    return Gaps(stock[stops], row[stops], row[stops + 1] + 1)


def are_holidays(gaps: Gaps, quoted: np.ndarray, days: np.ndarray, stocks: pd.Index) -> np.ndarray:
    """Which gaps are short, and shared by a fifth of the stocks and one more, or by nearly all with one suffix."""
    endings = [_SUFFIX.search(str(stock)) for stock in stocks]
    suffixes = np.unique([ending[0] if ending else "" for ending in endings], return_inverse=True)[1]
    kinds, suffix = suffixes.max() + 1, suffixes[gaps.stock]
    listed = np.stack([count_rows(quoted[:, suffixes == kind]) for kind in range(kinds)], axis=1)[gaps.before]
    span = gaps.before * len(quoted) + gaps.after
    is_large = _copies(span) >= _EXCHANGE_SHARE * listed.sum(axis=1) + 1
    on_exchange = listed[np.arange(len(suffix)), suffix]
    is_exchange = _copies(span * kinds + suffix) >= np.maximum(2, _SUFFIX_SHARE * on_exchange)
    elapsed = np.cumsum(days)
    return (is_large | is_exchange) & (elapsed[gaps.after] - elapsed[gaps.before] <= LONGEST_CLOSURE_DAYS)


def _copies(keys: np.ndarray) -> np.ndarray:
    """How often each entry occurs."""
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[inverse]
