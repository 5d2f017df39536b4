"""Every column and row of a price file is used or reported, and price times volume is the value traded."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stiefel_torch import StiefelError, read_bars
from tests.data.clean_market import prices, save

CASES = Path(__file__).with_name("cases")  # invented files


def test_indices_in_a_qlib_folder_are_not_stocks():
    bars = read_bars(CASES / "qlib_with_indices", universe="top 3")
    assert list(bars.returns.columns[bars.members[-1]].str[:6]) == ["SH6099"] * 3
    assert "indices, left out: 'SH000990', 'SZ399099'" in repr(bars)


@pytest.mark.parametrize(("folder", "move"), [("qlib_raw_close_and_factor", 0.013532), ("qlib_adjclose", 0.013194)])
def test_a_qlib_folder_whose_closes_are_raw_is_adjusted(folder, move):
    assert read_bars(CASES / folder).returns.loc["2023-03-22", "QAA"] == pytest.approx(move, abs=1e-6)


def test_qlib_s_prefix_for_a_reserved_name_is_no_part_of_the_ticker():
    bars = read_bars(CASES / "qlib_reserved_name", universe="all")
    assert (list(bars.returns), bars.members.all()) == (["AUX", "QAA", "QBB"], True)


def test_volume_that_comes_adjusted_is_not_adjusted_again():
    assert read_bars(CASES / "eodhd_split.csv").fields["volume"].loc["2023-03-21"].item() == 169_674


def test_raw_volume_beside_adjusted_bars_gives_the_value_traded():
    fields = read_bars(CASES / "adjusted_bars_raw_volume.csv").fields
    assert (fields["close"] * fields["volume"]).loc["2023-03-30", "QAA"] == pytest.approx(2.64e6, rel=2e-3)


@pytest.mark.parametrize("volume_is", ["raw", "adjusted"])
@pytest.mark.parametrize("form", ["both closes", "raw close and factor", "adjusted close and factor", "qlib's columns"])
def test_the_value_traded_is_right_whichever_way_volume_comes(form, volume_is):
    adjusted, rows = prices(120, [*"ABCD"]), np.arange(120)[:, None]
    splits = np.where(rows < [30, 60, 90, 0], [2, 3, 10, 1], 1)  # the shares of today for one of that day
    dividends = np.where(rows < 45, 1.02, 1)
    raw = adjusted * splits * dividends
    traded = 1e6 * np.random.default_rng(0).lognormal(0, 0.3, raw.shape)
    volume = traded / raw * (splits if volume_is == "adjusted" else 1)
    factor = adjusted / raw
    columns = {
        "both closes": {"close": raw, "adj_close": adjusted},
        "raw close and factor": {"close": raw, "adj_factor": 7 * factor},
        "adjusted close and factor": {"close": adjusted, "adj_factor": 7 * factor},
        "qlib's columns": {"close": adjusted, "factor": factor},
    }[form]
    if (form, volume_is) == ("qlib's columns", "adjusted"):
        volume = traded / adjusted
    table = pd.DataFrame({name: values.stack() for name, values in (columns | {"volume": volume}).items()})
    bars = read_bars(table.rename_axis(["date", "ticker"]))
    np.testing.assert_allclose(bars.fields["close"] * bars.fields["volume"], traded[1:], rtol=1e-4)
    np.testing.assert_allclose(bars.last_prices, raw.iloc[-1], rtol=1e-5)


@pytest.mark.parametrize("form", ["amount", "backward factor", "a later split", "dividend amounts"])
def test_the_value_traded_is_right_where_no_split_in_the_file_tells(form):
    raw, rows = prices(120, [*"ABCD"]), np.arange(120)[:, None]
    traded = 1e6 * np.random.default_rng(0).lognormal(0, 0.3, raw.shape) + 0 * raw
    factor, splits = 0 * raw + [1, 1, 3, 40], np.where(rows < 60, [4, 1, 1, 1], 1) * [1, 20, 1, 1]
    columns = {
        "amount": {"close": raw * factor, "vol": traded / raw, "amount": traded},
        "backward factor": {"S_DQ_ADJCLOSE": raw * factor, "S_DQ_ADJFACTOR": factor, "S_DQ_VOLUME": traded / raw},
        "a later split": {"close": raw * splits, "adjusted_close": raw, "volume": traded / raw},
        "dividend amounts": {"close": raw, "volume": traded / raw, "amount": 0 * raw + 0.2 * (rows % 20 == 0)},
    }[form]
    bars = read_bars(
        pd.DataFrame({name: part.stack() for name, part in columns.items()}).rename_axis(["date", "stock"])
    )
    np.testing.assert_allclose(bars.fields["close"] * bars.fields["volume"], traded[1:], rtol=1e-4)


def test_a_close_of_zero_is_no_trade_and_the_next_return_spans_it():
    returns = read_bars(CASES / "finmind_no_trade.csv").returns.iloc[:, 0]
    assert returns.loc["2023-03-21":"2023-03-22"].dropna().tolist() == pytest.approx([12.77 / 13.1 - 1], abs=1e-6)


def test_each_column_is_named_with_its_role_or_as_not_used():
    summary = read_bars(CASES / "crypto_volume.csv").summary
    assert summary.unused_columns == ["Volume QAA", "Volume USDT"]
    header = (CASES / "crypto_volume.csv").read_text().splitlines()[0].split(",")
    assert sorted([*summary.columns, *summary.roles.values(), *summary.unused_columns]) == sorted(header)
    assert "date 'date', ticker 'symbol', open 'open'" in "".join(summary.lines())


def test_a_column_that_is_empty_or_does_not_fit_is_not_listed_as_used():
    table = prices(30, ["close"]).assign(
        volume=np.nan, pe=np.nan, change=np.arange(30.0), open=lambda rows: rows["close"]
    )
    table.iloc[5, 0] = np.nan
    summary = read_bars(table).summary
    assert (summary.fields, summary.unused_columns) == (["open", "close"], ["volume", "pe", "change"])
    assert summary.set_aside["rows without a price or return"] == 1
    with pytest.raises(StiefelError, match="'pe' is not in the data, or has no values"):
        read_bars(table, inputs=["bars", "pe"])


@pytest.mark.parametrize("column", [None, "P"])
def test_datastream_s_codes_are_one_stock_s_fields(column):
    bars = read_bars(CASES / "datastream_one_stock.csv", column=column)
    assert bars.returns.iloc[0].to_dict() == pytest.approx({"QAA HOLDINGS": 82.72 / 80.18 - 1})


def test_a_fault_in_another_sheet_does_not_matter():
    assert list(read_bars(CASES / "request_sheet.xlsx", table="Prices").returns) == ["QAA", "QBB", "QCC"]


@pytest.mark.parametrize("given", [["prccm", "ajexm", "trfm"], ["prccm", "trt1m"], ["trt1m"]])
def test_monthly_compustat_keeps_its_dividends(given):
    price = prices(36, ["prccm"])["prccm"].set_axis(pd.date_range("2020-01-31", periods=36, freq="ME", name="datadate"))
    factor = pd.Series(1.01 ** (np.arange(36) // 3), price.index)
    total = (price * factor).pct_change()
    table = pd.DataFrame({"prccm": price, "ajexm": 1.0, "trfm": factor, "trt1m": 100 * total})[given].assign(tic="QAA")
    np.testing.assert_allclose(read_bars(table).returns["QAA"].dropna(), total.dropna(), atol=1e-9)


def test_a_quote_that_is_not_closed_is_named_by_its_line(tmp_path):
    with pytest.raises(StiefelError, match="line 37 opens a quote"):
        read_bars(CASES / "unclosed_quote.csv")
    text = (CASES / "unclosed_quote.csv").read_text()
    with pytest.raises(StiefelError, match="line 37 opens a quote"):
        read_bars(save(tmp_path, text.replace("2023-03-27,QAA", '2023-03-27,"QAA')))
    assert read_bars(save(tmp_path, text.replace('"QFF Co', '"QFF\nCo"'))).returns.shape == (13, 6)


@pytest.mark.parametrize("line", [b"2020-01-02,A,1.5\n", b"1.5,"])
def test_a_file_that_expands_past_the_limit_is_refused_before_it_is_held(tmp_path, monkeypatch, line):
    (path := tmp_path / "prices.csv.gz").write_bytes(gzip.compress(line * 1_000_000) * 20)
    monkeypatch.setattr("stiefel_torch.data.files.formats.read_text", None)
    with pytest.raises(StiefelError, match="too large"):
        read_bars(path, max_cells=1_500_000)
