"""What must hold under both goals."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stiefel_torch.config.goals import ForecastSettings, TransferSettings
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.simulated import simulate_market
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.goals.preparation import prepare
from tests import dense
from tests.fitting import fitted

pytestmark = pytest.mark.parametrize("goal", ["transfer", "forecast"])


def filters(returns, goal, **settings):
    return fitted(dense.panel(returns), ModelSettings.parse({"goal": goal, **settings})).filters


def market(stocks=60, days=700, weights=None):
    return torch.tensor(simulate_market(stocks, days, weights=weights).to_numpy().T)


def band(first, last, size, depth=250):
    lag = np.arange(1, depth + 1)
    return size * ((lag >= first) & (lag <= last))


def likeness(a, b):
    return float(torch.cosine_similarity(torch.as_tensor(a), torch.as_tensor(b), dim=0))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("first", "last", "size"), [(1, 1, 0.08), (4, 4, 0.08), (137, 137, 0.08), (100, 125, 0.018)])
def test_an_effect_is_found_where_it_was_planted(goal, sign, first, last, size):
    weights = band(first, last, sign * size)
    assert likeness(filters(dense.planted(weights, 100, 900), goal)[0], weights) > 0.8


@pytest.mark.parametrize(("stocks", "least"), [(20, 0.6), (200, 0.9), (2000, 0.97)])
def test_the_defaults_serve_few_stocks_and_many(goal, stocks, least):
    weights = 0.04 / np.arange(1, 101)  # the opposite of the prior's centre
    returns = dense.planted(weights, stocks, 600)
    found, plain = (likeness(filters(returns, each, depth=100)[0], weights) for each in (goal, "in_sample"))
    assert found > max(least, plain)


def test_an_effect_is_found_through_gaps_and_late_listings(goal):
    weights = band(30, 30, 0.08, depth=50)
    returns = dense.planted(weights, 100, 600)
    returns[dense.noise(100, 600, seed=1, missing=0.2).isnan()] = torch.nan
    returns[:30, :350] = returns[30:40, 200:] = returns[:, 400] = torch.nan
    assert likeness(filters(returns, goal, depth=50)[0], weights) > 0.9
    problem = prepare(PanelInputs(dense.panel(returns)), ModelSettings(goal=goal, depth=50, horizons=[1, 5]))
    assert not problem.targets[~problem.mask].any()


def test_each_horizon_gets_the_filter_that_the_planted_one_implies(goal):
    weights, horizons = band(1, 1, -0.06, 40) + band(20, 20, 0.06, 40), [5, 1, 10]
    returns = dense.planted(weights, 300, 600)
    for horizon, found in zip(horizons, filters(returns, goal, depth=40, horizons=horizons), strict=True):
        implied = np.convolve(weights, np.ones(horizon))[horizon - 1 :]
        assert likeness(found, implied) > 0.95


def test_one_stock_in_other_units_does_not_decide_a_fit_on_raw_returns(goal):
    returns = market()
    spoilt = returns.clone()
    spoilt[3] *= 100
    assert likeness(*(filters(each, goal, market="none")[0] for each in (returns, spoilt))) > 0.97


@pytest.mark.parametrize("stocks", [40, 200])
def test_the_fit_ignores_units_the_order_of_stocks_and_the_dtype(goal, stocks):
    returns = market(stocks, 400)
    before = returns.clone()
    expected = filters(returns, goal, depth=60, dtype="float64")[0]
    assert torch.equal(returns, before)
    for changed in (returns * 1e-6, returns * 1e6, returns.flip(0)):
        assert likeness(filters(changed, goal, depth=60)[0], expected) > 0.999


def test_training_from_a_random_start_reaches_the_same_filter(goal):
    returns, random = market(), {"init": "random"}
    expected = filters(returns, goal, market="mean")[0]
    assert abs(likeness(filters(returns, goal, market="mean", training={**random, "steps": 0})[0], expected)) < 0.7
    assert likeness(filters(returns, goal, market="mean", training=random)[0], expected) > 0.995


@given(
    stocks=st.sampled_from([2, 3, 20, 140]),
    depth=st.sampled_from([1, 2, 5, 30]),
    days=st.integers(10, 40),
    horizons=st.sampled_from([[1], [3], [2, 1]]),
    missing=st.sampled_from([0.0, 0.2]),
    oddity=st.sampled_from(["none", "twins", "still stock", "still days"]),
)
def test_small_and_odd_panels_give_unit_filters(goal, stocks, depth, days, horizons, missing, oddity):
    returns = dense.noise(stocks, depth + days + max(horizons), missing=missing if stocks > 3 else 0.0)
    match oddity:
        case "twins" if stocks > 2:
            returns[1] = returns[0]
        case "still stock":
            returns[0] = 0
        case "still days":
            returns[:, ::3] = 0
    found = filters(returns, goal, depth=depth, factors=1, horizons=horizons, training={"steps": 20})
    assert found.norm(dim=1).numpy() == pytest.approx(1)


def test_a_panel_that_never_moves_is_refused(goal):
    with pytest.raises(StiefelError, match="nothing to learn"):
        filters(torch.zeros(5, 60), goal, depth=20)


CHANGES = {
    "scale_stocks": [False],
    "noise_edge": [0.5, 1000.0],
    "prior": [False],
    "reversal": [-0.05],
    "momentum": [-0.003],
    "spread": [0.5],
    "spikes": [1.0],
    "clip": [0.5],
    "noise_weight": [0.5, 1.0],
    "raw_weights": [False],
    "neighbours": [0.0],
    "scale_days": [False],
    "whitening": [0.0],
    "half_life": [20.0, "off"],
}


def test_every_setting_has_an_effect(goal):
    returns = market(days=500)
    default = filters(returns, goal, depth=60)[0]
    for name in {"transfer": TransferSettings, "forecast": ForecastSettings}[goal].model_fields:
        for value in CHANGES[name]:
            changed = filters(returns, goal, depth=60, **{goal: {name: value}})[0]
            assert (changed - default).norm() > 0.01, (name, value)
