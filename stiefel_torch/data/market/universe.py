"""`data.universe`: which stocks are members on each date."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.dates import DATE_PATTERN, parse_dates
from stiefel_torch.data.market.activity import traded_value
from stiefel_torch.data.market.lists import filled_cells, find_column, stock_table, ticker_column
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError

_START = ("start", "startdate", "starttime", "from", "fromdate", "begin", "indate", "mbrstartdt", "added", "dateadded")
_END = ("end", "enddate", "endtime", "ending", "to", "todate", "thru", "outdate", "mbrenddt", "removed", "dateremoved")
_RULE = re.compile(r"\s*(?:top[ _:-]?)?(-?\d+)(?: most traded)?\s*", re.IGNORECASE)
_QLIB_LINE = re.compile(rb"\S+\t\d{4}-\d\d-\d\d[^\t]*\t\d{4}-\d\d-\d\d")
_MONTH = r"\d{4}[-/]?\d\d"
_FAR_DATE = r"^[2-9]9{3}(0101|1231)$"  # an open end, such as 99991231, whose digits alone would pass for no date
_SAMPLE_ROWS = 20
_REVIEW_ROWS = 21  # a month, where rows have no dates


def rule_size(universe: Any) -> int | None:
    """N, if `universe` is the rule of the N most traded stocks: `300` or `"top 300"`. The rule needs volume."""
    rule = _RULE.fullmatch(str(universe)) if isinstance(universe, str | int | np.integer) else None
    return int(rule[1]) if rule else None


def with_universe(panel: Panel, universe: Any, settings: DataSettings, folder: Path | None = None) -> Panel:
    """`panel` with its members: by a rule, or from a file or frame of spells, or from a list in the qlib `folder`."""
    unmatched: list[str] = []
    try:
        if (size := rule_size(universe)) is not None:
            name, members = f"the {size:,} most traded", _most_traded(panel, size)
        else:
            name = Path(universe).name if isinstance(universe, str | Path) else "a frame"
            members, unmatched = _in_spells(
                _spells(universe, panel.returns.columns, settings, folder), panel.returns, settings
            )
        if not members.any():
            raise StiefelError(f"no stock is a member from {panel.summary.first_date} to {panel.summary.last_date}")
    except StiefelError as error:
        raise StiefelError(f"data.universe: {error}") from None
    mean = round(np.count_nonzero(members) / len(members), 1)
    summary = replace(panel.summary, universe=name, members=mean, unmatched=unmatched)
    return replace(panel, members=members, summary=summary)


def _most_traded(panel: Panel, size: int) -> np.ndarray:
    """The `size` stocks with the largest `traded_value` before the first row of each month, for all that month."""
    if size < 2:
        raise StiefelError(f"a universe needs at least 2 stocks, not {size}")
    if (value := traded_value(panel)) is None:
        raise StiefelError(
            "the most traded stocks are found from volume, and the data have none; give a file of spells"
        )
    dates = panel.returns.index
    is_dated = isinstance(dates, pd.DatetimeIndex)
    month = dates.to_period("M").asi8 if is_dated else np.arange(len(dates)) // _REVIEW_ROWS
    is_review = np.diff(month, prepend=month[0]) != 0
    is_review[:2] = True  # the first row has no earlier one to go by
    value = value[np.flatnonzero(is_review)]
    ranks = np.argsort(np.argsort(-value, axis=1, kind="stable"), axis=1)
    return ((ranks < size) & (value > 0))[np.cumsum(is_review) - 1]


def _spells(source: Any, stocks: pd.Index, settings: DataSettings, folder: Path | None) -> pd.DataFrame:
    """The table of spells. qlib's lists have no header, and may be named without their folder."""
    if isinstance(source, list | tuple | set | pd.Index | pd.Series):
        return pd.DataFrame({"stock": list(source)})
    if np.isscalar(source) and not isinstance(source, str):
        raise StiefelError(f"expected a file or frame of spells, or a rule such as 'top 300', not {source!r}")
    if not isinstance(source, str | Path):
        return stock_table(source, stocks, settings)
    path = Path(source).expanduser()
    lists = {file.stem: file for file in sorted(folder.glob("instruments/*.txt"))} if folder else {}
    path = path if path.is_file() else lists.get(str(source), path)
    if not path.is_file():
        choices = f", one of the folder's lists ({names.listing(list(lists))})" if lists else ""
        raise StiefelError(f"there is no file {source}; expected a file of spells{choices} or a rule such as 'top 300'")
    with path.open("rb") as file:
        if not _QLIB_LINE.match(file.readline(200)):
            return stock_table(path, stocks, settings)
    columns = ["stock", "start", "end"]
    return pd.read_csv(
        path, sep="\t", names=columns, usecols=range(3), dtype=str, keep_default_na=False, encoding_errors="replace"
    )


def _in_spells(table: pd.DataFrame, returns: pd.DataFrame, settings: DataSettings) -> tuple[np.ndarray, list[str]]:
    """Who is a member on each date, and the tickers that are not in the data. A spell includes both its ends."""
    tickers, stocks = ticker_column(table, returns.columns)
    start, end = find_column(table, _START), find_column(table, _END)
    if not (start and end) and any(_has_dates(table[name]) for name in table if name != tickers):
        raise StiefelError(
            f"expected the columns stock, start and end, with a row for each spell, not {names.listing(list(table))}"
        )
    days = returns.index.normalize() if isinstance(returns.index, pd.DatetimeIndex) else returns.index
    first, stop = np.zeros(len(table), int), np.full(len(table), len(days))
    if start and end:
        # Both columns are parsed as one, so that the order of day and month is settled once.
        ends = filled_cells(pd.concat([table[start], table[end]], ignore_index=True))
        ends = ends[ends != "NA"]
        dates = _spell_dates(ends, days, settings)
        is_start = ends.index < len(table)
        if isinstance(dates, pd.DatetimeIndex) and ends.str.fullmatch(_MONTH).all():
            dates = dates.where(is_start, dates + pd.offsets.MonthEnd(0))
        first[ends.index[is_start]] = days.searchsorted(dates[is_start], "left")
        stop[ends.index[~is_start] - len(table)] = days.searchsorted(dates[~is_start], "right")
        if (backwards := stop < first).any():
            raise StiefelError(f"a spell of {table[tickers].iloc[backwards.argmax()]!r} ends before it starts")
    members = np.zeros(returns.shape, bool, order="F")
    for spell in np.flatnonzero(stocks >= 0):
        members[first[spell] : stop[spell], stocks[spell]] = True
    return members, sorted({str(ticker) for ticker in table[tickers][stocks < 0].dropna()})


def _has_dates(column: pd.Series) -> bool:
    """Whether a column may say when a stock was a member. A table without such a column lists members for all time."""
    is_named = names.plain(str(column.name)) in (*_START, *_END, *names.DATE)
    cells = column.dropna()[:_SAMPLE_ROWS].astype(str)
    return is_named or bool(cells.str.match(rf"{DATE_PATTERN}|(19|20)\d{{6}}\b", case=False).any())


def _spell_dates(labels: pd.Series, days: pd.Index, settings: DataSettings) -> pd.Index:
    """Dates of the same kind as `days`. The data's `date_format` is used only to settle the order of day and month."""
    if labels.empty:
        return days[:0]
    style = settings.date_format if settings.date_format in ("day_first", "month_first", "labels") else "auto"
    if isinstance(days, pd.DatetimeIndex):
        labels = labels.str.replace(_FAR_DATE, "21000101", regex=True)
    dates = parse_dates(
        labels.rename("date" if isinstance(days, pd.DatetimeIndex) else "day"), DataSettings(date_format=style)
    )
    if isinstance(dates, pd.DatetimeIndex) != isinstance(days, pd.DatetimeIndex):
        raise StiefelError(f"its dates, such as {labels.iloc[0]!r}, are not of the same kind as the data's")
    return dates.normalize() if isinstance(dates, pd.DatetimeIndex) else dates
