"""From scores to the weights that are wanted. Arrays are (periods, stocks), with NaN for no score."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.books.market import Market

_BLOCK_CELLS = 100_000  # so that a rule's temporary arrays stay in the cache


class Quantiles:
    """Equal-weighted portfolios of the stocks in order of score.

    Each quantile holds exactly its share of them: a stock on a boundary, and all that tie with it, are split alike
    between its two sides. A period with fewer than `fewest` stocks holds nothing.
    """

    def __init__(self, scores: np.ndarray, count: int, fewest: int) -> None:
        self._scores, self._count, self._ordered = scores, count, np.sort(scores, axis=1)
        stocks = _count(~np.isnan(scores))
        self._stocks, self._is_held = np.maximum(stocks, 1), stocks >= fewest

    def tail(self, size: int, top: bool = False) -> np.ndarray:
        """The summed weights of the `size` lowest quantiles, or of the highest. Each quantile's add up to 1."""
        last = (size * self._stocks - 1) // self._count
        boundary = np.take_along_axis(self._ordered, self._stocks - 1 - last if top else last, axis=1)
        inside, tied = self._scores > boundary if top else self._scores < boundary, self._scores == boundary
        whole = self._count / self._stocks
        shared = (size - _count(inside) * whole) / np.maximum(_count(tied), 1)
        weights = inside * (whole * self._is_held).astype(np.float32)
        np.copyto(weights, (shared * self._is_held).astype(np.float32), where=tied)
        return weights


def quantile_book(scores: np.ndarray, market: Market, quantiles: int) -> np.ndarray:
    """Long 1 in the top quantile and short 1 in the bottom one. A stock in both is netted."""

    def long_short(block: np.ndarray) -> np.ndarray:
        cut = Quantiles(block, quantiles, fewest=2 if market.book.neutral else quantiles)
        return cut.tail(1, top=True) - cut.tail(1)

    return _within_groups(partial(by_blocks, long_short), scores, market)


def proportional_book(scores: np.ndarray, market: Market, quantiles: int) -> np.ndarray:
    """Long 1 and short 1, in proportion to each score's distance from the period's mean."""
    return _within_groups(partial(by_blocks, lambda block: balanced(centred(block))), scores, market)


def top_book(scores: np.ndarray, market: Market, quantiles: int) -> np.ndarray:
    """Long 1, equally in the best `book.top` stocks, by the rule of qlib's TopkDropoutStrategy.

    At each rebalance, the best `book.replace` newcomers compete with the stocks held. More come in only to fill the
    places of stocks that had to go. A halted stock keeps its place.
    """
    size, weights = market.book.top, np.zeros_like(scores)
    if market.book.neutral:
        scores = _ranks_within_groups(scores, market)
    if _count(~np.isnan(scores)).max() <= size:
        return weights
    held = np.zeros(0, int)
    for row in np.flatnonzero(market.rebalances):
        if market.labels and not market.labels.linked:
            held = held[:0]
        merit = scores[row].copy()
        merit[held[market.halted[row, held]]] = np.inf
        held = held[~np.isnan(merit[held])]
        others = np.setdiff1d(np.flatnonzero(~np.isnan(merit)), held, assume_unique=True)
        places = min(max(market.book.replace, size - len(held)), len(others))
        rivals = np.r_[held, others[np.argpartition(-merit[others], places - 1)[:places]]]
        held = rivals[np.argsort(-merit[rivals], kind="stable")[:size]]
        weights[row, held] = 1 / max(len(held), 1)
    return weights


def own_book(weights: np.ndarray, market: Market) -> np.ndarray:
    """A method's own weights. They are balanced anew only if `[book]` takes stocks away or asks for neutral groups."""
    book, held = market.book, np.where(np.isnan(weights), 0, weights)
    for columns in _groups(market) if book.neutral else []:
        held[:, columns] = centred(weights[:, columns])
    return by_blocks(balanced, held) if book.neutral or book.most_traded or book.min_traded_value else held


def centred(values: np.ndarray) -> np.ndarray:
    """Each row less its mean, in float64, with zero for NaN."""
    present = ~np.isnan(values)
    filled = np.where(present, values, 0).astype(float)
    return (filled - filled.sum(1, keepdims=True) / np.maximum(_count(present), 1)) * present


def balanced(weights: np.ndarray) -> np.ndarray:
    """Each row's long side scaled to 1 and its short side to -1; nothing where a side is empty."""
    long, short = np.maximum(weights, 0), np.minimum(weights, 0)
    bought, sold = long.sum(1, keepdims=True), -short.sum(1, keepdims=True)
    one_sided = (bought == 0) | (sold == 0)
    return long / np.where(one_sided, np.inf, bought) + short / np.where(one_sided, np.inf, sold)


def by_blocks(rule: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """A rule that treats each row alone, applied to a few rows of the arrays at a time."""
    step = max(_BLOCK_CELLS // arrays[0].shape[1], 1)
    result = np.empty((len(arrays[0]), *rule(*(each[:1] for each in arrays)).shape[1:]), np.float32)
    for start in range(0, len(result), step):
        result[start : start + step] = rule(*(each[start : start + step] for each in arrays))
    return result


def _within_groups(rule: Callable[[np.ndarray], np.ndarray], scores: np.ndarray, market: Market) -> np.ndarray:
    """Under `book.neutral`, a book for each group, with capital in proportion to its number of stocks."""
    if not market.book.neutral:
        return rule(scores)
    weights = np.zeros_like(scores)
    for columns in _groups(market):
        own = scores.take(columns, axis=1)
        weights[:, columns] = rule(own) * _count(~np.isnan(own))
    return by_blocks(balanced, weights)


def _ranks_within_groups(scores: np.ndarray, market: Market) -> np.ndarray:
    """Each stock's place in its group, between 0 and 1, so that the best of all are spread over the groups by size."""
    places = np.empty_like(scores)
    for columns in _groups(market):
        own = pd.DataFrame(scores[:, columns])
        places[:, columns] = (own.rank(axis=1) - 0.5).div(own.count(axis=1), axis=0)
    return places


def _groups(market: Market) -> list[np.ndarray]:
    if not market.groups:
        raise StiefelError(
            "book.neutral needs each stock's group: set data.groups to a file of stocks and their groups"
        )
    return list(market.groups.values())


def _count(flags: np.ndarray) -> np.ndarray:
    """How many flags of each row are set, as a column; several times as fast as `sum`."""
    return np.einsum("ts->t", flags.view(np.uint8), dtype=np.int32).astype(int)[:, None]
