"""Least squares on lagged returns, without a (dates, stocks, lags) tensor."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.doubts import Doubt
from stiefel_torch.engine.device import choose_device
from stiefel_torch.inputs.panel import PanelInputs, as_tensor
from stiefel_torch.inputs.shared import shared
from stiefel_torch.inputs.targets import TargetSpec, forward_returns, remove_market
from stiefel_torch.maths.cross_section import has_gaps, length
from stiefel_torch.maths.lags import lagged_products
from stiefel_torch.maths.ridge import NormalEquations
from stiefel_torch.maths.time_series import pad_dates, trailing_sum
from stiefel_torch.methods.goals.preparation import without_unlisted

_CELLS = 1024  # rows of lags gathered at a time
_LARGE_MOVES = (Doubt.SPIKE, Doubt.REBOUND, Doubt.SPLIT, Doubt.LIMIT)


class LagRegression:
    """The regression of the first horizon's targets on the lags of `returns` (dates, stocks), over the scored cells.

    Sums over all cells come from inner products of whole days. The few unscored cells are then taken out one by one.

    Attributes:
        target_squares: (periods,): each day's yᵀy.
        daily_cross: (periods, depth): each day's Xᵀy.
        cross: (depth,): their sum.
        day_products: (dates - 1, depth): entry [s, d] is the inner product of the returns of days s and s - d.
    """

    def __init__(self, returns: Tensor, spec: TargetSpec) -> None:
        self.depth = depth = spec.depth
        inputs = returns.nan_to_num() if has_gaps(returns) else returns
        targets = forward_returns(returns, spec._replace(horizons=spec.horizons[:1]))[0]
        self._rows, self._unscored = targets.numel(), None
        if has_gaps(targets):
            missing = targets.isnan()
            self._rows -= int(missing.count_nonzero())
            self._unscored = _UnscoredCells(missing, inputs)
            targets.nan_to_num_()
        self.target_squares = length(targets)[:, 0].square()
        self.daily_cross = lagged_products(inputs, targets)
        self.cross = self.daily_cross.sum(0)
        # The first days have no earlier ones to meet but zeros, and the last day is nobody's lag.
        first_days = lagged_products(pad_dates(inputs[:depth], depth - 1), inputs[: depth - 1])
        self.day_products = torch.cat([first_days, lagged_products(inputs, inputs[depth - 1 : -1])])

    @cached_property
    def gram(self) -> Tensor:
        """XᵀX. Its entry for two lags is a sum of `day_products` at their distance, over the nearer lag's days."""
        periods = len(self.daily_cross)
        by_nearer_lag = trailing_sum(self.day_products, periods)[periods - 1 :].flip(0)
        lag = torch.arange(self.depth, device=self.cross.device)
        gram = by_nearer_lag[torch.minimum(lag[:, None], lag), (lag[:, None] - lag).abs()]
        for _, lags in self.unscored(torch.float64):
            reach = lags.shape[1]
            gram[:reach, :reach] -= lags.T @ lags
        return gram

    def equations(self) -> NormalEquations:
        return NormalEquations(self.gram.cpu().numpy(), self.cross.cpu().numpy(), self._rows)

    def least_squares(self, factors: Tensor) -> Tensor:
        """The best beta (..., factors) for each A in `factors` (..., depth, factors)."""
        gram = factors.mT @ self.gram @ factors
        # The jitter is below rounding for sound data, and lets collinear lags be solved.
        diagonal = gram.diagonal(dim1=-2, dim2=-1)
        diagonal += 1e-14 * diagonal.mean(-1, keepdim=True) + 1e-300
        return torch.linalg.solve(gram, self.cross @ factors)

    def unscored(self, dtype: torch.dtype) -> Iterator[tuple[Tensor, Tensor]]:
        """A few unscored cells at a time: their periods (cells,), and their lags (cells, up to depth)."""
        if self._unscored is not None:
            yield from self._unscored.lags(dtype)


class _UnscoredCells:
    """The cells that have no target but some lags. Most are new listings', whose older lags are zero and skipped."""

    def __init__(self, missing: Tensor, inputs: Tensor) -> None:
        self._depth = depth = len(inputs) - len(missing)
        stocks = missing.any(0).nonzero().squeeze(1)
        self._inputs = inputs.T[stocks].T  # each stock's history stays together in memory
        moved = (self._inputs[:-1] != 0).int()
        has_lags = trailing_sum(moved, depth)[depth - 1 :] > 0
        cells = (has_lags & missing[:, stocks]).nonzero()

        first_move = moved.argmax(0)[cells[:, 1]]
        reach, order = (cells[:, 0] + depth - first_move).clamp_max(depth).sort(stable=True)
        batches = zip(cells[order].split(_CELLS), reach.split(_CELLS), strict=True)
        self._batches = [(batch, int(reaches[-1])) for batch, reaches in batches if len(batch)]

    def lags(self, dtype: torch.dtype) -> Iterator[tuple[Tensor, Tensor]]:
        windows = self._inputs.to(dtype).unfold(0, self._depth, 1)  # (periods, stocks, lags), the oldest lag first
        for cells, reach in self._batches:
            periods, stocks = cells.unbind(1)
            yield periods, windows[..., -reach:][periods, stocks].flip(1)


def lag_regression(data: PanelInputs, settings: ModelSettings) -> LagRegression:
    """The regression on `data`, which all the baselines share."""
    return _lag_regression(data, TargetSpec.of(settings), settings.market_removal, settings.device)


@shared
def _lag_regression(data: PanelInputs, spec: TargetSpec, market: str, device: str) -> LagRegression:
    """One wrong price can outweigh a whole panel in least squares, so large doubtful moves count as no move."""
    data = without_unlisted(data)
    returns = data.returns
    if (large := data.panel.doubted(_LARGE_MOVES)) is not None:
        returns = returns.clone().masked_fill_(as_tensor(large), 0.0)
    returns = returns.to(choose_device(device, returns.numel()))
    return LagRegression(remove_market(returns, market, spec.depth), spec)
