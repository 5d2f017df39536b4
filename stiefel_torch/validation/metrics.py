"""Cosines and rank correlations across stocks, period by period. Arrays are (periods, stocks) in float64."""

from typing import NamedTuple

import numpy as np

from stiefel_torch.data.market.calendars import count_rows

# Centring equal values leaves rounding error, whose direction means nothing. Its length is below this share of theirs.
_ROUNDING = 16 * np.finfo(float).eps


class PeriodScores(NamedTuple):
    """A score for each period (NaN where there is no target), and perhaps each stock's influence on their sum."""

    values: np.ndarray
    by_stock: np.ndarray | None = None


class Target:
    """What predictions are compared with, over the stocks that are `scored` in each period.

    If `centred`, each period's mean is taken from both sides, which makes the cosine Pearson's correlation. `values`
    must be finite everywhere. They are kept as they are, so that several targets can share them.
    """

    def __init__(self, values: np.ndarray, scored: np.ndarray, centred: bool) -> None:
        self._values, self._scored, self._centred = values, None if scored.all() else scored, centred
        self._count = np.maximum(count_rows(scored), 1)
        _, length = self._aligned(values)
        self._inverse = _inverse(length)
        self.spread = length / np.sqrt(self._count)  # if centred, the standard deviation across stocks

    def cosines(self, predicted: np.ndarray, by_stock: bool = False) -> PeriodScores:
        """`predicted` has no NaN. A period with a target but no prediction scores zero."""
        predicted, length = self._aligned(predicted)
        inverse = _inverse(length)
        # Once one side is masked and centred, the same on the other would not change their inner product.
        cosine = _inner(predicted, self._values.astype(float, copy=False)) * inverse * self._inverse
        values = np.where(self.spread > 0, cosine, np.nan)
        if not by_stock:
            return PeriodScores(values)
        target, _ = self._aligned(self._values)
        # The derivative of Σ w p y / √(Σ w p² · Σ w y²) in a stock's weight w, at w = 1.
        shares = (cosine * inverse**2) @ predicted**2 + (cosine * self._inverse**2) @ target**2
        return PeriodScores(values, (inverse * self._inverse) @ (predicted * target) - shares / 2)

    def _aligned(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`values` with zero where a stock is not scored, centred if need be, and each period's length."""
        values, floor = self._masked(values.astype(float)), 0.0
        if self._centred:
            mean = values.sum(1) / self._count
            values -= mean[:, None]
            self._masked(values)
            floor = _ROUNDING * np.abs(mean) * np.sqrt(self._count)
        length = np.sqrt(_inner(values, values))
        return values, np.where(length > floor, length, 0.0)

    def _masked(self, values: np.ndarray) -> np.ndarray:
        if self._scored is not None:
            values *= self._scored
        return values


def _inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each period's inner product."""
    return np.einsum("ts,ts->t", left, right)


def _inverse(length: np.ndarray) -> np.ndarray:
    return np.divide(1.0, length, out=np.zeros_like(length), where=length > 0)


def centred_ranks(values: np.ndarray) -> np.ndarray:
    """Each period's ranks less their mean, with ties averaged, and zero for NaN.

    The cosine of two of these is Spearman's correlation.
    """
    missing = np.isnan(values)
    order, ordered = _sorted(np.fmin(values, np.inf, dtype=float))  # missing values come last
    count = values.shape[1] - count_rows(missing)[:, None]
    ranks = (np.arange(values.shape[1], dtype=float) - (count - 1) / 2).ravel()
    repeats_previous = np.zeros(values.shape, bool)
    repeats_previous[:, 1:] = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] < np.inf)
    _average_ties(ranks, np.flatnonzero(repeats_previous))
    result = np.empty(values.size)
    result[order.ravel()] = ranks
    result[missing.ravel()] = 0.0
    return result.reshape(values.shape)


def _sorted(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `values`, which has no NaN: the flat positions that sort it, and the sorted row.

    NumPy's `sort` is three times as fast as `argsort`, so each value is sorted with its column in its last bits. That
    can swap two values that differ only in those bits, and then `argsort` is needed after all.
    """
    rows, columns = values.shape
    last_bits, starts = 2 ** columns.bit_length() - 1, columns * np.arange(rows)[:, None]
    keys = np.abs(values).view(np.int64)  # a positive float's bits, read as an integer, rise with it
    keys *= np.sign(values.view(np.int64))
    keys &= ~last_bits
    keys |= np.arange(columns)
    keys.sort(1)
    order = (keys & last_bits) + starts
    ordered = values.take(order)
    if (ordered[:, 1:] < ordered[:, :-1]).any():
        order = values.argsort(1) + starts
        ordered = values.take(order)
    return order, ordered


def _average_ties(ranks: np.ndarray, tied: np.ndarray) -> None:
    """Give each run of equal values its mean rank. `tied` lists the entries that repeat the one before."""
    starts = np.flatnonzero(np.diff(tied, prepend=-2) > 1)
    lengths = np.diff(starts, append=len(tied))
    first = tied[starts] - 1
    ranks[first] += lengths / 2
    ranks[tied] = np.repeat(ranks[first], lengths)


def finite_mean(values: np.ndarray) -> float:
    """The mean of what is not NaN, and NaN if nothing is."""
    kept = values[~np.isnan(values)]
    return float(kept.mean()) if len(kept) else float("nan")
