"""Dates as people write them. A date is the one on the page, on the clock that it is written in."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.cells import as_codes, matches, to_arrow
from stiefel_torch.data.files.names import plain
from stiefel_torch.errors import StiefelError

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_TIME = r"(?:[T ,]+\d{1,2}:\d\d.*)?"
_YEAR_FIRST = r"\d{4}[-/.年] ?\d{1,2}[-/.月] ?\d{1,2}[日.]?"
_YEAR_LAST = r"(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d\d)"
_NAMED = rf"{_WEEKDAY}(?:{_DAY}[-/. ]*{_MONTH}[-/, ]*|{_MONTH}[-/ ]+{_DAY}[-/, ]+)(?:\d{{4}}|\d\d)"
_PERIOD = rf"\d{{4}}(?:[-/]\d\d|m\d\d?|-?w\d\d|[- ]?q[1-4])|\d\d?/\d{{4}}|{_MONTH}[-/ ]+(?:\d{{4}}|\d\d)"
DATE_PATTERN = rf"^\s*(?:(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED}|\d{{8}}[T ]+\d\d:?\d\d\S*){_TIME}|{_PERIOD})\s*$"
LABEL_PATTERN = r"^\s*(?:day[ _]?)?(-?\d{1,19})(?:\.0*)?\s*$"
_ZONE = r"(?i)(\d:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?) ?(?:(?![ap]m)[a-z]{1,4})?(?:([+-])(\d\d):?(\d\d)?)?$"
_ORDERS = ("day_first", "month_first", "year_first")
_LONGEST_LEAP = 40  # between day labels: 240131 to 240201 is 70, and week 202452 to 202501 is 49
_UNIX_SECONDS = (10**8, 5 * 10**9)  # 1973 to 2128
_SERIAL_ORIGINS = ("1899-12-30", "1960-01-01", "1970-01-01")  # day zero in spreadsheets, in Stata and SAS, and in R
_ISO_WEEK = r"^(\d{4})-?[Ww](\d\d)$"
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class NotDatesError(StiefelError):
    """The labels are not dates or day numbers."""


def parse_dates(labels: pd.Series | pd.Index, settings: DataSettings) -> pd.Index:
    """A DatetimeIndex without a time zone, or integers for day labels, in the order given."""
    distinct, codes = encode_dates(to_arrow(labels), str(labels.name or ""), settings)
    return (distinct.tz_localize(None) if isinstance(distinct, pd.DatetimeIndex) else distinct)[codes]


def encode_dates(column: pa.ChunkedArray, name: str, settings: DataSettings) -> tuple[pd.Index, np.ndarray]:
    """The date of each distinct label, and each cell's position among those. `name` is the column's own.

    Dates have no time zone, unless they are all in UTC, which is seldom the market's own clock.
    """
    encoded = as_codes(column).chunk(0)
    labels = pc.utf8_normalize(encoded.dictionary, "NFKC").to_pandas().str.strip()
    return _parse(labels, plain(name), settings.date_format), encoded.indices.to_numpy()


def _parse(labels: pd.Series, name: str, style: str) -> pd.Index:
    if "%" in style:
        try:
            local = _without_zone(labels)
            return _checked(pd.to_datetime(local, format=style.replace("%z", "").strip(), errors="coerce"), labels)
        except NotDatesError:
            raise
        except ValueError as error:
            raise StiefelError(f"data.date_format cannot be {style!r}: {error}") from None
    if style not in ("auto", "serial", "labels", *_ORDERS):
        raise StiefelError(
            f"data.date_format cannot be {style!r}: expected auto, day_first, month_first, year_first, serial, "
            "labels or a pattern such as %d.%m.%Y"
        )
    is_date = matches(to_arrow(labels), DATE_PATTERN)
    if is_date.any() and style in ("auto", *_ORDERS):
        return _written_dates(labels.where(is_date), labels, style)
    numbers = pd.to_numeric(labels.str.replace(r"(?i)^day[ _]?", "", regex=True), errors="coerce")
    if not np.isfinite(numbers).all():
        raise _not_a_date(labels[~np.isfinite(numbers)].iloc[0])
    return _numbered_dates(numbers, labels, name, style)


def _numbered_dates(numbers: pd.Series, labels: pd.Series, name: str, style: str) -> pd.Index:
    """20240131, 202401, a year, a spreadsheet's day number, Unix time, or a plain day label."""
    whole = numbers % 1 == 0
    low, high = numbers.min(), numbers.max()
    if style == "serial" or (style != "labels" and low >= 10_000 and high < 80_000 and _is_serial(numbers, name)):
        days = pd.to_timedelta(numbers.where(numbers.between(0, 100_000)), unit="D").dt.round("s")
        return _checked(_serial_origin(days) + days, labels)
    if not (usable := whole & (numbers.abs() < 2**63)).all():
        raise _not_a_date(labels[~usable].iloc[0])
    numbers = numbers.astype(np.int64)
    if style == "labels" or numbers.empty:
        return pd.Index(numbers.to_numpy())
    digits = numbers.astype(str)
    are_years = name == "year" or (name in ("", "date") and low >= 1850 and high <= _latest_year())
    if name == "dtyymmdd":
        return _cut_dates(digits.str.zfill(6), labels, "year_first")
    if "week" in name and digits.str.fullmatch(r"(19|20)\d\d[0-5]\d").all():
        return _written_dates(digits.str[:4] + "-W" + digits.str[4:], labels, style)
    pattern = "%Y" if are_years else _COMPACT.get(len(digits.iloc[0]))
    if pattern:
        dates = pd.to_datetime(digits.where(digits.str.len() == len(digits.iloc[0])), format=pattern, errors="coerce")
        if dates.dt.year.between(1700, 2200).mean() > 0.9:
            return _checked(dates, labels)
    if high >= _UNIX_SECONDS[0] and high < _UNIX_SECONDS[1] * 10**9:
        return _unix_times(numbers.to_numpy())
    # Day labels count up by one, or nearly. Numbers such as 31012024 and 240131 leap, and may not sort as dates do.
    if low >= 10_000 and 100_000 <= high < 10**8 and np.diff(np.sort(numbers)).max(initial=0) > _LONGEST_LEAP:
        try:
            return _cut_dates(digits.str.zfill(8 if high >= 10**6 else 6), labels, style)
        except StiefelError as error:
            raise StiefelError(f"{error}; if the numbers only count days, set data.date_format=labels") from None
    return pd.Index(numbers.to_numpy())


def _cut_dates(digits: pd.Series, labels: pd.Series, style: str) -> pd.Index:
    """Dates written without separators, and with two digits in each of their first two parts."""
    return _written_dates(digits.str.replace(r"(..)(..)", r"\1/\2/", n=1, regex=True), labels, style)


def _serial_origin(days: pd.Series) -> pd.Timestamp:
    """The first day zero that puts every row on a past weekday; if none does, a spreadsheet's."""
    origins = list(map(pd.Timestamp, _SERIAL_ORIGINS))
    for origin in origins:
        dates = (origin + days).dt
        if dates.day_of_week.max() < 5 and dates.year.max() <= _latest_year():
            return origin
    return origins[0]


def _unix_times(counts: np.ndarray) -> pd.Index:
    """Seconds, or thousandths, millionths or billionths of one. The size tells which, and a file may mix them."""
    scales = 1000 ** np.searchsorted(_UNIX_SECONDS[1] * 1000 ** np.arange(3), counts, side="right")
    if (counts < _UNIX_SECONDS[0] * scales).any():  # near 1970 or before it, the size tells nothing
        scales[:] = scales.max()
    if counts.max() < _UNIX_SECONDS[0] * scales.max() and scales.min() == scales.max():
        return pd.Index(counts)
    microseconds = counts // scales * 10**6 + counts % scales * 10**6 // scales
    return pd.DatetimeIndex(microseconds.astype("datetime64[us]"), tz="UTC")


def _is_serial(numbers: pd.Series, name: str) -> bool:
    """Day labels count up by one; a spreadsheet's day numbers skip weekends, or stand under a date's name."""
    return "date" in name or bool((np.diff(np.sort(numbers)) != 1).any())


def _written_dates(cells: pd.Series, labels: pd.Series, style: str) -> pd.Index:
    if cells.str.contains(r"年|\. ", na=False).any():
        cells = cells.str.replace(r"^(\d{4})[年.] ?(\d+)[月.] ?(\d+)[日.]?", r"\1-\2-\3", regex=True)
    if cells.str.match(_ISO_WEEK, na=False).all():
        fridays = cells.str.replace(_ISO_WEEK, r"\1-\2-5", regex=True)
        return _checked(pd.to_datetime(fridays, format="%G-%V-%u", errors="coerce"), labels)
    local = _without_zone(cells)
    year_last = local.str.match(_YEAR_LAST, na=False)
    if year_last.any():
        local[year_last] = _to_year_first(local[year_last], style)
    dates = pd.to_datetime(local, format="ISO8601", errors="coerce").dt.as_unit("us")
    if (rest := dates.isna() & local.notna()).any():
        spelt = local[rest].str.replace(rf"(?i)^({_MONTH})[-/ ]+(\d+)$", r"1 \1 \2", regex=True)
        spelt = spelt.str.replace(r"(?i)^(\d{4})m", r"\1-", regex=True)
        spelt = spelt.str.replace(r"(?i)[- ]?q([1-4])$", lambda quarter: f"-{3 * int(quarter[1]) - 2:02}", regex=True)
        # The general parser would swap the day and month of 2024-13-01 rather than refuse it.
        spelt = spelt.mask(spelt.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)"))
        parsed = pd.to_datetime(spelt, format="mixed", errors="coerce").dt.as_unit("us")
        is_next_century = ~spelt.str.contains(r"\d{4}", na=True) & (parsed.dt.year > _latest_year())
        dates[rest] = parsed.mask(is_next_century, parsed - pd.DateOffset(years=100))
    index = _checked(dates, labels)
    if local.equals(cells):
        return index
    is_utc = cells.str.contains(r"(?i)(?:z|utc|gmt|[+-]00:?00|:\d\d\+00)$").all()
    return index.tz_localize("UTC") if is_utc else _on_one_clock(index, cells)


def _without_zone(cells: pd.Series) -> pd.Series:
    may_have_zone = cells.str.contains(r":\d\d.*[A-Za-z+-]", na=False).any()  # far quicker than the replacement
    return cells.str.replace(_ZONE, r"\1", regex=True) if may_have_zone else cells.copy()


def _to_year_first(cells: pd.Series, style: str) -> pd.Series:
    """Rewrite 31/01/2024, 1/31/24 and the like as 2024-01-31, in the one order that fits them all."""
    parts = cells.str.extract(f"^{_YEAR_LAST}(.*)")
    first, second, third = (parts[group].astype(int) for group in (0, 2, 3))
    readings = {"day_first": (third, second, first), "month_first": (third, first, second)}
    if (third < 100).all():
        readings["year_first"] = (first, second, third)
    dates = {}
    for order, (year, month, day) in readings.items():
        year = year.mask(year < 100, year + np.where(year + 2000 > _latest_year(), 1900, 2000))
        dates[order] = pd.to_datetime(pd.DataFrame({"year": year, "month": month, "day": day}), errors="coerce")
    if style == "auto":
        style = _only_order(dates, cells, is_dotted=(parts[1] == ".").all())
    if style not in dates or dates[style].isna().any():
        wrong = cells[dates[style].isna()] if style in dates else cells
        raise StiefelError(f"{wrong.iloc[0]!r} is not a date when read {style}; correct it, or set data.date_format")
    return dates[style].dt.strftime("%Y-%m-%d") + parts[4].str.replace(",", "")


def _only_order(dates: dict[str, pd.Series], cells: pd.Series, *, is_dotted: bool) -> str:
    fitting = [order for order, read in dates.items() if read.notna().all()]
    if not fitting:
        return max(dates, key=lambda order: dates[order].count())
    if is_dotted and "day_first" in fitting:
        fitting = [order for order in fitting if order != "month_first"]
    # 31/01/24 could be a day in 2031, but then its neighbours would lie years apart.
    spans = {order: dates[order].max() - dates[order].min() for order in fitting}
    if "year_first" in spans and spans["year_first"] > min(spans.values()):
        fitting.remove("year_first")
    differs = dates[fitting[0]] != dates[fitting[-1]]
    if differs.any():
        raise StiefelError(
            f"the date {cells[differs].iloc[0]!r} can be read in more than one way; "
            f"set data.date_format={' or '.join(fitting)}"
        )
    return fitting[0]


def _on_one_clock(local: pd.Index, cells: pd.Series) -> pd.Index:
    """Intraday bars whose offsets differ within a day, put on the earliest bar's clock to keep their order."""
    zone = cells.str.extract(_ZONE)
    minutes = zone[2].astype(float).fillna(0) * 60 + zone[3].astype(float).fillna(0)
    offset = pd.to_timedelta(minutes.where(zone[1] != "-", -minutes).to_numpy(), unit="min").as_unit("us")
    bars = pd.DataFrame({"day": local.normalize(), "offset": offset})
    is_intraday = bars.duplicated().any()
    if is_intraday and bars.drop_duplicates()["day"].duplicated().any():
        return local - offset + offset[local.argmin()]
    return local


def _checked(dates: pd.Series, labels: pd.Series) -> pd.Index:
    if dates.isna().any():
        raise _not_a_date(labels[dates.isna()].iloc[0])
    return pd.DatetimeIndex(dates.to_numpy()).as_unit("us")


def _latest_year() -> int:
    """The last year that two digits can mean."""
    return pd.Timestamp.now().year + 10


def _not_a_date(label: str) -> NotDatesError:
    return NotDatesError(f"{label[:60]!r} is not a date; correct it, or set data.date_format or data.date_column")
