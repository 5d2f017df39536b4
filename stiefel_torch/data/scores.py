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
from stiefel_torch.data.layouts.quotes import ReadLog, show_date
from stiefel_torch.data.layouts.times import has_times
from stiefel_torch.data.lists.tickers import positions_among
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError

_NAMES = ("score", "factor", "signal", "alpha", "prediction", "pred")
_FORM = "give the columns date, stock and score, or dates down and stocks across"


def read_scores(source: Any, panel: Panel, settings: DataSettings, name: str) -> pd.DataFrame:
    """A file, frame or long Series of scores, with the labels of `panel.returns`. Row t is known at the close of t.

    Scores that are dated between two closes count from the later one, and those of a period, such as a month, from its
    end. A stock's score that comes less often than the data stands until its next.
    """
    with naming(name):
        scores = _on_the_same_clock(source, panel) if _is_wide(source, panel) else _arranged(source, settings)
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


def _on_the_same_clock(scores: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    """The same instant may be another day in another time zone."""
    zone = getattr(panel.returns.index, "tz", None)
    return scores if zone is None else scores.tz_convert(zone)


def _arranged(source: Any, settings: DataSettings) -> pd.DataFrame:
    """Dates down and stocks across, from any layout that prices may have."""
    style = settings.date_format if settings.date_format in ("day_first", "month_first") else "auto"
    settings = DataSettings(encoding=settings.encoding, date_format=style, timezone=settings.timezone)
    table, reading = _table(source, settings), ReadLog()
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
        is_date = [isinstance(level, pd.DatetimeIndex | pd.PeriodIndex) for level in source.index.levels]
        if sum(is_date) == 1:  # then the other level holds the stocks, even if they are numbers
            source = source.rename_axis(["date" if holds_dates else "stock" for holds_dates in is_date])
    if isinstance(source, pd.DataFrame):
        source = source.astype(dict.fromkeys(source.select_dtypes(bool), float))
    with unreadable_as("a table"):
        return frame_table(source)


def _on_dates(scores: pd.DataFrame, dates: pd.Index) -> pd.DataFrame:
    closes, known = _comparable(dates, scores.index)
    scores, known = scores.iloc[known.argsort(kind="stable")], known.sort_values()
    rows = closes.searchsorted(known)
    is_used = (rows < len(closes)) & (known >= closes[0])
    if not is_used.any():
        raise StiefelError(
            f"its dates, {show_date(known[0])} to {show_date(known[-1])}, lie outside the data's, "
            f"{show_date(closes[0])} to {show_date(closes[-1])}"
        )
    scores = scores[is_used].groupby(rows[is_used]).last().reindex(range(len(dates)))
    longest_wait = _usual_step(scores) * 3 // 2 - 1  # months differ in length
    return (scores.ffill(limit=longest_wait) if longest_wait else scores).set_axis(dates)


def _usual_step(scores: pd.DataFrame) -> int:
    """The median number of rows from one of a stock's scores to its next."""
    stocks, rows = scores.notna().to_numpy().T.nonzero()
    steps = np.diff(rows)[np.diff(stocks) == 0]
    return int(np.median(steps)) if steps.size else 1


def _comparable(closes: pd.Index, known: pd.Index) -> tuple[pd.Index, pd.Index]:
    """The times of the closes, and the times by which the scores were surely known."""
    closes, known = _local(closes), _local(known)
    if isinstance(closes, pd.DatetimeIndex) != isinstance(known, pd.DatetimeIndex):
        raise StiefelError(f"its dates, such as {show_date(known[0])}, are not of the same kind as the data's")
    if not isinstance(known, pd.DatetimeIndex):
        return closes, known
    if _name_periods(known):
        known = _period_ends(known)
        closes = _period_ends(closes) if _name_periods(closes) else closes
    if not has_times(closes):
        return closes, known.normalize()
    return closes, known if has_times(known) else known + pd.Timedelta(days=1, microseconds=-1)


def _local(dates: pd.Index) -> pd.Index:
    """Dates on their own clock."""
    if isinstance(dates, pd.PeriodIndex):
        return dates.to_timestamp(how="end").normalize()
    return dates.tz_localize(None) if isinstance(dates, pd.DatetimeIndex) else dates


def _name_periods(dates: pd.DatetimeIndex) -> bool:
    """Whether all are the first of a month, which is how `2020-02`, `2020Q1` and `2020` are read."""
    return bool((dates.day == 1).all())


def _period_ends(starts: pd.DatetimeIndex) -> pd.DatetimeIndex:
    steps = np.diff(np.unique(12 * starts.year + starts.month))
    return starts + pd.DateOffset(months=int(min(steps, default=1)), days=-1)
