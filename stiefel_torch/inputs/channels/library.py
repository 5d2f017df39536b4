"""The channels. A new one is a function here, under `@summed` or `@measured`, with its formula as its docstring.

In the formulas, r is a stock's log return, held within ±0.25, and p its log price. m is the members' mean of r, and
e = r - m. vol is the mean of |r| over the last 64 rows, and v is the log of volume.

A channel must not change when a stock's prices or volumes are all multiplied by a constant: adjusted prices are low
before later splits, so their level would tell of the future. It may use one window of up to a year and two of up to a
quarter, one upon the other. NaN becomes zero.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.inputs.channels.history import History
from stiefel_torch.inputs.channels.market import QUARTER, YEAR

_TICK = 1e-3  # in logs: about the least change of a price, below which differences are rounding


class Channel(NamedTuple):
    """One input of the model for each of `windows`.

    Attributes:
        make: From a `History` to a daily series (dates, stocks), whose row t uses no later row.
        windows: In rows.
        needs: The fields that `make` reads, beside the returns.
        is_summed: If true, an input is the series' sum over its window. If false, `make` also gets the window.
    """

    make: Callable[..., Tensor]
    windows: tuple[int, ...]
    needs: tuple[str, ...] = ()
    is_summed: bool = True


CHANNELS: dict[str, Channel] = {}


def summed(name: str, *windows: int, needs: tuple[str, ...] = (), is_summed: bool = True) -> Callable:
    """Register a daily series. Its sums over the windows let the model learn a weight for each range of lags."""

    def register(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
        CHANNELS[name] = Channel(make, windows, needs, is_summed)
        return make

    return register


def measured(name: str, *windows: int, needs: tuple[str, ...] = ()) -> Callable:
    """Register a measure of a whole window, such as its range."""
    return summed(name, *windows, needs=needs, is_summed=False)


@summed("return", 1, 2, 4, 8, 16, 32, QUARTER, YEAR)
def plain_return(history: History) -> Tensor:
    """r."""
    return history.returns


@summed("large moves", 1, 4)
def signed_square(history: History) -> Tensor:
    """10 · r · |r|, which counts large moves most."""
    return 10 * history.returns * history.absolute_return  # ten keeps a usual value clear of half precision's smallest


@summed("return in volatilities", 1, 4, QUARTER)
def scaled_return(history: History) -> Tensor:
    """r / vol, held within ±4."""
    return history.scaled


@summed("sign of return", 4, 16)
def sign(history: History) -> Tensor:
    """The sign of r."""
    return history.returns.sign()


@summed("own move", 1, 4, 16, YEAR)
def own_move(history: History) -> Tensor:
    """(e - (beta over 64 rows - 1) · m) / (the mean of |e| over 64 rows), held within ±4.

    It is what the market does not explain, over its usual size (Blitz, Huij, Lansdorp and Verbeek, 2013).
    """
    residual = history.excess - history.excess_beta(QUARTER) * history.market.mean * history.traded
    return residual.div_(history.mean(history.excess_size, QUARTER)).clamp_(-4, 4)


@summed("excess return x market's sign", 1, 4)
def with_the_market(history: History) -> Tensor:
    """e · the sign of m."""
    return history.excess * history.market.mean.sign()


@summed("peers' return", 1, 4, 16)
def peers(history: History) -> Tensor:
    """Σ c · u over the other members, scaled to a mean square of one on each date, and held within ±4.

    u is a stock's e over its usual size, and c is the sum over the year before of its u times this stock's.
    """
    return history.columns_of(history.market.peers)


@measured("market's return", 1, 4, 16)
def market_state(history: History, window: int) -> Tensor:
    """(The sum of m over the window) / (the root mean square of m over 64 rows · √window), held within ±3.

    It is the same for all stocks, so only a network can use it, to weigh other channels by the state of the market.
    """
    usual = history.sum(history.market_square, QUARTER).mul(window / QUARTER).sqrt_()
    return (history.sum(history.market.mean, window) / usual).clamp_(-3, 3).expand_as(history.returns)


@measured("beta x market's return", 1)
def late_reaction(history: History, window: int) -> Tensor:
    """(Beta over 250 rows - 1) · the channel `market's return`."""
    return history.excess_beta(YEAR) * market_state(history, window)


@measured("beta", 16, YEAR)
def beta(history: History, window: int) -> Tensor:
    """Σ e · m / Σ m² over the window, held within ±2: the beta, less one."""
    return history.excess_beta(window)


@measured("volatility", 1, 4, 16, QUARTER, YEAR)
def volatility(history: History, window: int) -> Tensor:
    """√(the mean of |r| over the window)."""
    return history.mean(history.absolute_return, window).sqrt_()


@measured("own volatility", 1, 4, 16, QUARTER)
def own_volatility(history: History, window: int) -> Tensor:
    """√(the mean of |e| over the window)."""
    return history.mean(history.excess_size, window).sqrt_()


@measured("fall from the high", 4, 16, QUARTER, YEAR)
def from_high(history: History, window: int) -> Tensor:
    """√(log(the window's highest high / close) + 0.001), with that log at most 1."""
    return (history.highest.over(window) - history.price).clamp_max_(1).add_(_TICK).sqrt_()


@measured("rise from the low", 4, 16, YEAR)
def from_low(history: History, window: int) -> Tensor:
    """√(log(close / the window's lowest low) + 0.001), with that log at most 1."""
    return (history.price - history.lowest.over(window)).clamp_max_(1).add_(_TICK).sqrt_()


@measured("place in the range", 4, 16, QUARTER)
def range_place(history: History, window: int) -> Tensor:
    """(p - the middle of the window's range) / (that range + 0.001), in logs."""
    high, low = history.highest.over(window), history.lowest.over(window)
    return (history.price - high.lerp(low, 0.5)).div_((high - low).add_(_TICK))


@measured("place among closes", 4, 16)
def close_rank(history: History, window: int) -> Tensor:
    """How many of the window's earlier closes are below this one, less how many are above."""
    ticks, count = history.price / _TICK, torch.zeros_like(history.price)
    for lag in range(1, window + 1):
        count[lag:] += (ticks[lag:] - ticks[:-lag]).clamp_(-1, 1)
    return count


@measured("price over its average", 4, 16)
def over_average(history: History, window: int) -> Tensor:
    """(p - its mean over the window) / (vol · √window + 0.001), held within ±3."""
    average = history.sum(history.price, window) / window
    return (history.price - average).div_(history.volatility * window**0.5 + _TICK).clamp_(-3, 3)


@measured("place in the band", 8, 32)
def band_place(history: History, window: int) -> Tensor:
    """The z-score of p among the window's closes, as in Bollinger's bands."""
    price, square = history.precise_price
    mean = history.sum(price, window) / window
    variance = history.sum(square, window) / window - mean.square()
    return (price - mean).float().mul_(variance.float().add_(_TICK**2).rsqrt_())


@summed("overnight return", 1, 4, 16, QUARTER, needs=("open", "close"))
def overnight(history: History) -> Tensor:
    """log(open / the close before), held within ±0.15."""
    return (history.over_close("open") + history.returns + 0 * history.field("open")).clamp_(-0.15, 0.15)


@summed("high over close", 1, 4, 16, QUARTER, needs=("high", "close"))
def above(history: History) -> Tensor:
    """log(high / close)."""
    return history.above


@summed("close over low", 1, 4, 16, QUARTER, needs=("low", "close"))
def below(history: History) -> Tensor:
    """log(close / low)."""
    return history.below


@summed("place in the day's range", 1, 4, 16, QUARTER, needs=("high", "low", "close"))
def day_place(history: History) -> Tensor:
    """(log(close / low) - log(high / close)) / log(high / low)."""
    return (history.below - history.above).div_(history.below + history.above)


@summed("close at the high or low", 1, 4, needs=("high", "low", "close"))
def at_extreme(history: History) -> Tensor:
    """|r| for a close at the day's high, and -|r| for one at its low, unless the two are equal.

    It is a move that was still going on at the close, or that an exchange's limit cut short.
    """
    return (history.below.sign() - history.above.sign()).mul_(history.absolute_return)


@summed("range in volatilities", 1, 4, needs=("high", "low", "close"))
def day_range(history: History) -> Tensor:
    """log(high / low) / vol, at most 8."""
    return (history.above + history.below).div_(history.volatility).clamp_max_(8)


@summed("move with no range", 1, 4, needs=("high", "low", "close"))
def locked(history: History) -> Tensor:
    """The sign of r on a day whose high equals its low, as at an exchange's limit; otherwise zero."""
    return history.returns.sign().mul_(1 - (history.above + history.below).sign_())


@summed("volume", 1, 2, 4, 16, QUARTER, needs=("volume",))
def volume(history: History) -> Tensor:
    """v - its mean over 250 rows, held within ±3."""
    return history.unusual_volume()


@summed("return x volume", 1, 4, 16, needs=("volume",))
def return_with_volume(history: History) -> Tensor:
    """(r / vol) · (v - its mean over 64 rows).

    Moves on high volume are reversed or go on at their own rate (Llorente, Michaely, Saar and Wang, 2002).
    """
    return history.scaled * history.recent_volume


@measured("price over its traded average", 4, 16, QUARTER, needs=("volume",))
def over_traded_average(history: History, window: int) -> Tensor:
    """p - the window's volume-weighted mean of the logs of high, low and close, held within ±0.3.

    It sets the close against what recent buyers paid (Grinblatt and Han, 2005).
    """
    paid, weight = history.value_and_volume
    return (history.price - history.sum(paid, window) / history.sum(weight, window)).clamp_(-0.3, 0.3)


@summed("return x change in volume", 4, 16, needs=("volume",))
def return_with_volume_change(history: History) -> Tensor:
    """(r / vol) · (v - v of the row before)."""
    return history.scaled * history.volume_change


@summed("size of change in volume", 4, 16, needs=("volume",))
def volume_jumps(history: History) -> Tensor:
    """|v - v of the row before|, at most 3."""
    return history.volume_change.abs()


def column_channel(name: str) -> Channel:
    """A further column, by its rank on each date. The longer windows carry a value that is given only now and then."""
    return Channel(lambda history: history.ranks(name), (1, 4, 16, QUARTER), (name,), is_summed=True)
