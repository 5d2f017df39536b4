"""A panel of returns, with an account of where it came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.data.calendars import frequency
from stiefel_torch.data.names import listing
from stiefel_torch.data.quotes import show_date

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


@dataclass(frozen=True)
class Panel:
    """`returns` is float64: dates down and ascending, stocks across as text, NaN where missing."""

    returns: pd.DataFrame
    summary: Summary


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
