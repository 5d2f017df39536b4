"""What least squares on lagged returns needs, without a (days, stocks, lags) tensor."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.doubts import Doubt
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.banded import daily_products
from stiefel_torch.engine.blocks import sum_of_squares
from stiefel_torch.engine.device import choose_device
from stiefel_torch.engine.market import remove_market
from stiefel_torch.engine.targets import Task, forward_returns, has_gaps, quoted_stocks, trailing_sum
from stiefel_torch.inputs.memory import remembered
from stiefel_torch.inputs.returns import returns_tensor
from stiefel_torch.methods.filters import task_of

_CELLS = 1024  # rows of lags gathered at a time


class _Unscored(NamedTuple):
    """The `inputs` of the stocks that have unscored cells. A group holds some (stock, day) cells, and how many lags
    back they reach."""

    inputs: Tensor
    groups: list[tuple[Tensor, int]]

    @classmethod
    def among(cls, missing: Tensor, inputs: Tensor) -> Self:
        depth, stocks = inputs.shape[1] - missing.shape[1], missing.any(1).nonzero().squeeze(1)
        missing, inputs = missing[stocks], inputs[stocks]
        moves = inputs[:, :-1].bool().int()
        cells = (trailing_sum(moves, depth).bool() & missing).nonzero()
        reach, order = (cells[:, 1] + depth - moves.argmax(1)[cells[:, 0]]).clamp_max(depth).sort(stable=True)
        groups = zip(cells[order].split(_CELLS), reach.split(_CELLS), strict=True)
        return cls(inputs, [(some, int(own[-1])) for some, own in groups if len(some)])


class LagStatistics:
    """XᵀX and Xᵀy over the scored (stock, day) cells of `returns` (stocks, days), for the first horizon.

    Sums over all cells come from products of days; the few unscored cells are then taken out one by one.
    """

    def __init__(self, returns: Tensor, task: Task) -> None:
        self.depth = depth = task.depth
        inputs = returns.nan_to_num() if has_gaps(returns) else returns
        targets = forward_returns(returns, task._replace(horizons=task.horizons[:1]))[0]
        self.count, self._unscored = targets.numel(), None
        if has_gaps(targets):
            missing = targets.isnan()
            self.count -= int(missing.count_nonzero())
            self._unscored = _Unscored.among(missing, inputs)
            targets.nan_to_num_()
        self.target_squares = sum_of_squares(targets, 0)[0]  # for each day
        self.products = daily_products(inputs, targets)
        self.cross = self.products.sum(0)
        # band[s, d] is the inner product of days s and s - d. The last day is nobody's lag.
        early = daily_products(pad(inputs[:, :depth], (depth - 1, 0)), inputs[:, : depth - 1])
        self.band = torch.cat([early, daily_products(inputs, inputs[:, depth - 1 : -1])])

    @cached_property
    def gram(self) -> Tensor:
        lag = torch.arange(self.depth, device=self.band.device)
        by_nearer_lag = trailing_sum(self.band.T, len(self.products)).flip(1)
        gram = by_nearer_lag[(lag[:, None] - lag).abs(), torch.minimum(lag[:, None], lag)]
        for _, lags in self.unscored(torch.float64):
            gram[: lags.shape[1], : lags.shape[1]] -= lags.T @ lags
        return gram

    def unscored(self, dtype: torch.dtype) -> Iterator[tuple[Tensor, Tensor]]:
        """The days (cells,) and lags (cells, some depth) of cells that have history but are not scored.

        Most belong to new listings, so lags from before a stock's first move are cut off.
        """
        if self._unscored is not None:
            windows = self._unscored.inputs.to(dtype).unfold(1, self.depth, 1)
            for cells, reach in self._unscored.groups:
                yield cells[:, 1], windows[:, :, -reach:][cells[:, 0], cells[:, 1]].flip(1)

    def least_squares(self, spans: Tensor) -> Tensor:
        """The best coefficients (..., factors) on the factors `spans` (..., depth, factors)."""
        normal = (spans.mT @ self.gram) @ spans
        # The jitter is below rounding for sound data, and lets collinear lags be solved.
        diagonal = normal.diagonal(dim1=-2, dim2=-1)
        diagonal += 1e-14 * diagonal.mean(-1, keepdim=True) + 1e-300
        return torch.linalg.solve(normal, self.cross @ spans)


def lag_statistics(data: Panel, settings: ModelSettings) -> LagStatistics:
    """The statistics of a training cut, computed once for all the baselines."""
    return _statistics(data, task_of(settings), settings.market_removal, settings.device)


@remembered
def _statistics(data: Panel, task: Task, market: str, device: str) -> LagStatistics:
    """One wrong price can outweigh a whole panel in least squares, so large doubtful moves count as no move."""
    returns = returns_tensor(data)
    if (large := data.doubted((Doubt.SPIKE, Doubt.REBOUND, Doubt.SPLIT, Doubt.LIMIT))) is not None:
        returns = returns.masked_fill(torch.from_numpy(large.T), 0.0)
    returns = quoted_stocks(returns).to(choose_device(device, returns.numel()))
    returns = remove_market(returns, market, task.depth)
    return LagStatistics(returns, task)
