"""Every layout gives the same bars, adjusted alike, and no column that was not asked for."""

import numpy as np
import pandas as pd
import pytest

from stiefel_torch.data.reader import read_bars
from stiefel_torch.errors import StiefelError
from tests.data.clean_market import assert_same, prices, returns_of, save

CLOSE = prices(tickers=["AAA", "BBB", "CCC"])
VOLUME = pd.DataFrame(np.random.default_rng(0).integers(1000, 9000, CLOSE.shape) * 10.0, CLOSE.index, CLOSE.columns)
BARS = {"open": CLOSE * 1.002, "high": CLOSE * 1.01, "low": CLOSE * 0.98, "close": CLOSE, "volume": VOLUME}
SHARES = pd.DataFrame(1.0, CLOSE.index, CLOSE.columns)
SHARES.iloc[12:, 1] = 2
TRADED = {name: field * SHARES if name == "volume" else field / SHARES for name, field in BARS.items()}


def wide(fields):
    return pd.concat(fields, axis=1, names=["Price", "Ticker"], sort=True)


def long(fields):
    return wide(fields).stack(future_stack=True)


def assert_bars(bars, expected=BARS):
    assert_same(bars.returns, returns_of(CLOSE))
    assert list(bars.fields) == list(expected)
    for name, field in expected.items():
        assert set(bars.fields[name].dtypes) == {np.dtype(np.float32)}
        np.testing.assert_allclose(bars.fields[name], field[1:], rtol=1e-6)


FORMS = {
    "long": lambda fields: long(fields).reset_index(),
    "indexed": long,
    "unnamed levels, by stock": lambda fields: long(fields).swaplevel().sort_index().rename_axis([None, None]),
    "shuffled": lambda fields: long(fields).reset_index().sample(frac=1, random_state=0).astype({"Ticker": "category"}),
    "yfinance": wide,
    "yfinance by ticker": lambda fields: wide(fields).swaplevel(axis=1).sort_index(axis=1)[::-1],
}


@pytest.mark.parametrize("form", FORMS)
def test_frames_and_their_files(tmp_path, form):
    frame = FORMS[form](BARS)
    before = frame.copy()
    frame.to_parquet(tmp_path / "bars.parquet")
    for source in (frame, save(tmp_path, frame), tmp_path / "bars.parquet"):
        assert_bars(read_bars(source))
    pd.testing.assert_frame_equal(frame, before)


def test_polars():
    polars = pytest.importorskip("polars")
    frame = polars.from_pandas(long(BARS).reset_index()).cast({"Date": polars.Date})
    assert_bars(read_bars(frame))
    assert_bars(read_bars(frame.cast({"Ticker": polars.Categorical, "volume": polars.Int64})))


def test_a_frame_gets_a_files_checks():
    frame = long(BARS).reset_index()
    with pytest.raises(StiefelError, match="conflicting duplicate rows: 'AAA' on 2024-01-02"):
        read_bars(pd.concat([frame, frame[:1].assign(close=1.0)]))
    with pytest.raises(StiefelError, match="row 1 has no ticker"):
        read_bars(frame.assign(Ticker=frame["Ticker"].shift()))
    with pytest.raises(StiefelError, match="not list"):
        read_bars([1.0, 2.0])


@pytest.mark.parametrize("form", [long, wide])
@pytest.mark.parametrize(
    "fields",
    [
        TRADED | {"Adj Close": CLOSE},
        TRADED | {f"adj_{name}": field for name, field in BARS.items()},
        TRADED | {"adj_factor": SHARES},
        TRADED | {"pre_close": TRADED["close"] / (1 + returns_of(CLOSE))},
        TRADED | {"ret": returns_of(CLOSE)},
    ],
    ids=lambda fields: list(fields)[-1],
)
def test_all_prices_are_adjusted_as_the_close_is(form, fields):
    bars = read_bars(form(fields))
    if "ret" in fields:  # the first return has a row of bars, but no close before it
        assert_same(bars.returns, returns_of(CLOSE))
        np.testing.assert_allclose(bars.fields["high"].pct_change()[1:], returns_of(CLOSE)[1:], atol=1e-6)
    else:
        assert_bars(bars)


def test_raw_prices_are_not_set_beside_an_adjusted_close():
    assert_bars(read_bars(long({"open": TRADED["open"], "Adj Close": CLOSE})), {})


def test_returns_from_the_open_come_without_the_later_prices_of_the_day():
    assert list(read_bars(long(BARS), column="open").fields) == ["volume"]


def test_inputs_choose_the_fields():
    frame = long(BARS | {"pe": CLOSE / 7, "next_return": returns_of(CLOSE).shift(-1)})
    assert_bars(read_bars(frame))
    assert_bars(read_bars(frame, inputs=["returns"]), {})
    assert_bars(read_bars(frame, inputs=["bars", "pe"]), BARS | {"pe": CLOSE / 7})
    assert_bars(read_bars(frame, inputs=["close", "volume"]), {"close": CLOSE, "volume": VOLUME})
    assert_bars(read_bars(frame[["close", "high"]]), {"high": BARS["high"], "close": CLOSE})
    assert_bars(read_bars(CLOSE), {})
    for data, name in ((frame, "roe"), (frame.drop(columns="low"), "low"), (CLOSE, "pe")):
        with pytest.raises(StiefelError, match=f"the input '{name}' is not in the data"):
            read_bars(data, inputs=["bars", name])


def test_volumes_with_letters(tmp_path):
    frame = long(BARS)
    assert_bars(read_bars(frame.assign(volume=[f"{volume / 1000:.2f}K" for volume in frame["volume"]])))
    bars = read_bars(frame.assign(volume="lots"))
    assert "volume" not in bars.fields
    assert bars.summary.unused_columns == ["volume"]


@pytest.mark.parametrize("name", ["open", "close", "volume"])
def test_a_word_among_a_fields_numbers_matters_only_if_the_field_does(name):
    frame = long(TRADED | {"Adj Close": CLOSE}).astype(str)
    frame.iloc[5, frame.columns.get_loc(name)] = "about 5"
    with pytest.raises(StiefelError, match="'about 5'"):
        read_bars(frame)
    assert_bars(read_bars(frame, inputs=["returns"]), {})


@pytest.mark.parametrize("form", ["plain", "three header rows", "parquet", "titled", "each its own"])
def test_folders(tmp_path, form):
    for number, stock in enumerate(CLOSE):
        frame = wide(TRADED | {"Adj Close": CLOSE}).xs(stock, axis=1, level=1, drop_level=form != "three header rows")
        if form == "parquet":
            frame.to_parquet(tmp_path / f"{stock}.parquet")
        elif form == "titled":
            save(tmp_path, f"Bars of {stock}\n\n" + frame.to_csv().replace("\n", ",\n") + "\n", f"{stock}.csv")
        elif form == "each its own":
            texts = [frame.drop(columns="Adj Close").to_csv(), frame.to_csv() + "Total,,,,,,1\n", frame.to_csv()]
            save(tmp_path, texts[number], f"{stock}.csv")
        else:
            save(tmp_path, frame, f"{stock}.csv")
    assert_bars(read_bars(tmp_path))


def save_with_footers(folder, footers):
    for stock, footer in zip(CLOSE, footers, strict=True):
        save(folder, wide(BARS).xs(stock, axis=1, level=1).to_csv() + footer.format(stock), f"{stock}.csv")


@pytest.mark.parametrize(
    ("footer", "notes"),
    [
        ("Prices of {}\n", 3),
        ("Total,,,,,1200\n", 3),
        ("\nSource: {}, Inc.\nNo advice\n", 0),
        ("\n" + "or," * 9 + "\n", 0),
    ],
)
def test_footers_in_a_folder_are_counted(tmp_path, footer, notes):
    save_with_footers(tmp_path, [footer] * 3)
    assert_bars(bars := read_bars(tmp_path))
    assert bars.summary.set_aside.get("rows of notes or totals", 0) == notes


def test_a_mistyped_last_date_is_not_taken_for_a_footer(tmp_path):
    save_with_footers(tmp_path, ["Total,1.5,1.5,1.5,1.5,9\n"] * 2 + ["2024-o3-01,1.5,1.5,1.5,1.5,9\n"])
    with pytest.raises(StiefelError, match="'2024-o3-01' is not a date"):
        read_bars(tmp_path)


def test_like_files_lose_no_row_to_anothers_header(tmp_path):
    for stock in CLOSE:
        header, _, rows = wide(BARS).xs(stock, axis=1, level=1).to_csv().partition("\n")
        units = "\n,USD,USD,USD,USD,shares\n" if stock == "AAA" else "\n"
        save(tmp_path, header + units + rows, f"{stock}.csv")
    assert_bars(read_bars(tmp_path))


def test_a_fault_in_one_of_many_like_files_is_named(tmp_path):
    for stock in CLOSE:
        text = wide(BARS).xs(stock, axis=1, level=1).to_csv()
        save(tmp_path, text.replace(f",{CLOSE['BBB'].iloc[3]},", ",oops,"), f"{stock}.csv")
    with pytest.raises(StiefelError, match=r"BBB\.csv: 'oops' \(row 5, column 'close'\)"):
        read_bars(tmp_path)


def test_qlib_folder(tmp_path):
    (tmp_path / "calendars").mkdir()
    days = ["2023-12-28", "2023-12-29", *CLOSE.index.strftime("%Y-%m-%d")]
    (tmp_path / "calendars/day.txt").write_text("\n".join(days))
    for stock in CLOSE:
        (folder := tmp_path / "features" / stock.lower()).mkdir(parents=True)
        for name, field in (BARS | {"factor": SHARES}).items():
            np.r_[2, field[stock]].astype("<f4").tofile(folder / f"{name}.day.bin")
    bars = read_bars(tmp_path, inputs=["bars", "factor"])
    assert list(bars.returns) == list(CLOSE)
    assert list(bars.returns.index) == list(CLOSE.index[1:])
    np.testing.assert_allclose(bars.returns, returns_of(CLOSE), atol=1e-6)
    for name, field in (BARS | {"factor": SHARES}).items():
        np.testing.assert_allclose(bars.fields[name], field[1:], rtol=1e-6)
    np.arange(50, dtype="<f4").tofile(folder / "low.day.bin")
    with pytest.raises(StiefelError, match=r"ccc/low\.day\.bin is damaged"):
        read_bars(tmp_path)


def test_real_bars(real_data):
    path = real_data / "bars/nyse_2000_2007/bars.parquet"
    expected = pd.read_parquet(path).pivot(index="date", columns="stock")
    bars = read_bars(path)
    for name, field in bars.fields.items():
        assert field.notna().mean(axis=None) > 0.9
        assert not (field - expected[name].loc[field.index]).abs().max(axis=None)
