"""What a book can trade, and what it earns, in each scored period.

A position in row t is taken at the close of row t - 1 and earns the return of row t.
"""

import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from stiefel_torch.config.book import BookSettings
from stiefel_torch.data.doubts import TREATMENTS, Doubt
from stiefel_torch.data.layouts.quotes import show_date
from stiefel_torch.data.market.activity import idle_periods
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.maths.cross_section import inner
from stiefel_torch.maths.time_series import trailing_sum
from stiefel_torch.portfolio.costs import Costs
from stiefel_torch.portfolio.failures import possible_failures
from stiefel_torch.portfolio.outlook import Outlook
from stiefel_torch.portfolio.price_limits import limit_closes
from stiefel_torch.portfolio.spreads import half_spreads

BASIS_POINT = 1e-4
HISTORY_ROWS = 252  # a year of trading days: the rows before the first period that any rule here reads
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
        member: Who was in the universe in the row before.
        eligible: Where a position may be opened: in a liquid member with a price in the row before.
        quoted: Stocks with a price in the row before.
        halted: The others, if they did trade within a month.
        delisted: Where the stock never trades again.
        must_close: Those cells, and those outside the universe.
        outlook: What is known before each period.
        unquoted: Where the row before had no price, or a stale one.
    """

    def __init__(self, panel: Panel, periods: int, book: BookSettings, labels: Labels | None = None) -> None:
        dates = len(panel.returns)
        self._panel = panel = panel.cut(range(max(dates - periods - HISTORY_ROWS, 0), dates))
        self._first = first = len(panel.returns) - periods
        self.book, self.labels = book, labels
        self.linked = labels is None or labels.linked
        self.span = labels.span if labels else 1
        self.in_money = labels is None or labels.money
        self.periods_per_year = panel.summary.periods_per_year
        self.benchmark_name = panel.summary.benchmark or "the universe's mean"
        self.price_index = panel.summary.price_index
        self.dates, self.stocks = panel.returns.index[first:], panel.returns.columns

        returns = as_rows(panel.returns, _LARGEST_RETURN)
        priced = ~np.isnan(returns)
        returns[~priced] = 0
        self.sound_returns, self.priced = returns[first:], priced[first:]
        self._failures = self._possible_failures()
        self.doubtful = self._set_doubtful_aside()

        everyone = np.ones_like(self.priced)
        self.member = everyone if panel.members is None else self._row_before(panel.members)
        quoted, idle = self._row_before(priced), np.ascontiguousarray(idle_periods(panel)[first:])
        if labels:  # a table lists the stocks that can be traded, and whether one has a label is known only afterwards
            idle[:-1][~quoted], idle[-1], quoted = 0, 0, everyone
        # Hindsight decides when a delisted stock's cost is paid, and moves no other position.
        self.delisted = delisted = np.arange(periods)[:, None] > periods - idle[-1]
        self.eligible = self.member & quoted & self._liquid()
        self.quoted = quoted
        self.halted = ~quoted & (idle[:-1] < _MONTH)
        self.must_close = ~self.member | delisted
        unquoted = (idle[:-1] > 0) & ~delisted
        self.unquoted = Blocked(unquoted, unquoted)
        self.outlook = Outlook(panel, first, self.member & quoted)
        if book.is_optimal and labels:
            raise StiefelError("the optimiser needs prices, and a feature table has none: use another book.kind")
        if book.capital and not panel.fields.keys() >= {"close", "volume"}:
            raise StiefelError(
                "book.capital needs each stock's close and volume, which these data lack: leave it unset"
            )

    @cached_property
    def blocked(self) -> Blocked:
        """The `unquoted` cells, and those after a close at a price limit."""
        limit = self.book.price_limit if self.linked and self.in_money else "off"
        at_limits = (~self._row_before(~closes) for closes in limit_closes(self._panel, limit, self.span))
        return Blocked(*(self.unquoted.buying | (at_limit & ~self.delisted) for at_limit in at_limits))

    @cached_property
    def half_spreads(self) -> np.ndarray | None:
        """What each trade pays beside the cost, as a share of its value; None if none pays anything."""
        given, doubts = self.book.half_spread_bps, self._panel.doubts
        if not self.in_money or (given == "auto" and not self.linked):
            return None
        if given != "auto":
            spreads = np.broadcast_to(np.float32(given * BASIS_POINT), self._panel.returns.shape)
        else:
            returns = as_rows(self._panel.returns, _LARGEST_RETURN)
            spreads = half_spreads(returns if doubts is None else np.where(doubts == 0, returns, np.nan), self.span)
        return spreads[self._first :] if spreads[self._first :].any() else None

    @cached_property
    def impact(self) -> np.ndarray | None:
        """`Costs.impact` in each cell; None without `book.capital`."""
        book = self.book
        return self.outlook.impact * np.float32(book.impact * book.capital**0.5) if book.capital else None

    def expected_costs(self, row: int, stocks: np.ndarray, cost: float) -> Costs:
        """Those of an order in some `stocks`, by the rows before `row`."""
        given = self.book.half_spread_bps
        spreads = self.outlook.half_spreads(row)[stocks].astype(float) if given == "auto" else given * BASIS_POINT
        impact = 0.0 if self.impact is None else self.impact[row, stocks].astype(float)
        return Costs(cost + spreads, self.book.sale_tax_bps * BASIS_POINT, impact)

    def at_capital(self, capital: float) -> "Market":
        """The same market for a fund of another size."""
        other = copy.copy(self)
        other.book = self.book.model_copy(update={"capital": capital})
        vars(other).pop("impact", None)
        return other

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

    def needed_groups(self) -> list[np.ndarray]:
        if not self.groups:
            key = "book.neutral" if self.book.neutral else "book.max_group_weight"
            raise StiefelError(f"{key} needs each stock's group: set data.groups to a file of stocks and their groups")
        return list(self.groups.values())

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

    @cached_property
    def benchmark_returns(self) -> dict[str, np.ndarray]:
        """What a long-only book is measured against, under each treatment: `data.benchmark`, or else the mean."""
        if (given := self._panel.benchmark) is None:
            return self.mean_returns if self.labels else self._members_mean()
        self.check_benchmark()
        if given.ndim == 1:
            return dict.fromkeys(self.doubtful, given[self._first :])
        return self.earnings(self.outlook.benchmark)

    def check_benchmark(self) -> None:
        """Refuse a `data.benchmark` that is not known in every period."""
        given = self._panel.benchmark
        assert given is not None
        if (unknown := np.isnan(given[self._first :] if given.ndim == 1 else self._row_before(given)[:, 0])).any():
            raise StiefelError(
                f"data.benchmark does not cover {show_date(self.dates[unknown][0])}, which is tested; extend it, or "
                "set validation.test_from or data.end"
            )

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

    def _members_mean(self) -> dict[str, np.ndarray]:
        """A halted member stays in it, and its move across the gap counts, as it does for whoever holds the stock."""
        is_listed = self._row_before(np.logical_or.accumulate(self._panel.returns.notna().to_numpy()))
        counted = self.member & is_listed & ~self.delisted
        return {treatment: total / counted.sum(1).clip(min=1) for treatment, total in self.earnings(counted).items()}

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
        value = self.traded_value * self.member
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
