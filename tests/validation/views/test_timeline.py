import numpy as np
import pandas as pd
import pytest

from stiefel_torch.validation.views.timeline import table_timeline, timeline


@pytest.mark.parametrize(
    ("dates", "unit", "sizes"),
    [
        (pd.date_range("2019-11-30", periods=27, freq="ME"), "year", {"2019": 2, "2020": 12, "2021": 12}),
        (pd.date_range("2021-01-28", periods=63), "month", {"Jan 2021": 4, "Feb 2021": 28, "Mar 2021": 31}),
        (pd.date_range("2021-03-01 21:00", periods=51, freq="h"), "day", {"01 Mar": 3, "02 Mar": 24, "03 Mar": 24}),
        (pd.date_range("2021-03-01 09:30", periods=60, freq="min"), "hour", {"01 Mar 09:00": 30, "01 Mar 10:00": 30}),
        (pd.date_range("2021-01-30", periods=5), "month", {"Jan 2021": 2, "Feb 2021": 3}),
        (pd.Index(range(5, 45)), "block of 12 periods", {"5": 12, "17": 12, "29": 12, "41": 4}),
        (pd.Index(range(5, 15)), "block of 3 periods", {"5": 3, "8": 3, "11": 3, "14": 1}),
    ],
)
def test_periods_are_grouped_by_a_unit_that_suits_their_span(dates, unit, sizes):
    time = timeline(dates, 12)
    assert time.unit == unit
    assert {name: each.periods for name, each in time.estimates(np.ones(len(dates))).items()} == sizes


def test_ticks_stand_where_groups_begin():
    assert timeline(pd.date_range("2019-11-30", periods=26, freq="ME"), 12).ticks == {2: "2020", 14: "2021"}
    assert timeline(pd.DatetimeIndex(["2021-03-01 09:30"]), 12).ticks == {0: "01 Mar 09:00"}
    assert timeline(pd.Index([7]), 12).ticks == {0: "7"}


def test_a_table_s_periods_stand_alone_unless_there_are_many():
    assert table_timeline(pd.Index(["2001_1", "2001_2"])).ticks == {0: "2001_1", 1: "2001_2"}
    assert table_timeline(pd.date_range("2001-01-01", periods=800).astype(str)).names == ["2001", "2002", "2003"]
    assert table_timeline(pd.Index([f"era{number}" for number in range(600)])).unit == "block of 10 periods"
