"""The simulator: from what a policy wants to the positions that are really held. Arrays are (periods, stocks)."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from stiefel_torch.portfolio.market import Blocked, Market
from stiefel_torch.portfolio.policy import Policy


class Holdings(NamedTuple):
    """What was held through each period and, if the policy orders `in_shares`, the trades that led to it."""

    positions: np.ndarray
    trades: np.ndarray | None


def simulate(policy: Policy, market: Market, blocked: Blocked | None, treatment: str, delay: int) -> Holdings:
    """Ask `policy` for an order in each period, given what it then holds, and fill it `delay` periods later.

    Positions drift with prices between trades. An order that cannot be filled waits until it can, so a move across a
    gap, or a run of limit moves, falls on whoever held the stock before.

    Args:
        policy: Its row t is made from the market's earlier rows.
        market: The periods and stocks.
        blocked: Which orders are not filled. With None, all are, and nothing is known of later rows.
        treatment: Which doubtful returns the positions drift with.
        delay: 0 trades at the close that the order was made from.
    """
    returns = market.returns(treatment)
    positions = np.zeros_like(returns)
    trades = np.zeros_like(returns) if policy.in_shares else None
    waiting = delay if policy.in_shares else 0  # the periods for which an order's value drifts before it is filled
    must_close = policy.must_close(fills_all=blocked is None)

    held = wanted = policy.start(returns[delay:])
    # The optimiser's matrices are small, and NumPy's and SciPy's idle threads would spin on each other's cores.
    with threadpool_limits(1, "blas") if policy.in_shares else nullcontext():
        for row in range(delay, len(returns)):
            order = policy.order(row - delay, held)
            wanted = policy.drifted(wanted, returns[row - waiting - 1]) if order is None else order
            filled = np.where(must_close[row], 0, wanted)
            if blocked is not None:
                np.minimum(filled, held, out=filled, where=blocked.buying[row])
                np.maximum(filled, held, out=filled, where=blocked.selling[row])
                filled = policy.settled(row - delay, held, filled)
            if trades is not None:
                trades[row] = filled - held
            held = policy.drifted(filled, returns[row - waiting])
            for moves in returns[row - waiting : row]:
                filled = policy.drifted(filled, moves)
            positions[row] = filled
    return Holdings(positions, trades)
