"""How fast to follow the best book: a moving average of it, and a band round that in which nothing is traded.

Averaging keeps the part of a signal that lasts (Gârleanu and Pedersen, 2013). A band is the best answer to costs in
proportion to the value traded (Davis and Norman, 1990). One number, the half-life, sets both.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

HALF_LIVES = np.array([0, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64])  # in periods: the paces that are tried

# Half the band's width, in mean positions. From 0.5 to 1.25 did about equally well on three markets, at 10 to 60 bp.
_BAND = 0.8
_FULL_BAND_FROM = 0.5  # the half-life below which the band closes, to nothing at zero
_INDIFFERENCE = 0.1  # in standard errors of a Sharpe ratio: paces that differ by less count about alike


class Step(NamedTuple):
    """One period's book, and the band round it. Each is (paces, stocks), in shares of the capital."""

    weights: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Aim(NamedTuple):
    """What there is to follow. The first three are (periods, stocks).

    Attributes:
        book: The best book if trading were free, at any scale.
        volatility: Each stock's, over the median stock's.
        scored: Which stocks can be held.
        groups: (stocks, groups), with a 1 in each row. The weights of each group add up to zero.
    """

    book: np.ndarray
    volatility: np.ndarray
    scored: np.ndarray
    groups: np.ndarray


def follow(aim: Aim, half_lives: np.ndarray) -> Iterator[Step]:
    """Each period's book at each pace, long 1 and short 1.

    A position stays as it is inside its band, and otherwise moves to the nearer edge. A volatile stock has a narrower
    band, since a wrong position in it costs more.
    """
    decay = (0.5 ** (1 / np.maximum(half_lives, 1e-3))).astype(np.float32)[:, None]
    band = (_BAND * np.minimum(half_lives / _FULL_BAND_FROM, 1)).astype(np.float32)[:, None]
    average, held = np.zeros((2, len(half_lives), aim.book.shape[1]), np.float32)
    for book, volatility, scored in zip(aim.book, aim.volatility, aim.scored, strict=True):
        present = scored.astype(np.float32)
        sizes = np.maximum(present @ aim.groups, 1)
        average = decay * average + (1 - decay) * book * present
        target = (average - _group_means(average * present, aim.groups, sizes)) * present
        target *= _scale(target, present.sum())
        low, high = target - band / volatility, target + band / volatility
        np.copyto(held, np.minimum(np.maximum(held, low), high), where=scored)
        shift = _group_means(held * present, aim.groups, sizes)
        scale = _scale((held - shift) * present, 2) * present
        yield Step((held - shift) * scale, (low - shift) * scale, (high - shift) * scale)


def learn_half_life(aim: Aim, earned: np.ndarray, cost: float) -> float:
    """The pace with the best Sharpe ratio after `cost`, where row t of `earned` is what row t's book earns.

    Paces that did nearly as well count too. That steadies the choice, and makes every rise in the cost slow it.
    """
    gross, traded = np.zeros((2, len(earned), len(HALF_LIVES)))
    drifted = np.zeros(1, np.float32)
    for row, (returns, step) in enumerate(zip(earned, follow(aim, HALF_LIVES), strict=False)):
        gross[row], traded[row] = step.weights @ returns, np.abs(step.weights - drifted).sum(1)
        drifted = step.weights * (1 + returns)
    t_statistics = (gross - cost * traded).sum(0) / np.maximum(np.linalg.norm(gross - gross.mean(0), axis=0), 1e-12)
    places = np.arange(len(HALF_LIVES))
    return float(np.interp(softmax(t_statistics / _INDIFFERENCE) @ places, places, HALF_LIVES))


def _group_means(values: np.ndarray, groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return (values @ groups / sizes) @ groups.T


def _scale(weights: np.ndarray, size: float) -> np.ndarray:
    """What takes each row's absolute sum to `size`; zero for a row that holds only rounding."""
    total = np.abs(weights).sum(1, keepdims=True)
    return size / np.where(total > 1e-5, total, np.inf)
