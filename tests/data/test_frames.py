"""Frames handed over in Python get a file's checks."""

import numpy as np
import pandas as pd
import pytest

from stiefel_torch.data.frames import as_panel
from stiefel_torch.data.simulated import simulate_market
from stiefel_torch.errors import StiefelError

RETURNS = simulate_market(12, 300)
DATES = RETURNS.index
PRICES = 50 * (1 + RETURNS).cumprod()
LONG = RETURNS.stack().rename("ret")


@pytest.mark.parametrize(
    "index",
    [
        DATES,
        DATES.tz_localize("Asia/Tokyo"),
        DATES.to_period("D"),
        pd.Index(DATES.date),
        DATES.strftime("%Y%m%d").astype(int),
        *(DATES.strftime(form) for form in ["%Y%m%d", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%d", "%d%m%Y"]),
        pd.RangeIndex(300, name="day"),
        pd.RangeIndex(300).astype(str),
    ],
)
def test_rows_are_put_oldest_first_under_the_callers_labels(index):
    frame = RETURNS.set_axis(index).set_axis(range(12), axis=1)
    for given in (frame[::-1], frame.sample(frac=1, random_state=0)):
        pd.testing.assert_frame_equal(as_panel(given).returns, frame, check_freq=False, check_index_type=False)


def test_the_frequency_comes_from_the_index():
    months = pd.period_range("2000-01", periods=300, freq="M")
    for index in (months, months.strftime("%Y%m").astype(int)):
        assert as_panel(RETURNS.set_axis(index)).summary.periods_per_year == 12
    assert as_panel(RETURNS[:100].set_axis(pd.RangeIndex(1900, 2000))).summary.frequency == "day labels"


@pytest.mark.parametrize("marks", [False, True])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (PRICES, "look like prices"),
        (PRICES.reindex(pd.date_range(DATES[0], DATES[-1])), "look like prices"),
        (PRICES.to_numpy() / 1e4, "look like prices"),
        (PRICES[-3:], "look like prices"),
        (RETURNS.cumsum(), "look like prices"),
        (1 + RETURNS, "subtract 1"),
        (RETURNS * 12, "divide percentages by 100"),
        (RETURNS.assign(penny=PRICES.iloc[:, 0] / 100), "values of penny"),
        (RETURNS.assign(day=range(300)), "values of day"),
        (RETURNS.assign(bad=np.inf), "of bad on"),
        (RETURNS.mask(RETURNS.iloc[5, 1] == RETURNS, 1e300), "SIM0001 on 2010-01-11"),
        (RETURNS.assign(name="text"), "must be numbers"),
        (RETURNS.reset_index(), "must be numbers"),
        (RETURNS.T, r"frame\.T"),
        (RETURNS.reset_index(drop=True).rename_axis(columns=None).T, r"frame\.T"),
        (pd.DataFrame(RETURNS.to_numpy().T).rename_axis("stocksID"), r"frame\.T"),
        (pd.DataFrame(RETURNS.to_numpy().T, columns=DATES.strftime("%Y%m%d").astype(int)), r"frame\.T"),
        (LONG, "read_bars"),
        (LONG.reset_index(), "read_bars"),
        (LONG.reset_index("stock"), "read_bars"),
        (pd.concat([RETURNS, RETURNS[-1:]]), "more than one row"),
        (RETURNS[:5].set_axis([f"0{day}/02/2024" for day in range(1, 6)]), "pd.to_datetime"),
        (RETURNS.reset_index(drop=True)[::-1], "sort_index"),
        (RETURNS[:0], "too few days"),
        (np.zeros((2, 3, 4)), "two dimensions"),
        ("prices.csv", "read_bars"),
    ],
)
def test_what_is_not_returns_is_refused(data, message, marks):
    with pytest.raises(StiefelError, match=message):
        as_panel(data, marks=marks)


@pytest.mark.parametrize(
    "frame",
    [
        RETURNS.assign(cash=1e-4 + PRICES.iloc[:, 0] / 1e7),
        RETURNS.iloc[:, :2].assign(bills=1e-4, notes=2e-4, deposits=5e-5),
        RETURNS.assign(listing=[np.nan] * 297 + [1.1, 0.95, 1.3]),
        RETURNS * 0.1 / RETURNS.std(),
        RETURNS[:2].abs(),
        RETURNS[:20] * 8,
        (RETURNS * 8).reset_index(drop=True),
        RETURNS * 0,
        RETURNS.reindex(pd.date_range(DATES[0], DATES[-1])),
    ],
    ids=[
        "cash",
        "mostly cash",
        "a new listing",
        "wild",
        "a rally",
        "a crash",
        "months without dates",
        "zeros",
        "empty rows",
    ],
)
def test_unusual_returns_pass_as_they_are(frame):
    pd.testing.assert_frame_equal(as_panel(frame).returns, frame)


def test_percentages_and_missing_codes_are_read_as_in_a_file():
    expected, given = RETURNS.copy(), RETURNS * 100
    expected.iloc[7, 3], given.iloc[7, 3] = np.nan, -99.99
    before = given.copy()
    pd.testing.assert_frame_equal(as_panel(given).returns, expected)
    pd.testing.assert_frame_equal(given, before)
    pd.testing.assert_frame_equal(as_panel(expected.astype("Float64")).returns, expected)
    assert as_panel(expected).summary.doubts == {"across a gap": 1}
    assert as_panel(expected, marks=False).doubts is None


@pytest.mark.parametrize("spelling", ["date", "text", "number"])
def test_polars_frames_keep_their_tickers_and_dates(spelling):
    polars = pytest.importorskip("polars")
    dates = {"date": DATES.date, "text": DATES.astype(str), "number": DATES.strftime("%Y%m%d").astype(int)}[spelling]
    frame = polars.DataFrame({"Date": list(dates), **RETURNS.to_dict("list")})
    read = as_panel(frame.reverse())
    assert list(read.returns.columns) == list(RETURNS.columns)
    assert read.summary.frequency == "daily"
    np.testing.assert_array_equal(read.returns, RETURNS)
    np.testing.assert_array_equal(as_panel(frame.drop("Date")).returns, RETURNS)
    with pytest.raises(StiefelError, match="read_bars"):
        as_panel(frame.unpivot(index="Date"))
    with pytest.raises(StiefelError, match="LazyFrame"):
        as_panel(frame.lazy())
