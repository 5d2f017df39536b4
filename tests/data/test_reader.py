"""Every layout and format gives the returns of the clean file."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from stiefel_torch.data.reader import read_returns
from stiefel_torch.data.summary import Summary
from tests.data.clean_market import TICKERS, assert_same, long, panel, prices, refusal, returns_of, save

PRICES = prices()
RETURNS = returns_of(PRICES)
FIELDS = {"Adj Close": PRICES, "Close": PRICES + 1, "Open": PRICES + 2, "Volume": (PRICES * 100).round()}
YFINANCE = pd.concat(FIELDS, axis=1, names=["Price", "Ticker"])
LAYOUTS = {
    "dates down": (PRICES, "dates_down"),
    "newest first": (PRICES[::-1], "dates_down"),
    "unnamed dates": (PRICES.rename_axis(None), "dates_down"),
    "numbered rows": (PRICES.reset_index(), "dates_down"),
    "stocks down": (PRICES.T, "stocks_down"),
    "stocks down, newest first": (PRICES[::-1].T.rename_axis("Symbol"), "stocks_down"),
    "long": (long(PRICES).set_index(["Date", "Ticker"]), "long"),
    "long, shuffled": (long(PRICES).sample(frac=1, random_state=0), "long"),
    "long, unknown names": (long(PRICES).set_axis(["when", "what", "px"], axis=1).set_index("what"), "long"),
    "long, many fields": (YFINANCE.stack(future_stack=True), "long"),
    "long returns": (long(RETURNS, "ret").assign(prc=5.0), "long"),
    "returns": (RETURNS, "dates_down"),
    "returns under an empty first row": (PRICES.pct_change(), "dates_down"),
    "percent": (RETURNS * 100, "dates_down"),
    "yfinance": (YFINANCE, "yfinance"),
    "yfinance by ticker": (YFINANCE.swaplevel(axis=1).sort_index(axis=1), "yfinance"),
}


def write(frame, path):
    {".parquet": frame.to_parquet, ".xlsx": frame.to_excel}.get(path.suffix, frame.to_csv)(path)
    return path


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(tmp_path, name, suffix):
    frame, layout = LAYOUTS[name]
    read = panel(write(frame, tmp_path / f"market{suffix}"))
    assert_same(read.returns, RETURNS)
    assert read.summary.layout == layout


@pytest.mark.parametrize("name", ["market.csv.gz", "market.csv.bz2", "market.csv.xz", "market.zip", "MARKET.TXT"])
def test_compression(tmp_path, name):
    assert_same(read_returns(write(PRICES, tmp_path / name)), RETURNS)


def test_the_challenge_comes_back_exactly(tmp_path):
    values = np.random.default_rng(0).normal(0, 0.01, (12, 40))
    read = panel(save(tmp_path, pd.DataFrame(values).rename_axis("stocksID")))
    assert (read.returns.to_numpy() == values.T).all()
    assert list(read.returns.index) == list(range(40))
    assert list(read.returns.columns) == [str(stock) for stock in range(12)]
    assert (read.summary.layout, read.summary.set_aside) == ("challenge", {})


def test_whole_numbers_on_both_axes_need_the_layout(tmp_path):
    frame = pd.DataFrame(RETURNS.to_numpy())
    path = save(tmp_path, frame)
    assert "data.layout" in refusal(path)
    assert_same(read_returns(path, layout="dates_down"), frame.rename(columns=str))
    assert_same(read_returns(path, layout="stocks_down"), frame.T.rename(columns=str))


def test_day_labels_sort_as_numbers(tmp_path):
    read = read_returns(save(tmp_path, "day,A,B\n1,100,50\n10,121,50.5\n2,110,50\n"))
    assert_same(read, pd.DataFrame({"A": [0.1, 0.1], "B": [0, 0.01]}, index=[2, 10]))


def test_tickers_that_look_like_fields_are_stocks(tmp_path):
    frame = prices(tickers=["AAPL", "DAY", "ID", "LOW", "NAV", "OPEN", "TIME"])
    for spelt in (frame, frame.rename(columns=str.lower)):
        assert_same(read_returns(save(tmp_path, spelt)), returns_of(spelt))


def test_numeric_tickers_keep_their_zeros(tmp_path):
    frame = prices(tickers=["0005", "0700", "7203"])
    for form in (frame, frame.T, long(frame).set_index("Date")):
        assert_same(read_returns(save(tmp_path, form)), returns_of(frame))


def test_one_stock_prefers_adjusted_close(tmp_path):
    path = save(tmp_path, YFINANCE.xs("NA", axis=1, level=1), "BRK.B.csv")
    read = panel(path)
    assert_same(read.returns, RETURNS[["NA"]].set_axis(["BRK.B"], axis=1))
    assert "'Adj Close'" in "".join(read.summary.lines())
    np.testing.assert_allclose(read_returns(path, column="close")["BRK.B"], returns_of(PRICES + 1)["NA"])
    assert "data.column" in refusal(path, column="Last")


def test_unknown_columns_are_asked_for(tmp_path):
    table = long(PRICES, "x").rename(columns={"Ticker": "who"}).assign(y=1.5, sector="Energy")
    path = save(tmp_path, table.set_index("Date"))
    assert "data.stock_column" in refusal(path)
    assert "data.column" in refusal(path, stock_column="who")
    assert_same(read_returns(path, stock_column="who", column="x"), RETURNS)


def test_two_columns_of_dates(tmp_path):
    path = save(tmp_path, PRICES.rename_axis("traded").assign(paid=PRICES.index + pd.Timedelta(days=2)))
    assert "data.date_column" in refusal(path)
    assert_same(read_returns(path, date_column="traded"), RETURNS)


def test_folder(tmp_path):
    for ticker, suffix in zip(TICKERS, [".csv", ".csv.gz", ".csv", ".parquet", ".xlsx"], strict=True):
        write(YFINANCE.xs(ticker, axis=1, level=1), tmp_path / f"{ticker}{suffix}")
    write(YFINANCE.xs("BRK.B", axis=1, level=1, drop_level=False)[::-1], tmp_path / "BRK.B.csv")
    save(tmp_path, "Date,Close\n", "FAILED.csv")
    save(tmp_path, "# Prices\n", "README.md")
    save(tmp_path, b"\0\1", ".DS_Store")
    read = panel(tmp_path)
    assert_same(read.returns, RETURNS)
    assert read.summary.set_aside == {"files without a table": 1, "files or folders of other kinds": 1}
    save(tmp_path, "Date,Close\n2024-01-02,1.5\n2024-01-03,oops\n", "BAD.csv")
    assert "BAD.csv: 'oops'" in refusal(tmp_path)


def test_several_tables(tmp_path):
    first, second = (frame.to_csv(date_format="%Y%m%d") for frame in (RETURNS * 100, PRICES[:20]))
    path = save(tmp_path, f"Made by us, in 2024.\n\nDaily Returns\n{first}\n\nDaily Prices\n{second}\nCopyright\n")
    assert "data.table" in refusal(path)
    assert "2 = 'Daily Prices'" in refusal(path, table="daily")
    assert_same(read_returns(path, table=1), RETURNS)
    assert_same(read_returns(path, table="prices"), RETURNS[:19])


def test_several_sheets(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Closing prices"]}).to_excel(book, sheet_name="Notes", index=False)
        PRICES.to_excel(book, sheet_name="New", startrow=3, startcol=2)
        PRICES[:5].to_excel(book, sheet_name="Old")
    assert "data.table" in refusal(path)
    assert_same(read_returns(path, table="New"), RETURNS)


@pytest.mark.parametrize("form", [lambda frame: frame, lambda frame: frame.T, lambda frame: long(frame)])
def test_duplicates(tmp_path, form):
    read = panel(save(tmp_path, form(pd.concat([PRICES, PRICES[3:4]]))))
    assert_same(read.returns, RETURNS)
    assert read.summary.set_aside == {"repeated values": 5}
    message = refusal(save(tmp_path, form(pd.concat([PRICES, PRICES[3:4].assign(NA=7.5)]))))
    assert "'NA' on 2024-01-05" in message


def test_letter_case_joins_tickers_unless_they_share_a_date(tmp_path):
    table = long(PRICES)
    table.loc[35, "Ticker"] = "aaa"
    assert_same(read_returns(save(tmp_path, table)), RETURNS)
    pair = prices(tickers=["CPK", "CpK"])
    assert_same(read_returns(save(tmp_path, long(pair))), returns_of(pair))


@pytest.mark.parametrize(
    ("kind", "frame"),
    [("gross_returns", RETURNS + 1), ("log_returns", np.log1p(RETURNS)), ("percent_returns", RETURNS * 100)],
)
def test_kinds_of_values(tmp_path, kind, frame):
    assert_same(read_returns(save(tmp_path, frame), values=kind), RETURNS)


@pytest.mark.parametrize("frame", [RETURNS + 1, RETURNS.abs(), RETURNS * 10])
def test_doubtful_values_are_asked_for(tmp_path, frame):
    assert "data.values" in refusal(save(tmp_path, frame))


def test_penny_and_rebased_prices_are_prices(tmp_path):
    for frame in (PRICES / 1e5, PRICES / PRICES.iloc[0]):
        assert_same(read_returns(save(tmp_path, frame)), RETURNS)


def test_a_setting_that_contradicts_the_file_is_refused(tmp_path):
    assert "data.values" in refusal(save(tmp_path, PRICES / 1e5), values="returns")
    assert "data.values" in refusal(save(tmp_path, RETURNS), values="prices")
    assert "data.values" in refusal(save(tmp_path, RETURNS * 100), values="returns")
    assert "nearest is 'values'" in refusal(save(tmp_path, PRICES), valeus="prices")


def hours(days, bars):
    return pd.DatetimeIndex([day + pd.Timedelta(hours=10 + bar) for day in PRICES.index[:days] for bar in range(bars)])


@pytest.mark.parametrize(
    ("dates", "periods"),
    [
        (PRICES.index, 252),
        (pd.date_range("2024-01-01", periods=30), 365),
        (pd.date_range("2024-01-05", periods=30, freq="7D"), 52),
        (pd.date_range("2020-01-31", periods=30, freq="ME"), 12),
        (hours(5, 6), 6 * 252),
    ],
)
def test_frequency(tmp_path, dates, periods):
    path = save(tmp_path, PRICES.set_axis(dates))
    read = panel(path)
    assert_same(read.returns, RETURNS.set_axis(dates[1:]))
    assert read.summary.periods_per_year == periods
    assert panel(path, periods_per_year=100).summary.periods_per_year == 100


def test_summary_survives_json_and_counts_by_cause(tmp_path):
    frame = PRICES.assign(Comment="fine")
    frame.iloc[5, 0], frame.iloc[9, 1] = 0, np.inf
    summary = panel(save(tmp_path, frame)).summary
    assert Summary(**json.loads(json.dumps(dataclasses.asdict(summary)))) == summary
    assert summary.set_aside == {"infinite values": 1, "zero or negative prices": 1}
    assert (summary.source, summary.stocks, summary.dates, summary.missing) == ("market.csv", 5, 29, 2)
    assert "Not used:  'Comment'" in summary.lines()


def test_the_result_can_be_edited(tmp_path):
    read = read_returns(write(RETURNS[["AAA"]], tmp_path / "market.parquet"))
    read.iloc[0, 0] = 1.0
    assert read.iloc[0, 0] == 1.0


def test_reading_imports_nothing_heavy(tmp_path):
    script = (
        f"import sys, stiefel_torch; stiefel_torch.read_returns({str(save(tmp_path, PRICES))!r}); "
        "print({'torch', 'scipy', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_real_files(real_data):
    challenge = real_data / "challenge/X_train.csv"
    expected = np.loadtxt(challenge, delimiter=",", skiprows=1)[:, 1:].T
    assert (read_returns(challenge).to_numpy() == expected).all()
    for path in (real_data / "markets").glob("*.parquet"):
        returns = read_returns(path)
        assert returns.shape[1] == pd.read_parquet(path).shape[1]
