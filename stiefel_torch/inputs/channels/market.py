"""What channels need to know of all stocks together. It is worked out once for each panel."""

from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from stiefel_torch.data.panel import Panel
from stiefel_torch.inputs.channels.windows import QUARTER, YEAR, Trailing, finite
from stiefel_torch.inputs.memory import remembered
from stiefel_torch.inputs.returns import by_stock

LARGEST_MOVE = 0.25  # in logs: past nearly all real days, so that a split or a bad tick is only one large move
_GRID = 2.0**20  # float32 adds multiples of 1 / _GRID exactly, so a path of prices is the same wherever it starts
_ROWS_AT_ONCE = 128


def tensor_of(values: pd.DataFrame | np.ndarray, device: torch.device) -> Tensor:
    """A float32 copy (dates, stocks), in which each date's values lie together."""
    turned = by_stock(np.asarray(values)).to(device).T  # moved first, so that the device does the copying
    return turned.to(torch.float32, copy=True, memory_format=torch.contiguous_format)


class MarketSeries:
    """Tensors (dates, stocks) or (dates, 1), in which row t uses no later row.

    Attributes:
        depth: No window is longer.
        returns: Log returns within `LARGEST_MOVE`, and zero where a stock did not trade.
        traded: One where it did, otherwise zero.
        members: The same, for those that are also in the universe.
        mean: The members' mean return.
    """

    def __init__(self, data: Panel, depth: int, device: torch.device) -> None:
        returns = tensor_of(data.returns, device)
        self.depth, self.traded = depth, returns.isnan().logical_not_().float()
        self.returns = finite(returns.clamp_min_(-1).log1p_().clamp_(-LARGEST_MOVE, LARGEST_MOVE))
        self.returns.mul_(_GRID).round_().div_(_GRID)
        self.members = self.traded if data.members is None else self.traded * tensor_of(data.members, device)
        self.mean = self.mean_of(self.returns)

    def mean_of(self, values: Tensor) -> Tensor:
        """Each date's mean over the members."""
        return (values * self.members).sum(1, keepdim=True) / self.members.sum(1, keepdim=True).clamp_min(1)

    @cached_property
    def peers(self) -> Tensor:
        """Σ_j c_ij u_j over the other members j, with a mean square of one on each date.

        u is the excess return over its own recent size, and c_ij = Σ_s u_is u_js over the year before. Taken as
        Σ_s u_is <u_s, u>, the sum needs no matrix of stocks by stocks.
        """
        excess = (self.returns - self.mean).mul_(self.traded)
        quarter, year = min(QUARTER, self.depth), min(YEAR, self.depth)
        size = Trailing(excess.abs()).over(quarter) / Trailing(self.traded).over(quarter)
        moves = finite(excess.div_(size)).clamp_(-4, 4)
        peers, rows = torch.empty_like(moves), torch.arange(len(moves), device=moves.device)
        for first in range(0, len(moves), _ROWS_AT_ONCE):
            now, past = slice(first, first + _ROWS_AT_ONCE), slice(max(0, first - year), first + _ROWS_AT_ONCE)
            lags = rows[now, None] - rows[past]
            inside, today = ((lags > 0) & (lags <= year)).float(), moves[now] * self.members[now]
            peers[now] = (today @ moves[past].T * inside) @ moves[past] - inside @ moves[past].square() * today
        # With a floor of one, the rounding error of a stock that has no peers stays small.
        return peers.div_(self.mean_of(peers.square()).add_(1).sqrt_()).clamp_(-4, 4)


@remembered
def market_of(data: Panel, depth: int, device: torch.device) -> MarketSeries:
    return MarketSeries(data, depth, device)


@remembered
def ranks_of(data: Panel, field: str) -> pd.DataFrame:
    """A further column as each date's ranks, between -1/2 and 1/2, so that its units and outliers do not matter."""
    ranks = data.fields[field].rank(axis=1)
    return (ranks.sub(0.5).div(ranks.count(axis=1), axis=0) - 0.5).astype(np.float32)
