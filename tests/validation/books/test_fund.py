"""A fund's costs and figures, against pandas, and any method's scores in the optimiser."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stiefel_torch import StiefelError, StiefelFactors, load_run, simulate_bars, validate
from tests.validation.books.desk import judge, market, series

MANDATE = {"long_only": True, "max_weight": 0.06, "capital": 3e6, "sale_tax_bps": 10.0, "price_limit": "off"}
ROWS = 400


@pytest.fixture(scope="module")
def bars():
    bars = simulate_bars(40, 700, volume=0.2, overnight=0, interaction=0)
    index = bars.returns @ np.r_[np.full(10, 0.05), np.full(30, 0.5 / 30)]
    return replace(bars, benchmark=index.to_numpy(), summary=replace(bars.summary, benchmark="INDEX"))


def volume_surprise(bars):
    logs = np.log(bars.fields["volume"])
    return (logs - logs.rolling(60).mean()).ewm(alpha=0.2).mean().shift()


@pytest.fixture(scope="module")
def books(bars):
    return judge(volume_surprise(bars)[-ROWS:], bars, lag=1, **MANDATE)


def test_the_excess_return_is_less_the_index_and_all_costs(bars, books):
    positions, returns = books.positions, bars.returns[-ROWS:]
    drifted = (positions * (1 + returns)).div(1 + (positions * returns).sum(axis=1), axis=0)
    trades = (positions - drifted.shift())[2:]
    volume = (bars.fields["close"] * bars.fields["volume"]).rolling(21).mean().shift()
    impact = bars.returns.rolling(21).std().shift() * np.sqrt(3e6 * trades.abs() / volume)
    costs = (trades.abs() * (10e-4 + 10e-4 * (trades < 0) + impact)).sum(axis=1)[trades.index]
    gross = (positions * returns).sum(axis=1) - bars.benchmark[-ROWS:]
    assert_allclose(series(books, "gross")[2:], gross[2:], atol=1e-7)
    assert (series(books, "gross") - series(books, "net"))[2:].sum() == pytest.approx(costs.sum(), rel=0.03)
    assert "long-only book against INDEX" in books.sentence
    assert books.pays == "yes"


def test_the_committee_s_figures(bars, books):
    excess = pd.Series(series(books, "net"), books.positions.index)[1:]
    fund, index, per_year = (
        books.fund,
        pd.Series(bars.benchmark[-ROWS + 1 :], excess.index),
        bars.summary.periods_per_year,
    )
    assert fund["excess_return"] == pytest.approx(excess.mean() * per_year)
    assert fund["tracking_error"] == pytest.approx(excess.std() * per_year**0.5)
    assert fund["information_ratio"] == pytest.approx(excess.mean() / excess.std() * per_year**0.5)
    for name in ("excess_return", "tracking_error", "information_ratio"):
        assert fund[f"{name}_low"] < fund[name] < fund[f"{name}_high"]
    assert (fund["tracking_error"] < 0.055, fund["breaches"]) == (True, 0)
    assert_allclose(books.net_value[["fund", "benchmark"]], (1 + pd.concat([excess + index, index], axis=1)).cumprod())
    assert_allclose(books.years["fund"], (1 + excess + index).groupby(excess.index.year).prod() - 1)
    assert_allclose(books.holdings["weight"], books.positions.iloc[-1].nlargest(10))
    assert books.capacity["capital"].tolist() == [3e5, 3e6, 9e6, 3e7]
    assert books.capacity["excess_return"].is_monotonic_decreasing
    assert books.capacity["excess_return"][1] == pytest.approx(fund["excess_return"])
    assert books.limits == "Profits are flattered if the data hold only stocks that survived."


def test_without_skill_a_fund_tracks_an_index_that_it_knows_only_by_its_returns(bars):
    noise = np.random.default_rng(0).normal(size=(ROWS, 40))
    books = judge(noise, bars, lag=1, **MANDATE)
    equal_weights = (bars.returns.mean(axis=1) - bars.benchmark).std() * 261**0.5
    assert books.fund["tracking_error"] < 0.5 * equal_weights
    assert books.fund["excess_return_high"] > 0 > books.fund["excess_return_low"]
    assert books.headline.loc["m", "turnover"] < 0.003


def with_halts(bars, rows):
    """Half the stocks are halted once for `rows` rows, and come back a fifth higher."""
    returns = bars.returns.copy()
    for stock in range(20):
        start = 320 + 15 * stock
        returns.iloc[start : start + rows, stock], returns.iloc[start + rows, stock] = np.nan, 0.2
    return replace(bars, returns=returns, benchmark=None)


@pytest.mark.parametrize("rows", [5, 60])
def test_halted_stocks_fund_nothing_and_their_moves_are_the_benchmark_s_too(bars, rows):
    noise = np.random.default_rng(0).normal(size=(ROWS, 40))
    books = judge(noise, with_halts(bars, rows), lag=1, long_only=True)
    assert books.positions.sum(axis=1).max() < 1 + 1e-5
    assert abs(books.fund["excess_return"]) < 0.015  # the moves are worth 6% a year


def test_a_halt_at_the_file_s_end_is_no_delisting_at_once(bars):
    halted, scores = with_halts(bars, 15), volume_surprise(bars)
    whole = judge(scores[-ROWS:], halted, lag=1, **MANDATE).positions
    short = judge(scores[-ROWS:345], halted.cut(range(345)), lag=1, **MANDATE).positions
    # Only whether an order in a stock that has just stopped is filled can differ, since no later price shows it.
    assert (whole[:45] - short).abs().sum(axis=1).max() < 0.01


def test_idle_cash_earns_nothing_and_breaches_are_named(bars):
    members = np.ones(bars.returns.shape, bool)
    members[:600, 15:] = False
    few = replace(bars, members=members, benchmark=None)
    books = judge(volume_surprise(bars)[-ROWS:], few, lag=1, cost=0.0, long_only=True, max_weight=0.03)
    earned = (books.positions * bars.returns[-ROWS:]).sum(axis=1)[1:]
    assert_allclose(books.net_value["fund"], (1 + earned).cumprod(), rtol=1e-5)
    assert "the budget in 301" in books.sentence

    stuck = judge(
        volume_surprise(bars)[-ROWS:], bars, lag=1, **MANDATE | {"max_weight": 0.04, "max_participation": 1e-4}
    )
    assert stuck.fund["breached"]["book.max_weight"] > 10


@pytest.mark.parametrize("style", ["volatility", "beta", "momentum", "size"])
def test_a_book_that_is_built_on_a_style_is_exposed_to_it(bars, style):
    returns, market = bars.returns, bars.returns.mean(axis=1)
    scores = {
        "volatility": returns.sub(market, axis=0).rolling(60).std(),
        "beta": returns.rolling(250).cov(market),
        "momentum": np.log1p(returns).rolling(230).sum().shift(21),
        "size": bars.fields["close"] * bars.fields["volume"],
    }[style]
    books = judge(scores.shift()[-ROWS:], replace(bars, benchmark=None), lag=1, kind="top", top=8, replace=8)
    exposures = books.styles.set_index("style")["exposure"]
    assert exposures.idxmax() == style
    assert 1 < exposures[style] < 1.7  # the top fifth of a normal distribution lies 1.4 deviations up


def test_a_simple_book_pays_impact_and_the_tax_too(bars):
    scores = volume_surprise(bars)[-ROWS:]
    free, dear = (judge(scores, bars, lag=1, **costs) for costs in ({}, {"capital": 1e6, "sale_tax_bps": 10.0}))
    trades = (free.positions - (free.positions * (1 + bars.returns[-ROWS:])).shift(fill_value=0))[1:]
    volume = (bars.fields["close"] * bars.fields["volume"]).rolling(21).mean().shift()
    impact = bars.returns.rolling(21).std().shift() * np.sqrt(1e6 * trades.abs() / volume)
    costs = (trades.abs() * (10e-4 * (trades < 0) + impact)).sum(axis=1)[trades.index]
    assert_allclose((series(free, "net") - series(dear, "net"))[1:], costs, rtol=1e-3)


class VolumeSurprise:
    def fit(self, bars):
        return self

    def predict(self, bars):
        return volume_surprise(bars)


def test_a_user_s_model_and_ours_share_the_mandate_across_refits_and_in_a_saved_run(bars, stiefel):
    models = {"ours": StiefelFactors("trade", depth=20, head="linear", book=MANDATE), "mine": VolumeSurprise()}
    result = validate(bars, models, baselines=False, validation={"refits": 2}, out="run")
    assert (result.books.headline["yearly_return_low"] > 0).tolist() == [True, True]
    assert result.books.headline["volatility"].max() < 0.055
    turnover = result.books.series.query("method == 'ours' and timing == 'on time'")["turnover"]
    refit = result.facts.skills["ours"][0][0] + 1
    assert 0 < turnover.iloc[refit] < 3 * turnover.mean()

    saved = load_run("run")
    assert saved.books.fund == result.books.fund
    pd.testing.assert_frame_equal(saved.traded_again().books.capacity, result.books.capacity)
    page = Path(stiefel("report", "run").strip()).read_text(encoding="utf-8")
    assert all(title in page for title in ("Net value beside INDEX", "By year", "Largest holdings", "Capacity"))
    assert "sold short" not in page
    assert saved.plot_net_value().axes[0].has_data()


def test_a_benchmark_must_cover_the_tested_dates(bars):
    short = replace(bars, benchmark=np.r_[bars.benchmark[:-5], [np.nan] * 5])
    with pytest.raises(StiefelError, match=f"does not cover {bars.returns.index[-5].date()}"):
        validate(short, VolumeSurprise(), baselines=False, book=MANDATE)


def test_a_fund_that_gains_only_by_drifting_is_not_shown_to_pay():
    """Trends that last reward holding on, over a mean that is made equal every day. The scores are noise."""
    random = np.random.default_rng(0)
    returns = np.linspace(-0.003, 0.003, 40) + random.normal(0, 0.01, (900, 40))
    books = judge(random.normal(size=(600, 40)), market(returns, 252), lag=1, cost=300.0, long_only=True)
    assert books.fund["excess_return_low"] > 0
    assert books.pays == "not shown"
    assert "the same fund with no view" in books.sentence
