"""Which rows and cells hold no trade: holidays, gaps, split periods and days without volume."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from stiefel_torch.data.market.activity import idle_periods, stopped
from stiefel_torch.data.market.calendars import frequency
from stiefel_torch.data.reader import read_returns
from stiefel_torch.data.summary import Summary
from tests.data.clean_market import assert_same, long, panel, prices, refusal, returns_of, save
from tests.data.market.panels import TICKERS, build, marked


@pytest.fixture
def market():
    return prices(60, TICKERS) + 20


def spanning(frame):
    """Each price over the stock's last one."""
    return returns_of(frame.ffill()).where(frame.notna())


def test_251_prices_give_250_returns(tmp_path):
    frame = prices(251)
    assert_same(read_returns(save(tmp_path, frame)), returns_of(frame))


def test_a_move_across_a_gap_is_kept_for_the_day_of_the_next_trade(tmp_path, market):
    market.iloc[:20, 0] = market.iloc[40:, 1] = market.iloc[10, 2] = market.iloc[30:35, 3] = market["S4"] = np.nan
    market.iloc[1:3, 5] = np.nan
    assert_same(read_returns(save(tmp_path, market)), spanning(market))
    assert_same(read_returns(save(tmp_path, long(market))), spanning(market))
    assert marked(build(market), "GAP") == {("S2", 11), ("S3", 35), ("S5", 3)}
    assert marked(build(market, max_gap=2), "GAP") == {("S3", 35)}


@pytest.mark.parametrize("price", [0, -5, np.inf, -np.inf])
def test_impossible_prices_are_missing(market, price):
    market.iloc[10, 2] = price
    assert_same(build(market).returns, spanning(market.replace(price, np.nan)))


@pytest.mark.parametrize("kind", ["empty", "zeros", "repeated", "one quote", "one move"])
def test_a_holiday_row_changes_nothing(market, kind):
    row = market.iloc[19] * {"empty": np.nan, "zeros": 0, "one quote": np.nan}.get(kind, 1)
    if kind.startswith("one"):
        row.iloc[0] = market.iloc[19, 0] * 1.01
    market.iloc[20] = row
    volume = market * 0 + np.arange(60)[:, None] + 1
    read = build(market, volume=volume)
    assert_same(read.returns, returns_of(market.drop(market.index[20])))
    assert read.fields["volume"]["S9"].tolist() == [*range(2, 21), *range(22, 61)]
    assert read.summary.dropped_last_rows == []


def test_holidays_can_be_kept_and_are_found_among_returns(market):
    market.iloc[20] = market.iloc[19]
    assert_same(build(market, holidays="keep").returns, returns_of(market))
    assert_same(build(returns_of(market)).returns, returns_of(market).drop(market.index[20]))


@pytest.mark.parametrize("others", ["missing", "repeated"])
def test_a_partly_updated_last_row_is_on_record(others):
    frame = prices(30, [f"S{number}" for number in range(400)]) * 1000 + np.arange(30)[:, None]
    frame.iloc[-1, 30:] = np.nan if others == "missing" else frame.iloc[-2, 30:]
    summary = build(frame).summary
    quoted = 30 if others == "missing" else 400
    assert summary.dropped_last_rows == [{"date": "2024-02-12", "quoted": quoted, "moved": 30, "usual": 400}]
    assert any("2024-02-12" in line and "data.holidays=keep" in line for line in summary.lines())
    assert Summary(**json.loads(json.dumps(asdict(summary)))) == summary
    assert build(frame, holidays="keep").summary.last_date == "2024-02-12"


@pytest.mark.parametrize("abroad", [["A", "B", "C", "D"], ["A.L", "B.L"]])
def test_an_exchanges_holiday_loses_no_return_and_is_no_gap(abroad):
    home, away = prices(60, TICKERS), prices(60, abroad, seed=1)
    home, away = home.drop(home.index[[10, 31]]), away.drop(away.index[[20, 21, 40]])
    read = build(pd.concat([home, away], axis=1, sort=True))
    assert_same(read.returns, pd.concat([returns_of(home), returns_of(away)], axis=1, sort=True))
    assert not marked(read, "GAP")


def test_weeks_missing_from_the_file_are_a_gap(market):
    holed = market.drop(market.index[20:40])
    read = build(holed)
    assert_same(read.returns, returns_of(holed))
    assert marked(read, "GAP") == {(stock, 20) for stock in TICKERS}


def test_one_row_of_prices_is_refused(tmp_path, market):
    assert "two prices" in refusal(save(tmp_path, market[:1]))


def test_empty_dividend_rows_do_not_change_the_frequency(tmp_path, market):
    monthly = market.set_axis(pd.date_range("2015-01-01", periods=60, freq="MS", name="Date"))
    extra = [monthly.index + pd.Timedelta(days=days) for days in (6, 17)]
    read = panel(save(tmp_path, monthly.reindex(monthly.index.append(extra).sort_values())))
    assert (read.summary.frequency, read.summary.periods_per_year) == ("monthly", 12)
    assert_same(read.returns, returns_of(monthly))


@pytest.mark.parametrize("as_returns", [False, True])
@pytest.mark.parametrize(("late", "early"), [("ME", "BME"), ("QE", "BQE"), ("W-FRI", "W-THU")])
def test_one_period_under_two_dates_is_one_row(market, late, early, as_returns):
    dated = market.set_axis(pd.date_range("2005-01-03", periods=60, freq=late))
    sooner = market.set_axis(pd.date_range("2005-01-03", periods=60, freq=early))
    given = returns_of if as_returns else lambda frame: frame
    read = build(pd.concat([given(dated).iloc[:, :9], given(sooner).iloc[:, 9:]], axis=1, sort=True))
    assert_same(read.returns, returns_of(dated))
    assert read.summary.periods_per_year == build(dated).summary.periods_per_year


def test_a_day_without_trade_is_not_a_return_of_zero(market):
    volume = market * 0 + np.arange(60)[:, None] + 100
    market.iloc[20:23, :4] = market.iloc[19, :4]
    volume.iloc[20:23, 0], volume.iloc[20:23, 1], volume["S2"] = 0, np.nan, 0
    read = build(market, volume=volume, close=market)
    expected = returns_of(market)
    expected.iloc[19:22, :2] = np.nan
    assert_same(read.returns, expected)
    assert read.fields["close"].isna().equals(expected.isna())
    assert read.summary.set_aside == {"days without trade": 6}
    # S2 never has volume, so that is no evidence; S3 traded at an unchanged price.
    assert {cell for cell in marked(read, "STALE") if cell[0] in ("S2", "S3")} == {("S2", row) for row in range(20, 24)}
    assert marked(read, "GAP") == {("S0", 23), ("S1", 23)}


def test_a_padded_or_delisted_stock_stops(market):
    market += np.arange(60)[:, None] / 1000
    market.iloc[40:, 0], market.iloc[45:, 1], market.iloc[58:, 2] = market.iloc[39, 0], np.nan, market.iloc[57, 2]
    read = build(market)
    assert idle_periods(read)[-1].tolist() == [20, 15, 2, *[0] * 7]
    assert stopped(read)[-1].tolist() == [True, True, *[False] * 8]
    assert (stopped(read)[:50] == stopped(read.cut(range(49)))).all()
    assert stopped(read)[:, 0].argmax() == 49


@pytest.mark.parametrize(("holidays", "expected"), [(0, 261), (19, 242)])
def test_a_year_has_as_many_days_as_the_dates_show(holidays, expected):
    weekdays = pd.bdate_range("2010-01-01", "2019-12-31")
    number_in_year = pd.Series(1, weekdays).groupby(weekdays.year).cumcount().to_numpy()
    dates = weekdays[~np.isin(number_in_year, 13 * np.arange(1, holidays + 1))]
    assert frequency(dates) == ("daily", expected)
    assert frequency(dates[dates.year != 2014])[1] == expected  # a hole in the file is no holiday
    assert frequency(dates[:100])[1] == 252


@pytest.mark.parametrize("value", [1e300, 1e-300])
def test_an_absurd_number_of_periods_in_a_year_is_refused(stiefel, value):
    assert "data.periods_per_year cannot be" in stiefel("train", data__periods_per_year=value, fails=True)
