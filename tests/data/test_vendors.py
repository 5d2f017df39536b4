"""Files as vendors write them give the right returns, or a message that names a setting which does."""

import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from stiefel_torch.data.reader import read_bars, read_returns
from tests.data.clean_market import assert_same, long, panel, prices, refusal, returns_of, save

CASES = Path(__file__).parent / "cases"
PRICES = prices(tickers=["QAA", "QBB", "QCC"])
RETURNS = returns_of(PRICES)


@pytest.mark.parametrize(
    ("name", "stocks", "count", "date", "stock", "value"),
    [
        ("bdh_date_per_ticker", 3, 36, "2023-03-16", "QCC US Equity", -0.022739),
        ("bdh_first_is_shortest", 2, 24, "2023-03-16", "QCC US Equity", -0.022739),
        ("bbg_builder", 3, 37, "2023-03-16", "QCC US Equity", -0.022739),
        ("bbg_errors", 5, 51, "2023-03-16", "QCC", -0.022739),
        ("polish_one_stock", 1, 13, "2023-03-22", "polish_one_stock", -0.011678),
        ("chinese_long", 4, 52, "2023-03-22", "009901", -0.011678),
        ("metastock", 4, 52, "2023-03-22", "QAA", -0.011678),
        ("tushare_bonus", 4, 48, "2023-03-22", "900019.SH", -0.011678),
        ("crsp_negprc", 4, 52, "2023-03-22", "90001", -0.011678),
        ("crsp_letters", 4, 52, "2023-03-22", "90001", -0.011678),
        ("epoch_ms_then_us", 1, 13, "2025-01-01", "epoch_ms_then_us", 57.89 / 60.39 - 1),
        ("utc_midnights", 4, 40, "2023-03-14", "QAA.DE", 20.21 / 20.64 - 1),
    ],
)
def test_cases(name, stocks, count, date, stock, value):
    returns = read_returns(CASES / f"{name}.csv")
    assert (returns.shape[1], returns.count().sum()) == (stocks, count)
    assert returns.loc[date, stock] == pytest.approx(value, abs=1e-6)


def test_the_message_names_the_rows_to_choose(tmp_path):
    table = pd.read_csv(CASES / "exchange_series.csv")
    for day, rows in table.groupby("TIMESTAMP"):
        rows.to_csv(tmp_path / f"cm{day}bhav.csv", index=False)
    for path in (CASES / "exchange_series.csv", tmp_path):
        where = re.search(r"data\.where=(\S+)", refusal(path))[1]
        assert read_returns(path, where=where).loc["2023-03-14", "QAA"] == pytest.approx(86.96 / 87.25 - 1)
    assert list(read_returns(path, where="series=eq,be; SYMBOL=QBB,QCC")) == ["QBB", "QCC"]
    assert "'EQ', 'N1'" in refusal(CASES / "exchange_series.csv", where="SERIES=BE")
    assert "COLUMN=VALUE" in refusal(CASES / "exchange_series.csv", where="EQ")


def test_a_row_for_each_field(tmp_path):
    rows = pd.concat([long(PRICES + 1, "Value").assign(Item="Open"), long(PRICES, "Value").assign(Item="Close")])
    path = save(tmp_path, rows.set_index("Date"))
    assert "data.where=Item=Close" in refusal(path)
    assert_same(read_returns(path, where="Item=Close"), RETURNS)


OWN_DAYS = {"QAA": slice(4, 12), "QBB": slice(0, 30), "QCC": slice(10, 30)}
STAGGERED = pd.DataFrame({stock: PRICES[stock].iloc[rows] for stock, rows in OWN_DAYS.items()})


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    "block",
    [
        lambda stock, rows: [["Date", stock], *rows],
        lambda stock, rows: [["", stock], *rows],
        lambda stock, rows: [[f"{stock} date", stock, ""], *([*row, ""] for row in rows)],
        lambda stock, rows: [[stock, "Date"], *(row[::-1] for row in rows)],
        lambda stock, rows: [[stock, "", ""], ["Date", "PX_LAST", ""], *([*row, ""] for row in rows)],
        lambda stock, rows: [["", stock], ["Dates", "PX_LAST"], *rows],
        lambda stock, rows: [[stock, "", ""], ["Date", "Open", "Close"], *([day, 1.5, close] for day, close in rows)],
        lambda stock, rows: [
            ["Date", stock],
            *([(pd.Timestamp(day) - pd.Timestamp("1899-12-30")).days, close] for day, close in rows),
        ],
    ],
)
def test_stocks_with_dates_of_their_own(tmp_path, block, suffix):
    series = {stock: cells.dropna() for stock, cells in STAGGERED.items()}
    blocks = [
        block(stock, [[str(day.date()), close] for day, close in cells.items()]) for stock, cells in series.items()
    ]
    sheet, path = pd.concat(map(pd.DataFrame, blocks), axis=1), tmp_path / f"bdh{suffix}"
    (sheet.to_csv if suffix == ".csv" else sheet.to_excel)(path, header=False, index=False)
    assert_same(read_returns(path), returns_of(STAGGERED))


def test_other_columns_do_not_hide_the_stocks_own_dates(tmp_path):
    path = CASES / "bdh_date_per_ticker.csv"
    table = pd.read_csv(path).assign(Note="checked", Saved="2023-04-01")
    assert_same(read_returns(save(tmp_path, table)), read_returns(path))
    table.iloc[0, [1, 3]] = np.nan
    holed = read_returns(save(tmp_path, table.to_csv(na_rep="#N/A N/A", index=False).replace("#N/A N/A,#N/A N/A", ",")))
    assert_same(holed, read_returns(path)[1:])
    assert "data.date_column" in refusal(save(tmp_path, table.iloc[:, 1:6].to_csv(index=False)))


def test_a_second_column_of_dates_is_not_always_a_stock(tmp_path):
    table = PRICES["QAA"].rename("Close").to_frame().assign(ExDate="2024-01-05", Dividend=0.5)
    assert_same(read_returns(save(tmp_path, table, "QAA.csv")), RETURNS[["QAA"]])


@pytest.mark.parametrize(
    "header",
    [
        "Name,A Inc,B Inc,C Inc\nCode,QAA,QBB,QCC\nCURRENCY,U$,U$,U$\n",
        ",QAA,QBB,QCC\nDates,MY_FIELD,MY_FIELD,MY_FIELD\n",
        ",QAA,QBB,QCC\n,Total Return,Total Return,Total Return\nDates" + ",TOT_RETURN_INDEX_GROSS_DVDS" * 3 + "\n",
        ",QAA,QBB,QCC\nTimestamp,Trade Close,Trade Close,Trade Close\n",
    ],
)
def test_tickers_in_an_upper_header_row(tmp_path, header):
    assert_same(read_returns(save(tmp_path, header + PRICES.to_csv(header=False))), RETURNS)


def test_unknown_fields_under_tickers_are_asked_for(tmp_path):
    path = save(tmp_path, pd.concat({"px_a": PRICES + 1, "px_b": PRICES}, axis=1).swaplevel(axis=1))
    assert "data.column" in refusal(path)
    assert_same(read_returns(path, column="px_b"), RETURNS)


@pytest.mark.parametrize("name", ["{1}.{0}", "{0}_{1}", "{1} {0}", "('{0}', '{1}')", "{1} - {0}"])
def test_a_field_and_a_ticker_in_one_name(tmp_path, name):
    table = pd.concat({"Open": PRICES + 2, "Close": PRICES + 1, "Adj Close": PRICES}, axis=1)
    assert_same(read_returns(save(tmp_path, table.set_axis([name.format(*pair) for pair in table], axis=1))), RETURNS)


@pytest.mark.parametrize(
    "labels",
    [
        ["Small Value", "Large Value", "Small Growth"],
        ["High Beta", "Low Beta", "Low Vol"],
        ["LOW US", "OPEN US", "NAV US"],
    ],
)
def test_names_with_a_fields_word_in_them_are_stocks(tmp_path, labels):
    assert_same(read_returns(save(tmp_path, PRICES.set_axis(labels, axis=1))), RETURNS.set_axis(labels, axis=1))


def test_volumes_and_calendar_columns_beside_prices_are_not_stocks(tmp_path):
    parts = {"Year": PRICES.index.year, "Month": PRICES.index.month, "Day": PRICES.index.day}
    for table in (PRICES.join((PRICES * 9).add_suffix("_volume")), PRICES.assign(**parts)):
        assert_same(read_returns(save(tmp_path, table)), RETURNS)
    assert_same(read_returns(save(tmp_path, table.set_index(list(parts)))), RETURNS)


def test_joined_files_must_share_their_header(tmp_path):
    text = PRICES[:15].to_csv() + PRICES[15:][["QAA", "QCC", "QBB"]].to_csv()
    assert "header comes again" in refusal(save(tmp_path, text))


def one_stock(seed):
    random, close = np.random.default_rng(seed), prices(40, ["close"], seed)["close"]
    start = close.shift().fillna(close) * random.normal(1, 0.003, 40)
    high, low = (
        np.maximum(start, close) * random.uniform(1, 1.01, 40),
        np.minimum(start, close) * random.uniform(0.99, 1, 40),
    )
    volume = random.lognormal(10, 0.4, 40).round()
    return pd.DataFrame(
        {"Avaus": start, "Ylin": high, "Alin": low, "Päätös": close, "Vaihto": volume, "Muutos": close.diff()}
    ).round(2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("columns", [[0, 1, 2, 3, 4], [0, 1, 2, 3], [3, 4], [3, 5]])
def test_fields_under_unknown_names_are_not_taken_for_stocks(tmp_path, columns, seed):
    path = save(tmp_path, one_stock(seed).iloc[:, columns], "close.csv")
    assert "data.column" in refusal(path)
    assert_same(read_returns(path, column="Päätös"), returns_of(prices(40, ["close"], seed)))


AVERAGES = {
    "short": lambda close: {"MA2": close.rolling(2).mean()},
    "long": lambda close: {"Keskiarvo": close.rolling(200).mean()},
    "longer than the file": lambda close: {"Keskiarvo": close.rolling(300, min_periods=1).mean()},
    "of the days before": lambda close: {"Keskiarvo": close.rolling(10).mean().shift()},
    "exponential": lambda close: {"EMA": close.ewm(span=26).mean()},
    "weighted": lambda close: {"WMA": close.rolling(9).apply(lambda last: np.average(last, weights=range(1, 10)))},
    "many": lambda close: {f"K{rows}": close.rolling(rows).mean() for rows in range(5, 105, 5)},
}


@pytest.mark.parametrize("kind", AVERAGES)
@pytest.mark.parametrize("rows", [slice(250), slice(-250, None)], ids=["starting empty", "filled"])
def test_a_price_beside_its_moving_averages_is_not_several_stocks(tmp_path, kind, rows):
    close = prices(600, ["close"])["close"]
    table = pd.DataFrame({"Päätös": close, **AVERAGES[kind](close)}).round(2)[rows]
    path = save(tmp_path, table, "close.csv")
    assert "moving average of 'Päätös'" in refusal(path)
    assert_same(read_returns(path, column="Päätös"), returns_of(close[table.index].to_frame()))
    assert read_returns(path, layout="dates_down").shape[1] == table.shape[1]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("rows", "level"), [(20, 1), (60, 1), (250, 0.02)])
def test_a_price_beside_one_long_average_is_asked_about(tmp_path, seed, rows, level):
    close = level * prices(600, ["close"], seed)["close"]
    table = pd.DataFrame({"QAA": close, "QAA trend": close.rolling(200).mean()}).round(2)[-rows:]
    assert "data.column" in refusal(save(tmp_path, table))


@pytest.mark.parametrize("days", [12, 40, 250, 1500])
@pytest.mark.parametrize("seed", range(5))
def test_share_classes_trackers_and_smooth_funds_are_stocks(days, seed):
    random, close = np.random.default_rng(seed), prices(days, ["A"], seed)["A"]
    others = {
        "CLASS": close * random.normal(1.01, 0.001, days),
        "ETF": close / 10 * random.normal(1, 0.0002, days),
        "THIN": close.where(np.arange(days) % 4 == 0).ffill(),
        "ASIA": close.shift().bfill() * random.normal(1, 0.005, days),
        "CASH": close.mean() * np.cumprod(1 + np.linspace(0, 2e-4, days)),
    }
    for name, other in others.items():
        assert read_bars(close.to_frame().assign(**{name: other}).round(2)).returns.shape[1] == 2


def test_a_stock_that_runs_for_months_is_no_average_of_itself_or_its_tracker():
    close = prices(1000, ["A"])["A"] * np.exp(2 * np.sin(np.arange(1000) / 60))
    assert read_bars(pd.DataFrame({"A": close, "ETF": (close / 10).round(2)})).returns.shape[1] == 2


def test_real_stocks_in_small_panels_are_no_averages(real_data):
    market = pd.read_parquet(real_data / "markets/sp500_2013_2018.parquet")
    classes = ["GOOG", "GOOGL", "FOX", "FOXA", "NWS", "NWSA", "DISCA", "DISCK", "UA", "UAA"]
    for days in (20, 60, 250, len(market)):
        assert list(read_bars(market[classes][-days:]).returns) == classes


def test_stocks_that_start_level_and_move_together_are_stocks():
    random = np.random.default_rng(0)
    for days in (12, 30, 100) * 10:
        steps = random.normal(0, 0.01, (days, 8)) + random.normal(0, 0.01, (days, 1))
        frame = pd.DataFrame(
            100 * np.exp(steps.cumsum(axis=0)), pd.bdate_range("2024-01-02", periods=days), [*"ABCDEFGH"]
        )
        assert read_bars(frame).returns.shape == (days - 1, 8)


def test_a_long_table_under_unknown_names_is_asked_about_step_by_step(tmp_path):
    table = long(PRICES.set_axis(["01", "02", "03"], axis=1)).set_axis(["päivä", "koodi", "päätös"], axis=1)
    path = save(tmp_path, table.assign(avaus=2.5).to_csv(index=False, date_format="%Y%m%d"))
    assert "data.stock_column" in refusal(path)
    assert "data.column" in refusal(path, stock_column="koodi")
    assert_same(read_returns(path, stock_column="koodi", column="päätös"), RETURNS.set_axis(["01", "02", "03"], axis=1))


SPLITS = pd.DataFrame(1.0, PRICES.index, PRICES.columns)
SPLITS.iloc[10, 0], SPLITS.iloc[20, 1] = 1.5, 0.25
SHARES = SPLITS.cumprod()
TRADED = PRICES / SHARES


@pytest.mark.parametrize(
    ("close", "name", "column"),
    [
        (TRADED, "adj_factor", SHARES * 3),
        (TRADED, "CFACPR", SHARES.iloc[-1] / SHARES),
        (TRADED, "ajexdi", SHARES.iloc[-1] / SHARES),
        (TRADED, "factor", SHARES),
        (TRADED, "splitFactor", SPLITS),
        (TRADED, "AdjustmentFactor", 1 / SPLITS),
        (TRADED, "Stock Splits", SPLITS.replace(1, 0)),
        (TRADED, "pre_close", TRADED / (1 + RETURNS)),
        (TRADED, "pct_chg", 100 * RETURNS),
        (TRADED, "change", TRADED - TRADED / (1 + RETURNS)),
        (PRICES, "adj_factor", SHARES),
        (PRICES, "Stock Splits", SPLITS.replace(1, 0)),
        (PRICES, "factor", RETURNS.abs()),
        (PRICES, "change", RETURNS.shift(-1)),
        (PRICES, "pre_close", PRICES * 1.01),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_files_own_adjustment_is_applied_once(tmp_path, close, name, column):
    path = save(tmp_path, pd.concat({"close": close, name: column}, axis=1, sort=True).stack(future_stack=True))
    assert_same(read_returns(path), RETURNS)
    assert_same(read_returns(path, adjust=False), returns_of(close))


def test_a_stated_move_does_not_hide_the_moves_of_missing_rows(tmp_path):
    table = pd.concat({"close": TRADED, "pct_chg": 100 * RETURNS}, axis=1, sort=True).stack(future_stack=True)
    gaps = [(PRICES.index[row], "QCC") for row in (5, 12, 22)]
    returns = read_returns(save(tmp_path, table.drop(gaps)))
    np.testing.assert_allclose((1 + returns).prod(), PRICES.iloc[-1] / PRICES.iloc[0])


def test_a_small_dividend_follows_the_factors_name(tmp_path):
    factor = SHARES**0.01
    table = pd.concat({"close": PRICES / factor, "adj_factor": factor}, axis=1).stack(future_stack=True)
    assert_same(read_returns(save(tmp_path, table)), RETURNS)


def test_crsp_codes_are_missing_only_in_crsp_columns(tmp_path):
    holed = RETURNS.copy()
    holed.iloc[[3, 4], 0] = np.nan
    table = long(RETURNS, "RET").astype({"RET": object})
    table.loc[[3, 4], "RET"] = "B", -66.0
    assert_same(read_returns(save(tmp_path, table)), holed)
    named = RETURNS.set_axis(["AAPL", "MSFT", "PRC"], axis=1)
    assert_same(read_returns(save(tmp_path, named)), named)


@pytest.mark.parametrize(
    "error", ["#N/A Field Not Applicable", "#WERT!", "#¡VALOR!", "$$ER: E100", "@NA", "Loading..."]
)
def test_errors_of_add_ins_are_missing(tmp_path, error):
    holed = RETURNS.copy()
    holed.iloc[:20, 1] = np.nan
    assert_same(read_returns(save(tmp_path, holed.to_csv(na_rep=error))), holed)


@pytest.mark.parametrize(
    "zones", [["Europe/Berlin"] * 3, ["Asia/Tokyo", "Europe/London", "America/New_York"], ["Australia/Sydney"] * 3]
)
@pytest.mark.parametrize("hour", [0, 16])
@pytest.mark.parametrize("spell", [str, pd.Timestamp.timestamp])
def test_local_midnights_and_closes_in_utc_keep_their_day(tmp_path, zones, hour, spell):
    frame = prices(70, [*"ABC"])
    parts = [
        frame[stock].set_axis((frame.index + pd.Timedelta(hours=hour)).tz_localize(zone).tz_convert("UTC"))
        for stock, zone in zip(frame, zones, strict=True)
    ]
    assert_same(
        read_returns(save(tmp_path, pd.concat(parts, axis=1, sort=True).rename(index=spell))), returns_of(frame)
    )


def in_utc(frame, zone, hour=0):
    return frame.set_axis((frame.index + pd.Timedelta(hours=hour)).tz_localize(zone).tz_convert("UTC"))


@pytest.mark.parametrize("spell", [str, pd.Timestamp.timestamp, lambda stamp: stamp.tz_localize(None)])
@pytest.mark.parametrize("step", ["B", "D", "W-FRI", "BME"])
def test_aucklands_midnights_are_known_by_its_daylight_saving(tmp_path, spell, step):
    frame = PRICES.set_axis(pd.date_range("2024-03-18", periods=30, freq=step, name="Date"))
    assert_same(read_returns(save(tmp_path, in_utc(frame, "Pacific/Auckland").rename(index=spell))), returns_of(frame))


@pytest.mark.parametrize("week", ["Mon Tue Wed Thu Fri", "Sun Mon Tue Wed Thu"])
@pytest.mark.parametrize("days", [30, 300])
@pytest.mark.parametrize(
    ("zone", "hour"), [("UTC", 11), ("UTC", 12), ("Asia/Jerusalem", 14), ("Asia/Jerusalem", 0), ("Asia/Riyadh", 0)]
)
def test_noon_in_utc_and_weeks_from_sunday_keep_their_day(tmp_path, week, days, zone, hour):
    frame = prices(days).set_axis(pd.bdate_range("2024-05-01", periods=days, freq="C", weekmask=week, name="Date"))
    path, could_be_auckland = save(tmp_path, in_utc(frame, zone, hour)), (week[:3], days, hour) == ("Sun", 30, 12)
    if could_be_auckland:
        assert "data.timezone" in refusal(path)
    assert_same(read_returns(path, timezone=zone if could_be_auckland else None), returns_of(frame))


@pytest.mark.parametrize(("zone", "step"), [("Pacific/Auckland", "B"), ("Asia/Tokyo", "W-FRI"), ("Asia/Shanghai", "D")])
def test_stamps_in_utc_that_fit_either_day_are_asked_about(tmp_path, zone, step):
    frame = PRICES.set_axis(pd.date_range("2024-05-06", periods=30, freq=step, name="Date"))
    path = save(tmp_path, in_utc(frame, zone))
    assert "data.timezone" in refusal(path)
    assert_same(read_returns(path, timezone=zone), returns_of(frame))
    assert "timezone cannot be" in refusal(path, timezone="Mars/Olympus")


def test_unix_times_before_1973(tmp_path):
    frame = PRICES.set_axis(pd.date_range("1965-01-01", periods=30, freq="YS", name="Date"))
    path = save(tmp_path, frame.rename(index=lambda day: int(day.timestamp() * 1000)))
    assert_same(read_returns(path), returns_of(frame))


@pytest.mark.parametrize("period", ["D", "M"])
@pytest.mark.parametrize("form", [lambda frame: frame, lambda frame: frame.T, long])
def test_pandas_periods(tmp_path, period, form):
    frame = PRICES.set_axis(pd.period_range("2020-01-02", periods=30, freq=period, name="Date"))
    form(frame).to_parquet(tmp_path / "periods.parquet")
    assert_same(read_returns(tmp_path / "periods.parquet"), returns_of(frame.to_timestamp()))
    assert_same(read_bars(form(frame)).returns, returns_of(frame.to_timestamp()))


def test_zips(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "prices.zip", "w") as archive:
        archive.writestr("data/", "")
        archive.writestr("data/prices.csv", PRICES.to_csv())
        archive.writestr("data/.DS_Store", b"\0\1")
        archive.writestr("__MACOSX/data/._prices.csv", b"\0\5")
    assert_same(read_returns(path), RETURNS)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("early.parquet", PRICES[:9].to_parquet())
    assert "data.table=prices.csv" in refusal(path)
    assert_same(read_returns(path, table="prices.csv"), RETURNS)
    assert_same(read_returns(path, table="early"), RETURNS[:8])


def test_hidden_sheets_and_formatted_empty_cells(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
        PRICES.to_excel(writer, sheet_name="Prices")
        PRICES[:9].to_excel(writer, sheet_name="Cache")
        writer.book["Cache"].sheet_state = "hidden"
        writer.book["Prices"]["XFD1048576"].font = openpyxl.styles.Font(bold=True)
    assert_same(read_returns(path), RETURNS)
    assert_same(read_returns(path, table="Cache"), RETURNS[:8])


def test_a_table_of_features_points_to_rank(tmp_path):
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 12))).add_prefix("x")
    table = long(PRICES).drop(columns="Close").join(features)
    assert "stiefel rank" in refusal(save(tmp_path, table))
    assert "stiefel rank" in refusal(
        save(tmp_path, features.iloc[:, :3].assign(era="era1", target=0.5).set_index("era"))
    )
    assert panel(save(tmp_path, long(PRICES).join(features))).summary.columns == ["Close"]
