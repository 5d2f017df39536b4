"""A feature table's answers: none is `yes` on a fair game, or where the labels leak."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor

from stiefel_torch import StiefelError, backtest
from tests.ranking_tables import LONG_COLUMNS, TARGET, fair_game, long_table, small_table

NUMBERED = np.repeat(np.arange(48), 60)


def gap_of(frame, **settings):
    return backtest(frame, ["ridge"], windows={"refit_every": 50}, **settings).config["windows"]["gap"]


@pytest.mark.parametrize("span", [1, 2, 3, 6])
def test_the_gap_follows_from_how_a_stocks_labels_correlate(span):
    assert span - 1 <= gap_of(fair_game(span=span).assign(time_period=NUMBERED)) <= span - 1 + span // 3


def test_the_gap_follows_from_the_calendar_where_stocks_cannot_be_followed():
    monthly = fair_game(span=6, linked=False)
    assert gap_of(monthly) == 5
    assert gap_of(monthly.assign(time_period=pd.date_range("2000", periods=48, freq="QE").repeat(60))) == 1
    assert gap_of(small_table()) == 0
    with pytest.raises(StiefelError, match=r"set windows\.gap"):
        gap_of(monthly.assign(time_period=NUMBERED))


@pytest.mark.parametrize("told_by", ["calendar", "labels"])
def test_too_short_a_gap_is_no_evidence(told_by):
    frame = fair_game(span=6, linked=False) if told_by == "calendar" else fair_game(span=6).assign(time_period=NUMBERED)
    result = backtest(frame, [KNeighborsRegressor()], windows={"gap": 0, "length": 3})
    assert result.table["low"][0] > 0
    assert result.answers["forecasts"] == "not shown"
    assert "Set windows.gap=" in result.verdict[0]


def test_fair_games_with_overlapping_labels_rarely_pass():
    methods = ["ridge", "subset_bayes"]
    results = (backtest(fair_game(60, 30, 6, seed), methods, windows={"refit_every": 4}) for seed in range(20))
    assert sum("yes" in each.answers.values() for each in results) <= 2  # 99% of samples, at a rate of 2.5%


@pytest.mark.parametrize("noise", [0, 0.1])
def test_twins_among_the_guide_rows_are_no_evidence(noise):
    frame = fair_game(20).assign(time_period=NUMBERED[:1200])
    twins = frame.assign(index=frame["index"] + 100)
    twins.iloc[:, 2:] += noise * np.random.default_rng(1).standard_normal((1200, 9))
    result = backtest(pd.concat([frame, twins]), ["ridge"], protocol="same_period")
    assert result.table["low"][0] > 0
    assert result.answers["transfers"] == "not shown"
    assert "twin" in result.verdict[0]


@pytest.mark.parametrize(("protocol", "question"), [("strict", "forecasts"), ("same_period", "transfers")])
def test_a_real_signal_passes(protocol, question):
    frame = fair_game().assign(time_period=NUMBERED)
    frame[TARGET] += 0.3 * frame["X1_1"]
    answers = backtest(frame, ["ridge"], protocol=protocol).answers
    assert answers == dict.fromkeys(("forecasts", "transfers", "pays"), "not tested") | {question: "yes"}


@pytest.mark.parametrize(
    ("leak", "named"),
    [
        (lambda frame: {"X3_1": frame[TARGET]}, "'X3_1'"),
        (lambda frame: {"X3_1": -np.exp(frame[TARGET] + 0.3 * frame["X1_1"])}, "'X3_1'"),
        (lambda frame: {"X3_1": frame[TARGET].where(frame.index % 3 == 0)}, "'X3_1'"),
        (lambda frame: {"X3_1": frame[TARGET] + frame["X1_1"]}, "the features hold the target"),
    ],
)
def test_a_feature_that_holds_the_target_is_no_forecast(leak, named):
    frame = fair_game(16, 200).assign(time_period=np.repeat(np.arange(16), 200))
    result = backtest(frame.assign(**leak(frame)), ["ridge"])
    assert result.answers["forecasts"] == "not shown"
    assert named in result.verdict[0]


def test_a_negative_spearman_is_a_no():
    frame = fair_game().assign(time_period=NUMBERED)
    frame[TARGET] += 0.3 * frame["X1_1"] * np.where(NUMBERED < 24, 1, -1)
    result = backtest(frame, ["ridge"], windows={"first": 24, "refit_every": 24})
    assert result.answers["forecasts"] == "no"
    assert "below zero" in result.verdict[0]


def test_the_book_earns_the_spread_between_the_outer_fifths():
    frame = long_table().assign(forward=lambda rows: rows["forward"] + 40)
    frame["forward"] += np.random.default_rng(1).normal(0, 10, len(frame))
    settings = {"windows": {"gap": 0}, "report": {"cost_bps": 0.0}}
    result = backtest(frame, ["ridge"], columns=LONG_COLUMNS | {"units": "percent", "delay": 1}, **settings)
    rows = result.predictions["ridge"].assign(label=frame["forward"].to_numpy()[-320:] / 100)
    spread = rows.query("Rank_F6M <= 8")["label"].mean() - rows.query("Rank_F6M > 32")["label"].mean()
    assert result.books.headline.loc["ridge", "yearly_return"] == pytest.approx(4 * spread, rel=1e-5)
    assert result.answers["pays"] == "yes"

    unsure = backtest(frame, ["ridge"], columns=LONG_COLUMNS, **settings)
    assert unsure.answers["pays"] == "not tested"
    assert "table.units" in unsure.notes[0]
