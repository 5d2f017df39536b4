"""The simulator: from the weights that are wanted to the positions that are held."""

import numpy as np

from stiefel_torch.portfolio.accounts import drifted
from stiefel_torch.portfolio.market import Blocked, Market

_DUST = 1e-12  # what rounding leaves of a position when its last tranche is closed


def hold(
    weights: np.ndarray,
    market: Market,
    blocked: Blocked,
    treatment: str,
    delay: int,
    tranches: int = 1,
    scheduled: bool = False,
) -> np.ndarray:
    """The position in each row, for weights that are traded `delay` periods after their own row.

    Positions drift with prices between trades. A stock that has left the universe is sold. An order that cannot be
    filled waits until it can, so a move across a gap, or a run of limit moves, falls on whoever held the stock before.

    Args:
        weights: (periods, stocks).
        market: The same periods and stocks.
        blocked: Which orders are not filled.
        treatment: Which doubtful returns the positions drift with.
        delay: 0 trades at the close that the weights were made from.
        tranches: Each period opens a book with 1 / `tranches` of the capital, and holds it for as many periods
            (Jegadeesh and Titman, 1993).
        scheduled: Whether to trade only the weights of `market.rebalances`.
    """
    positions = np.zeros(weights.shape, np.float32)
    wanted = positions[delay:]
    wanted[:] = weights[: len(wanted)]
    blocked_rows = np.flatnonzero(blocked.buying.any(1) | blocked.selling.any(1))
    returns = market.returns(treatment)
    if scheduled:
        for row in np.flatnonzero(~market.rebalances[: len(wanted)]):
            wanted[row] = drifted(wanted[row - 1], returns[delay + row - 1])
    elif tranches > 1:
        _overlap(weights, returns[delay:], tranches, out=wanted)
    np.copyto(positions, 0, where=market.must_close)
    for row in blocked_rows:
        held = drifted(positions[row - 1], returns[row - 1]) if row else 0
        np.minimum(positions[row], held, out=positions[row], where=blocked.buying[row])
        np.maximum(positions[row], held, out=positions[row], where=blocked.selling[row])
    return positions


def _overlap(weights: np.ndarray, returns: np.ndarray, tranches: int, out: np.ndarray) -> None:
    """out[t] = Σ_(k < tranches) weights[t - k] · (what a unit bought in row t - k has grown to) / tranches."""
    total = np.zeros(weights.shape[1])
    grown = np.ones((min(tranches, len(out)), weights.shape[1]))  # a ring, with a row for each open tranche
    for row in range(len(out)):
        if row >= tranches:
            total -= weights[row - tranches] * grown[row % tranches]
        total += weights[row]
        total[np.abs(total) < _DUST] = 0
        out[row] = total / tranches
        grown[row % tranches] = 1
        growth = 1 + returns[row].astype(float)
        total *= growth
        grown *= growth
