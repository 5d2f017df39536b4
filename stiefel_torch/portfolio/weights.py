"""From scores to the weights that a book wants. A score is NaN where a stock cannot be chosen."""

from collections.abc import Callable

import numpy as np

from stiefel_torch.maths.cross_section import count, demean, percentile
from stiefel_torch.portfolio.market import Market

_BLOCK_CELLS = 100_000  # so that a rule's temporary arrays stay in the processor's cache


def book_weights(scores: np.ndarray, market: Market, quantiles: int) -> np.ndarray:
    """The weights of the `quantile` or the `proportional` book."""

    def top_against_bottom(block: np.ndarray) -> np.ndarray:
        """Long 1 in the top quantile and short 1 in the bottom one. A stock in both is netted."""
        cut = Quantiles(block, quantiles, fewest=2 if market.book.neutral else quantiles)
        return cut.tail(1, top=True) - cut.tail(1)

    def proportional(block: np.ndarray) -> np.ndarray:
        """Long 1 and short 1, in proportion to each score's distance from the mean."""
        return balanced(demean(block.astype(float)))

    rule = top_against_bottom if market.book.kind == "quantile" else proportional
    if not market.book.neutral:
        return by_blocks(rule, scores)
    # Each group has a book of its own, with capital in proportion to its number of stocks.
    weights = np.zeros_like(scores)
    for columns in market.needed_groups():
        in_group = scores.take(columns, axis=1)
        weights[:, columns] = by_blocks(rule, in_group) * count(~np.isnan(in_group))
    return by_blocks(balanced, weights)


def given_weights(weights: np.ndarray, market: Market) -> np.ndarray:
    """A method's own weights. They are balanced anew only if `[book]` takes stocks away or asks for neutral groups."""
    book, held = market.book, np.nan_to_num(weights)
    if book.neutral:
        for columns in market.needed_groups():
            held[:, columns] = demean(weights[:, columns].astype(float))
    return by_blocks(balanced, held) if book.neutral or book.most_traded or book.min_traded_value else held


class Quantiles:
    """Equal-weighted portfolios of the stocks in order of score.

    Each quantile holds exactly its share of them: a stock on a boundary, and all that tie with it, are split alike
    between its two sides. A period with fewer than `fewest` stocks holds nothing.
    """

    def __init__(self, scores: np.ndarray, quantiles: int, fewest: int) -> None:
        self._scores, self._quantiles = scores, quantiles
        self._ordered = np.sort(scores, axis=1)
        stocks = count(~np.isnan(scores)).astype(int)
        self._stocks, self._is_held = stocks.clip(min=1), stocks >= fewest

    def tail(self, size: int, top: bool = False) -> np.ndarray:
        """The summed weights of the `size` lowest quantiles, or of the highest. Each quantile's add up to 1."""
        last = (size * self._stocks - 1) // self._quantiles
        boundary = np.take_along_axis(self._ordered, self._stocks - 1 - last if top else last, axis=1)
        inside = self._scores > boundary if top else self._scores < boundary
        tied = self._scores == boundary

        full_weight = self._quantiles / self._stocks
        tied_weight = (size - count(inside) * full_weight) / count(tied).clip(min=1)
        weights = inside * (full_weight * self._is_held).astype(np.float32)
        np.copyto(weights, (tied_weight * self._is_held).astype(np.float32), where=tied)
        return weights


def balanced(weights: np.ndarray) -> np.ndarray:
    """Each row's long side scaled to 1 and its short side to -1; nothing where a side is empty."""
    long, short = np.maximum(weights, 0), np.minimum(weights, 0)
    bought, sold = long.sum(1, keepdims=True), -short.sum(1, keepdims=True)
    one_sided = (bought == 0) | (sold == 0)
    return long / np.where(one_sided, np.inf, bought) + short / np.where(one_sided, np.inf, sold)


def by_blocks(rule: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """`rule(*arrays)` in float32, for a rule that treats each row alone. It gets a few rows at a time."""
    step = max(_BLOCK_CELLS // arrays[0].shape[1], 1)
    row_shape = rule(*(array[:1] for array in arrays)).shape[1:]
    result = np.empty((len(arrays[0]), *row_shape), np.float32)
    for start in range(0, len(result), step):
        rows = slice(start, start + step)
        result[rows] = rule(*(array[rows] for array in arrays))
    return result


def percentiles_within_groups(scores: np.ndarray, market: Market) -> np.ndarray:
    """Each stock's percentile in its group, so that the best of all are spread over the groups by their size."""
    percentiles = np.empty_like(scores)
    for columns in market.needed_groups():
        percentiles[:, columns] = percentile(scores[:, columns])
    return np.where(np.isnan(scores), np.nan, percentiles)
