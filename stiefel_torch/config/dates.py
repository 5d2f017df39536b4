"""Dates and calendar periods in settings."""

import datetime
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

_DATE = re.compile(r"\d{4}(Q[1-4]|-\d\d(-\d\d)?)|\d+")
_EVERY = re.compile(
    r"(\d{0,4}) ?(d|w|m|q|h|y)(?:ays?|aily|eek(?:s|ly)?|onth(?:s|ly)?|uarter(?:s|ly)?|alf|ear(?:s|ly)?)?"
)
_UNITS = {"d": ("D", 1), "w": ("W", 1), "m": ("M", 1), "q": ("Q", 1), "h": ("M", 6), "y": ("Y", 1)}


def calendar_period(text: str) -> tuple[str, int]:
    """pandas' name for the unit, and how many make the period: ("M", 6) for `6 months`."""
    parts = _EVERY.fullmatch(text.lower())
    assert parts, "a number of rows, or a period such as month, quarter, half, year or 2 years"
    unit, length = _UNITS[parts[2]]
    count = int(parts[1] or 1)
    assert count, "at least one period"
    return unit, length * count


def _as_text(value: Any) -> Any:
    """TOML reads `2017` as a number, and `2017-01-31` as a date."""
    if isinstance(value, datetime.date):
        return f"{value:%Y-%m-%d}"
    return str(value) if type(value) is int else value


def _checked_date(text: str) -> str:
    assert _DATE.fullmatch(text), "a date or a period, such as 2017-01-31, 2017-01, 2017Q1 or 2017"
    return text


def _checked_every(value: int | str) -> int | str:
    assert calendar_period(value) if isinstance(value, str) else value > 0, "at least one row"
    return value


Date = Annotated[str, BeforeValidator(_as_text), AfterValidator(_checked_date)]
Every = Annotated[int | str, AfterValidator(_checked_every)]
