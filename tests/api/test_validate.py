import json
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import fftconvolve
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from stiefel_torch import StiefelError, StiefelFactors, load_run, simulate_bars, simulate_market, validate
from tests.own_models import Rule

RETURNS = simulate_market(12, 260, weights=np.array([-0.6, -0.55, -0.4, -0.25]))
SMALL = {"depth": 10, "factors": 2, "baseline": {"draws": 5}}


def reversal(returns):
    return -returns.shift(1)


def test_a_users_reversal_scores_as_the_baselines_does():
    result = validate(RETURNS, {"mine": Rule(reversal), "ridge": StiefelFactors(depth=10, factors=2)}, **SMALL)
    table = result.table.set_index(["protocol", "method", "metric"]).sort_index()
    assert list(result.table) == ["protocol", "method", "metric", "mean", "low", "high"]
    pd.testing.assert_frame_equal(table.loc["later_dates", "mine"], table.loc["later_dates", "reversal"])
    assert {"ridge", "ridge (baseline)"} < set(result.predictions)
    mine = result.predictions["mine"]
    pd.testing.assert_frame_equal(mine, reversal(RETURNS).loc[mine.index])
    by_hand = mine.corrwith(RETURNS, axis=1).mean()
    assert table.loc[("later_dates", "mine", "ic"), "mean"] == pytest.approx(by_hand)
    assert (result.model, result.answers["forecasts"], result.answers["transfers"]) == ("mine", "yes", "yes")


def test_a_users_model_is_fitted_afresh_on_each_training_cut_alone():
    class Spy(Rule):
        fits: ClassVar = []

        def fit(self, data):
            assert not hasattr(self, "last")
            self.last = data.index[-1]
            Spy.fits.append(data.shape)
            data.iloc[:] = 0.0  # must not reach the caller's frame, or another method

        def predict(self, data):
            return reversal(data) * 0 + np.arange(data.shape[1]) + self.last.toordinal()

    before, spy = RETURNS.copy(), Spy(None)
    predicted = validate(RETURNS, {"spy": spy}, baselines=False, **SMALL).predictions["spy"].iloc[:, 0]
    assert (predicted < [date.toordinal() for date in predicted.index]).all()
    assert predicted.nunique() > 1
    assert RETURNS.shape not in Spy.fits
    assert not hasattr(spy, "last")
    pd.testing.assert_frame_equal(RETURNS, before)


@pytest.mark.parametrize(
    "peek",
    [
        lambda returns: returns,
        lambda returns: returns.shift(-3),
        lambda returns: 1e6 + returns,
        lambda returns: reversal(returns) / returns.std(),
        lambda returns: reversal(returns).rolling(5, center=True).mean(),
        lambda returns: reversal(returns) + 1e-3 * np.sign(returns),
        lambda returns: reversal(returns).mul(np.sign(returns.mean(axis=1)), axis=0) * returns.rank(axis=1),
    ],
)
def test_a_model_that_looks_ahead_is_refused(peek):
    with pytest.raises(StiefelError, match="'cheat' looks ahead"):
        validate(RETURNS, {"stiefel": StiefelFactors(), "cheat": Rule(peek)}, baselines=False, **SMALL)


def test_a_model_of_bars_gets_bars_and_may_not_peek_at_any_field():
    bars = simulate_bars(12, 200)
    honest = Rule(lambda data: data.fields["volume"].shift(1))
    assert validate(bars, honest, baselines=False, **SMALL).predictions["Rule"].notna().all(axis=None)
    with pytest.raises(StiefelError, match="looks ahead"):
        validate(bars, Rule(lambda data: data.fields["volume"]), baselines=False, **SMALL)


def test_random_predictions_pass_if_they_can_be_repeated():
    drawn = validate(RETURNS, Rule(lambda data: np.random.randn(*data.shape)), baselines=False, **SMALL)
    assert abs(drawn.table["mean"][0]) < 0.15
    with pytest.raises(StiefelError, match="seed it"):
        validate(RETURNS, Rule(lambda data: np.random.default_rng().random(data.shape)), baselines=False, **SMALL)


def test_a_model_tied_to_its_stocks_is_still_tested_on_later_dates():
    class PerStock:
        def fit(self, returns):
            self.slopes = returns.corrwith(returns.shift(1))

        def predict(self, returns):
            return returns.shift(1)[self.slopes.index] * self.slopes

    result = validate(RETURNS, PerStock(), baselines=False, **SMALL)
    assert (result.answers["forecasts"], result.answers["transfers"]) == ("yes", "not tested")


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"mine": reversal}, "must be an object with fit"),
        ({"mine": Rule}, "must be an object with fit"),
        ({}, "needs a model"),
        (Rule(lambda data: reversal(data).T), "dates down and stocks across"),
        (Rule(lambda data: np.zeros(3)), "predicted the shape"),
        ({"now": StiefelFactors(), "late": StiefelFactors(delay=1)}, "'late' has delay 1"),
    ],
)
def test_bad_models_are_named(models, message):
    with pytest.raises(StiefelError, match=message):
        validate(RETURNS, models, baselines=False, **SMALL)


def test_python_and_the_command_give_one_result(stiefel):
    RETURNS.to_csv("returns.csv")
    stiefel("train", "--data", "returns.csv", "--out", "command", depth=10, factors=2, baseline__draws=5)
    result = validate(RETURNS, StiefelFactors(depth=10, factors=2), out="python", baseline={"draws": 5})
    for other in (load_run("command"), load_run("python")):
        pd.testing.assert_frame_equal(other.table, result.table, atol=1e-6)
        assert other.answers == result.answers
    saved = load_run("python")
    pd.testing.assert_frame_equal(saved.predictions["ridge"], result.predictions["ridge"], check_freq=False)
    pd.testing.assert_frame_equal(saved.books.table, result.books.table)
    assert json.loads(Path("python/metrics.json").read_text())["answers"] == result.answers
    assert stiefel("predict", "python", "--data", "returns.csv").startswith("stock,score,rank,as_of\n")


def test_a_users_run_has_curves_and_compares(stiefel):
    for name, rule in (("good", reversal), ("bad", lambda returns: returns.shift(1))):
        result = validate(RETURNS, {"<b>/../mine": Rule(rule)}, out=name, **SMALL)
    score = result.table["mean"][0]
    curve = EventAccumulator("bad/tensorboard/held_out_later_dates").Reload().Scalars("cosine")
    assert curve[-1].value == pytest.approx(score, abs=1e-6)
    assert "<b>" not in result._repr_html_()
    assert result.answers["forecasts"] == "no"
    assert f"Paired difference on later dates: {2 * score:.4f} ±" in stiefel("compare", "good", "bad")
    assert "holds no saved model" in stiefel("predict", "good", "--data", "nowhere.csv", fails=True)


def test_polars_frames_keep_their_tickers():
    result = validate(pl.from_pandas(RETURNS.reset_index()), baselines=False, **SMALL)
    assert list(result.predictions["stiefel"]) == list(RETURNS)
    pd.testing.assert_frame_equal(result.table, validate(RETURNS, baselines=False, **SMALL).table)


@pytest.mark.parametrize("weekday", range(5))
def test_looking_ahead_on_some_dates_alone_is_refused(weekday):
    def peek(returns):
        return returns.where(pd.Series(returns.index.day_of_week == weekday, returns.index), reversal(returns), axis=0)

    with pytest.raises(StiefelError, match="looks ahead"):
        validate(RETURNS, Rule(peek), baselines=False, validation={"refits": 1}, **SMALL)


def test_rounding_is_not_taken_for_looking_ahead():
    def by_fft(returns):
        return -fftconvolve(returns.shift(1).fillna(0), np.ones((2, 1)), axes=0)[: len(returns)]

    assert validate(RETURNS, Rule(by_fft), baselines=False, **SMALL).answers["forecasts"] == "yes"


@pytest.mark.parametrize(("signal", "answer"), [(reversal(RETURNS), "yes"), (RETURNS, "not shown")])
def test_a_signal_that_was_made_elsewhere_is_said_to_be_unchecked(signal, answer):
    result = validate(RETURNS, Rule(lambda data: signal), baselines=False, **SMALL)
    assert result.answers["forecasts"] == answer
    assert "could not be checked for look-ahead" in " ".join(result.verdict)
    assert "look-ahead" not in " ".join(validate(RETURNS, Rule(reversal), baselines=False, **SMALL).verdict)


@pytest.mark.parametrize("span", [2, 5])
def test_overlapping_returns_are_no_forecast_but_a_trend_is(span):
    overlapping = simulate_market(12, 260, weights=np.array([0.0])).rolling(span).sum()
    result = validate(overlapping, baselines=False, **SMALL)
    assert "yes" not in result.answers.values()
    assert "overlaps the one before" in result.verdict[0]
    with pytest.raises(StiefelError, match="overlaps the one before"):
        StiefelFactors(depth=10, factors=2).fit(overlapping).score(overlapping)
    trend = simulate_market(12, 260, weights=np.array([1 - 1 / span]))
    assert validate(trend, baselines=False, **SMALL).answers["forecasts"] == "yes"


def test_a_named_input_that_is_the_next_return_gives_no_yes():
    bars = simulate_bars(12, 500)
    bars = replace(bars, fields={**bars.fields, "tip": bars.returns.shift(-1)})
    result = validate(bars, StiefelFactors(head="linear", depth=20, inputs=["bars", "tip"]), baselines=False)
    assert "yes" not in result.answers.values()
    assert "'tip' seems to hold a later return" in result.verdict[0]
