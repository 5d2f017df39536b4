"""A panel of returns, with an account of where it came from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.data.doubts import Doubt
from stiefel_torch.data.files.names import listing
from stiefel_torch.data.layouts.quotes import show_date
from stiefel_torch.data.market.calendars import frequency

_LAYOUTS = {
    "challenge": "the challenge's layout",
    "stocks_down": "stocks down, dates across",
    "dates_down": "dates down, stocks across",
    "long": "a row for each date and stock",
    "yfinance": "dates down, under header rows of fields and tickers",
    "one_stock": "one stock, named after the file",
    "folder": "a folder of files",
}


@dataclass(frozen=True)
class Summary:
    """What was read and what was set aside. Every field is plain JSON."""

    source: str
    layout: str
    periods_per_year: float
    set_aside: dict[str, int] = field(default_factory=dict)
    frequency: str = ""
    values: str = "returns"
    table: str = ""
    columns: list[str] = field(default_factory=list)
    unused_columns: list[str] = field(default_factory=list)
    stocks: int = 0
    first_stocks: list[str] = field(default_factory=list)
    dates: int = 0
    first_date: str = ""
    last_date: str = ""
    missing: int = 0

    def lines(self) -> list[str]:
        """The summary as `stiefel inspect` prints it."""
        cells = self.stocks * self.dates
        table = f", table {self.table!r}" if self.table else ""
        layout = f" ({_LAYOUTS[self.layout]})" if self.layout in _LAYOUTS else ""
        origin = f" in the column {listing(self.columns)}" if self.columns else ""
        unused = f"; not used: {listing(self.unused_columns)}" if self.unused_columns else ""
        stocks = ", ".join(self.first_stocks) + (", ..." if self.stocks > len(self.first_stocks) else "")
        causes = "; ".join(f"{cause}: {count:,}" for cause, count in self.set_aside.items())
        lines = [
            f"Source:    {self.source}{table}{layout}",
            f"Values:    {self.values.replace('_', ' ')}{origin}{unused}",
            f"Stocks:    {self.stocks:,} ({stocks})",
            f"Returns:   {self.dates:,} rows, {self.first_date} to {self.last_date} ({self.frequency}, "
            f"{self.periods_per_year:,.6g} a year), {self.missing / max(cells, 1):.1%} missing",
            f"Set aside: {causes or 'nothing'}",
        ]
        # A label from a file must not steer the terminal.
        return ["".join(letter if letter.isprintable() else " " for letter in line) for line in lines]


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
    """

    returns: pd.DataFrame
    summary: Summary
    doubts: np.ndarray | None = None
    fields: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    members: np.ndarray | None = None
    groups: pd.Series | None = None

    def cut(self, dates: range, stocks: Sequence[int] | None = None) -> "Panel":
        """Some rows and columns, by position. Nothing in the result depends on a later row."""
        rows, columns = slice(dates.start, dates.stop), slice(None) if stocks is None else list(stocks)
        return replace(
            self,
            returns=self.returns.iloc[rows, columns],
            doubts=None if self.doubts is None else self.doubts[rows, columns],
            fields={name: values.iloc[rows, columns] for name, values in self.fields.items()},
            members=None if self.members is None else self.members[rows, columns],
            groups=None if self.groups is None else self.groups.iloc[columns],
        )

    def doubted(self, causes: Collection[Doubt] = tuple(Doubt)) -> np.ndarray | None:
        """Which returns are doubtful for one of `causes`; None if none is."""
        if self.doubts is None:
            return None
        found = np.isin(np.arange(len(Doubt) + 1), list(causes))[self.doubts]
        return found if found.any() else None


def panel_from_returns(frame: pd.DataFrame, source: str, layout: str, **facts: Any) -> Panel:
    """Wrap returns that need no cleaning. `facts` are further fields of the summary."""
    returns = frame.astype(np.float64).set_axis(frame.columns.map(str), axis=1)
    name, periods_per_year = frequency(returns.index)
    measured = {
        "frequency": name,
        "periods_per_year": periods_per_year,
        "stocks": returns.shape[1],
        "first_stocks": [stock[:30] for stock in returns.columns[:6]],
        "dates": len(returns),
        "first_date": show_date(returns.index[0]),
        "last_date": show_date(returns.index[-1]),
        "missing": int(np.count_nonzero(np.isnan(returns.to_numpy()))),
    }
    return Panel(returns, Summary(source, layout, **(measured | facts)))
