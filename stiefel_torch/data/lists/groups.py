"""`data.groups`: each stock's group, such as its sector."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.names import STOCK, listing, plain
from stiefel_torch.data.lists import names
from stiefel_torch.data.lists.listing import Form, Listing
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError

# No further column can change the meaning, since a stock that is listed in two groups is an error.
_FORM = Form("data.groups", "ticker,group\nAAPL,Technology", {}, harmless=".*")


def with_groups(panel: Panel, source: Any, settings: DataSettings) -> Panel:
    """`panel` with the groups in `source`: a file or frame with a row for each stock, a Series, or a dict."""
    if isinstance(source, Mapping | pd.Series):
        source = pd.Series(source).rename_axis("stock").reset_index(name="group")
    stocks = panel.returns.columns
    with _FORM.explaining():
        rows = Listing(source, _FORM, stocks, settings)
        rows.columns["group"] = _group_column(rows)
        given = pd.DataFrame(
            {
                "position": pd.Series(rows.positions, rows.rows.index),
                "group": rows.filled("group").str.removesuffix(".0"),
            }
        )
        if (given := given[given["position"] >= 0].dropna().drop_duplicates()).empty:
            raise StiefelError(f"the column {rows.columns['group']!r} is empty for all the data's stocks")
        if len(twice := given["position"][given["position"].duplicated()]):
            raise StiefelError(f"{stocks[twice.iloc[0]]!r} is in more than one group; keep one row for it")
    groups = given.set_index("position")["group"].astype(object).reindex(range(len(stocks))).set_axis(stocks)
    summary = replace(
        panel.summary,
        groups={str(group): int(size) for group, size in groups.value_counts().sort_index().items()},
        ungrouped=[str(stock) for stock in stocks[groups.isna()]],
        lists=panel.summary.lists | {"groups": rows.account()},
    )
    return replace(panel, groups=groups, summary=summary)


def _group_column(rows: Listing) -> str:
    """A group before a sector, and a sector before an industry; or else the only column that could be any of them."""
    by_name = [[name for name in rows.unused if re.fullmatch(pattern, plain(name))] for pattern in names.GROUP]
    unknown = [name for name in rows.unused if plain(name) not in STOCK and not re.fullmatch(names.NAMES, plain(name))]
    candidates = next(filter(None, [*by_name, unknown]), rows.unused)
    # A sector's code and its name divide the stocks alike.
    are_alike = any(by_name) and len(rows.rows[candidates].drop_duplicates()) == rows.rows[candidates].nunique().min()
    if len(candidates) != 1 and not are_alike:
        raise StiefelError(
            f"cannot tell which of {listing(candidates or list(rows.rows))} is the group; name it 'group'"
        )
    return candidates[0]
