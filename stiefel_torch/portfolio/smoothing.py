"""How fast to follow the best book: a moving average of it, and a band round that in which nothing is traded.

Averaging keeps the part of a signal that lasts (Gârleanu and Pedersen, 2013). A band is the best answer to costs in
proportion to the value traded (Davis and Norman, 1990). One number, the half-life, sets both.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from stiefel_torch.portfolio.accounts import drifted

HALF_LIVES = np.array([0, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64])  # in periods: those that are tried
# Half the band's width, in mean positions. From 0.5 to 1.25 did about equally well on three markets, at 10 to 60 bp.
_BAND = 0.8
_FULL_BAND_FROM = 0.5  # the half-life below which the band closes, to nothing at zero
_INDIFFERENCE = 0.1  # in standard errors of a Sharpe ratio: half-lives that differ by less count about alike


class IdealBook(NamedTuple):
    """The book that would be held if trading were free. The first three are (periods, stocks).

    Attributes:
        weights: At any scale.
        volatility: Each stock's, over the median stock's.
        can_hold: Which stocks can be held.
        groups: (stocks, groups), with a 1 in each row. The weights of each group must add up to zero.
    """

    weights: np.ndarray
    volatility: np.ndarray
    can_hold: np.ndarray
    groups: np.ndarray


class BandedWeights(NamedTuple):
    """One period's weights, and the no-trade band round them. Each is (half-lives, stocks)."""

    weights: np.ndarray
    low: np.ndarray
    high: np.ndarray


def follow(ideal: IdealBook, half_lives: np.ndarray) -> Iterator[BandedWeights]:
    """Each period's weights at each half-life, long 1 and short 1.

    A position stays as it is inside its band, and otherwise moves to the nearer edge. A volatile stock has a narrower
    band, since a wrong position in it costs more.
    """
    decay = (0.5 ** (1 / np.maximum(half_lives, 1e-3))).astype(np.float32)[:, None]
    band = (_BAND * np.minimum(half_lives / _FULL_BAND_FROM, 1)).astype(np.float32)[:, None]
    average, held = np.zeros((2, len(half_lives), ideal.weights.shape[1]), np.float32)
    for weights, volatility, can_hold in zip(ideal.weights, ideal.volatility, ideal.can_hold, strict=True):
        present = can_hold.astype(np.float32)
        average = decay * average + (1 - decay) * weights * present

        # The centre of the band is neutral in each group, and its mean position is one.
        centre = (average - _group_means(average, present, ideal.groups)) * present
        centre *= _scale_to(present.sum(), centre)
        low, high = centre - band / volatility, centre + band / volatility
        np.copyto(held, np.minimum(np.maximum(held, low), high), where=can_hold)

        # What is held is made neutral too, and scaled to the capital.
        shift = _group_means(held, present, ideal.groups)
        scale = _scale_to(2, (held - shift) * present) * present
        yield BandedWeights((held - shift) * scale, (low - shift) * scale, (high - shift) * scale)


def best_half_life(ideal: IdealBook, returns: np.ndarray, cost: float) -> float:
    """The half-life with the best Sharpe ratio after `cost`, where row t of `returns` is what row t's book earns.

    Those that did nearly as well count too. That steadies the choice, and makes every rise in the cost lengthen it.
    """
    gross, traded = np.zeros((2, len(returns), len(HALF_LIVES)))
    held = np.zeros(1, np.float32)
    for row, (earned, book) in enumerate(zip(returns, follow(ideal, HALF_LIVES), strict=False)):
        gross[row] = book.weights @ earned
        traded[row] = np.abs(book.weights - held).sum(1)
        held = drifted(book.weights, earned)
    profit = (gross - cost * traded).sum(0)
    standard_error = np.linalg.norm(gross - gross.mean(0), axis=0).clip(min=1e-12)
    votes = softmax(profit / standard_error / _INDIFFERENCE)
    positions = np.arange(len(HALF_LIVES))
    return float(np.interp(votes @ positions, positions, HALF_LIVES))


def _group_means(values: np.ndarray, present: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each stock, the mean of `values` over the stocks of its group that are `present`."""
    return ((values * present) @ groups / np.maximum(present @ groups, 1)) @ groups.T


def _scale_to(size: float, weights: np.ndarray) -> np.ndarray:
    """What takes each row's absolute sum to `size`; zero for a row that holds only rounding error."""
    total = np.abs(weights).sum(1, keepdims=True)
    return size / np.where(total > 1e-5, total, np.inf)
