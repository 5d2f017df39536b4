import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stiefel_torch import StiefelFactors, load_run
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.simulated import simulate_bars
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.trade import TradeModel
from tests.fitting import frame_of
from tests.validation.books.desk import run

QUICK = {"goal": "trade", "depth": 20, "factors": 3, "head": "linear"}


@pytest.fixture(scope="module")
def bars():
    return simulate_bars(60, 700, volume=0.1, overnight=0.1, interaction=0)


@pytest.fixture(scope="module")
def model(bars):
    return TradeModel(ModelSettings(**QUICK)).fit(PanelInputs(bars.cut(range(400))))


def test_the_weights_pay_on_later_dates_and_beat_the_forecast_traded_as_it_is(bars, model):
    weights = frame_of(model, bars)[400:]
    assert_allclose(weights.clip(lower=0).sum(axis=1), 1, atol=1e-5)
    assert_allclose(weights.clip(upper=0).sum(axis=1), -1, atol=1e-5)
    traded = run(weights, bars, own=True, lag=1)
    plain = run(frame_of(model.forecaster, bars)[400:], bars, kind="proportional", lag=1)
    assert traded.pays == "yes"
    assert traded.headline.loc["m", "sharpe"] > plain.headline.loc["m", "sharpe"] + 1


def test_a_higher_cost_gives_a_slower_book(bars, model):
    slow = TradeModel(ModelSettings(**QUICK, cost_bps=50)).fit(PanelInputs(bars.cut(range(400))))
    usual, slower = (frame_of(each, bars)[400:].diff().abs().sum().sum() for each in (model, slow))
    assert slower < 0.7 * usual


def test_later_rows_move_no_earlier_weight(bars, model):
    members = np.random.default_rng(0).random(bars.returns.shape) < 0.9
    changing = replace(bars, members=members)
    weights = model.predict(PanelInputs(changing))
    assert_allclose(model.predict(PanelInputs(changing.cut(range(450)))), weights[:451], atol=1e-6)
    assert np.isnan(weights[1:][~members]).all()


def test_a_neutral_model_holds_each_group_flat(bars):
    grouped = replace(bars.cut(range(200)), groups=pd.Series(list("abc") * 20, bars.returns.columns))
    weights = frame_of(TradeModel(ModelSettings(**QUICK, neutral="groups")).fit(PanelInputs(grouped)), grouped)[100:]
    assert_allclose(weights.T.groupby(grouped.groups).sum(), 0, atol=1e-6)
    assert_allclose(weights.abs().sum(axis=1), 2, rtol=1e-5)


def test_a_frame_of_returns_is_enough():
    shocks = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (500, 40)))
    returns = shocks - 0.2 * shocks.shift(2, fill_value=0)
    weights = StiefelFactors(**QUICK, cost_bps=1).fit(returns[:300]).predict(returns)[300:]
    assert run(weights, returns.to_numpy(), own=True, lag=1, cost=1.0).pays == "yes"


def test_a_run_charges_its_own_cost_and_predict_gives_the_trades(stiefel, small_file):
    stiefel("train", "--data", small_file, "--out", "run", cost_bps=7, validation__refits=2, baseline__draws=5, **QUICK)
    books = load_run("run").books
    assert "own weights, rebalanced every period, traded 1 period late, at 7 bp" in books.sentence

    def predict(*options):
        return pd.read_csv(io.StringIO(stiefel("predict", "run", "--data", small_file, *options)), index_col="stock")

    wanted = predict()
    wanted.to_csv("same.csv")
    assert not predict("--holdings", "same.csv")["trade"].any()
    wanted[:0].to_csv("nothing.csv")
    assert_allclose(predict("--holdings", "nothing.csv")["trade"], wanted["weight"])

    best = wanted.index[0]
    pd.Series({best: -1.0, "GONE": 0.2}, name="weight").rename_axis("stock").to_csv("other.csv")
    orders = predict("--holdings", "other.csv")
    assert orders.columns.tolist() == ["weight", "rank", "held", "trade", "as_of"]
    assert_allclose(orders["weight"], [*wanted["weight"], 0])
    assert_allclose(orders.loc[[best, "GONE"], "trade"], [wanted["weight"][best] + 1, -0.2])
    assert "absent from the data: GONE" in stiefel.errors
