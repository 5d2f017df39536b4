"""Some stocks' bars, and the series that several channels share."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.inputs.channels.market import LARGEST_MOVE, QUARTER, YEAR, MarketSeries, finite, tensor_of
from stiefel_torch.inputs.panel import as_slice
from stiefel_torch.maths.time_series import Trailing

_LARGEST_VOLUME_MOVE = 3.0  # in logs: twenty times the usual


class History:
    """What a channel is made from. Every series is (dates, stocks) or (dates, 1), and row t uses no later row.

    Series are shared between channels, so nothing may write to them. A day without trade has zero in all but `field`.
    """

    def __init__(self, market: MarketSeries, fields: Collection[str], stocks: np.ndarray) -> None:
        self.market, self._fields, self._stocks = market, fields, as_slice(stocks)
        self._columns = torch.from_numpy(stocks).to(market.returns.device, non_blocking=True)
        self._trailing: dict[int, tuple[Tensor, Trailing]] = {}
        self.returns, self.traded = self.columns_of(market.returns), self.columns_of(market.traded)

    def columns_of(self, values: Tensor) -> Tensor:
        """These stocks' columns of one of the market's series."""
        return values.index_select(1, self._columns)

    def field(self, name: str) -> Tensor:
        """A field as it was read, with NaN for missing."""
        return tensor_of(self.market.panel.fields[name].to_numpy()[:, self._stocks], self.returns.device)

    def ranks(self, name: str) -> Tensor:
        """A field's rank among all stocks, between -1/2 and 1/2."""
        return tensor_of(self.market.percentiles(name)[:, self._stocks], self.returns.device)

    def sum(self, series: Tensor, window: int) -> Tensor:
        """The sum of `series` over the last `window` rows, or `depth` if that is less."""
        # The series is kept beside its sums, so that its id cannot pass to another tensor.
        _, trailing = self._trailing.setdefault(id(series), (series, Trailing(series)))
        return trailing.over(min(window, self.market.depth))

    def mean(self, series: Tensor, window: int) -> Tensor:
        """Its mean over the days with trade in that window; NaN if there is none."""
        return self.sum(series, window) / self.sum(self.traded, window)

    def over_close(self, name: str) -> Tensor:
        """The log of a price over the close; zero if it is missing or not among the inputs."""
        if name not in self._fields:
            return torch.zeros_like(self.returns)
        return finite(self.field(name).div_(self._close).log_()).clamp_(-LARGEST_MOVE, LARGEST_MOVE)

    @cached_property
    def _close(self) -> Tensor:
        return self.field("close")

    @cached_property
    def price(self) -> Tensor:
        """The log price from an arbitrary origin, rebuilt from the returns."""
        return self.returns.cumsum(0)

    @cached_property
    def precise_price(self) -> tuple[Tensor, Tensor]:
        """The price and its square in float64, from which a variance can be taken."""
        return self.price.double(), self.price.double().square_()

    @cached_property
    def above(self) -> Tensor:
        """log(high / close)."""
        return self.over_close("high").clamp_min_(0)

    @cached_property
    def below(self) -> Tensor:
        """log(close / low)."""
        return self.over_close("low").neg_().clamp_min_(0)

    @cached_property
    def highest(self) -> Trailing:
        return Trailing(self.price + self.above, torch.maximum)

    @cached_property
    def lowest(self) -> Trailing:
        return Trailing(self.price - self.below, torch.minimum)

    @cached_property
    def absolute_return(self) -> Tensor:
        return self.returns.abs()

    @cached_property
    def volatility(self) -> Tensor:
        """The mean absolute return over the last quarter."""
        return self.mean(self.absolute_return, QUARTER)

    @cached_property
    def scaled(self) -> Tensor:
        """The return over its volatility."""
        return finite(self.returns / self.volatility).clamp_(-4, 4)

    @cached_property
    def excess(self) -> Tensor:
        """The return less the market's."""
        return (self.returns - self.market.mean).mul_(self.traded)

    @cached_property
    def excess_size(self) -> Tensor:
        return self.excess.abs()

    @cached_property
    def market_square(self) -> Tensor:
        return self.market.mean.square()

    @cached_property
    def co_move(self) -> Tensor:
        """The excess return times the market's."""
        return self.excess * self.market.mean

    def excess_beta(self, window: int) -> Tensor:
        """The beta on the market over `window` rows, less one."""
        return finite(self.sum(self.co_move, window) / self.sum(self.market_square, window)).clamp_(-2, 2)

    @cached_property
    def _log_volume(self) -> Tensor:
        return self.field("volume").log_().nan_to_num_(torch.nan, torch.nan, torch.nan)

    @cached_property
    def _known_volume(self) -> tuple[Tensor, Tensor]:
        """Log volume with zero for missing, and one where it is known."""
        return self._log_volume.nan_to_num(), self._log_volume.isnan().logical_not_().float()

    def unusual_volume(self, window: int = YEAR) -> Tensor:
        """Log volume less its mean over `window` rows."""
        total, count = (self.sum(series, window) for series in self._known_volume)
        return finite(self._log_volume - total / count).clamp_(-_LARGEST_VOLUME_MOVE, _LARGEST_VOLUME_MOVE)

    @cached_property
    def recent_volume(self) -> Tensor:
        return self.unusual_volume(QUARTER)

    @cached_property
    def value_and_volume(self) -> tuple[Tensor, Tensor]:
        """The day's typical price times its volume, and that volume, in units of the recent one."""
        weight = self.recent_volume.exp()
        return (self.above - self.below).div_(3).add_(self.price).mul_(weight), weight

    @cached_property
    def volume_change(self) -> Tensor:
        """Log volume less that of the row before."""
        change = self._log_volume.diff(dim=0, prepend=self._log_volume[:1])
        return finite(change).clamp_(-_LARGEST_VOLUME_MOVE, _LARGEST_VOLUME_MOVE)
