"""`data.benchmark`, `data.start` and `data.end`."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stiefel_torch import StiefelError, read_bars
from tests.data.clean_market import prices

CASES = Path(__file__).with_name("cases")
PRICES = prices(70, ["AAA", "BBB", "CCC", "000300.SH"])
STOCKS, LEVELS = PRICES.iloc[:, :3], PRICES.iloc[:, 3]


def test_an_index_in_the_data_is_no_stock():
    bars = read_bars(PRICES, benchmark="SH000300")
    assert (list(bars.returns), bars.summary.stocks) == (["AAA", "BBB", "CCC"], 3)
    assert_allclose(bars.benchmark, LEVELS.pct_change()[1:])
    assert_allclose(bars.last_prices, STOCKS.iloc[-1])
    assert "Benchmark: 000300.SH" in repr(bars)


def test_an_index_in_a_qlib_folder_is_read_only_if_it_is_the_benchmark():
    bars = read_bars(CASES / "qlib_with_indices", benchmark="SH000990", universe="top 3")
    assert (bars.summary.benchmark, bars.summary.indices) == ("SH000990", ["SZ399099"])
    assert bars.returns.columns.str.startswith("SH6099").all()
    assert np.isfinite(bars.benchmark).all()


@pytest.mark.parametrize("as_file", [True, False])
def test_levels_are_matched_to_the_data_s_dates(tmp_path, as_file):
    levels = LEVELS.drop(LEVELS.index[20])[10:-3].rename("Close")
    levels.to_csv(tmp_path / "index.csv")
    found = read_bars(STOCKS.drop(STOCKS.index[40]), benchmark=tmp_path / "index.csv" if as_file else levels).benchmark
    expected = levels.reindex(STOCKS.index).ffill(limit_area="inside").drop(STOCKS.index[40]).pct_change()[1:]
    assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(("name", "warns"), [("sp500", True), ("SP500TR", False), ("H00300", False), ("strong", True)])
def test_a_price_index_gets_a_warning(tmp_path, name, warns):
    LEVELS.rename("Close").to_csv(path := tmp_path / f"{name}.csv")
    adjusted = STOCKS.stack().rename_axis(["date", "ticker"]).to_frame("Adj Close")
    assert ("price index, while the stocks' returns count" in repr(read_bars(adjusted, benchmark=path))) == warns


def test_weights_drift_until_the_next_list(tmp_path):
    first, second = STOCKS.index[[5, 30]].date
    text = (
        f"date,ticker,weight (%)\n{first},AAA,60\n{first},BBB,30\n{first},GONE,10\n{second},BBB,50\n{second},CCC,50\n"
    )
    (path := tmp_path / "weights.csv").write_text(text)
    bars = read_bars(STOCKS, benchmark=path)
    values = pd.concat([STOCKS[5:30] / STOCKS.iloc[5] * [60, 30, 0], STOCKS[30:] / STOCKS.iloc[30] * [0, 50, 50]])
    assert_allclose(bars.benchmark, values.div(values.sum(axis=1), axis=0).reindex(bars.returns.index), rtol=1e-5)
    assert "5.0% of its weight is in stocks that the data lack" in repr(bars)
    assert not bars.summary.price_index


def test_weights_without_a_date_stay_as_they_are():
    assert_allclose(read_bars(STOCKS, benchmark=pd.Series({"AAA": 3, "CCC": 1})).benchmark, [[0.75, 0, 0.25]] * 69)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("SPX", "no file, and no ticker"),
        (LEVELS[::5], "has 13 returns where the data have 61 rows"),
        (PRICES, "several series"),
        (pd.Series({"AAA": 1, "GONE": 1}), "50% of its weight is not in the data"),
        (pd.Series({"AAA": 1, "BBB": -1}), "weight of zero or more for 'BBB'"),
        (pd.Series({"AAA": 1, "BBB": np.inf}), "'BBB'"),
        (LEVELS.shift(365, "D"), "has no return from"),
    ],
)
def test_a_benchmark_that_is_not_understood_is_refused(source, cause):
    with pytest.raises(StiefelError, match=f"data.benchmark.*{cause}"):
        read_bars(STOCKS, benchmark=source)


@pytest.mark.parametrize(
    ("start", "end", "first", "last"),
    [
        ("2024-02", "2024-02", "2024-02-01", "2024-02-29"),
        (2024, "2024Q1", "2024-01-03", "2024-03-29"),
        (datetime.date(2024, 1, 6), "2024-03-10", "2024-01-08", "2024-03-08"),
    ],
)
def test_start_and_end_include_their_whole_periods(start, end, first, last):
    bars = read_bars(STOCKS, start=start, end=end)
    assert (bars.summary.first_date, bars.summary.last_date) == (first, last)
    assert_allclose(bars.returns, STOCKS.pct_change()[first:last])
    assert_allclose(bars.last_prices, STOCKS.loc[last])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"start": 2030}, "leave no row"), ({"end": "2024-02-30"}, "no such date"), ({"end": "01/02/2024"}, "a date or")],
)
def test_a_date_that_cannot_be_used_is_named(settings, cause):
    with pytest.raises(StiefelError, match=cause):
        read_bars(STOCKS, **settings)
