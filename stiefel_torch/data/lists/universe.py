"""`data.universe`: which stocks are members on each date."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.names import listing, plain
from stiefel_torch.data.files.numbers import is_missing
from stiefel_torch.data.files.table import usual_kind
from stiefel_torch.data.lists import names
from stiefel_torch.data.lists.listing import Form, Listing
from stiefel_torch.data.market.activity import traded_value
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError

_FORM = Form(
    "data.universe",
    "ticker,start,end  (or date,ticker with the whole list on each date)\nAAPL,2015-01-02,2018-06-29",
    {"start": names.START, "end": names.END, "date": names.LIST_DATE, "weight": names.WEIGHT, "owner": names.OWNER},
    harmless=names.ABOUT,
)
_RULE = re.compile(r"\s*(?:top[ _:-]?)?(-?\d+)(?: most traded)?\s*", re.IGNORECASE)
_MONTH = r"\d{4}[-/]?\d\d"
_REVIEW_ROWS = 21  # a month, where rows have no dates
_SURVIVORS = "no stock ever leaves, so if this is today's list it holds only survivors, which flatters profits"


def with_universe(panel: Panel, universe: Any, settings: DataSettings, folder: Path | None = None) -> Panel:
    """`panel` with its members: by a rule, or from a file, a frame or a list in the qlib `folder`."""
    summary = panel.summary
    with _FORM.explaining():
        if isinstance(universe, str | int | np.integer) and (rule := _RULE.fullmatch(str(universe))):
            name, members = f"the {int(rule[1]):,} most traded", _most_traded(panel, int(rule[1]))
        else:
            name = Path(universe).name if isinstance(universe, str | Path) else "a frame"
            rows = Listing(_source(universe, folder), _FORM, panel.returns.columns, settings)
            members = _members(rows, panel.returns)
            unmatched = sorted(set(rows["ticker"][rows.positions < 0]))
            summary = replace(summary, unmatched=unmatched, lists=summary.lists | {"universe": rows.account()})
        if not members.any():
            raise StiefelError(f"no stock is a member from {summary.first_date} to {summary.last_date}")
    mean = round(np.count_nonzero(members) / len(members), 1)
    return replace(panel, members=members, summary=replace(summary, universe=name, members=mean))


def listed_among(stocks: pd.Index, universe: Any, settings: DataSettings, folder: Path | None) -> np.ndarray:
    """Which of `stocks` may ever be members. A rule may choose any."""
    if _RULE.fullmatch(str(universe)):
        return np.ones(len(stocks), bool)
    with _FORM.explaining():
        is_listed = np.isin(range(len(stocks)), Listing(_source(universe, folder), _FORM, stocks, settings).positions)
    return is_listed if is_listed.any() else ~is_listed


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


def _source(universe: Any, folder: Path | None) -> Any:
    """A frame or a path. qlib's lists may be named without their folder."""
    if isinstance(universe, list | tuple | set | pd.Index | pd.Series):
        return pd.DataFrame({"stock": list(universe)})
    if not (np.isscalar(universe) or isinstance(universe, Path)):
        return universe
    lists = {file.stem: file for file in sorted(folder.glob("instruments/*.txt"))} if folder else {}
    if (path := Path(str(universe)).expanduser()).is_file() or str(path) in lists:
        return path if path.is_file() else lists[str(path)]
    choices = f", one of the folder's lists ({listing(list(lists))})" if lists else ""
    raise StiefelError(f"there is no file {path}; expected a file of members{choices} or a rule such as 'top 300'")


def _members(rows: Listing, returns: pd.DataFrame) -> np.ndarray:
    """Who is a member on each date. Each row is a spell, from one row of `returns` up to another."""
    if re.fullmatch(f"{names.START}|{names.END}", plain(rows.columns["ticker"])):
        raise StiefelError("a list of changes does not say who the first members were")
    if (
        list(rows.rows)[:3] == ["column 1", "column 2", "column 3"]
        and usual_kind(list(rows.rows["column 2"])) == "date"
    ):
        rows.columns |= {"start": "column 2", "end": "column 3"}  # as in qlib's lists, which have no header
    if "date" in rows.columns and rows.columns.keys() & {"start", "end"}:
        raise StiefelError(f"{rows.columns['date']!r} stands beside the dates of spells; keep one or the other")
    if "end" in rows.columns:
        rows.rows[rows.columns["end"]] = rows["end"].mask(rows["end"].str.fullmatch(names.OPEN_END), "")
        is_open = rows["end"].map(is_missing)
        for name in rows.unused:  # a flag that only says which spells have ended
            if (
                is_open.nunique()
                == rows.rows[name].nunique()
                == 2
                == len({*zip(is_open, rows.rows[name], strict=True)})
            ):
                rows.columns.setdefault("flag of open spells", name)
    rows.check_unused()
    rows.require(rows["ticker"] != "", "ticker")

    days = returns.index.normalize() if isinstance(returns.index, pd.DatetimeIndex) else returns.index
    first, stop = rows.until_next_list(days) if "date" in rows.columns else _in_spells(rows, days)
    if "weight" in rows.columns:
        rows.require((weights := rows.numbers("weight")).notna(), "weight")
        stop = np.where(weights == 0, first, stop)
    members, stocks = np.zeros(returns.shape, bool, order="F"), rows.positions
    for start, end, stock in zip(*(values[stocks >= 0].tolist() for values in (first, stop, stocks)), strict=True):
        members[start:end, stock] = True
    if (stop == len(days)).all():
        rows.notes.append(_SURVIVORS)
    return members


def _in_spells(rows: Listing, days: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """A spell includes both its ends, and an end that is left empty is open."""
    count = len(rows.rows)
    # Both columns are parsed as one, so that the order of day and month is settled once.
    cells = pd.Series([cell for end in ("start", "end") for cell in rows.rows.get(rows.columns.get(end), [""] * count)])
    cells = cells[~cells.map(is_missing)].str.replace(r" \(.*\)$", "", regex=True)  # a remark may follow a date
    dates, is_start = rows.dates_like(days, cells), cells.index < count
    if isinstance(dates, pd.DatetimeIndex) and cells.str.fullmatch(_MONTH).all():
        dates = dates.where(is_start, dates + pd.offsets.MonthEnd(0))
    first, stop = np.zeros(count, int), np.full(count, len(days))
    first[cells.index[is_start]] = days.searchsorted(dates[is_start], "left")
    stop[cells.index[~is_start] - count] = days.searchsorted(dates[~is_start], "right")
    if (backwards := stop < first).any():
        raise StiefelError(f"a spell of {rows['ticker'].iloc[backwards.argmax()]!r} ends before it starts")
    return first, stop
