"""Where the model's profit comes from: which quantiles, positions, groups and kinds of stock."""

from typing import Any

import numpy as np

from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.maths.cross_section import cosine, count, demean, inner
from stiefel_torch.maths.time_series import trailing_sum
from stiefel_torch.portfolio.market import Market
from stiefel_torch.portfolio.weights import Quantiles, by_blocks
from stiefel_torch.validation.books.result import Rows, with_interval
from stiefel_torch.validation.significance import Estimate, estimate

_GAINS_SHOWN = 5
_LIQUIDITY = ("least traded third", "middle third", "most traded third")
_FEWEST_STOCKS = 3  # two stocks always correlate perfectly


def forward_returns(market: Market, treatment: str, periods: int) -> np.ndarray:
    """Each stock's compounded return over `periods` rows, starting with each row that has so many ahead."""
    returns = market.returns(treatment)
    if periods == 1:
        return returns
    logs = np.log1p(returns.clip(min=-1 + 1e-6), dtype=float)  # a total loss has no logarithm
    return np.expm1(trailing_sum(logs, periods)[periods - 1 :]).astype(np.float32, order="C")


def by_quantile(scores: np.ndarray, forward: np.ndarray, quantiles: int, periods_per_year: float, holding: int) -> Rows:
    """Each quantile's yearly return, less the mean of them all. The first has the lowest scores."""

    def excess_returns(block: np.ndarray, earned: np.ndarray) -> np.ndarray:
        cut = Quantiles(block, quantiles, fewest=quantiles)
        cumulative = [inner(cut.tail(size), earned) for size in range(1, quantiles + 1)]
        returns = np.diff(cumulative, axis=0, prepend=0.0).T
        return demean(returns).round(7)  # identical portfolios differ by rounding alone

    yearly = by_blocks(excess_returns, scores[: len(forward)], forward).astype(float) * periods_per_year / holding
    return [
        {"quantile": quantile} | with_interval("excess_return", estimate(series, holding))
        for quantile, series in enumerate(yearly.T, start=1)
    ]


def largest_gains(positions: np.ndarray, market: Market) -> Rows:
    """The positions that gained or lost most in one period, as read. A wrong price shows here first."""
    as_read = market.returns(AS_READ)
    peaks = by_blocks(lambda held, returns: np.abs(held * returns).max(1), positions, as_read)
    rows = np.sort(np.argsort(-peaks, kind="stable")[:_GAINS_SHOWN])
    gains = positions[rows] * as_read[rows]
    largest = np.argsort(-np.abs(gains), axis=None, kind="stable")[:_GAINS_SHOWN]
    return [
        {
            "date": market.dates[rows].astype(str)[row],
            "stock": str(market.stocks[stock]),
            "weight": float(positions[rows[row], stock]),
            "return": float(as_read[rows[row], stock]),
            "gain": float(gains[row, stock]),
        }
        for row, stock in zip(*np.unravel_index(largest, gains.shape), strict=True)
        if gains[row, stock]
    ]


def exposure(positions: np.ndarray, gross: np.ndarray, market: Market, treatment: str) -> dict[str, Any]:
    """The book's beta to the universe's mean return, its mean net and gross size, and the share that had no return."""
    moves = market.mean_returns[treatment] - market.mean_returns[treatment].mean()
    beta = Estimate()
    if variance := float(np.mean(moves**2)):
        slope = float(np.mean(moves * gross)) / variance
        residuals = gross - gross.mean() - slope * moves
        beta = estimate(slope + moves * residuals / variance)  # each period's influence on the slope gives its interval

    sizes = np.abs(positions)
    size = sizes.sum(1).astype(float)
    return with_interval("beta", beta) | {
        "net": float(positions.sum(1).mean(dtype=float)),
        "gross": float(size.mean()),
        "idle_periods": int((size == 0).sum()),
        "unpriced_share": float(sizes[~market.priced].sum(dtype=float) / size.sum()),
    }


def by_group(positions: np.ndarray, scores: np.ndarray, forward: np.ndarray, market: Market, holding: int) -> Rows:
    """Each group's net weight, and the IC within it. A long-only book's weight is less the benchmark's."""
    rows = []
    for group, columns in market.groups.items():
        net = positions.take(columns, axis=1).sum(1, dtype=float)
        if market.book.is_long_only:
            net -= market.outlook.benchmark.take(columns, axis=1).sum(1) * positions.sum(1)
        ic = by_blocks(_ic, scores[: len(forward)].take(columns, axis=1), forward.take(columns, axis=1))
        weight = {"group": group, "stocks": len(columns), "net": net.mean(), "absolute": np.abs(net).mean()}
        rows.append(weight | with_interval("ic", estimate(ic, holding)))
    return rows


def by_liquidity(scores: np.ndarray, forward: np.ndarray, market: Market, holding: int) -> Rows:
    """The IC within each third of the scored stocks, by the value traded before the score was made."""
    if market.traded_value is None:
        return []

    def ic_by_third(block: np.ndarray, earned: np.ndarray, value: np.ndarray) -> np.ndarray:
        cut = Quantiles(np.where(np.isnan(block), np.nan, value), len(_LIQUIDITY), _FEWEST_STOCKS)
        least, most = cut.tail(1) > 0, cut.tail(1, top=True) > 0
        thirds = (least & ~most, least == most, most & ~least)
        return np.stack([_ic(np.where(third, block, np.nan), earned) for third in thirds], axis=1)

    ics = by_blocks(ic_by_third, scores[: len(forward)], forward, market.traded_value[: len(forward)])
    return [
        {"liquidity": third} | with_interval("ic", estimate(series, holding))
        for third, series in zip(_LIQUIDITY, ics.T, strict=True)
    ]


def _ic(scores: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """Each period's, over the stocks that have a score; NaN for too few stocks, or if either side is flat."""
    scored = ~np.isnan(scores)
    scores, returns = demean(scores.astype(float), scored), demean(returns.astype(float), scored)
    is_defined = scores.any(1) & returns.any(1) & (count(scored)[:, 0] >= _FEWEST_STOCKS)
    return np.where(is_defined, cosine(scores, returns), np.nan)
