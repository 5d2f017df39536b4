"""The same prices as other people, programs and countries write them."""

import re

import numpy as np
import pandas as pd
import pytest

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.dates import NotDatesError, parse_dates
from stiefel_torch.data.files.numbers import parse_numbers
from stiefel_torch.data.reader import read_returns
from stiefel_torch.errors import StiefelError
from tests.data.clean_market import assert_same, long, panel, prices, refusal, returns_of, save

PRICES = prices()
RETURNS = returns_of(PRICES)
FORMS = {
    "dates down": PRICES,
    "stocks down": PRICES.T.rename_axis("Ticker"),
    "long": long(PRICES).set_index("Date"),
    "yfinance": pd.concat({"Close": PRICES, "Open": PRICES + 1}, axis=1, names=["Price", "Ticker"]),
}
EDITS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "decimal commas": lambda text: "sep=;\n" + re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";")),
    "Windows": lambda text: "\N{BYTE ORDER MARK}" + text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "empty rows": lambda text: text.replace("\n", "\n\n") + ",,\n",
    "padded quotes": lambda text: re.sub(r"[^,\n]+", r' "\g<0>"', text),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "title": lambda text: "Closing prices, 2024\n\n" + text,
    "export details": lambda text: "Source,Vendor\nFrom,2024-01-02\nTo,2024-02-12\nRows,30\n\n" + text,
    "footer": lambda text: text + "\nPrices are delayed\nSource,Vendor\n",
    "totals": lambda text: text + "Total" + ",1" * text.partition("\n")[0].count(",") + "\n",
    "joined to itself": lambda text: text + text,
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("form", FORMS)
def test_edits(tmp_path, form, edit):
    assert_same(read_returns(save(tmp_path, EDITS[edit](FORMS[form].to_csv(lineterminator="\n")))), RETURNS)


@pytest.mark.parametrize(
    "spell",
    [
        "{:,.2f}".format,
        "${:,.2f}".format,
        "{:.6E}".format,
        lambda value: f"{value:,.2f}".replace(",", "'"),
        lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,")),
        lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", "\N{NO-BREAK SPACE},")),
    ],
)
def test_numbers(tmp_path, spell):
    assert_same(read_returns(save(tmp_path, PRICES.map(spell))), RETURNS)


@pytest.mark.parametrize("values", ["auto", "percent_returns"])
@pytest.mark.parametrize("negative", ["-{}%", "({}%)", "\N{MINUS SIGN}{} %"])
def test_percent_signs(tmp_path, negative, values):
    text = RETURNS.map(lambda value: (negative if value < 0 else "+{}%").format(abs(value) * 100))
    assert_same(read_returns(save(tmp_path, text), values=values), RETURNS)


@pytest.mark.parametrize("word", ["", " ", "NA", "n/a", "null", "NaN", "-", "#N/A", "#DIV/0!", "None", "-99.99"])
def test_missing(tmp_path, word):
    holed = RETURNS.copy()
    holed.iloc[[0, 7], 1] = np.nan
    assert_same(read_returns(save(tmp_path, holed.to_csv(na_rep=word))), holed)


def test_an_unknown_word_is_named_and_can_be_declared(tmp_path):
    holed = RETURNS.copy()
    holed.iloc[0, 1] = np.nan
    path = save(tmp_path, holed.to_csv(na_rep="Halted"))
    assert "'Halted' (row 2, column 'AAA')" in refusal(path)
    assert_same(read_returns(path, missing=["halted"]), holed)


@pytest.mark.parametrize("mark", ",.")
def test_an_ambiguous_mark_is_asked_for(tmp_path, mark):
    path = save(tmp_path, f"Date;A\n2024-01-02;800\n2024-01-03;1{mark}000\n")
    assert "data.decimal" in refusal(path)
    assert read_returns(path, decimal="point" if mark == "," else "comma").iloc[0, 0] == 0.25


@pytest.mark.parametrize("cell", ["12,5", "1 2", "1.2.3", "5k"])
def test_malformed_numbers_are_refused(cell):
    with pytest.raises(StiefelError, match=re.escape(repr(cell))):
        parse_numbers(pd.DataFrame({"a": ["1.5", "2.5", cell]}), DataSettings())


@pytest.mark.parametrize(
    "pattern",
    [
        "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%Y/%m/%d", "%Y%m%d", "%d-%b-%y", "%b %d, %Y", "%A, %d %B %Y",
        "%Y年%m月%d日",
        "%m/%d/%Y 4:00 PM", "%Y-%m-%dT00:00:00Z", "%Y-%m-%d 00:00:00+09:00", "%Y-%m-%d 23:00:00-05:00",
    ],
)  # fmt: skip
def test_dates(tmp_path, pattern):
    frame = PRICES.set_axis(PRICES.index.strftime(pattern))
    assert_same(read_returns(save(tmp_path, frame)), RETURNS)
    assert_same(read_returns(save(tmp_path, frame.T)), RETURNS)


@pytest.mark.parametrize(("epoch", "unit"), [("1899-12-30", "1D"), ("1970-01-01", "1s"), ("1970-01-01", "1ms")])
def test_dates_as_counts(tmp_path, epoch, unit):
    counts = (PRICES.index - pd.Timestamp(epoch)) // pd.Timedelta(unit)
    assert_same(read_returns(save(tmp_path, PRICES.set_axis(counts))), RETURNS)


@pytest.mark.parametrize("pattern", ["%Y%m", "%Y-%m", "%YM%m", "%m/%Y", "%b %Y", "%b-%y"])
def test_months(pattern):
    months = pd.date_range("1998-11-01", periods=30, freq="MS")
    assert list(parse_dates(months.strftime(pattern), DataSettings())) == list(months)


def test_quarters():
    assert list(parse_dates(pd.Index(["2023Q4", "2024-q1"]), DataSettings()).astype(str)) == [
        "2023-10-01",
        "2024-01-01",
    ]


def test_day_or_month_first_is_asked_for(tmp_path):
    path = save(tmp_path, PRICES[:8].to_csv(date_format="%d/%m/%Y"))
    assert "data.date_format=day_first or month_first" in refusal(path)
    assert_same(read_returns(path, date_format="day_first"), RETURNS[:7])
    assert read_returns(path, date_format="month_first").index[0] == pd.Timestamp("2024-03-01")


def test_a_pattern_reads_any_other_date(tmp_path):
    path = save(tmp_path, PRICES.to_csv(date_format="%Y_%j"))
    assert "data.date_format" in refusal(path)
    assert_same(read_returns(path, date_format="%Y_%j"), RETURNS)
    assert "data.date_format" in refusal(path, date_format="%Q")


@pytest.mark.parametrize("wrong", ["2024-13-02", "2024-02-30", "2024-01-0x", "soon"])
@pytest.mark.parametrize("right", ["2024-01-02", "2024-01-10"])
def test_a_wrong_date_is_named(tmp_path, right, wrong):
    assert wrong in refusal(save(tmp_path, PRICES.to_csv().replace(right, wrong)))


def test_labels_that_are_no_dates():
    with pytest.raises(NotDatesError, match="2002_1"):
        parse_dates(pd.Series(["2002_1", "2002_2"]), DataSettings())


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York"])
def test_time_zones_shift_no_date(tmp_path, zone, suffix):
    frame, path = prices(70), tmp_path / f"market{suffix}"
    getattr(frame.tz_localize(zone), f"to_{suffix[1:]}")(path)
    assert_same(read_returns(path), returns_of(frame))


def test_closes_at_different_hours_share_their_date(tmp_path):
    table = long(PRICES)
    table["Date"] = table["Date"].astype(str) + np.where(table["Ticker"] == "0700", " 16:00+08:00", " 17:30-05:00")
    assert_same(read_returns(save(tmp_path, table)), RETURNS)


def test_bars_keep_their_order_when_the_clocks_go_back(tmp_path):
    bars = pd.date_range("2024-11-03", periods=30, freq="30min", tz="America/New_York")
    np.testing.assert_allclose(read_returns(save(tmp_path, PRICES.set_axis(bars))), RETURNS)


def test_dates_and_times_in_two_columns(tmp_path):
    text = "<TICKER>,<DATE>,<TIME>,<CLOSE>\nA,20240102,093000,10\nA,20240102,100000,11\nA,20240103,093000,11.11\n"
    expected = pd.DataFrame({"A": [0.1, 0.01]}, pd.to_datetime(["2024-01-02 10:00", "2024-01-03 09:30"]))
    assert_same(read_returns(save(tmp_path, text)), expected)


def test_units_groups_and_letter_case_in_the_header(tmp_path):
    rows = PRICES[["AAA", "NA"]].to_csv(header=False)
    read = panel(save(tmp_path, f",Quotes,\nDATE ,open,ADJ_CLOSE (usd)\n,USD,USD\n{rows}", "NA.csv"))
    assert_same(read.returns, RETURNS[["NA"]])


def test_a_header_without_its_corner(tmp_path):
    assert_same(read_returns(save(tmp_path, PRICES.to_csv(index_label=False))), RETURNS)


def test_other_encodings_and_separators_are_asked_for(tmp_path):
    frame = PRICES.rename(columns={"AAA": "Nestlé"})
    for encoding in ("cp1252", "utf-16"):
        path = save(tmp_path, frame.to_csv().encode(encoding))
        assert "data.encoding" in refusal(path)
        assert_same(read_returns(path, encoding=encoding), returns_of(frame))
    assert "data.encoding" in refusal(path, encoding="morse")
    path = save(tmp_path, PRICES.to_csv(sep=" "))
    assert "data.separator" in refusal(path)
    assert_same(read_returns(path, separator=" "), RETURNS)
