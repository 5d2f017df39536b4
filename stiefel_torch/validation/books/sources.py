"""Where the model's profit comes from: which quantiles, positions, groups and kinds of stock."""

from functools import partial
from typing import Any

import numpy as np

from stiefel_torch.validation.books.accounts import with_interval
from stiefel_torch.validation.books.market import Market, trailing_sums
from stiefel_torch.validation.books.result import Rows
from stiefel_torch.validation.books.weights import Quantiles, by_blocks, centred
from stiefel_torch.validation.significance import Estimate, estimate
from stiefel_torch.validation.treatments import AS_READ

_GAINS_SHOWN = 5
_LIQUIDITY = ("least traded third", "middle third", "most traded third")
_FEWEST_STOCKS = 3  # two stocks always correlate perfectly


def forward_returns(market: Market, treatment: str, periods: int) -> np.ndarray:
    """Each stock's compounded return over `periods` rows, starting with each row that has so many ahead."""
    returns = market.returns(treatment)
    if periods == 1:
        return returns
    logs = np.log1p(np.maximum(returns, -1 + 1e-6, out=returns), out=returns)  # a total loss has no logarithm
    return np.expm1(trailing_sums(logs, periods)[periods - 1 :])


def quantile_returns(scores: np.ndarray, forward: np.ndarray, count: int) -> np.ndarray:
    """(periods, quantiles), lowest scores first: each one's forward return, less the mean of them all."""

    def excess(block: np.ndarray, earned: np.ndarray) -> np.ndarray:
        cut = Quantiles(block, count, fewest=count)
        running = [np.einsum("ts,ts->t", cut.tail(size), earned) for size in range(1, count + 1)]
        each = np.diff(running, axis=0, prepend=0.0).T
        return (each - each.mean(1, keepdims=True)).round(7)  # identical portfolios differ by rounding alone

    return by_blocks(excess, scores[: len(forward)], forward).astype(float)


def largest_gains(positions: np.ndarray, market: Market) -> Rows:
    """The positions that gained or lost most in one period, as read. A wrong price shows here first."""
    as_read = market.returns(AS_READ)
    peaks = by_blocks(lambda held, returns: np.abs(held * returns).max(1), positions, as_read)
    rows = np.sort(np.argsort(-peaks, kind="stable")[:_GAINS_SHOWN])
    gains = positions[rows] * as_read[rows]
    order = np.argsort(-np.abs(gains), axis=None, kind="stable")[:_GAINS_SHOWN]
    return [
        {
            "date": market.dates[rows].astype(str)[place],
            "stock": str(market.stocks[stock]),
            "weight": float(positions[rows[place], stock]),
            "return": float(as_read[rows[place], stock]),
            "gain": float(gains[place, stock]),
        }
        for place, stock in zip(*np.unravel_index(order, gains.shape), strict=True)
        if gains[place, stock]
    ]


def market_exposure(positions: np.ndarray, gross: np.ndarray, market: Market, treatment: str) -> dict[str, Any]:
    """The book's beta to the universe's mean return, its mean net and gross size, and the share that had no return."""
    moves = market.mean_returns[treatment] - market.mean_returns[treatment].mean()
    beta = with_interval("beta", Estimate())
    if variance := float(np.mean(moves**2)):
        slope = float(np.mean(moves * gross)) / variance
        residuals = gross - gross.mean() - slope * moves
        beta = with_interval("beta", estimate(slope + moves * residuals / variance))  # each period's influence on it

    def sizes(held: np.ndarray, priced: np.ndarray) -> np.ndarray:
        size = np.abs(held)
        return np.c_[held.sum(1), size.sum(1), (size * ~priced).sum(1)]

    net, size, unpriced = by_blocks(sizes, positions, market.priced).astype(float).T
    held = {"net": float(net.mean()), "gross": float(size.mean()), "idle_periods": int((size == 0).sum())}
    return beta | held | {"unpriced_share": float(unpriced.sum() / size.sum())}


def group_exposure(positions: np.ndarray, market: Market, long_only: bool) -> Rows:
    """Each group's net weight: its mean, and its mean size. A long-only book's is less the group's share of stocks."""
    rows = []
    if market.groups:
        per_stock = positions.sum(1) / np.maximum(market.eligible.sum(1), 1)
    for name, columns in market.groups.items():
        net = positions.take(columns, axis=1).sum(1, dtype=float)
        if long_only:
            net -= per_stock * market.eligible.take(columns, axis=1).sum(1)
        rows.append({"group": name, "stocks": len(columns), "net": net.mean(), "absolute": np.abs(net).mean()})
    return rows


def score_by_group(scores: np.ndarray, forward: np.ndarray, market: Market, horizon: int) -> Rows:
    """The mean IC within each group."""
    return [
        {"group": name} | _mean_ic(scores.take(columns, axis=1), forward.take(columns, axis=1), horizon)
        for name, columns in market.groups.items()
    ]


def score_by_liquidity(scores: np.ndarray, forward: np.ndarray, market: Market, horizon: int) -> Rows:
    """The mean IC within each third of the scored stocks, by the value traded before the score was made."""
    if market.traded_value is None:
        return []

    def within_thirds(block: np.ndarray, earned: np.ndarray, value: np.ndarray) -> np.ndarray:
        cut = Quantiles(np.where(np.isnan(block), np.nan, value), len(_LIQUIDITY), _FEWEST_STOCKS)
        least, most = cut.tail(1) > 0, cut.tail(1, top=True) > 0
        thirds = (least & ~most, least == most, most & ~least)
        return np.stack([_correlations(np.where(third, block, np.nan), earned) for third in thirds], axis=1)

    each = by_blocks(within_thirds, scores[: len(forward)], forward, market.traded_value[: len(forward)])
    return [
        {"liquidity": name} | with_interval("ic", estimate(series, horizon))
        for name, series in zip(_LIQUIDITY, each.T, strict=True)
    ]


def _mean_ic(scores: np.ndarray, forward: np.ndarray, horizon: int) -> dict[str, Any]:
    return with_interval("ic", estimate(by_blocks(_correlations, scores[: len(forward)], forward), horizon))


def _correlations(scores: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """Pearson's, in each row, over the stocks that have a score; NaN for too few stocks or no spread."""
    unscored, dot = np.isnan(scores), partial(np.einsum, "ts,ts->t")
    x, y = centred(scores), centred(np.where(unscored, np.nan, returns))
    spread = np.sqrt(dot(x, x) * dot(y, y))
    return dot(x, y) / np.where((spread > 0) & ((~unscored).sum(1) >= _FEWEST_STOCKS), spread, np.nan)
