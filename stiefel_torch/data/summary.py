"""An account of what was read, in plain JSON, and its lines for the terminal."""

from dataclasses import dataclass, field
from typing import Any

from stiefel_torch.data.files.names import listing

_LAYOUTS = {
    "challenge": "the challenge's layout",
    "stocks_down": "stocks down, dates across",
    "dates_down": "dates down, stocks across",
    "long": "a row for each date and stock",
    "yfinance": "dates down, under header rows of fields and tickers",
    "one_stock": "one stock, named after the file",
    "folder": "a folder of files",
    "qlib": "a folder in qlib's format",
}


@dataclass(frozen=True)
class Summary:
    """What was read. It describes the whole source, also in a panel that has been cut.

    Attributes:
        columns: The columns that returns come from.
        roles: The column that served in each other role, such as `date` or `volume`.
        indices: Tickers in a qlib folder that are indices, and were left out.
        lists: For `universe`, `groups` and `benchmark`, which column served as what, and which were not used.
        set_aside: Counts of the rows and cells that hold no trade, by cause. No move is among them.
        doubts: Counts of doubtful returns, by cause.
        dropped_last_rows: Rows after the last one kept, dropped as holidays: their `date`, the number of stocks
            `quoted`, how many of those `moved`, and the `usual` number quoted. A file that is only partly updated
            looks like this.
        universe: Where the universe came from; empty if all stocks are members.
        members: The mean number of members on a date.
        unmatched: Tickers of the universe that are not in the data.
        never_members: How many stocks were left out for never being in the universe.
        groups: The number of stocks in each group.
        ungrouped: Stocks that have no group, if groups were given.
        benchmark: Its name; empty for the members' mean.
        price_index: A warning, if the benchmark may leave out dividends.
        delisted: Stocks whose stated delisting return is among their returns.
    """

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
    doubts: dict[str, int] = field(default_factory=dict)
    dropped_last_rows: list[dict[str, Any]] = field(default_factory=list)
    fields: list[str] = field(default_factory=list)
    universe: str = ""
    members: float = 0.0
    unmatched: list[str] = field(default_factory=list)
    groups: dict[str, int] = field(default_factory=dict)
    ungrouped: list[str] = field(default_factory=list)
    delisted: list[str] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)
    indices: list[str] = field(default_factory=list)
    lists: dict[str, str] = field(default_factory=dict)
    benchmark: str = ""
    price_index: str = ""
    never_members: int = 0

    def lines(self) -> list[str]:
        """The summary as `stiefel inspect` prints it."""
        cells = self.stocks * self.dates
        table = f", table {self.table!r}" if self.table else ""
        layout = f" ({_LAYOUTS[self.layout]})" if self.layout in _LAYOUTS else ""
        origin = f" in the column {listing(self.columns)}" if self.columns else ""
        stocks = ", ".join(self.first_stocks) + (", ..." if self.stocks > len(self.first_stocks) else "")
        members = f"{self.universe}, {self.members:,.0f} members on average"

        def account(name: str) -> str:
            return f"; read as {self.lists[name]}" if name in self.lists else ""

        texts = {
            "Source": f"{self.source}{table}{layout}",
            "Values": self.values.replace("_", " ") + origin,
            "Columns": ", ".join(f"{role} {name!r}" for role, name in self.roles.items()),
            "Not used": listing(self.unused_columns, most=30),
            "Fields": ", ".join(self.fields),
            "Stocks": f"{self.stocks:,} ({stocks}){_named('indices, left out', self.indices)}",
            "Universe": self.universe and members + _named("not in the data", self.unmatched) + account("universe"),
            "Left out": f"{self.never_members:,} stocks that are never members" if self.never_members else "",
            "Groups": f"{len(self.groups):,}{_named('in no group', self.ungrouped)}{account('groups')}"
            * bool(self.groups),
            "Benchmark": self.benchmark + account("benchmark"),
            "Warning": self.price_index,
            "Returns": f"{self.dates:,} rows, {self.first_date} to {self.last_date} ({self.frequency}, "
            f"{self.periods_per_year:,.6g} a year), {self.missing / max(cells, 1):.1%} missing",
            "Delisted": f"{len(self.delisted):,} stocks, at their stated returns" if self.delisted else "",
            "Set aside": _counted(self.set_aside) or "nothing",
            "Last row": self.last_row_warning(),
            "Doubtful": _counted(self.doubts) or "nothing",
        }
        lines = [f"{title + ':':<11}{text}" for title, text in texts.items() if text]
        # A label from a file must not steer the terminal.
        return ["".join(letter if letter.isprintable() else " " for letter in line) for line in lines]

    def brief_lines(self) -> list[str]:
        """One line on what was read, and those of `lines` that may call for action."""
        origin = f" ({self.values.replace('_', ' ')} in {listing(self.columns)})" if self.columns else ""
        line = f"Read {self.stocks:,} stocks, {self.first_date} to {self.last_date}, from {self.source}{origin}."
        counts = {"doubtful returns": self.doubts, "rows or cells set aside": self.set_aside}
        if noted := [f"{sum(by_cause.values()):,} {what}" for what, by_cause in counts.items() if by_cause]:
            line += f" It has {' and '.join(noted)}."
        urgent = ("Not used:", "Universe:", "Warning:", "Last row:")
        return [line, *(text for text in self.lines() if text.startswith(urgent))]

    def last_row_warning(self) -> str:
        """Why the data end before the file does; empty if they do not."""
        if not self.dropped_last_rows:
            return ""
        return (
            "{date} was dropped as a holiday, since {quoted:,} stocks are quoted and {moved:,} moved, where {usual:,} "
            "are usually quoted; finish updating the data, or set data.holidays=keep"
        ).format(**self.dropped_last_rows[-1])


def _counted(counts: dict[str, int]) -> str:
    return "; ".join(f"{cause}: {count:,}" for cause, count in counts.items())


def _named(what: str, labels: list[str]) -> str:
    return f"; {what}: {listing(labels)}" if labels else ""
