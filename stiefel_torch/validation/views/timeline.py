"""Dates as an axis. Periods are evenly spaced, so nights and holidays take no room."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from stiefel_torch.validation.significance import Estimate, estimate

# A unit is used if the dates span this many days, or if they lie this many apart, too far for the next unit.
_UNITS = (
    ("year", "%Y", 540, 7),
    ("month", "%b %Y", 60, 1),
    ("day", "%d %b", 2, 1 / 48),
    ("hour", "%d %b %H:00", 0, 0),
)
_MOST_BARS = 60  # that can be told apart in one chart
PERIOD = "period"


class Timeline(NamedTuple):
    """Consecutive groups of periods: years, or a shorter `unit` if there are too few. `starts` are positions."""

    unit: str
    names: list[str]
    starts: np.ndarray

    def estimates(self, values: np.ndarray, horizon: int = 1) -> dict[str, Estimate]:
        """Each group's mean. One under a tenth of the largest is left out: its noise would set a chart's scale."""
        parts = np.split(values, self.starts[1:])
        fewest = max(map(len, parts)) / 10
        return {
            name: estimate(part, horizon) for name, part in zip(self.names, parts, strict=True) if len(part) >= fewest
        }

    @property
    def ticks(self) -> dict[int, str]:
        """Where each group begins. The first may have begun before the data did, so it has no tick unless alone."""
        partial = len(self.names) > 1 and self.unit != PERIOD
        return dict(list(zip(self.starts.tolist(), self.names, strict=True))[partial:])


def timeline(dates: pd.Index, periods_per_year: float) -> Timeline:
    """Numbered periods have no calendar, and are cut into blocks that are named by their first label."""
    if not isinstance(dates, pd.DatetimeIndex):
        size = max(1, round(periods_per_year) if len(dates) >= 3 * periods_per_year else math.ceil(len(dates) / 4))
        return _blocks(dates, size)
    span = (dates[-1] - dates[0]) / pd.Timedelta(days=1)
    step = dates.diff().median() / pd.Timedelta(days=1)
    unit, form = next((unit, form) for unit, form, days, apart in _UNITS if span >= days or step >= apart)
    names = dates.strftime(form).to_numpy()
    starts = np.flatnonzero(np.append(True, names[1:] != names[:-1]))
    return Timeline(unit, names[starts].tolist(), starts)


def table_timeline(periods: pd.Index) -> Timeline:
    """A feature table's periods, which are names. A few stand alone; many are grouped, by the calendar if dated."""
    if len(periods) > _MOST_BARS and not (dates := pd.to_datetime(periods, format="%Y-%m-%d", errors="coerce")).hasnans:
        return timeline(dates, 1)
    return _blocks(periods, math.ceil(len(periods) / _MOST_BARS))


def _blocks(periods: pd.Index, size: int) -> Timeline:
    starts = np.arange(0, len(periods), size)
    return Timeline(f"block of {size} periods" if size > 1 else PERIOD, periods[starts].astype(str).tolist(), starts)
