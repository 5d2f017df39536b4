"""The bid-ask spreads that prices show. Arrays are (periods, stocks)."""

import numpy as np

from stiefel_torch.maths.cross_section import demean

_BLOCK_ROWS = 1000  # about four years of days: spreads change, but a shorter sample shows only the widest
_FEWEST_ROWS = 30
# The share of a stock's variance that real reversal explains. Its mean over the stocks was at most 0.055 on daily,
# weekly and monthly returns of ten markets.
_REAL_REVERSAL = 0.07
_STANDARD_ERRORS = 2


def half_spreads(returns: np.ndarray, span: int = 1) -> np.ndarray:
    """Each stock's half-spread, as a share of its price; zero where its `returns` show none. NaN is a missing return.

    Closes that bounce between bid and ask give successive returns a covariance of minus the half-spread squared (Roll,
    1984). Each return spans `span` rows.
    """
    spreads = np.zeros(returns.shape, np.float32)
    blocks = max(1, round(len(returns) / span / _BLOCK_ROWS))
    for block, block_spreads in zip(np.array_split(returns, blocks), np.array_split(spreads, blocks), strict=True):
        moves = block[::span]
        priced = ~np.isnan(moves)
        pairs = (priced[1:] & priced[:-1]).sum(0)
        own_moves, moves = demean(moves, priced), np.nan_to_num(moves)
        squares = _lagged_sum(own_moves, 0)
        if (usable := (pairs >= _FEWEST_ROWS) & (squares > 0)).any():
            share = _bounce_share(moves[:, usable], own_moves[:, usable], pairs[usable])
            block_spreads[:, usable] = np.sqrt(share * squares[usable] / priced.sum(0)[usable])
    return spreads


def _bounce_share(moves: np.ndarray, own_moves: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The share of each stock's own variance that is undone in the next period, if that is clearly more than is real.

    Bounce shows both in a stock's `moves` and in its `own_moves`, which are less the market's. It is over after one
    period, so any reversal that the mean stock shows two periods apart is taken off.
    """
    squares = _lagged_sum(own_moves, 0)
    undone = -np.maximum(_lagged_sum(moves, 1), _lagged_sum(own_moves, 1))
    lasting = max(0.0, -np.average(_lagged_sum(own_moves, 2) / squares, weights=pairs))
    share = undone / squares - lasting
    noise = np.maximum(_lagged_sum(own_moves**2, 1) / squares**2, 1 / pairs)  # the variance of each estimate

    # Each estimate is drawn towards the mean of them all, as far as noise explains their differences (DerSimonian and
    # Laird, 1986). So a narrow spread shows if all the stocks have it.
    mean, mean_noise = np.average(share, weights=1 / noise), 1 / (1 / noise).sum()
    between_stocks = max(0.0, (((share - mean) ** 2 / noise).sum() - len(share)) * mean_noise)
    trust = between_stocks / (between_stocks + noise)
    share = mean + trust * (share - mean)
    error = np.sqrt(trust * noise + mean_noise)
    return np.where(share - _STANDARD_ERRORS * error > _REAL_REVERSAL, share, 0)


def _lagged_sum(values: np.ndarray, lag: int) -> np.ndarray:
    """For each stock, Σ_t values[t] · values[t - lag]."""
    return np.einsum("ts,ts->s", values[lag:], values[: len(values) - lag], dtype=float)
