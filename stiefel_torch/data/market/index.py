"""`data.benchmark` as an index's returns."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from stiefel_torch.data.files import names
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError

_DAYS_OFF = 5  # rows for which an index may lack a level, as on its own exchange's holidays
_LEAST_COVER = 0.8  # of the data's rows; an index with fewer is of another frequency


def with_index(panel: Panel, returns: pd.Series, name: str, columns: list[str]) -> Panel:
    """`panel` with an index's `returns`, which may be on other dates. `columns` are those that they came from."""
    dates, levels = panel.returns.index, (1 + returns.dropna()).cumprod()
    if levels.empty or isinstance(levels.index, pd.DatetimeIndex) != isinstance(dates, pd.DatetimeIndex):
        raise StiefelError(f"data.benchmark: {name} has no returns on dates of the same kind as the data's")
    shared = dates[(dates >= levels.index[0]) & (dates <= levels.index[-1])]
    if len(levels) < _LEAST_COVER * len(shared):
        raise StiefelError(
            f"data.benchmark: {name} has {len(levels):,} returns where the data have {len(shared):,} rows"
        )
    aligned = levels.reindex(dates, method="ffill", limit=_DAYS_OFF).where(dates <= levels.index[-1])
    before = aligned.shift()
    if (start := int(aligned.notna().argmax())) < len(dates) and dates[start] in levels.index:
        before.iloc[start] = aligned.iloc[start] / (1 + returns[dates[start]])
    moves = (aligned / before - 1).to_numpy()
    if np.isnan(moves).all():
        raise StiefelError(f"data.benchmark: {name} has no return from {panel.summary.first_date} on")
    summary = replace(panel.summary, benchmark=name, price_index=_dividend_warning(panel, name, columns))
    return replace(panel, benchmark=moves, summary=summary)


def _dividend_warning(panel: Panel, name: str, columns: list[str]) -> str:
    """An index's numbers do not tell whether it counts dividends, so its name must."""
    if any(re.search(names.TOTAL_RETURN_INDEX, text) for text in (name, *columns)):
        return ""
    are_total = {*map(names.plain, panel.summary.columns)} & {*names.ADJUSTED, *names.ADJUSTED_RETURN}
    stocks = "the stocks' returns count dividends" if are_total else "the stocks' prices may be adjusted for dividends"
    return (
        f"{name} seems to be a price index, while {stocks}. That flatters the excess return by the dividend yield, "
        "often 2% a year; use a total return index, or the index's weights."
    )
