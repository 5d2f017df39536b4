from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stiefel_torch import StiefelError, StiefelFactors, simulate_bars
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.portfolio.orders import orders, policy_through_next_period
from stiefel_torch.validation.panels.books import terms_of
from tests.fitting import frame_of
from tests.validation.books.desk import run

QUICK = {"goal": "trade", "depth": 20, "factors": 3, "head": "linear"}
FUND = {"long_only": True, "max_weight": 0.04, "tracking_error": 0.03, "capital": 1e7}


@pytest.fixture(scope="module")
def bars():
    bars = simulate_bars(60, 700, volume=0.1, overnight=0.1, interaction=0)
    return replace(bars, groups=pd.Series(list("abc") * 20, bars.returns.columns))


def fitted(bars, rows=400, **settings):
    return StiefelFactors(**QUICK | settings).fit(bars.cut(range(rows)))


@pytest.fixture(scope="module")
def model(bars):
    return fitted(bars)


def trades_of(weights, bars):
    returns = bars.returns.loc[weights.index]
    drifted = (weights * (1 + returns)).div(1 + (weights * returns).sum(axis=1), axis=0)
    return (weights - drifted.shift())[1:]


def test_the_weights_pay_on_later_dates_and_beat_the_forecast_traded_as_it_is(bars, model):
    weights = model.predict(bars)[400:]
    assert model.settings_.horizons == [1, 5, 21]
    assert_allclose(weights.sum(axis=1), 0, atol=1e-6)
    assert 1.5 < weights.abs().sum(axis=1).mean() <= weights.abs().sum(axis=1).max() < 2.001
    traded = run(weights, bars, own=True, lag=1)
    plain = run(frame_of(model.method_.forecaster, bars)[400:], bars, kind="proportional", lag=1)
    assert traded.pays == "yes"
    assert traded.headline.loc["m", "sharpe"] > plain.headline.loc["m", "sharpe"] + 1


@pytest.mark.parametrize("dearer", [{"cost_bps": 50}, {"book": {"sale_tax_bps": 80}}, {"book": {"capital": 1e8}}])
def test_a_higher_cost_gives_a_slower_book(bars, model, dearer):
    usual, slower = (
        trades_of(each.predict(bars)[400:], bars).abs().sum().sum() for each in (model, fitted(bars, **dearer))
    )
    assert 0 < slower < 0.7 * usual


@pytest.mark.parametrize("book", [{}, FUND])
def test_later_rows_move_no_earlier_weight(bars, book):
    members = np.random.default_rng(0).random(bars.returns.shape) < 0.9
    changing, model = replace(bars, members=members), fitted(bars, book=book)
    weights = model.predict(changing)
    assert_allclose(model.predict(changing.cut(range(450))), weights[:450], atol=1e-6)
    assert weights[1:].isna().to_numpy()[~members[:-1]].all()


def test_a_fund_keeps_to_its_mandate(bars):
    mandate = FUND | {"max_group_weight": 0.01, "max_participation": 0.002}
    weights = fitted(bars, book=mandate).predict(bars)[400:]
    assert weights.min().min() == 0
    assert_allclose(weights.sum(axis=1), 1, atol=1e-6)
    assert 0.04 <= weights.max().max() < 0.042  # a price may carry it past, when too little can be sold
    assert (weights.T.groupby(bars.groups).sum() - 1 / 3).abs().max().max() == pytest.approx(0.01, abs=1e-4)
    usual_value = (bars.fields["close"] * bars.fields["volume"]).rolling(21).mean().shift()
    assert (trades_of(weights, bars).abs() * 1e7 / usual_value).max().max() == pytest.approx(0.002, rel=1e-2)
    excess = ((weights.shift() - 1 / 60) * bars.returns[400:]).sum(axis=1)[1:]
    assert 0.015 < excess.std() * 261**0.5 < 0.033
    assert excess.mean() > 0


def test_a_long_short_book_takes_the_volatility_that_it_is_given(bars):
    weights = fitted(bars, book={"tracking_error": 0.2}).predict(bars)[400:]
    assert 0.15 < (weights.shift() * bars.returns[400:]).sum(axis=1).std() * 261**0.5 < 0.22


@pytest.mark.parametrize("seed", range(3))
def test_without_skill_a_fund_stays_near_its_benchmark_and_pays_little(seed):
    fair = simulate_bars(60, 700, seed, volume=0, overnight=0, interaction=0)
    weights = fitted(fair, book=FUND).predict(fair)[400:]
    assert ((weights.shift() - 1 / 60) * fair.returns[400:]).sum(axis=1)[1:].std() * 261**0.5 < 0.01
    assert trades_of(weights, fair).abs().sum(axis=1).mean() * 10e-4 * 261 < 0.002  # a year, at 10 bp


def test_a_neutral_model_holds_each_group_flat(bars):
    weights = fitted(bars, neutral="groups").predict(bars)[400:]
    assert_allclose(weights.T.groupby(bars.groups).sum(), 0, atol=1e-6)
    assert weights.abs().sum(axis=1).min() > 1


@pytest.mark.parametrize("book", [{}, FUND])
def test_the_weights_do_not_depend_on_where_the_file_starts(bars, book):
    model = fitted(bars, book=book)
    assert (model.predict_next(bars) - model.predict_next(bars.cut(range(20, 700)))).abs().sum() < 0.01


@pytest.mark.parametrize("book", [{}, FUND])
def test_a_refit_on_one_more_day_orders_at_most_twice_as_much(bars, book):
    old, new = (fitted(bars, rows, book=book, head="network") for rows in (499, 500))
    today = bars.cut(range(500))
    weights, returns = old.predict(today).iloc[-1], today.returns.iloc[-1]

    def ordered(model):
        scores, settings = model.method_.predict(PanelInputs(today)), model.settings_
        policy = policy_through_next_period(
            scores[-2:], today, settings.traded_book, terms_of(settings, model.method_.skill)
        )
        return orders(policy, weights * (1 + returns) / (1 + weights @ returns), scores[-1])["trade"].abs().sum()

    assert 0 < ordered(new) < 2 * ordered(old)


def test_a_frame_of_returns_is_enough():
    shocks = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (500, 40)))
    returns = shocks - 0.2 * shocks.shift(2, fill_value=0)
    weights = StiefelFactors(**QUICK, cost_bps=1).fit(returns[:300]).predict(returns)[300:]
    assert run(weights, returns.to_numpy(), own=True, lag=1, cost=1.0).pays == "yes"


@pytest.mark.parametrize(
    ("book", "conflict"),
    [
        ({"long_only": True, "max_weight": 0.01}, "60 stocks at book.max_weight = 0.01 hold only 60.0%"),
        (FUND, "both to book.max_weight = 0.04 and to book.tracking_error"),
        (FUND | {"tracking_error": 0.9, "max_group_weight": 0.01}, "0.04 and to neutral or book.max_group_weight"),
        ({"max_participation": 0.1}, "needs book.capital"),
        ({"kind": "top", "max_weight": 0.1}, "needs the optimiser"),
    ],
)
def test_a_mandate_that_cannot_be_met_names_the_conflict(bars, book, conflict):
    weights = np.tile(np.r_[0.82, np.full(59, 0.18 / 59)], (700, 1))
    with pytest.raises(StiefelError, match=conflict):
        fitted(replace(bars, benchmark=weights), book=book)
