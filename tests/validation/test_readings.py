"""No `yes` that a trader could not have earned, for prices and for tables; and no blindness to what lasts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

from stiefel_torch import StiefelFactors, backtest, read_bars, validate
from tests import traps
from tests.own_models import Rule
from tests.traps import COLUMNS, LASTING, TRAPS, as_table


def on_prices(prices, model=None, **settings):
    model = model or StiefelFactors()
    return validate(read_bars(prices), model, baselines=False, depth=12, validation={"folds": 0}, **settings)


def on_table(table, gap=0, columns=None, **settings):
    return backtest(table, ["ridge"], columns=COLUMNS | (columns or {}), windows={"gap": gap}, **settings)


def on_its_table(prices):
    return on_table(as_table(prices))


class TheFeature(BaseEstimator):
    def fit(self, features, ranks):
        return self

    def predict(self, features):
        return features[:, 0]


def made(market, seed=0):
    return market(np.random.default_rng(seed))


@pytest.mark.parametrize("judge", [on_prices, on_its_table])
@pytest.mark.parametrize("trap", TRAPS)
def test_a_trap_scores_well_but_gets_no_yes_and_the_sentence_names_a_setting(trap, judge):
    result = judge(made(trap))
    assert result.table["low"][0] > 0
    assert result.answers["pays"] == "not shown"
    assert TRAPS[trap] in result.books.sentence
    # A move that goes on past a limit is truly foreseen.
    assert result.answers["forecasts"] == ("yes" if trap is traps.held_within_limits else "not shown")


@pytest.mark.parametrize("half_spread", ["auto", 0.0])
def test_the_mean_return_that_bounce_adds_is_paid_back_in_spreads(half_spread):
    prices, book = made(traps.some_wide_spreads), {"half_spread_bps": half_spread}
    jumpy = Rule(lambda bars: bars.returns.abs().rolling(60).mean().shift(1))
    columns = COLUMNS | {"features": ["past_size"], "delay": 1}
    ranked = backtest(as_table(prices, delay=1), [TheFeature()], columns=columns, windows={"gap": 1}, book=book)
    for result in (on_prices(prices, jumpy, delay=1, book=book), ranked):
        assert result.answers["pays"] == ("not shown" if half_spread else "yes")
        assert ("book.half_spread_bps" in result.books.sentence) == bool(half_spread)


@pytest.mark.parametrize("judge", [on_prices, on_its_table])
@pytest.mark.parametrize("market", LASTING)
def test_a_lasting_effect_is_found(market, judge):
    result = judge(made(market))
    assert (result.answers["forecasts"], result.answers["pays"]) == ("yes", "yes")
    assert "not shown" not in " ".join(result.verdict)


@pytest.mark.parametrize(
    ("trap", "book"),
    [
        (traps.failing, {"delisting_return": 0.0}),
        (traps.held_within_limits, {"price_limit": "off"}),
    ],
)
def test_the_named_setting_settles_it(trap, book):
    assert on_prices(made(trap), book=book, delay=1).answers["pays"] == "yes"
    assert on_prices(made(trap), delay=1).answers["pays"] == "not shown"


def test_the_sentence_gives_the_ic_on_time_and_one_period_later():
    prices = made(traps.bouncing)
    result = on_prices(prices, Rule(lambda bars: -bars.returns.shift(1)))
    scores, returns = result.predictions["Rule"], prices.pct_change()
    on_time, late = (scores.corrwith(returns.shift(-later), axis=1).mean() for later in (0, 1))
    assert result.table["mean"][0] == pytest.approx(on_time, abs=1e-4)
    assert f"an IC of {result.table['mean'][0]:.4f} (" in result.verdict[-1]
    assert f"but an IC of {late:.4f} (" in result.verdict[-1]


def test_a_no_must_hold_one_period_later_too():
    following = Rule(lambda bars: bars.returns.shift(1))
    assert on_prices(made(traps.bouncing), following).answers["forecasts"] == "not shown"
    assert on_prices(made(traps.reverting), following).answers == {
        "forecasts": "no",
        "transfers": "not tested",
        "pays": "no",
    }


@pytest.mark.parametrize("horizon", [1, 3])
def test_a_stated_delisting_return_is_counted_once(horizon):
    prices = made(traps.failing)
    ends = (prices.isna() & prices.shift().notna()).replace({True: -0.7, False: np.nan}).astype(float)
    rows = pd.DataFrame({"RET": prices.pct_change().stack(), "DLRET": ends.stack()}).dropna(how="all")
    result = on_prices(rows.rename_axis(["date", "ticker"]).reset_index(), horizons=[horizon])
    assert "yes" not in result.answers.values()
    assert not result.books.table["treatment"].str.contains("failed").any()
    row = result.books.headline.iloc[0]
    assert row["gross_return_low"] < 0 < row["gross_return_high"]


@pytest.mark.parametrize(("span", "delay"), [(1, 0), (1, 1), (3, 0)])
@pytest.mark.parametrize("dropped", [False, True])
def test_a_table_whose_last_labels_are_missing_gets_no_yes(span, delay, dropped):
    table = as_table(made(traps.failing), span, delay)
    table = table.dropna(subset="label") if dropped else table
    assert on_table(table, span - 1 + delay, book={"delisting_return": 0.0}).answers["pays"] == "yes"
    assert "yes" not in on_table(table, span - 1 + delay).answers.values()


def late_tip(seed=0):
    """A table like qlib's, with a tip that holds for the label's one day alone."""
    generator = np.random.default_rng(seed)
    table = as_table(traps.dated(traps.walk(generator, 400, 60)), delay=1)
    return table.assign(past_tip=0.2 * table["label"].fillna(0) / 0.01 + generator.normal(size=len(table)))


def test_a_label_that_starts_late_is_not_delayed_again():
    table = late_tip()
    result = on_table(table, gap=1, report={"cost_bps": 0.0})
    assert (result.answers["forecasts"], result.answers["pays"]) == ("yes", "yes")
    assert "traded 1 period late" in result.books.sentence
    rows = result.tables["traded.parquet"]
    place = rows.groupby("period")["score:ridge"].rank()
    spread = rows["label"][place > 48].mean() - rows["label"][place <= 12].mean()
    assert result.books.headline["yearly_return"].iloc[0] == pytest.approx(spread * 261, rel=5e-3)


def test_where_the_features_cannot_tell_when_a_label_starts_the_user_is_asked():
    table, tip_alone = late_tip(), {"features": ["past_tip"]}
    unsure = on_table(table, 1, tip_alone)
    assert set(unsure.answers.values()) == {"not shown", "not tested"}
    assert "table.delay=1" in unsure.books.sentence
    assert on_table(table, 1, tip_alone | {"delay": 1}).answers["pays"] == "yes"


@pytest.mark.parametrize(("span", "columns"), [(1, {}), (1, {"delay": 1}), (10, {})])
def test_a_label_that_is_a_past_return_is_no_forecast(span, columns):
    prices = traps.dated(traps.walk(np.random.default_rng(0), 300, 60))
    values = {"past_average": prices / prices.rolling(6).mean() - 1, "label": prices.pct_change(span)}
    table = pd.DataFrame({name: frame.stack() for name, frame in values.items()}).rename_axis(["date", "stock"])
    result = on_table(table.dropna().reset_index(), 12, columns)
    assert 0.3 < result.table["mean"][0] < 0.8
    assert "yes" not in result.answers.values()
    assert "seems to be a past return" in result.verdict[0]


def test_a_trend_is_not_taken_for_overlap_but_a_short_gap_is_still_seen():
    table = as_table(made(traps.trending), span=6)
    assert on_table(table, gap=5).answers["forecasts"] == "yes"
    assert "labels overlap for about 6 periods" in on_table(table, gap=4).verdict[0]


def test_a_past_return_shows_through_a_slow_feature_alone():
    prices = traps.dated(traps.walk(np.random.default_rng(0), 300, 60))
    values = {"past_month": prices.pct_change(30), "label": prices.pct_change()}
    table = pd.DataFrame({name: frame.stack() for name, frame in values.items()}).rename_axis(["date", "stock"])
    result = on_table(table.dropna().reset_index(), columns={"delay": 1})
    assert "yes" not in result.answers.values()
    assert "seems to be a past return" in result.verdict[0]


def test_a_table_whose_failed_stocks_keep_labels_of_zero_gets_no_yes():
    result = on_its_table(made(traps.failing).ffill())
    assert result.answers["pays"] == "not shown"
    assert "book.delisting_return" in result.books.sentence


def test_percent_labels_of_quiet_assets_are_not_read_as_fractions():
    table = late_tip()
    quiet = table.assign(label=table["label"] * 15)  # a median move of 0.2%, in percent
    assert on_table(quiet, 1).answers["pays"] == "not tested"
    stated, fractions = on_table(quiet, 1, {"units": "percent"}), on_table(table, 1)
    gross = [result.books.headline["gross_return"].iloc[0] for result in (stated, fractions)]
    assert gross[0] == pytest.approx(0.15 * gross[1], rel=1e-4)


def test_ids_that_last_two_days_are_not_spread_over_a_column_each():
    table = late_tip()
    table["stock"] += "/" + (table["date"].factorize()[0] // 2).astype(str)
    result = on_table(table, 1, {"features": ["past_tip"]})
    assert result.books.positions.shape[1] == 60
    assert "yes" not in result.answers.values()
    assert "the ids do not last" in result.books.sentence
    assert on_table(table, 1, {"features": ["past_tip"], "delay": 1}).answers["pays"] == "yes"
