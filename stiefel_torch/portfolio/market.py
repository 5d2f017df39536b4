"""What a book can trade, and what it earns, in each scored period.

A position in row t is taken at the close of row t - 1 and earns the return of row t.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from stiefel_torch.config.book import BookSettings
from stiefel_torch.data.doubts import TREATMENTS, Doubt
from stiefel_torch.data.market.activity import idle_periods
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.maths.cross_section import inner
from stiefel_torch.maths.time_series import trailing_sum
from stiefel_torch.portfolio.failures import possible_failures
from stiefel_torch.portfolio.price_limits import limit_closes
from stiefel_torch.portfolio.spreads import half_spreads

BASIS_POINT = 1e-4
HISTORY = 252  # a year of trading days: the rows before the first period that any rule here reads
FIELDS = ("high", "low", "close", "volume")  # the fields that any rule here reads
NO_GROUP = "no group"
IF_FAILED = ", if vanished stocks failed"  # ends the name of each treatment that counts `book.delisting_return`
_LARGEST_RETURN = 1e6  # so that a corrupt value cannot overflow float32
_MONTH = 21  # rows
_CALENDAR = {"weekly": ("W", 52), "monthly": ("M", 12)}  # pandas' name for the span, and how many make a year


class CellReturns(NamedTuple):
    """A few cells, and their returns."""

    rows: np.ndarray
    columns: np.ndarray
    returns: np.ndarray


class Labels(NamedTuple):
    """Says that the returns are a feature table's labels: row t is what a position taken in period t goes on to earn.

    Attributes:
        linked: Whether a column is the same stock in every row. If not, each period's book is opened and closed whole.
        money: Whether the labels are returns. Normalised ones give a spread, which is no profit.
        delay: The periods from a row's features to the start of its label.
        span: How many periods a label spans.
    """

    linked: bool = True
    money: bool = True
    delay: int = 0
    span: int = 1


class Blocked(NamedTuple):
    """Where no purchase is filled, and where no sale is."""

    buying: np.ndarray
    selling: np.ndarray


class Market:
    """The last `periods` rows of a panel, as a trader meets them.

    Attributes:
        linked: Whether a column is the same stock in every row.
        span: How many periods each return spans.
        in_money: Whether those are returns, and not normalised labels.
        priced: Where there is a return.
        sound_returns: float32, and zero where there is no return or it is doubtful.
        doubtful: For each treatment that differs, the doubtful returns that it counts as well. If any stock may have
            failed, each has a second form that also counts those losses.
        eligible: Where a position may be opened: in a liquid member with a price in the row before.
        halted: Members with no price in the row before, which did trade within a month.
        must_close: Where a position must be closed: the stock has left the universe, or never trades again.
        unquoted: Where the row before had no price, or a stale one.
        blocked: Those cells, and those after a close at a price limit.
        half_spreads: What each trade pays beside the cost, as a share of its value; None if none pays anything.
    """

    def __init__(self, panel: Panel, periods: int, book: BookSettings, labels: Labels | None = None) -> None:
        dates = len(panel.returns)
        self._panel = panel = panel.cut(range(max(dates - periods - HISTORY, 0), dates))
        self._first = first = len(panel.returns) - periods
        self.book, self.labels = book, labels
        self.linked = labels is None or labels.linked
        self.span = labels.span if labels else 1
        self.in_money = labels is None or labels.money
        self.periods_per_year = panel.summary.periods_per_year
        self.dates, self.stocks = panel.returns.index[first:], panel.returns.columns

        returns = as_rows(panel.returns, _LARGEST_RETURN)
        self.half_spreads = self._half_spreads(returns)
        priced = ~np.isnan(returns)
        returns[~priced] = 0
        self.sound_returns, self.priced = returns[first:], priced[first:]
        self._failures = self._possible_failures()
        self.doubtful = self._set_doubtful_aside()

        everyone = np.ones_like(self.priced)
        self._member = everyone if panel.members is None else self._row_before(panel.members)
        quoted, idle = self._row_before(priced), np.ascontiguousarray(idle_periods(panel)[first:])
        if labels:  # a table lists the stocks that can be traded, and whether one has a label is known only afterwards
            idle[:-1][~quoted], idle[-1], quoted = 0, 0, everyone
        # Hindsight decides when a delisted stock's cost is paid, and moves no other position.
        delisted = np.arange(periods)[:, None] > periods - idle[-1]
        self.eligible = self._member & quoted & self._liquid()
        self.halted = self._member & ~quoted & (idle[:-1] < _MONTH)
        self.must_close = ~self._member | delisted
        unquoted = (idle[:-1] > 0) & ~delisted
        self.unquoted = Blocked(unquoted, unquoted)
        self.blocked = Blocked(*(unquoted | (at_limit & ~delisted) for at_limit in self._at_limits()))

    @cached_property
    def rebalances(self) -> np.ndarray:
        """Which rows' scores are acted on: all, or the first of each week or month."""
        if self.book.rebalance == "period":
            return np.ones(len(self.dates), bool)
        unit, per_year = _CALENDAR[self.book.rebalance]
        if isinstance(self.dates, pd.DatetimeIndex):
            spans = self.dates.tz_localize(None).to_period(unit)
        else:
            spans = np.arange(len(self.dates)) // max(round(self.periods_per_year / per_year), 1)
        return np.append(True, spans[1:] != spans[:-1])

    @cached_property
    def groups(self) -> dict[str, np.ndarray]:
        """The columns of each group. Stocks that have none are one more group."""
        if self._panel.groups is None:
            return {}
        names = self._panel.groups.astype(object).fillna(NO_GROUP).astype(str).to_numpy()
        return {name: np.flatnonzero(names == name) for name in np.unique(names)}

    @cached_property
    def traded_value(self) -> np.ndarray | None:
        """The mean of close x volume over the month before each; None without those fields."""
        fields = self._panel.fields
        if "close" not in fields or "volume" not in fields:
            return None
        value = np.nan_to_num((fields["close"] * fields["volume"]).to_numpy()).astype(float)
        rows = np.arange(1, len(value) + 1).clip(max=_MONTH)[:, None]
        return self._row_before((trailing_sum(value, _MONTH) / rows).astype(np.float32))

    @cached_property
    def mean_returns(self) -> dict[str, np.ndarray]:
        """The equal-weighted return of the eligible stocks, under each treatment."""
        counted = self.eligible.copy()
        if self.labels:  # a table's cell with no label is mostly a stock that it does not list
            counted &= self.priced
            counted[self._failures.rows, self._failures.columns] = True
        stocks = counted.sum(1).clip(min=1)
        return {treatment: total / stocks for treatment, total in self.earnings(counted).items()}

    def returns(self, treatment: str) -> np.ndarray:
        """A copy of all the returns that `treatment` counts."""
        returns, doubtful = self.sound_returns.copy(), self.doubtful[treatment]
        returns[doubtful.rows, doubtful.columns] = doubtful.returns
        return returns

    def earnings(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """Σ position · return in each row, under each treatment."""
        sound = inner(positions, self.sound_returns).astype(float)
        return {
            treatment: sound + np.bincount(rows, positions[rows, columns] * returns, len(sound))
            for treatment, (rows, columns, returns) in self.doubtful.items()
        }

    def _row_before(self, values: np.ndarray) -> np.ndarray:
        """For each scored row, the panel's row before it. Before the panel, all stocks count alike."""
        if self._first:
            return np.ascontiguousarray(values[self._first - 1 : -1])
        return np.vstack([np.ones_like(values[:1]), values[:-1]])

    def _at_limits(self) -> list[np.ndarray]:
        """Where the row before closed at the upper limit, and where at the lower."""
        limit = self.book.price_limit if self.linked and self.in_money else "off"
        return [~self._row_before(~closes) for closes in limit_closes(self._panel, limit, self.span)]

    def _half_spreads(self, returns: np.ndarray) -> np.ndarray | None:
        given = self.book.half_spread_bps
        if not self.in_money or (given == "auto" and not self.linked):
            return None
        if given != "auto":
            spreads = np.broadcast_to(np.float32(given * BASIS_POINT), returns.shape)
        else:
            doubts = self._panel.doubts
            spreads = half_spreads(returns if doubts is None else np.where(doubts == 0, returns, np.nan), self.span)
        return spreads[self._first :] if spreads[self._first :].any() else None

    def _possible_failures(self) -> CellReturns:
        rows = columns = np.zeros(0, int)
        if self.linked and self.in_money and self.book.delisting_return:
            rows, columns = possible_failures(self._panel, self.span)
        is_scored = rows >= self._first
        losses = np.full(is_scored.sum(), self.book.delisting_return, np.float32)
        return CellReturns(rows[is_scored] - self._first, columns[is_scored], losses)

    def _liquid(self) -> np.ndarray | bool:
        most, floor = self.book.most_traded, self.book.min_traded_value
        if most is None and floor is None:
            return True
        if self.traded_value is None:
            key = "book.most_traded" if most else "book.min_traded_value"
            raise StiefelError(f"{key} needs each stock's close and volume, which these data lack: leave it unset")
        value = self.traded_value * self._member
        liquid = value >= floor if floor else value > 0
        if most is not None and most < value.shape[1]:
            liquid &= value >= np.partition(value, -most, axis=1)[:, -most, None]
        return liquid

    def _set_doubtful_aside(self) -> dict[str, CellReturns]:
        """A move across a gap counts under every treatment: whoever held the stock could not get out of it."""
        marks = self._panel.doubts
        doubts = np.zeros(self.priced.shape, np.int8) if marks is None else marks[self._first :]
        rows, columns = np.nonzero((doubts != 0) & (doubts != Doubt.GAP.value) & (self.sound_returns != 0))
        returns = self.sound_returns[rows, columns]
        self.sound_returns[rows, columns] = 0
        by_treatment: dict[str, CellReturns] = {}
        for treatment, left_out in TREATMENTS.items():
            counted = ~np.isin(doubts[rows, columns], left_out)
            if all(counted.sum() < len(earlier.rows) for earlier in by_treatment.values()):
                by_treatment[treatment] = CellReturns(rows[counted], columns[counted], returns[counted])
        if len(self._failures.rows):
            for treatment, cells in list(by_treatment.items()):
                joined = (np.concatenate(parts) for parts in zip(cells, self._failures, strict=True))
                by_treatment[treatment + IF_FAILED] = CellReturns(*joined)
        return by_treatment


def as_rows(frame: pd.DataFrame, limit: float = float(np.finfo(np.float32).max)) -> np.ndarray:
    """A float32 copy within ±`limit`, laid out in memory period by period, where pandas goes stock by stock."""
    with np.errstate(over="ignore"):
        rows = frame.to_numpy().astype(np.float32, order="C")
    return rows.clip(-limit, limit, out=rows)
