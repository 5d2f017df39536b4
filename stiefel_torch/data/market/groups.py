"""`data.groups`: each stock's group, such as its sector."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.market.lists import filled_cells, stock_table, ticker_column, value_column
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError

_GROUP = ("group", "groups", "sector", "gicssector", "gsector", "sectorname", "industry", "industrygroup", "country")


def with_groups(panel: Panel, source: Any, settings: DataSettings) -> Panel:
    """`panel` with the groups in `source`: a file or frame with a row for each stock, a Series, or a dict."""
    try:
        groups = _groups(source, panel.returns.columns, settings)
    except StiefelError as error:
        raise StiefelError(f"data.groups: {error}") from None
    sizes = {str(group): int(size) for group, size in groups.value_counts().sort_index().items()}
    ungrouped = [str(stock) for stock in groups.index[groups.isna()]]
    return replace(panel, groups=groups, summary=replace(panel.summary, groups=sizes, ungrouped=ungrouped))


def _groups(source: Any, stocks: pd.Index, settings: DataSettings) -> pd.Series:
    if isinstance(source, Mapping | pd.Series):
        source = pd.Series(source).rename_axis("stock").reset_index(name="group")
    table = stock_table(source, stocks, settings)
    tickers, positions = ticker_column(table, stocks)
    column = value_column(table, tickers, _GROUP)
    labels = filled_cells(table[column][positions >= 0])
    given = pd.DataFrame({"position": positions[labels.index], "group": labels.to_numpy(object)}).drop_duplicates()
    if given.empty:
        raise StiefelError(f"the column {column!r} is empty for all the data's stocks")
    if len(twice := given["position"][given["position"].duplicated()]):
        raise StiefelError(f"{stocks[twice.iloc[0]]!r} is in more than one group; keep one row for it")
    return given.set_index("position")["group"].reindex(range(len(stocks))).set_axis(stocks)
