"""Stocks that may have failed. A file seldom says what the holders of a stock got when its prices end."""

import numpy as np

from stiefel_torch.data.market.activity import idle_periods, periods_until_stopped
from stiefel_torch.data.panel import Panel

_FALL = 0.1  # from the year's highest price; a stock that is taken over ends near its high
_AT_ONCE = 8  # the fewest stocks that leave at an index's review, and the least multiple of the usual number


def possible_failures(panel: Panel, span: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the first missing return of each stock that vanishes after a fall.

    Left out are stocks whose delisting return is stated, and those that an index's review replaced. If each return
    spans `span` rows, as a table's labels may, then that many of them would have held the loss.
    """
    returns, idle = panel.returns.to_numpy(), idle_periods(panel)[-1]
    vanished = (idle >= periods_until_stopped(panel)) & (idle < len(returns))
    ends = len(returns) - idle
    vanished[vanished] = ~_reviews(returns, ends[vanished])[ends[vanished]]
    vanished &= ~panel.returns.columns.isin(panel.summary.delisted)
    year = max(round(panel.summary.periods_per_year), 1)
    cells = []
    for stock in np.flatnonzero(vanished):
        end = ends[stock]
        last_year = np.nan_to_num(returns[max(end - year, 0) : end, stock]).clip(min=-0.99)
        until_end = np.log1p(last_year[::-1]).cumsum() / span
        if until_end.min() < np.log1p(-_FALL):
            cells += [(row, stock) for row in range(end, min(end + span, len(returns)))]
    rows, columns = np.array(cells, int).reshape(-1, 2).T
    return rows, columns


def _reviews(returns: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The rows in which many more stocks end than is usual, and at least half as many start at about that time."""
    leaving = np.bincount(ends, minlength=len(returns))
    reviews = leaving >= _AT_ONCE * max(np.median(leaving), 1)
    for row in np.flatnonzero(reviews).tolist():
        joining = np.isnan(returns[max(row - 2, 0)]) & ~np.isnan(returns[row : row + 2]).all(0)
        reviews[row] = 2 * joining.sum() >= leaving[row]
    return reviews
