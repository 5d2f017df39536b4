"""What the backtest found, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

import pandas as pd

from stiefel_torch.validation.significance import Estimate

ON_TIME, LATE = "on time", "late"
_SURVIVORS = "are flattered if the data hold only stocks that survived."
_OUTSIDE_JSON = ("series", "positions")

Rows = list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Books:
    """Every method's book, and a closer look at the model's. Returns are shares of a constant capital, a year.

    A name with `_low` and `_high` beside it has a 95% interval. `exposure` to `by_liquidity` are the model's, at
    the judged timing and under the leading treatment.

    Attributes:
        pays: "yes", "no", "not shown" or "not tested", for the model.
        sentence: The evidence, with the book, holding period, delay and cost that it means.
        model: The model's name among the methods.
        timing: The one that is judged: "on time", or "late", which is one period later.
        cost_bps: The main cost.
        in_money: False for normalised labels, whose "returns" are spreads in the label's units for one period.
        table: A row for each `method`, `timing` (with its `delay`), `treatment` and `cost_bps`. `leads` marks the least
            favourable treatment. After costs: `yearly_return`, `sharpe`, `later_half`, `volatility` and `drawdown`.
            Before: `gross_return` and `gross_sharpe`. Also `turnover` (the share replaced in a period), the yearly
            `spread_cost` and `impact_cost`, and `break_even_bps`. A method that never took a position has no rows.
        exposure: `beta` to the universe's mean, mean `net` and `gross` size, `idle_periods` with no position, and the
            `unpriced_share` of positions that had no return.
        quantiles: `timing`, `quantile` (from 1, the lowest scores) and its `excess_return` before costs.
        largest_gains: `date`, `stock`, `weight`, `return` as read and `gain`.
        groups: `group`, `stocks`, its mean `net` and `absolute` weight, and the `ic` within it.
        by_liquidity: `liquidity` and the `ic` within it.
        fund: For a book that is long-only, optimal or has a capital, as are the next five: the `benchmark`, `capital`,
            `excess_return`, `tracking_error` and `information_ratio`, and the number of `breaches`, periods in which
            too little could be traded to keep the mandate; `breached` counts them for each limit.
        net_value: `date`, and what 1 grew to in the `fund` and in the `benchmark`.
        years: For each `year`: its `periods`, the return of the `fund` and of the `benchmark`, the `excess`, the
            `tracking_error` and the `turnover`.
        holdings: The last period's largest: `stock`, `weight` and `active_weight`.
        styles: `style`, and the mean `exposure` of the active weights to it, in standard deviations.
        capacity: For each `capital`: the `excess_return`, the yearly `impact_cost` and the `turnover`.
        series: `date`, `method`, `timing`, `treatment`, and its `gross`, `net` at the main cost and `turnover`.
        positions: Dates down and stocks across: what the model's book held through each period.
    """

    pays: str = "not tested"
    sentence: str = "There are no scores on later dates to trade."
    model: str = ""
    timing: str = ON_TIME
    cost_bps: float = 0.0
    in_money: bool = True
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    exposure: Mapping[str, float | None] = field(default_factory=dict)
    quantiles: pd.DataFrame = field(default_factory=pd.DataFrame)
    largest_gains: pd.DataFrame = field(default_factory=pd.DataFrame)
    groups: pd.DataFrame = field(default_factory=pd.DataFrame)
    by_liquidity: pd.DataFrame = field(default_factory=pd.DataFrame)
    fund: Mapping[str, Any] = field(default_factory=dict)
    net_value: pd.DataFrame = field(default_factory=pd.DataFrame)
    years: pd.DataFrame = field(default_factory=pd.DataFrame)
    holdings: pd.DataFrame = field(default_factory=pd.DataFrame)
    styles: pd.DataFrame = field(default_factory=pd.DataFrame)
    capacity: pd.DataFrame = field(default_factory=pd.DataFrame)
    series: pd.DataFrame | None = None
    positions: pd.DataFrame | None = None

    @property
    def headline(self) -> pd.DataFrame:
        """The table's one row for each method: the judged timing, the main cost and the least favourable treatment."""
        if self.table.empty:
            return self.table
        chosen = self.table["leads"] & (self.table["timing"] == self.timing) & (self.table["cost_bps"] == self.cost_bps)
        return self.table[chosen].set_index("method")

    @property
    def limits(self) -> str:
        """What its profits leave out."""
        is_long_only, has_impact = self.fund.get("benchmark", "cash") != "cash", bool(self.fund.get("capital"))
        caveats = ["leave out market impact"] * (not has_impact)
        caveats += ["assume that every stock can be sold short"] * (not is_long_only)
        return f"Profits {''.join(f'{caveat}, ' for caveat in caveats)}{'and ' * bool(caveats)}{_SURVIVORS}"

    def to_json(self) -> dict[str, Any]:
        """All but `series` and `positions`, which are too long for metrics.json. A frame is a list of its rows."""
        values = {part.name: getattr(self, part.name) for part in fields(self) if part.name not in _OUTSIDE_JSON}
        return {name: _records(value) if isinstance(value, pd.DataFrame) else value for name, value in values.items()}

    @classmethod
    def from_json(
        cls, values: Mapping[str, Any], series: pd.DataFrame | None = None, positions: pd.DataFrame | None = None
    ) -> Self:
        """Take back what `to_json` gave."""
        parts: dict[str, Any] = {
            name: as_frame(value) if isinstance(value, list) else value for name, value in values.items()
        }
        return cls(**parts, series=series, positions=positions)


def as_frame(rows: Rows) -> pd.DataFrame:
    """Rows as a frame, with NaN for None even where a whole column has no value."""
    return pd.DataFrame([{key: float("nan") if value is None else value for key, value in row.items()} for row in rows])


def with_interval(name: str, figure: Estimate) -> dict[str, float | None]:
    """A table's three columns for a mean and its interval."""
    return {name: figure.mean, f"{name}_low": figure.low, f"{name}_high": figure.high}


def estimate_in(row: Mapping[str, Any], name: str) -> Estimate:
    """The mean and interval that a row holds as `name`, `name_low` and `name_high`."""
    values = row[name], row[f"{name}_low"], row[f"{name}_high"]
    mean, low, high = (None if pd.isna(value) else value for value in values)
    return Estimate(mean, low=low, high=high)


def _records(frame: pd.DataFrame) -> Rows:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
