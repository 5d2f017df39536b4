"""What channels need to know of all stocks together."""

from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from stiefel_torch.data.panel import Panel
from stiefel_torch.inputs.panel import as_tensor
from stiefel_torch.maths.cross_section import mean, percentile
from stiefel_torch.maths.time_series import Trailing

QUARTER, YEAR = 64, 250  # in trading days; a window whose length is a power of two is the cheapest
LARGEST_MOVE = 0.25  # in logs: past nearly all real days, so that a split or a bad tick is only one large move
_GRID = 2.0**20  # float32 adds multiples of 1 / _GRID exactly, so a path of prices is the same wherever it starts
_ROWS_AT_ONCE = 128


def tensor_of(values: pd.DataFrame | np.ndarray, device: torch.device) -> Tensor:
    """A float32 copy (dates, stocks), in which each date's values lie together."""
    moved = as_tensor(np.asarray(values)).to(device)  # moved first, so that the device does the copying
    return moved.to(torch.float32, copy=True, memory_format=torch.contiguous_format)


def finite(values: Tensor) -> Tensor:
    """`values`, changed in place to zero wherever they are missing or infinite."""
    return values.nan_to_num_(0.0, 0.0, 0.0)


class MarketSeries:
    """Tensors (dates, stocks) or (dates, 1), in which row t uses no later row.

    Attributes:
        depth: No window is longer.
        returns: Log returns within `LARGEST_MOVE`, and zero where a stock did not trade.
        traded: One where it did, otherwise zero.
        members: Who both traded and is in the universe.
        mean: The members' mean return.
    """

    def __init__(self, panel: Panel, depth: int, device: torch.device) -> None:
        self.panel, self.depth = panel, depth
        returns = tensor_of(panel.returns, device)
        has_traded = ~returns.isnan()
        self.traded = has_traded.float()
        self.members = has_traded if panel.members is None else has_traded & as_tensor(panel.members).to(device)
        self.returns = finite(returns.clamp_min_(-1).log1p_().clamp_(-LARGEST_MOVE, LARGEST_MOVE))
        self.returns.mul_(_GRID).round_().div_(_GRID)
        self.mean = mean(self.returns, self.members)
        self._percentiles: dict[str, np.ndarray] = {}

    def percentiles(self, field: str) -> np.ndarray:
        """A further column as each date's ranks, between -1/2 and 1/2, so that its units and outliers do not matter."""
        if field not in self._percentiles:
            self._percentiles[field] = percentile(self.panel.fields[field].to_numpy()).astype(np.float32)
        return self._percentiles[field]

    @cached_property
    def peers(self) -> Tensor:
        """Σ_j c_ij u_j over the other members j, with a mean square of one on each date.

        u is the excess return over its own recent size, and c_ij = Σ_s u_is u_js over the year before. Taken as
        Σ_s u_is <u_s, u>, the sum needs no matrix of stocks by stocks.
        """
        excess = (self.returns - self.mean).mul_(self.traded)
        quarter, year = min(QUARTER, self.depth), min(YEAR, self.depth)
        usual_size = Trailing(excess.abs()).over(quarter) / Trailing(self.traded).over(quarter)
        moves = finite(excess.div_(usual_size)).clamp_(-4, 4)

        peers, rows = torch.empty_like(moves), torch.arange(len(moves), device=moves.device)
        for first in range(0, len(moves), _ROWS_AT_ONCE):
            now = slice(first, first + _ROWS_AT_ONCE)
            past = slice(max(0, first - year), first + _ROWS_AT_ONCE)
            lags = rows[now, None] - rows[past]
            in_window = ((lags > 0) & (lags <= year)).float()
            today = moves[now] * self.members[now]
            with_all = (today @ moves[past].T * in_window) @ moves[past]
            with_itself = in_window @ moves[past].square() * today
            peers[now] = with_all - with_itself
        # With a floor of one, the rounding error of a stock that has no peers stays small.
        size = (mean(peers.square(), self.members) + 1).sqrt()
        return peers.div_(size).clamp_(-4, 4)
