"""Stocks that are copies of each other. A fold that holds out one and trains on the other has held out nothing."""

import numpy as np

from stiefel_torch.data.doubts import Doubt
from stiefel_torch.data.panel import Panel

_WINDOW_ROWS = 63  # a quarter of a year of days
_MOST_WINDOWS = 16  # spread over a longer history, so that time grows with the stocks alone
_FEWEST_ROWS = 20  # under which chance alone gives correlations like a twin's
_FEWEST_FOR_MARKET = 10  # the mean of fewer stocks is not a market, and taking it out would make them alike
_CLIP = 3  # mean absolute returns, so that one shared jump does not make a pair
_WRONG_MOVES = (Doubt.SPIKE, Doubt.REBOUND, Doubt.SPLIT, Doubt.LIMIT)  # a vendor's fault may hit many stocks at once
# Share classes of one firm pass these. So do a few close rivals, such as utilities, which does no harm.
_IN_ONE_WINDOW = 0.93
_IN_ALL = 0.8


def twin_groups(panel: Panel) -> np.ndarray:
    """A label for each stock, counted from 0 in the order of the stocks, which it shares with its twins alone.

    Two stocks are twins if their returns, less the market's part, have a correlation beyond 0.8 either way, or beyond
    0.93 in one window of 63 rows. That finds a stock that is listed twice, a second share class or currency, a copy
    with a little noise, and a copy over a part of the history. A twin's twin is a twin.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    returns = panel.returns.to_numpy()
    rows, stocks = returns.shape
    if rows < _FEWEST_ROWS:
        return np.arange(stocks)
    length = min(rows, _WINDOW_ROWS)
    starts = np.linspace(0, rows - length, min(-(-rows // length), _MOST_WINDOWS)).astype(int)
    wrong = panel.doubted(_WRONG_MOVES)
    sound = returns if wrong is None else np.where(wrong, np.nan, returns)
    windows = [_own_moves(sound[start : start + length]) for start in starts]
    pairs = [_alike(window, _IN_ONE_WINDOW) for window in windows]
    if len(windows) > 1:
        pairs.append(_alike(np.concatenate(windows), _IN_ALL))
    first, second = np.divmod(np.concatenate(pairs), stocks)
    links = coo_array((np.ones(len(first), bool), (first, second)), (stocks, stocks))
    return connected_components(links, directed=False)[1]


def _own_moves(returns: np.ndarray) -> np.ndarray:
    """Scaled returns, less their regression on the market's; zeros for a stock that moved in under half of the rows."""
    moves = np.nan_to_num(returns).astype(np.float32)
    moved = moves != 0
    is_live = moved.sum(axis=0) >= max(len(moves) / 2, _FEWEST_ROWS * 3 / 4)
    for _ in range(2):  # the second scale is not swollen by what the first one clipped
        moves = np.clip(moves * is_live / np.maximum(np.abs(moves).mean(axis=0), 1e-30), -_CLIP, _CLIP)
    if is_live.sum() >= _FEWEST_FOR_MARKET:
        market = _unit(moves.sum(axis=1, keepdims=True))
        moves -= market * (market.T @ moves) * moved
    return moves


def _alike(moves: np.ndarray, threshold: float) -> np.ndarray:
    """The flat positions of the pairs of columns whose cosine is beyond `threshold`."""
    unit = _unit(moves)
    cosines = unit.T @ unit
    return np.flatnonzero(np.abs(cosines, out=cosines) > threshold)


def _unit(columns: np.ndarray) -> np.ndarray:
    return columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-30)
