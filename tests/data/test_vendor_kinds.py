"""Other vendors' ways to write a split, a date and a field."""

import numpy as np
import pandas as pd
import pytest

from stiefel_torch.data.reader import read_bars, read_returns
from tests.data.clean_market import assert_same, long, prices, refusal, returns_of, save

PRICES = prices(300, ["0700", "QAA", "QBB"])
RETURNS, DATES = returns_of(PRICES), PRICES.index


@pytest.mark.parametrize(
    ("name", "before", "eve", "day", "after"),
    [
        ("cum_adj_factor", 1, 1, 1.5, 1.5),
        ("priceAdjustmentFactor", 2 / 3, 2 / 3, 1, 1),
        ("AdjustmentFactor", 1, 2 / 3, 1, 1),
        ("FACPR", None, None, 0.5, None),
        ("Split", None, None, "3:2", None),
    ],
)
def test_a_split_is_undone_by_the_files_own_factor(tmp_path, name, before, eve, day, after):
    table = long(PRICES[["QAA"]].div(np.where(np.arange(300) < 100, 1, 1.5), axis=0))
    table[name] = [before] * 99 + [eve, day] + [after] * 199
    assert_same(read_returns(save(tmp_path, table.set_index("Date"))), RETURNS[["QAA"]])


@pytest.mark.parametrize(("shift", "which"), [(-1, "next"), (1, "previous")])
def test_a_return_from_another_row_is_not_taken_for_the_days(tmp_path, shift, which):
    path = save(tmp_path, long(PRICES).assign(ret=long(PRICES.pct_change().shift(shift))["Close"]).set_index("Date"))
    assert f"the {which} row's return" in refusal(path)
    assert_same(read_returns(path, column="Close"), RETURNS)


@pytest.mark.parametrize(
    "labels",
    [
        DATES.strftime("%d%m%Y"),
        DATES.strftime("%m%d%Y").astype(int),
        DATES.strftime("%Y. %m. %d"),
        (DATES - pd.Timestamp("1960-01-01")).days,
        (DATES - pd.Timestamp("1970-01-01")).days,
    ],
    ids=["ddmmyyyy", "mmddyyyy", "Korean", "Stata", "R"],
)
def test_dates_in_digits(tmp_path, labels):
    assert_same(read_returns(save(tmp_path, PRICES.set_axis(labels).rename_axis("date"))), RETURNS)


@pytest.mark.parametrize("form", ["%G-W%V", "%G%V"])
def test_numbered_weeks_end_on_friday(tmp_path, form):
    weekly = PRICES[DATES.day_of_week == 4]
    path = save(tmp_path, weekly.set_axis(weekly.index.strftime(form)).rename_axis("week"))
    assert_same(read_returns(path), returns_of(weekly))


def test_labels_that_leap_are_asked_about(tmp_path):
    path = save(tmp_path, PRICES.set_axis(pd.Index(np.arange(300) * 100 + 500_000, name="day")))
    assert "data.date_format=labels" in refusal(path)
    np.testing.assert_allclose(read_returns(path, date_format="labels"), RETURNS)


@pytest.mark.parametrize("suffixes", [("(RI)", "(MV)"), (" - TOT RETURN IND", " - MARKET VALUE")])
def test_datastreams_market_values_are_not_stocks(tmp_path, suffixes):
    table = pd.concat([PRICES.add_suffix(suffixes[0]), (3 * PRICES).add_suffix(suffixes[1])], axis=1)
    assert_same(read_returns(save(tmp_path, table)), RETURNS)


def test_two_prices_of_one_stock_are_not_two_stocks(tmp_path):
    close = PRICES["QAA"]
    opening = close * np.random.default_rng(0).normal(1, 0.01, 300)
    assert "data.column" in refusal(save(tmp_path, pd.DataFrame({"Avaus": opening, "Päätös": close})))
    assert read_returns(save(tmp_path, PRICES[["QAA", "QBB"]].set_axis(["Alpha Oy", "Beta Oy"], axis=1))).shape[1] == 2


@pytest.mark.parametrize("keys", [["year"], ["Ticker", "year"]])
def test_parquet_in_partitions(tmp_path, keys):
    table = long(PRICES)
    table.assign(year=table["Date"].dt.year).to_parquet(tmp_path / "parts", partition_cols=keys)
    assert_same(read_returns(tmp_path / "parts"), RETURNS)


def test_a_spell_may_end_in_the_year_9999():
    spells = pd.DataFrame({"ticker": ["QAA", "QBB"], "in_date": 20240101, "out_date": [20240628, 99991231]})
    members = pd.DataFrame(read_bars(PRICES, universe=spells).members, RETURNS.index, RETURNS.columns)
    assert members["QBB"].all()
    assert members["QAA"].equals(pd.Series(RETURNS.index <= "2024-06-28", RETURNS.index))
