"""Gaps, holidays and bad ticks, and that no rule looks ahead."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stiefel_torch.data.reader import read_returns
from tests.data.clean_market import assert_same, long, panel, prices, refusal, returns_of, save

TICKERS = [f"S{number}" for number in range(10)]


@pytest.fixture
def market():
    return prices(60, TICKERS) + 20


def test_251_prices_give_250_returns(tmp_path):
    frame = prices(251)
    assert_same(read_returns(save(tmp_path, frame)), returns_of(frame))


def test_listings_delistings_and_gaps_stay_missing(tmp_path, market):
    market.iloc[:20, 0] = market.iloc[40:, 1] = market.iloc[10, 2] = market.iloc[30:35, 3] = market["S4"] = np.nan
    assert_same(read_returns(save(tmp_path, market)), returns_of(market))
    assert_same(read_returns(save(tmp_path, long(market))), returns_of(market))
    spanned = read_returns(save(tmp_path, market), max_gap=1)
    assert spanned.iloc[10, 2] == pytest.approx(market.iloc[11, 2] / market.iloc[9, 2] - 1)
    assert np.isnan(spanned.iloc[34, 3])


@pytest.mark.parametrize("price", [0, -5, np.inf, -np.inf])
def test_impossible_prices(tmp_path, market, price):
    market.iloc[10, 2] = price
    assert_same(read_returns(save(tmp_path, market)), returns_of(market.replace(price, np.nan)))


@pytest.mark.parametrize("kind", ["empty", "zeros", "repeated", "one quote", "one move"])
def test_a_holiday_row_changes_nothing(tmp_path, market, kind):
    row = market.iloc[19] * {"empty": np.nan, "zeros": 0, "one quote": np.nan}.get(kind, 1)
    if kind.startswith("one"):
        row.iloc[0] = market.iloc[19, 0] * 1.01
    market.iloc[20] = row
    assert_same(read_returns(save(tmp_path, market)), returns_of(market.drop(market.index[20])))


def test_holidays_can_be_kept_and_are_found_among_returns(tmp_path, market):
    market.iloc[20] = market.iloc[19]
    assert_same(read_returns(save(tmp_path, market), holidays="keep"), returns_of(market))
    assert_same(read_returns(save(tmp_path, returns_of(market))), returns_of(market).drop(market.index[20]))


def test_an_unchanged_price_is_a_zero_return(tmp_path, market):
    market.iloc[20] = market.iloc[19]
    assert_same(read_returns(save(tmp_path, market[["S0", "S1"]])), returns_of(market[["S0", "S1"]]))


@pytest.mark.parametrize("abroad", [["A", "B", "C", "D"], ["A.L", "B.L"]])
def test_mixed_calendars_lose_no_return(tmp_path, abroad):
    home, away = prices(60, TICKERS), prices(60, abroad, seed=1)
    home, away = home.drop(home.index[[10, 31]]), away.drop(away.index[[20, 21, 40]])
    expected = pd.concat([returns_of(home), returns_of(away)], axis=1, sort=True)
    assert_same(read_returns(save(tmp_path, pd.concat([home, away], axis=1, sort=True))), expected)


def test_no_return_spans_weeks_missing_from_the_file(tmp_path, market):
    holed = market.drop(market.index[20:40])
    expected = returns_of(holed)
    expected.iloc[19] = np.nan
    assert_same(read_returns(save(tmp_path, holed)), expected)


@pytest.mark.parametrize("as_returns", [False, True])
@pytest.mark.parametrize(
    ("rows", "factor", "lost", "cause"),
    [
        (slice(20, 21), 1000, [20, 21], "moves past the limits"),
        (slice(20, 30), 0.01, [20, 30], "moves past the limits"),
        (slice(20, None), 1 / 2, [20], "moves the size of a split"),
        (slice(20, None), 1 / 3, [20], "moves the size of a split"),
        (slice(20, 51, 15), 1.6, [21, 35, 36, 50, 51], "flickers between price levels"),
    ],
)
def test_bad_ticks(tmp_path, market, rows, factor, lost, cause, as_returns):
    market.iloc[rows, 3] *= factor
    path = save(tmp_path, returns_of(market) if as_returns else market)
    expected = returns_of(market)
    assert_same(read_returns(path, bad_ticks="none"), expected)
    expected.loc[market.index[lost], "S3"] = np.nan
    read = panel(path)
    assert_same(read.returns, expected)
    assert read.summary.set_aside == {cause: len(lost)}


@pytest.mark.parametrize(("stocks", "factor"), [(1, 0.6), (1, 0.4), (1, 1.7), (10, 0.5)])
def test_real_crashes_and_takeovers_stay(tmp_path, market, stocks, factor):
    market.iloc[20:, :stocks] *= factor
    assert_same(read_returns(save(tmp_path, market)), returns_of(market))


def test_the_limits_are_settings_and_follow_the_frequency(tmp_path, market):
    market.iloc[20:, 0] *= 0.1
    market.iloc[20:, 1] *= 3
    path = save(tmp_path, market)
    assert read_returns(path).isna().sum().sum() == 2
    assert read_returns(path, max_fall=0.95).isna().sum().sum() == 1
    assert_same(read_returns(path, max_fall=0.95, max_rise=3, bad_ticks="limits"), returns_of(market))
    monthly = market.set_axis(pd.date_range("2015-01-31", periods=60, freq="ME"))
    assert_same(read_returns(save(tmp_path, monthly)), returns_of(monthly))


def test_one_row_of_prices_is_refused(tmp_path, market):
    assert "two prices" in refusal(save(tmp_path, market[:1]))


def dirty_market(seed):
    rng = np.random.default_rng(seed)
    frame = prices(80, [*TICKERS, "A.L", "B.L"], seed)
    values = frame.to_numpy().copy()
    for _ in range(25):
        row, stock = rng.integers(3, 80), rng.integers(12)
        rows = slice(row, row + rng.choice([1, 1, 3, 80]))
        stocks = [stock, slice(10, 12), slice(0, 11), slice(None)][rng.choice(4, p=[0.7, 0.1, 0.1, 0.1])]
        if rng.random() < 0.2:
            values[row] = values[row - 1]
        elif isinstance(stocks, slice):
            values[row, stocks] = np.nan
        else:
            values[rows, stock] *= rng.choice([np.nan, 0, -1, np.inf, 100, 0.5, 1.6, 0.6])
    return pd.DataFrame(values, frame.index, frame.columns).drop(frame.index[50 : 50 + rng.choice([0, 15])])


@pytest.mark.filterwarnings("ignore:invalid value")
@given(seed=st.integers(0, 10_000), cuts=st.lists(st.integers(3, 64), min_size=3, max_size=3), as_returns=st.booleans())
def test_cutting_the_file_changes_no_earlier_return(tmp_path_factory, seed, cuts, as_returns):
    folder, frame = tmp_path_factory.mktemp("cut"), dirty_market(seed)
    frame = returns_of(frame) if as_returns else frame
    whole = read_returns(save(folder, frame))
    for cut in cuts:
        assert_same(read_returns(save(folder, frame[:cut])), whole.loc[: frame.index[cut - 1]])
