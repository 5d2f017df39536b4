"""The periods of a feature table: their names, and their order in time."""

import re

import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.config.ranking import TableSettings
from stiefel_torch.data.files.dates import parse_dates
from stiefel_torch.errors import StiefelError

_YEAR_FIRST = r"\d{4}(?:(?:[_/ -]?[HQMWhqmw]|[_/ -])\d{1,2})(?:[_/-]\d{1,2})?"
_FREQUENCIES = {"day": "D", "month": "M", "quarter": "Q", "year": "Y"}


def period_order(name: str) -> tuple[int, ...]:
    """A period's place in time: the numbers in its name, so that `2002_2` comes before `2002_10`."""
    return tuple(map(int, re.findall(r"\d+", name)))


def as_text(labels: pd.Series) -> pd.Series:
    """Labels as text, with whole numbers written without a decimal point."""
    if labels.dtype.kind == "f" and (labels % 1 == 0).all():
        labels = labels.astype("int64")
    return labels.astype(str).str.strip()


def name_periods(labels: pd.Series, table: TableSettings, data: DataSettings) -> tuple[pd.Series, pd.Series]:
    """Each row's period, under a name that `period_order` sorts, and a value that orders the rows within it."""
    text = as_text(labels)
    distinct = pd.Series(text.unique())
    numbered = distinct.str.fullmatch(r"[A-Za-z_ ]*\d+").all() and distinct.str.rstrip("0123456789").nunique() == 1
    if table.every is None and (numbered or distinct.str.fullmatch(_YEAR_FIRST).all()):
        alike = distinct[distinct.map(period_order).duplicated(keep=False)]
        if len(alike):
            raise StiefelError(f"column {table.period!r} writes one period in several ways: {sorted(alike)[:4]}")
        return text, text
    try:
        parsed = parse_dates(labels, data)
    except StiefelError as error:
        raise StiefelError(f"column {table.period!r} (table.period) cannot be put in time order: {error}") from None
    if not isinstance(parsed, pd.DatetimeIndex):
        raise StiefelError(f"column {table.period!r} (table.period) holds {text.iloc[0]!r}, which is not a date")
    dates = pd.Series(parsed, index=labels.index)
    return _grouped(dates, table.every), dates


def _grouped(dates: pd.Series, every: str | None) -> pd.Series:
    if every is None:
        return dates.astype(str)
    if every == "half":
        return dates.dt.year.astype(str) + "_" + ((dates.dt.quarter + 1) // 2).astype(str)
    if every == "week":
        return dates.dt.to_period("W").dt.start_time.astype(str)
    return dates.dt.to_period(_FREQUENCIES[every]).astype(str)
