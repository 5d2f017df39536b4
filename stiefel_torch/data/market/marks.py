"""Which returns are doubtful. Every mark but a spike's reads only its own row and earlier ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.doubts import Doubt
from stiefel_torch.data.layouts.quotes import show_date
from stiefel_torch.data.market import calendars
from stiefel_torch.data.market.gaps import are_holidays, cells, find_gaps
from stiefel_torch.data.market.moves import doubtful_moves, outside_bar
from stiefel_torch.errors import StiefelError

LARGEST_RETURN = 1e6  # far past any price's move, while its fourth power is still within float32
_ZERO = 5e-7  # a repeated price that was adjusted in float32 moves by a few roundings of 1.2e-7
_EQUAL_STEPS = 0.02  # how far, as a share of either, two steps of one straight line differ once prices are rounded
_FILLED_SHARE = 0.2  # a traded close is never outside its bar, and the day before's is about half the time
_SAMPLE_STOCKS = 16
_HOLE_STEPS = 1.75  # under two usual steps, so that one missing month is a hole


@dataclass(frozen=True)
class QuoteFacts:
    """What is known beside the returns, in arrays of their shape.

    Attributes:
        fields: Any of open, high, low, close and volume.
        adjusted: Whether the returns are known to allow for splits.
        priced: Where there is a price, if the returns were made from prices.
    """

    fields: Mapping[str, np.ndarray] = field(default_factory=dict)
    adjusted: bool = False
    priced: np.ndarray | None = None


class Marks(NamedTuple):
    """A Panel's `doubts` and `doubts_on_the_day`."""

    doubts: np.ndarray | None = None
    on_the_day: np.ndarray | None = None


def mark_doubts(
    returns: np.ndarray, dates: pd.Index, stocks: pd.Index, settings: DataSettings, evidence: QuoteFacts
) -> Marks:
    """A `Doubt` for each doubtful one of `returns`, of shape (dates, stocks), which are left as they are."""
    days = calendars.days_spanned(dates)
    quoted = ~np.isnan(returns) if evidence.priced is None else evidence.priced
    stale = _stale_prices(returns, evidence.fields)
    doubtful = stale.copy(order="K")
    if stale.any():
        stale[calendars.closed_rows(stale, quoted)] = False  # after a holiday, no price has anything to catch up
        doubtful[1:] |= stale[:-1] & quoted[1:]
    _mark_interpolated(doubtful, returns)
    doubts = doubtful.view(np.int8)  # True is 1, which is Doubt.STALE
    if (outside := outside_bar(evidence.fields)).any():
        outside[1:] &= ~outside[:-1]  # closes that stay outside are only adjusted otherwise than their bars
        outside[1:] |= outside[:-1].copy()
        doubts[outside & ~np.isnan(returns) & (doubts == 0)] = Doubt.OUTSIDE

    if not quoted.all() and len((gaps := find_gaps(quoted)).stock):
        is_long = gaps.after - gaps.before - 1 > settings.max_gap
        is_doubtful = is_long & ~are_holidays(gaps, quoted, days, stocks)
        for doubt, is_marked in {Doubt.STALE: stale[gaps.before, gaps.stock], Doubt.GAP: is_doubtful}.items():
            doubts[gaps.after[is_marked], gaps.stock[is_marked]] = doubt
    if evidence.priced is not None:
        holes = days > np.maximum(calendars.LONGEST_CLOSURE_DAYS, _HOLE_STEPS * calendars.usual(days, first=np.inf))
        doubts[holes] = np.where(np.isnan(returns[holes]), 0, Doubt.GAP)

    found_moves = {}
    if settings.bad_ticks != "none":
        found_moves = doubtful_moves(returns, days, settings, evidence.fields, evidence.adjusted)
    spikes = found_moves.pop(Doubt.SPIKE, None)
    for doubt, moves in found_moves.items():
        doubts[moves.row, moves.stock] = doubt
    if spikes is None or not len(spikes.row):
        return Marks(doubts if np.count_nonzero(doubts) else None)
    on_the_day = doubts.copy(order="K")
    spikes = spikes.where(doubts[spikes.row, spikes.stock] != Doubt.REBOUND)
    doubts[spikes.row, spikes.stock] = Doubt.SPIKE
    return Marks(doubts, on_the_day)


def unchanged(returns: np.ndarray) -> np.ndarray:
    """Which returns are zero, but for rounding."""
    return (returns < _ZERO) & (returns > -_ZERO)


def refuse_returns(wrong: np.ndarray, returns: pd.DataFrame, advice: str) -> None:
    """Name the first of `returns` that is `wrong`, if one is."""
    if wrong.any():
        row, stock = (positions[0] for positions in cells(wrong))
        date = show_date(returns.index[row])
        raise StiefelError(
            f"the return of {returns.columns[stock]} on {date} is {returns.iat[row, stock]:.3g}, "
            f"which no price can make; {advice}"
        )


def _mark_interpolated(doubtful: np.ndarray, returns: np.ndarray) -> None:
    """Mark steps that repeat the one before, from the row on which they have become too many for chance.

    A price that was filled in on a straight line gives the next one away. Traded prices undo a step at least as often
    as they repeat it, so three times as many repeats, and twenty more, are no chance.
    """

    def step_ratios(returns: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return returns[1:] * (1 + returns[:-1]) / returns[:-1]

    sample = step_ratios(returns[:, :: max(1, returns.shape[1] // _SAMPLE_STOCKS)])
    repeats, undone = (np.abs(sample - ratio) < _EQUAL_STEPS for ratio in (1, -1))
    repeats[1:] &= ~repeats[:-1]  # a line counts once, since cash is one from end to end
    if np.count_nonzero(repeats) > 20:
        is_filled = repeats.sum(1).cumsum() > 3 * undone.sum(1).cumsum() + 20
        if is_filled.any():
            doubtful[1:] |= is_filled[:, None] & (np.abs(step_ratios(returns) - 1) < _EQUAL_STEPS)


def _stale_prices(returns: np.ndarray, fields: Mapping[str, np.ndarray]) -> np.ndarray:
    """Unchanged prices, but for those that were traded: with a volume of their own, and within a bar of their own."""
    stale = unchanged(returns)
    if "volume" in fields:
        row, stock = cells(stale)
        today, before = ({name: prices[rows, stock] for name, prices in fields.items()} for rows in (row, row - 1))
        traded = (today["volume"] > 0) & ((today["volume"] != before["volume"]) | (row == 0))
        traded &= ~_are_filled(row, traded & outside_bar(today), traded)
        if fields.keys() >= {"high", "low"}:
            same = [today[name] == before[name] for name in ("open", "high", "low") if name in fields]
            traded &= ~(np.all(same, axis=0) & (row > 0) & (today["high"] > today["low"]))
        stale[row, stock] = ~traded
    return stale


def _are_filled(row: np.ndarray, outside: np.ndarray, traded: np.ndarray) -> np.ndarray:
    """Which unchanged closes were filled in on a day with trade: those `outside` their bar, and all once many were."""
    wrong, unchanged_so_far = (np.bincount(row, flags).cumsum()[row] for flags in (outside, traded))
    return outside | (wrong > _FILLED_SHARE * unchanged_so_far + 5)
