"""Which trading day a time stamp belongs to."""

import numpy as np
import pandas as pd

from stiefel_torch.errors import StiefelError

# Midnight in Sydney, the earliest of the large markets, is 13:00 UTC on the day before; in Auckland, 11:00.
_FIRST_MIDNIGHT_UTC = 13
_EARLIEST_HOUR = 11
_LATEST_CLOSE = 22  # on a market's own clock, a stamp from this hour on is no close
_WEEKENDS = ((5, 6), (4, 5))  # Saturday and Sunday; or Friday and Saturday, as in Riyadh


def has_times(stamps: pd.Index) -> bool:
    """Whether any of these dates has a time of day."""
    return isinstance(stamps, pd.DatetimeIndex) and not stamps.is_normalized


def trading_days(stamps: pd.Index, date_codes: np.ndarray, stock_codes: np.ndarray, zone: str | None) -> pd.Index:
    """`stamps` without a time zone, and without their times unless a stock has two in a day.

    The codes say which stamp and which stock each quote has. `zone` is `data.timezone`.
    """
    if not isinstance(stamps, pd.DatetimeIndex):
        return stamps
    is_utc = stamps.tz is not None
    stamps = (stamps.tz_convert(zone) if zone and is_utc else stamps).tz_localize(None)
    if not has_times(stamps):
        return stamps
    as_written = stamps.normalize()
    nearest = (stamps + pd.Timedelta(hours=24 - _EARLIEST_HOUR)).normalize()
    are_midnights = False if zone else _are_midnights(stamps, nearest, is_utc)
    choices = [nearest, as_written] if are_midnights else [as_written]
    times = stamps.asi8[date_codes]
    for days in choices:
        places = pd.factorize(pd.factorize(days)[0][date_codes] + stock_codes * np.int64(len(days)))[0]
        seen = np.zeros(len(places), np.int64)
        seen[places] = times
        if (seen[places] == times).all():
            if are_midnights is None:
                raise StiefelError(
                    f"a stamp such as {stamps[0]} UTC may be that day's close, or a midnight further east; "
                    "set data.timezone to the market's, such as Asia/Tokyo, or to UTC"
                )
            return days
    return stamps


def _are_midnights(stamps: pd.DatetimeIndex, nearest: pd.DatetimeIndex, is_utc: bool) -> bool | None:
    """Whether evening stamps are the next day's midnight on a clock further east, as when pandas turns them to UTC.

    They are if moving them to the next day joins rows of different markets, or takes every row off the weekend.
    Closing times do neither: moved on, Friday's would fall on a Saturday. Auckland's midnight is around noon in UTC,
    when markets that trade from Sunday to Thursday close, so it is known only by its change to or from summer time.
    None means that stamps in UTC fit both days.
    """
    if not (stamps == stamps.floor("15min")).all():
        return False
    in_auckland = stamps.tz_localize("UTC").tz_convert("Pacific/Auckland").is_normalized
    if in_auckland and stamps.hour.nunique() > 1:
        return True
    written, moved = stamps.normalize().unique(), nearest.unique()
    works = [[days.day_of_week.isin(weekend).any() for days in (written, moved)] for weekend in _WEEKENDS]
    leaves_weekend, enters_weekend = [True, False] in works, works[0] == [False, True]
    is_late = (stamps.hour >= (_FIRST_MIDNIGHT_UTC if is_utc else _LATEST_CLOSE)).any()
    if len(moved) < 0.9 * len(written) or (is_late and leaves_weekend):
        return True
    return None if is_utc and not enters_weekend and (is_late or in_auckland) else False
