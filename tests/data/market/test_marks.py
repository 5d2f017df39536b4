"""Doubtful returns: what is marked, that nothing is deleted, and that no cut knows of a later row."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stiefel_torch.data.doubts import WRONG_PRICES
from stiefel_torch.data.frames import as_panel
from stiefel_torch.data.simulated import simulate_market
from stiefel_torch.errors import StiefelError
from tests.data.clean_market import assert_same, returns_of
from tests.data.market.panels import TICKERS, all_marks, build, marked


def walks(seed=0, days=60, tickers=TICKERS):
    steps = np.random.default_rng(seed).normal(0, 0.01, (days, len(tickers)))
    return pd.DataFrame(50 * np.exp(steps.cumsum(axis=0)), pd.bdate_range("2024-01-02", periods=days), tickers)


@pytest.fixture
def market():
    return walks()


@pytest.fixture
def volume(market):
    return market * 0 + np.random.default_rng(1).uniform(900, 1100, market.shape)


@pytest.mark.parametrize("way", ["prices", "returns", "frame"])
@pytest.mark.parametrize(
    ("rows", "factor", "expected"),
    [
        (slice(20, None), 0.2, {20: "LIMIT"}),
        (slice(20, None), 2.3, {20: "LIMIT"}),
        (slice(20, None), 1 / 2, {20: "SPLIT"}),
        (slice(20, None), 1 / 3, {20: "SPLIT"}),
        (slice(20, None), 0.6, {}),
        (slice(20, None), 1.7, {}),
        (slice(20, 21), 1000, {20: "SPIKE", 21: "REBOUND"}),
        (slice(20, 21), 1.16, {20: "SPIKE", 21: "REBOUND"}),
        (slice(20, 30), 0.01, {20: "SPIKE", 30: "REBOUND"}),
        (slice(20, 50), 0.01, {20: "LIMIT", 50: "LIMIT"}),
        (slice(20, 36, 15), 1.6, {20: "SPIKE", 21: "REBOUND", 35: "REBOUND", 36: "REBOUND"}),
    ],
)
def test_large_moves_are_marked_and_kept(market, rows, factor, expected, way):
    market.iloc[rows, 3] *= factor
    returns = returns_of(market)
    read = as_panel(returns) if way == "frame" else build(market if way == "prices" else returns)
    assert_same(read.returns, returns)
    assert all_marks(read) == {("S3", row, cause) for row, cause in expected.items()}
    assert sum(read.summary.doubts.values()) == len(expected)


def test_a_halving_is_no_split_in_adjusted_prices_or_in_a_crash(market):
    market.iloc[20:, 0] /= 2
    assert build(market, adjusted=True).doubts is None
    market.iloc[20:, 1:] *= 0.6
    assert build(market).doubts is None


@pytest.mark.parametrize(
    ("factor", "surge", "opening", "cause"),
    [
        (0.5, 2, None, "SPLIT"),
        (0.5, 10, None, None),
        (0.5, 4, "at the new price", "SPLIT"),
        (0.5, 4, "at the old price", None),
        (0.2, 5, None, "LIMIT"),
        (0.2, 30, None, None),
        (2.3, 1, "at the old price", "LIMIT"),
        (2.3, 10, None, None),
    ],
)
def test_volume_and_the_open_tell_news_from_a_split(market, volume, factor, surge, opening, cause):
    market.iloc[30:, 0] *= factor
    volume.iloc[30, 0] *= surge
    bars = {"open": market.shift(int(opening == "at the old price")), "close": market} if opening else {}
    assert all_marks(build(market, volume=volume, **bars)) == ({("S0", 30, cause)} if cause else set())


def test_volume_does_not_bear_out_a_close_outside_its_bar(market, volume):
    high, low = market * 1.01, market * 0.99
    market.iloc[-1, 0] *= 0.2
    volume.iloc[-1, 0] *= 100
    assert marked(build(market, volume=volume, high=high, low=low, close=market), "LIMIT") == {("S0", 59)}


def test_the_settings_say_what_is_marked(market):
    market.iloc[20:, 0] *= 0.1
    market.iloc[20:, 1] *= 0.5
    market.iloc[20, 2] *= 1.5
    assert {cause for *_, cause in all_marks(build(market))} == {"LIMIT", "SPLIT", "SPIKE", "REBOUND"}
    assert all_marks(build(market, bad_ticks="limits")) == {("S0", 20, "LIMIT")}
    assert marked(build(market, bad_ticks="limits", max_fall=0.95, max_rise=0.4), "LIMIT") == {("S2", 20)}
    assert build(market, bad_ticks="none").doubts is None
    assert build(market.set_axis(pd.date_range("2015-01-31", periods=60, freq="ME"))).summary.doubts.keys() <= {
        "a spike that is undone",
        "undoes a spike",
    }


def test_a_filled_stretch_and_the_return_after_it_are_stale(market, volume):
    market.iloc[20:23, 0], volume.iloc[20:23, 0] = market.iloc[19, 0], volume.iloc[19, 0]
    market.iloc[40, 1] = market.iloc[39, 1] * (1 + 1e-7)
    filled = {("S0", row) for row in range(20, 24)}
    assert marked(build(market), "STALE") == filled | {("S1", 40), ("S1", 41)}
    assert marked(build(market, volume=volume), "STALE") == filled


def test_volume_does_not_bear_out_a_copied_bar_or_a_close_left_behind(market, volume):
    market.iloc[20, :3] = market.iloc[19, :3]
    high, low = market * 1.01, market * 0.99
    high.iloc[20, 1:3], low.iloc[20, 1] = high.iloc[20, 1:3] * 1.05, low.iloc[20, 1] * 1.05
    read = build(market, volume=volume, high=high, low=low, close=market)
    assert marked(read, "STALE") == {("S0", 20), ("S0", 21), ("S1", 20), ("S1", 21)}


def test_a_frames_holiday_does_not_taint_the_next_day(market):
    market.iloc[20] = market.iloc[19]
    assert marked(as_panel(returns_of(market)), "STALE") == {(stock, 20) for stock in TICKERS}


def test_leaving_out_wrong_prices_takes_their_false_signal_away():
    as_read, without = [], []
    for seed in range(10):
        fair = (1 + simulate_market(100, 250, seed, weights=np.zeros(1))).cumprod()
        read = build(fair.mask(np.random.default_rng(100 + seed).random(fair.shape) < 0.1).ffill())
        reversal = -read.returns.shift()
        as_read.append(reversal.corrwith(read.returns, axis=1))
        without.append(reversal.corrwith(read.returns.mask(read.doubted(WRONG_PRICES)), axis=1))
    as_read, without = pd.concat(as_read), pd.concat(without)
    assert as_read.mean() > 6 * as_read.sem()
    assert abs(without.mean()) < 3 * without.sem()


def test_the_challenges_layout_has_no_marks(market):
    returns = returns_of(market).reset_index(drop=True)
    returns.iloc[10, 0], returns.iloc[20], returns.iloc[30, 1] = 3, 0, np.nan
    read = build(returns, layout="challenge")
    assert read.doubts is None
    assert_same(read.returns, returns)


@pytest.mark.parametrize("value", [1e300, -1.5])
def test_an_absurd_return_is_marked_or_refused(market, value):
    returns = returns_of(market)
    returns.iloc[9, 2] = value
    read = build(returns)
    assert marked(read, "LIMIT") == {("S2", 10)}
    assert np.isfinite(read.returns.to_numpy(np.float32) ** 4).all()
    for unmarked in ({"layout": "challenge"}, {"bad_ticks": "none"}):
        with pytest.raises(StiefelError, match=r"S2 on 2024-01-16.*data\.bad_ticks=limits"):
            build(returns, **unmarked)
    assert marked(build(returns, layout="challenge", bad_ticks="limits"), "LIMIT") == {("S2", 10)}


def test_the_table_of_doubts(market):
    assert build(market).doubt_table().shape == (0, 4)
    market.iloc[20:, 3] *= 0.1
    market.iloc[30, 1] = np.nan
    assert build(market).doubt_table().to_dict("list") == {
        "stock": ["S1", "S3"],
        "date": [market.index[31], market.index[20]],
        "cause": ["across a gap", "past the limits"],
        "return": [market.iloc[31, 1] / market.iloc[29, 1] - 1, market.iloc[20, 3] / market.iloc[19, 3] - 1],
    }


def dirty_market(seed):
    rng = np.random.default_rng(seed)
    frame = walks(seed, 80, [*TICKERS, "A.L", "B.L"])
    values = frame.to_numpy().copy()
    for _ in range(40):
        row, stock = rng.integers(3, 80), rng.integers(12)
        rows = slice(row, row + rng.choice([1, 1, 3, 15, 80]))
        stocks = [stock, slice(10, 12), slice(0, 11), slice(None)][rng.choice(4, p=[0.85, 0.05, 0.05, 0.05])]
        if rng.random() < 0.2:
            values[row, stocks] = values[row - 1, stocks]
        elif isinstance(stocks, slice):
            values[row, stocks] = np.nan
        else:
            values[rows, stock] *= rng.choice([np.nan, 0, -1, np.inf, 100, 0.5, 1.6, 0.6, 1.15])
    return pd.DataFrame(values, frame.index, frame.columns).drop(frame.index[50 : 50 + rng.choice([0, 15])])


@pytest.mark.filterwarnings("ignore:invalid value")
@given(seed=st.integers(0, 10_000), as_returns=st.booleans(), has_volume=st.booleans())
def test_a_cut_panel_is_the_panel_of_the_cut_file(seed, as_returns, has_volume):
    frame, rng = dirty_market(seed), np.random.default_rng(seed)
    frame = returns_of(frame) if as_returns else frame
    volume = rng.choice([0, np.nan, 1, 2, 3, 100], frame.shape)

    def read(rows):
        fields = {"volume": volume[:rows]} if has_volume else {}
        return build(frame[:rows], values="returns" if as_returns else "prices", **fields)

    whole = read(len(frame))
    for rows in rng.integers(3, len(frame), 8):
        short = read(rows)
        cut = whole.cut(range(min(len(short.returns) + 5, len(whole.returns)))).cut(range(len(short.returns)))
        assert_same(cut.returns, short.returns)
        assert all_marks(cut) == all_marks(short)


def test_a_spike_is_known_only_with_its_rebound(market):
    market.iloc[20:25, 3] *= 0.5
    read = build(market)
    assert all_marks(read.cut(range(24), [5, 3])) == {("S3", 20, "SPLIT")}
    assert all_marks(read.cut(range(25), [5, 3])) == all_marks(read) == {("S3", 20, "SPIKE"), ("S3", 25, "REBOUND")}


def test_prices_on_a_straight_line_are_marked_once_they_are_too_many_for_chance():
    generator = np.random.default_rng(0)
    traded = pd.DataFrame(100 * np.cumprod(1 + generator.normal(0, 0.02, (400, 10)), axis=0), columns=TICKERS)
    filled = np.zeros(traded.shape, bool)
    filled[200:-1:7] = True
    found = marked(build(traded.mask(filled).interpolate()), "STALE")
    assert {(stock, row + 1) for row in range(249, 399, 7) for stock in TICKERS} <= found
    assert min(row for _, row in found) > 200
    assert not marked(build(traded.assign(cash=100 * 1.0001 ** np.arange(400))), "STALE")


def bars_around(close):
    volume = np.random.default_rng(1).integers(1000, 2000, close.shape)
    return {"low": close * (1 - volume / 1e5), "high": close * 1.01, "volume": volume}


def test_a_close_outside_its_bar_is_marked_with_the_next_unless_it_stays_there():
    traded = 100 * (1 + simulate_market(10, 60)).cumprod().set_axis(TICKERS, axis=1)
    close = traded.copy()
    close.iloc[20, 0] *= 1.05
    close.iloc[40:, 1] *= 0.95
    panel = build(close, close=close, **bars_around(traded))
    assert marked(panel, "OUTSIDE") == {("S0", 20), ("S0", 21), ("S1", 40), ("S1", 41)}


def test_volume_stops_vouching_for_closes_once_many_were_filled_in():
    traded = 100 * (1 + simulate_market(10, 200)).cumprod().set_axis(TICKERS, axis=1)
    filled = np.arange(200)[:, None] % 10 == np.arange(10)
    close = traded.mask(filled).ffill()
    found = marked(build(close, close=close, **bars_around(traded)), "STALE")
    assert {(TICKERS[row % 10], row + after) for row in range(100, 199) for after in (0, 1)} <= found
    assert not marked(build(close, close=close, **bars_around(close)), "STALE")
