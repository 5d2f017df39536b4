"""`data.benchmark` as a file of weights: `ticker,weight`, or whole lists by date."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.names import listing, plain
from stiefel_torch.data.lists import names
from stiefel_torch.data.lists.listing import HEAD_ROWS, Form, Listing, cells_of
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError

_FORM = Form(
    "data.benchmark",
    "date,ticker,weight  (with the whole list on each date; or date,close for an index's levels)\n2024-01-31,AAPL,0.07",
    {"date": names.LIST_DATE, "weight": names.WEIGHT, "owner": names.OWNER},
    harmless=names.ABOUT,
)
_MOST_ABSENT = 0.2  # of the weight: beyond that, what is left is another index


def holds_weights(source: Any, settings: DataSettings) -> bool:
    """Whether a file or frame has a column of weights."""
    with _FORM.explaining():
        head = cells_of(source, settings)[:HEAD_ROWS]
    return any(re.fullmatch(names.WEIGHT, plain(cell)) for cell in head.to_numpy().ravel())


def with_benchmark_weights(panel: Panel, source: Any, name: str, settings: DataSettings) -> Panel:
    """Each list is scaled to add up to one, and drifts with prices until the next. One with no date stays as it is."""
    returns = panel.returns
    with _FORM.explaining():
        rows = Listing(source, _FORM, returns.columns, settings)
        rows.check_unused()
        weights, stocks = rows.numbers("weight"), rows.positions
        rows.require(weights.between(0, np.inf, inclusive="left"), "weight of zero or more")
        first, stop = np.zeros(len(stocks), int), np.full(len(stocks), len(returns))
        if is_dated := "date" in rows.columns:
            first, stop = rows.until_next_list(returns.index)
        is_read, is_known = first < stop, stocks >= 0
        absent = weights[is_read & ~is_known].sum() / (weights[is_read].sum() or 1)
        if not weights[is_read].any():
            raise StiefelError(f"it has no weights from {panel.summary.first_date} to {panel.summary.last_date}")
        if absent > _MOST_ABSENT:
            lacking = listing(list(rows["ticker"][~is_known].unique()), 3)
            raise StiefelError(f"{absent:.0%} of its weight is not in the data ({lacking}); give its levels")
    if absent:
        rows.notes.append(f"{absent:.1%} of its weight is in stocks that the data lack, and is spread over the others")

    held, used = np.zeros(returns.shape, np.float32), is_read & is_known
    np.add.at(held, (first[used], stocks[used]), weights.to_numpy()[used])
    starts = np.unique(first[used])
    held[: starts[0]] = np.nan
    growth = 1 + np.nan_to_num(returns.to_numpy()).clip(-0.99, 1) * is_dated
    for start, end in pairwise([*starts, len(returns)]):
        held[start + 1 : end] = held[start] * growth[start + 1 : end].cumprod(0)
    summary = replace(panel.summary, benchmark=name, lists=panel.summary.lists | {"benchmark": rows.account()})
    return replace(panel, benchmark=held / held.sum(1, keepdims=True), summary=summary)
