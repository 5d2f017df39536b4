"""The periods of a feature table: their names, and their order in time."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.config.ranking import TableSettings
from stiefel_torch.data.files.dates import parse_dates
from stiefel_torch.errors import StiefelError

_YEAR_FIRST = r"\d{4}(?:(?:[_/ -]?[HQMWhqmw]|[_/ -])\d{1,2})(?:[_/-]\d{1,2})?"
_YEARS = range(1900, 2200)
LIVE = (math.inf,)  # the place in time of a period whose name has no number
_FREQUENCIES = {"day": "D", "month": "M", "quarter": "Q", "year": "Y"}


def period_order(name: str) -> tuple[float, ...]:
    """A period's place in time: the numbers in its name, so that `2002_2` comes before `2002_10`.

    A name with no number, such as `X` or `live`, comes last.
    """
    return tuple(map(int, re.findall(r"\d+", name))) or LIVE


def as_text(labels: pd.Series) -> pd.Series:
    """Labels as text, with whole numbers written without a decimal point. What is missing is empty."""
    codes, distinct = labels.factorize()
    if distinct.dtype.kind == "f" and (distinct % 1 == 0).all():
        distinct = distinct.astype("int64")
    return pd.Series(np.array([*distinct.astype(str).str.strip(), ""], object)[codes], labels.index, object)


def name_periods(labels: pd.Series, table: TableSettings, data: DataSettings) -> tuple[pd.Series, pd.Series]:
    """For distinct labels: their periods, under names that `period_order` sorts, and their order within a period."""
    text = as_text(labels).astype(str)
    numbered = text.str.fullmatch(r"[A-Za-z_ ]*\d+").all() and text.str.rstrip("0123456789").nunique() == 1
    if text.empty or (table.every is None and (numbered or text.str.fullmatch(_YEAR_FIRST).all())):
        alike = text[text.map(period_order).duplicated(keep=False)]
        if len(alike):
            raise StiefelError(f"column {table.period!r} writes one period in several ways: {sorted(alike)[:4]}")
        return text, text.rank()
    try:
        parsed = parse_dates(labels, data)
    except StiefelError as error:
        raise StiefelError(f"column {table.period!r} (table.period) cannot be put in time order: {error}") from None
    if not isinstance(parsed, pd.DatetimeIndex):
        raise StiefelError(f"column {table.period!r} (table.period) holds {text.iloc[0]!r}, which is not a date")
    dates = pd.Series(parsed, index=labels.index)
    return _grouped(dates, table.every), dates.rank()


def periods_per_year(names: Sequence[str]) -> float | None:
    """How many periods make a year, if their names tell: dates, years, or a year and its half, quarter or month."""
    orders = [order for name in names if (order := period_order(name)) != LIVE]
    if {len(order) for order in orders} == {1}:
        digits = [str(order[0]) for order in orders]  # such as 2002, 20021, 200201 or 20020131
        parts = [(number[:4], number[4:6], number[6:]) for number in digits]
        orders = [tuple(int(part) for part in date_parts if part) for date_parts in parts]
    if len(orders) < 2 or not all(order[0] in _YEARS for order in orders):
        return None
    if len(orders[0]) >= 3:
        dates = pd.to_datetime(["-".join(map(str, order[:3])) for order in orders], format="%Y-%m-%d", errors="coerce")
        years = (dates.max() - dates.min()).days / 365.25
        return (len(orders) - 1) / years if years > 0 else None
    years_counts = Counter(order[0] for order in orders)
    has_whole_year = len(years_counts) > 2 or len(orders[0]) == 1
    return float(max(years_counts.values()) if has_whole_year else max(order[-1] for order in orders))


def _grouped(dates: pd.Series, every: str | None) -> pd.Series:
    if every is None:
        return dates.astype(str)
    if every == "half":
        return dates.dt.year.astype(str) + "_" + ((dates.dt.quarter + 1) // 2).astype(str)
    if every == "week":
        return dates.dt.to_period("W").dt.start_time.astype(str)
    return dates.dt.to_period(_FREQUENCIES[every]).astype(str)
