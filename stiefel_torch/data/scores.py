"""Scores that were made elsewhere, placed on a panel's dates and stocks."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.formats import load_table, naming, unreadable_as
from stiefel_torch.data.files.table import Table
from stiefel_torch.data.files.typed import frame_table
from stiefel_torch.data.layouts.arrange import arrange
from stiefel_torch.data.layouts.quotes import Reading, show_date
from stiefel_torch.data.lists.tickers import positions_among
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError

_NAMES = ("score", "factor", "signal", "alpha", "prediction", "pred")
_FORM = "give the columns date, stock and score, or dates down and stocks across"


def read_scores(source: Any, panel: Panel, settings: DataSettings, name: str) -> pd.DataFrame:
    """A file, frame or long Series of scores, with the labels of `panel.returns`. Row t is known at the close of t.

    Scores that are dated between two closes count from the later one. Scores that come less often than the data, such
    as monthly ones, stand until the next.
    """
    with naming(name):
        scores = source if _is_wide(source, panel) else _arranged(source, settings)
        stocks = positions_among(panel.returns.columns, pd.Series(scores.columns.astype(str)))
        if (stocks < 0).all():
            raise StiefelError(f"no stock of the data is among {names.listing([*map(str, scores)], 3)}; {_FORM}")
        if (repeated := pd.Index(stocks).duplicated() & (stocks >= 0)).any():
            raise StiefelError(f"{panel.returns.columns[stocks[repeated][0]]!r} has scores under two spellings")
        scores = scores.loc[:, stocks >= 0].set_axis(panel.returns.columns[stocks[stocks >= 0]], axis=1)
        scores = scores.where(np.isfinite(scores)).dropna(how="all")
        if scores.empty:
            raise StiefelError("it holds no score")
        return _on_dates(scores, panel.returns.index).reindex(columns=panel.returns.columns)


def _is_wide(source: Any, panel: Panel) -> bool:
    """Whether it is a frame of numbers that is labelled like the panel's returns already."""
    if not isinstance(source, pd.DataFrame) or source.index.nlevels > 1 or not source.index.is_unique:
        return False
    is_numbers = all(dtype.kind == "f" and isinstance(dtype, np.dtype) for dtype in source.dtypes)
    has_labels = source.columns.isin(panel.returns.columns).any() and source.index.isin(panel.returns.index).any()
    return is_numbers and has_labels


def _arranged(source: Any, settings: DataSettings) -> pd.DataFrame:
    """Dates down and stocks across, from any layout that prices may have."""
    style = settings.date_format if settings.date_format in ("day_first", "month_first") else "auto"
    settings = DataSettings(encoding=settings.encoding, date_format=style)
    table, reading = _table(source, settings), Reading()
    labels = [names.plain(label) for label in table.names]
    column = next((table.names[labels.index(name)] for name in _NAMES if name in labels), None)
    quotes = arrange(table, "", reading, settings.model_copy(update={"column": column}))
    if reading.layout == "one_stock":
        raise StiefelError(f"no column holds the tickers; {_FORM}")
    if column is None and len(reading.offered) > 1 and reading.columns:  # another may be a price, or a label
        raise StiefelError(f"which of {names.listing(list(reading.offered))} holds the scores? Name it `score`")
    return pd.DataFrame(quotes.values, quotes.dates, quotes.stocks)


def _table(source: Any, settings: DataSettings) -> Table:
    if isinstance(source, str | os.PathLike):
        return load_table(Path(source).expanduser(), settings)
    if isinstance(source, pd.Series):
        if source.index.nlevels != 2:
            raise StiefelError("a Series of scores needs an index of two levels, the date and the stock")
        source = source.astype(float).rename("score")
    with unreadable_as("a table"):
        return frame_table(source)


def _on_dates(scores: pd.DataFrame, dates: pd.Index) -> pd.DataFrame:
    closes, known = _comparable(dates), _comparable(scores.index)
    if isinstance(closes, pd.DatetimeIndex) != isinstance(known, pd.DatetimeIndex):
        raise StiefelError(f"its dates, such as {show_date(scores.index[0])}, are not of the same kind as the data's")
    if isinstance(closes, pd.DatetimeIndex) and (closes == closes.normalize()).all():
        known = known.normalize()
    scores, known = scores.iloc[known.argsort(kind="stable")], known.sort_values()
    rows = closes.searchsorted(known)
    is_used = (rows < len(closes)) & (known >= closes[0])
    if not is_used.any():
        raise StiefelError(
            f"its dates, {show_date(known[0])} to {show_date(known[-1])}, lie outside the data's, "
            f"{show_date(closes[0])} to {show_date(closes[-1])}"
        )
    scores = scores[is_used].set_axis(rows[is_used])
    scores = scores[~scores.index.duplicated(keep="last")]
    usual_step = int(np.median(np.diff(scores.index))) if len(scores) > 1 else 1
    longest_wait = usual_step * 3 // 2 - 1  # months differ in length
    filling = {"method": "ffill", "limit": longest_wait} if longest_wait else {}
    return scores.reindex(range(len(dates)), **filling).set_axis(dates)


def _comparable(dates: pd.Index) -> pd.Index:
    """Dates on their own clocks. A period, such as a month, stands for its end."""
    if isinstance(dates, pd.PeriodIndex):
        return dates.to_timestamp(how="end").normalize()
    return dates.tz_localize(None) if isinstance(dates, pd.DatetimeIndex) else dates
