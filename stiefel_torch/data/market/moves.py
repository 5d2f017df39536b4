"""Large moves that perhaps no market made: past the limits, the size of a split, or undone.

Sizes are logs of price ratios. They hold for steps of one to four days, grow with the square root of longer ones, as a
random walk's moves do, and are halved within a trading session.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.doubts import SPIKE_ROWS, Doubt
from stiefel_torch.data.market.calendars import count_rows
from stiefel_torch.data.market.gaps import cells
from stiefel_torch.errors import StiefelError

_LARGE = np.log(1.3)  # rare in any stock, and under the smallest common split, 3 for 2
_NOTABLE = np.log(1.12)  # past exchanges' daily limits of 10%; large too, where it is `_OUTLIER` typical moves
_OUTLIER = 8  # median absolute returns, which are 5.4 standard deviations of a normal distribution
_RECENT_ROWS = 21  # a month of days, from which a stock's typical move and volume are taken
_SPLITS = np.log([2, 3, 4, 5, 10])  # the common ratios; 3 for 2 is too like a bad day
_SPLIT_TOLERANCE = 0.05  # the stock's own move on the day of a split
_SPLIT_DAYS = 7  # over longer steps, its own move hides the ratio
_MARKET_CRASH = 0.1  # a move of other stocks that makes a halving or doubling believable
_UNDONE_SHARE = 0.15  # what may be left of a spike after its rebound, beside two typical moves
_BAR_SLACK = 1.001  # adjusted prices are rounded one by one
_SURGE = 3  # times the typical volume: news brings more, an ordinary day less


class Moves(NamedTuple):
    """Some returns, by stock and then by row. `size` is the log of the price ratio."""

    row: np.ndarray
    stock: np.ndarray
    size: np.ndarray

    def where(self, chosen: np.ndarray) -> "Moves":
        return Moves(*(column[chosen] for column in self))


def doubtful_moves(
    returns: np.ndarray, days: np.ndarray, settings: DataSettings, fields: Mapping[str, np.ndarray], adjusted: bool
) -> dict[Doubt, Moves]:
    """The moves that are doubtful for each cause. Where a move has several, the last one counts."""
    scale = np.where(days < 0.25, 0.5, np.sqrt(np.maximum(days / 4, 1)))
    rise, fall = np.log1p(settings.max_rise), np.log1p(-settings.max_fall)
    least = min(_NOTABLE, rise, -fall) * scale.min()
    row, stock = cells((returns > np.expm1(least)) | (returns < np.expm1(-least)))
    if not len(row):
        return {}
    moves = Moves(row, stock, np.log(np.maximum(1 + returns[row, stock], 1e-300)))
    past_limits = (moves.size > rise * scale[row]) | (moves.size < fall * scale[row])
    if (count := int(past_limits.sum())) > 20 and count > 0.1 * np.count_nonzero(~np.isnan(returns)):
        raise StiefelError(
            f"{count:,} moves are past data.max_rise or data.max_fall, too many to be bad ticks; "
            "check data.values, or set data.bad_ticks=none"
        )
    unconfirmed = ~_confirmed(moves, returns, fields)
    by_cause = {Doubt.LIMIT: moves.where(past_limits & unconfirmed)}
    if settings.bad_ticks == "limits":
        return by_cause
    if not adjusted:
        by_cause = {
            Doubt.SPLIT: _split_sized(moves.where(unconfirmed & (days[row] <= _SPLIT_DAYS)), returns)
        } | by_cause
    spikes, rebounds = _undone(moves, returns, scale)
    doubtful = unconfirmed[spikes] | unconfirmed[rebounds]
    spikes, rebounds = spikes[doubtful], rebounds[doubtful]
    return by_cause | {Doubt.REBOUND: moves.where(rebounds), Doubt.SPIKE: moves.where(spikes)}


def outside_bar(bars: Mapping[str, np.ndarray]) -> np.ndarray:
    """Which closes are known to lie outside their own low and high."""
    if not bars.keys() >= {"low", "high", "close"}:
        return np.zeros((), bool)
    return (bars["close"] < bars["low"] / _BAR_SLACK) | (bars["close"] / _BAR_SLACK > bars["high"])


def _confirmed(moves: Moves, returns: np.ndarray, fields: Mapping[str, np.ndarray]) -> np.ndarray:
    """Which moves the day's trading bears out: volume surged, and by more than a split would explain.

    A split of n for 1, or a seam in a vendor's adjustment, may multiply volume by n. It is there at the open, so it
    explains no move made during the day.
    """
    if "volume" not in fields:
        return np.zeros(len(moves.row), bool)
    today = {name: values[moves.row, moves.stock] for name, values in fields.items()}
    surge = _SURGE * _typical(fields["volume"], moves)
    split = np.exp(np.abs(moves.size))
    is_possible = (returns[moves.row, moves.stock] > -1) & ~outside_bar(today)
    if "open" in today and "close" in today:
        during_day = np.log(today["close"]) - np.log(today["open"])
        split[during_day / moves.size > 0.5] = 1
    return is_possible & (today["volume"] / split > surge)


def _split_sized(moves: Moves, returns: np.ndarray) -> Moves:
    """Moves near a split's ratio, either way, unless most other stocks crash or soar with them."""
    moves = moves.where((np.abs(np.abs(moves.size)[:, None] - _SPLITS) < _SPLIT_TOLERANCE).any(axis=1))
    if not len(moves.row):
        return moves
    rows, inverse = np.unique(moves.row, return_inverse=True)
    day = returns[rows]
    up, down = (day > _MARKET_CRASH).sum(axis=1), (day < -_MARKET_CRASH).sum(axis=1)
    others_along = np.where(moves.size > 0, up[inverse], down[inverse]) - 1
    others = (~np.isnan(day)).sum(axis=1)[inverse] - 1
    return moves.where((others_along < 2) | (2 * others_along <= others))


def _undone(moves: Moves, returns: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions in `moves` of each large move that the stock's next large move undoes, and of that next one."""
    typical, size = _typical(returns, moves), np.abs(moves.size)
    is_outlier = (size > _OUTLIER * typical) & (size > _NOTABLE * scale[moves.row])
    large = np.flatnonzero(is_outlier | (size > _LARGE * scale[moves.row]))
    first, second = large[:-1], large[1:]
    is_soon = (moves.stock[first] == moves.stock[second]) & (moves.row[second] - moves.row[first] <= SPIKE_ROWS)
    tolerance = _UNDONE_SHARE * size[first] + 2 * np.fmin(typical[first], size[first] / _OUTLIER)
    undone = is_soon & (np.abs(moves.size[first] + moves.size[second]) < tolerance)
    return first[undone], second[undone]


def _typical(values: np.ndarray, moves: Moves) -> np.ndarray:
    """The median size of the stock's nonzero `values` in the rows before each move; NaN if it has none."""
    rows = moves.row[:, None] - np.arange(1, _RECENT_ROWS + 1)
    recent = np.abs(values[np.maximum(rows, 0), moves.stock[:, None]])
    recent[(rows < 0) | (recent == 0)] = np.nan
    recent.sort(axis=1)  # NaN comes last
    return recent[np.arange(len(recent)), count_rows(~np.isnan(recent)) // 2].astype(float)
