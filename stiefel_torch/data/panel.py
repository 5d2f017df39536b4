"""A panel of returns, with all else that is known of its dates and stocks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.data.doubts import Doubt, as_bits, bits_of, count_doubts, without_hindsight
from stiefel_torch.data.layouts.quotes import show_date
from stiefel_torch.data.market.calendars import frequency
from stiefel_torch.data.summary import Summary


@dataclass(frozen=True, eq=False)
class Panel:
    """A market's returns, and all else that is known of the same dates and stocks.

    Attributes:
        returns: float64, with dates down and ascending, and stocks across. NaN where a stock did not trade.
        summary: What was read.
        doubts: An int8 array of the same shape, holding a `Doubt` for each doubtful return; None if there is none.
        fields: Frames like `returns` in float32: any of open, high, low, close and volume, and further named inputs.
        members: A boolean array of the same shape: who is in the universe on each date; None if all are.
        groups: Each stock's group, such as its sector, with NaN for none; None if no groups were given.
        doubts_on_the_day: `doubts` as each stood on its own date, before any spike was undone; None if no spike was.
        last_prices: Each stock's last close as it was traded, to value shares by; None if unknown, or after a cut.
        benchmark: An index's returns (dates,), or its weights at each close (dates, stocks); NaN where it is not known.

    Example:
        >>> bars = read_bars("prices/", universe=300)
        >>> bars.fields["volume"], bars.doubt_table()
        >>> first_year = bars.cut(range(252))
    """

    returns: pd.DataFrame
    summary: Summary
    doubts: np.ndarray | None = None
    fields: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    members: np.ndarray | None = None
    groups: pd.Series | None = None
    doubts_on_the_day: np.ndarray | None = None
    last_prices: np.ndarray | None = None
    benchmark: np.ndarray | None = None

    def __repr__(self) -> str:
        return "\n".join(
            [f"Panel of {len(self.returns):,} dates by {self.returns.shape[1]:,} stocks", *self.summary.lines()]
        )

    @property
    def eligible(self) -> np.ndarray | None:
        """(dates + 1, stocks): who may be scored and held in row t, being a member in row t - 1; None if all may."""
        if self.members is None:
            return None
        return np.concatenate([np.zeros((1, self.members.shape[1]), bool), self.members])

    def cut(self, dates: range, stocks: Sequence[int] | None = None) -> "Panel":
        """Some rows and columns, by position. Nothing in the result but the summary depends on a later row."""
        rows, columns = slice(dates.start, dates.stop), slice(None) if stocks is None else list(stocks)

        def part(values: np.ndarray | None) -> np.ndarray | None:
            return None if values is None else values[rows, columns]

        doubts, on_the_day = part(self.doubts), part(self.doubts_on_the_day)
        return replace(
            self,
            returns=self.returns.iloc[rows, columns],
            doubts=doubts if doubts is None or on_the_day is None else without_hindsight(doubts, on_the_day),
            fields={name: values.iloc[rows, columns] for name, values in self.fields.items()},
            members=part(self.members),
            groups=None if self.groups is None else self.groups.iloc[columns],
            doubts_on_the_day=on_the_day,
            last_prices=None,
            benchmark=None if self.benchmark is None else self.benchmark[(rows, columns)[: self.benchmark.ndim]],
        )

    def narrowed(self, dates: range, stocks: Sequence[int] | None = None) -> "Panel":
        """A `cut` that stands for the source: its summary describes what is left, and it keeps the last prices."""
        if len(dates) == len(self.returns) and stocks is None:
            return self
        cut = self.cut(dates, stocks)
        counts = _counts(cut.returns, cut.doubts)
        if dates.stop < len(self.returns):
            counts["dropped_last_rows"] = []
        prices = self.last_prices if self.last_prices is None or stocks is None else self.last_prices[list(stocks)]
        return replace(cut, summary=replace(self.summary, **counts), last_prices=prices)

    def doubted(self, causes: Collection[Doubt] = tuple(Doubt)) -> np.ndarray | None:
        """Which returns are doubtful for one of `causes`; None if none is."""
        if self.doubts is None:
            return None
        is_doubted = as_bits(self.doubts) & bits_of(causes) > 0
        return is_doubted if is_doubted.any() else None

    def doubt_table(self) -> pd.DataFrame:
        """A row for each doubtful return, by stock and then by date: `stock`, `date`, `cause` and `return`."""
        doubts = np.zeros((0, 0), np.int8) if self.doubts is None else self.doubts
        stock, row = np.nonzero(doubts.T)
        return pd.DataFrame(
            {
                "stock": self.returns.columns[stock],
                "date": self.returns.index[row],
                "cause": pd.Categorical.from_codes(doubts[row, stock] - 1, [doubt.cause for doubt in Doubt]),
                "return": self.returns.to_numpy()[row, stock],
            }
        )


def describe(returns: pd.DataFrame, doubts: np.ndarray | None, source: str, layout: str, **facts: Any) -> Summary:
    """The summary of `returns`. `facts` are its further fields, and the frequency if that is already known."""
    if "frequency" not in facts:
        name, periods_per_year = frequency(returns.index)
        facts = {"frequency": name, "periods_per_year": periods_per_year} | facts
    return Summary(source, layout, **_counts(returns, doubts), **facts)


def _counts(returns: pd.DataFrame, doubts: np.ndarray | None) -> dict[str, Any]:
    return {
        "stocks": returns.shape[1],
        "first_stocks": [str(stock)[:30] for stock in returns.columns[:6]],
        "dates": len(returns),
        "first_date": show_date(returns.index[0]),
        "last_date": show_date(returns.index[-1]),
        "missing": int(np.count_nonzero(np.isnan(returns.to_numpy()))),
        "doubts": count_doubts(doubts),
    }


def panel_from_returns(frame: pd.DataFrame, source: str, layout: str, **facts: Any) -> Panel:
    """Wrap returns that need no checks and no marks. `facts` are further fields of the summary."""
    returns = frame.astype(np.float64).set_axis(frame.columns.map(str), axis=1)
    return Panel(returns, describe(returns, None, source, layout, **facts))
