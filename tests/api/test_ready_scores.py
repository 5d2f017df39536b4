"""Scores that were made elsewhere, and the choice of baselines."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars
import pytest
from numpy.testing import assert_allclose

from stiefel_torch import StiefelError, StiefelFactors, load_run, simulate_bars, validate
from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.scores import read_scores
from stiefel_torch.validation.panels.added import _share_so_far

SMALL = {"baselines": False, "depth": 20, "validation": {"folds": 0, "refits": 1}}


@pytest.fixture(scope="module")
def bars():
    return simulate_bars(40, 500, volume=0.2, overnight=0, interaction=0)


@pytest.fixture(scope="module")
def scores(bars):
    logs = np.log(bars.fields["volume"].astype(float))
    return (logs - logs.rolling(60).mean()).ewm(alpha=0.2).mean()


def read(source, bars):
    return read_scores(source, bars, DataSettings(), "mine")


def long(scores):
    return scores.stack().dropna().rename("score").reset_index()


FORMS = {
    "alphalens": lambda scores: scores.stack().rename_axis(["date", "asset"]),
    "qlib": lambda scores: scores.stack().rename_axis(["datetime", "instrument"]).to_frame("score"),
    "stock first": lambda scores: scores.unstack(),
    "no names": lambda scores: scores.stack().rename_axis([None, None]),
    "long, with a label": lambda scores: long(scores).assign(label=1.0, close=10.0),
    "another name": lambda scores: long(scores).rename(columns={"score": "mine"}),
    "polars": lambda scores: polars.from_pandas(long(scores)),
    "text dates": lambda scores: scores.set_axis(scores.index.astype(str)),
    "lower case, shuffled": lambda scores: scores.rename(columns=str.lower).iloc[::-1, ::-1],
    "newest first": lambda scores: scores[::-1],
    "stamped at the close": lambda scores: scores.shift(freq="16h").tz_localize("America/New_York"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_alike(bars, scores, form):
    assert_allclose(read(FORMS[form](scores), bars), scores)


def test_files_read_alike(bars, scores, tmp_path):
    scores.to_csv(tmp_path / "wide.csv")
    long(scores).to_csv(tmp_path / "long.csv", sep=";", decimal=",", index=False)
    FORMS["qlib"](scores).to_parquet(tmp_path / "pred.parquet")
    for path in tmp_path.iterdir():
        assert_allclose(read(path, bars), scores)


def test_monthly_scores_stand_until_the_next_and_a_weekends_count_from_monday(bars, scores):
    monthly = scores.dropna().resample("ME").last()[:-1]
    assert_allclose(read(monthly, bars), monthly.reindex(scores.index, method="ffill"))


@pytest.mark.parametrize("unit", ["W", "M", "Q"])
@pytest.mark.parametrize("layout", [lambda wide: wide, lambda wide: wide.stack()], ids=["wide", "long"])
def test_a_periods_score_counts_from_its_end(bars, scores, unit, layout):
    by_period = scores.dropna().groupby(scores.dropna().index.to_period(unit)).last()
    by_date = by_period.set_axis(by_period.index.end_time.normalize())
    assert_allclose(read(layout(by_period), bars), read(by_date, bars))


@pytest.mark.parametrize("pattern", ["%Y-%m", "%Y%m", "%Y-%m-01"])
def test_a_month_in_a_file_counts_from_its_end(bars, scores, pattern, tmp_path):
    monthly = scores.dropna().resample("ME").last()
    monthly.to_csv(tmp_path / "monthly.csv", date_format=pattern)
    assert_allclose(read(tmp_path / "monthly.csv", bars), read(monthly, bars))


def test_scores_keep_their_day_in_another_time_zone(bars, scores):
    in_tokyo = replace(bars, returns=bars.returns.tz_localize("Asia/Tokyo"))
    assert_allclose(read(scores.tz_localize("Asia/Tokyo").tz_convert("UTC"), in_tokyo), scores)


def test_on_intraday_bars_a_days_score_waits_for_the_days_end(bars, scores):
    times = pd.date_range("2020-01-02 10:00", periods=len(scores), freq="12h")
    hourly = replace(bars, returns=bars.returns.set_axis(times))
    daily = scores.set_axis(times).fillna(0).resample("D").last()
    assert_allclose(read(daily, hourly).loc["2020-06-02"], daily.loc[["2020-06-01"] * 2])


def test_each_stocks_score_stands_until_its_own_next(bars, scores):
    rows, stocks = np.indices(scores.shape)
    staggered = scores.where(rows % 10 == stocks % 10)
    assert_allclose(read(staggered, bars), staggered.ffill())


def test_numbered_stocks_and_true_or_false_are_read(bars, scores):
    numbered = replace(bars, returns=bars.returns.set_axis(range(10001, 10041), axis=1))
    unnamed = scores.set_axis(numbered.returns.columns, axis=1).stack().rename_axis([None, None])
    assert_allclose(read(unnamed, numbered), scores)
    assert_allclose(read(scores > 0, bars), scores > 0)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (lambda scores: long(scores).rename(columns={"score": "mine"}).assign(close=1.0), "Name it `score`"),
        (lambda scores: scores.add_prefix("X"), "no stock of the data"),
        (lambda scores: scores.shift(freq="3650D"), "lie outside"),
        (lambda scores: scores.reset_index(drop=True), "not of the same kind"),
        (lambda scores: scores.iloc[:, 0], "two levels"),
        (lambda scores: scores * np.nan, "no score"),
    ],
)
def test_what_is_unclear_is_named(bars, scores, form, message):
    with pytest.raises(StiefelError, match=message):
        read(form(scores), bars)


@pytest.mark.parametrize("delay", [0, 1])
def test_a_score_is_set_against_the_returns_after_its_close(bars, scores, delay):
    ics = validate(bars, scores, delay=delay, **SMALL).series("later_dates", "ic")["scores"]
    assert_allclose(ics, scores.corrwith(bars.returns.shift(-1 - delay), axis=1).shift()[ics.index], atol=1e-9)


def test_a_days_own_return_earns_nothing_and_the_next_days_gets_no_yes(bars):
    assert validate(bars, bars.returns, **SMALL).answers["forecasts"] == "not shown"
    result = validate(bars, bars.returns.rolling(3).sum().shift(-2), delay=1, **SMALL)
    assert "yes" not in result.answers.values()
    assert "later return" in result.caveats[0]


def test_only_what_the_model_lacks_adds_to_it(bars, scores):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=scores.shape), scores.index, scores.columns)
    blind = validate(bars, {"stiefel": StiefelFactors(inputs=["returns"]), "mine": scores, "noise": noise}, **SMALL)
    added = blind.protocols["later_dates"].added
    assert added["mine"].low > 0.02 > added["noise"].mean
    assert any("'mine' adds to stiefel" in line for line in blind.verdict)
    own = blind.predictions["stiefel"].shift(-1)
    twice = validate(bars, {"stiefel": StiefelFactors(inputs=["returns"]), "again": own}, **SMALL)
    assert twice.protocols["later_dates"].added["again"].mean == pytest.approx(0, abs=1e-3)


def test_a_blends_share_reads_no_return_that_is_not_yet_known():
    records = np.random.default_rng(0).normal(0.02, 0.1, (3, 50))
    altered = records + (np.arange(50) >= 30)[None] * [[0], [0.5], [0]]
    before, after = _share_so_far(records, wait=2), _share_so_far(altered, wait=2)
    assert np.flatnonzero(before != after)[0] == 32


def test_the_command_takes_a_file_and_a_choice_of_baselines(bars, scores, stiefel):
    bars.fields["close"].to_csv("prices.csv")
    long(scores[-150:]).to_csv("mine.csv", index=False)
    command = "train", "--data", "prices.csv", "--scores", "mine.csv", "--out", "run"
    output = stiefel(*command, depth=20, baseline__methods='["reversal"]')
    assert "'mine.csv' adds to stiefel" in output
    assert "has scores on only 149 of" in output
    assert set(load_run("run").predictions) == {"stiefel", "mine.csv", "reversal"}
    assert load_run("run").protocols["later_dates"].added["mine.csv"].low > 0
    assert "does not suit" in stiefel(
        "train", "--data", "prices.csv", baseline__methods='["channel ridge"]', fails=True
    )
    assert "AR(10)" in stiefel("train", baseline__methods='["AR10"]', fails=True)
