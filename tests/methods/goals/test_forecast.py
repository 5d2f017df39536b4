import numpy as np
import pandas as pd
import pytest
import torch

from stiefel_torch import StiefelFactors
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.simulated import simulate_market
from tests import dense
from tests.fitting import fitted, objective_of

LAG = np.arange(1, 251)


def filter_of(returns, **settings):
    return fitted(dense.panel(returns), ModelSettings.parse(settings)).filters[0]


@pytest.mark.parametrize(
    "weights", [0.025 / LAG, 0.012 * ((LAG >= 100) & (LAG < 120))], ids=["short momentum", "long-lag band"]
)
def test_it_wins_on_later_dates_where_reversal_fails(weights):
    returns = torch.tensor(simulate_market(100, 1300, weights=weights).to_numpy().T)
    returns -= returns.mean(0)
    past, later = returns[:, :754], returns[:, 504:]
    filters = filter_of(past), filter_of(past, goal="in_sample"), torch.tensor(-1 / LAG), torch.tensor(weights)
    ours, plain, reversal, truth = (dense.mean_cosine(later, each) for each in filters)
    assert ours > 0.5 * truth > 0
    assert ours > max(plain, reversal) + 0.005


def test_it_follows_a_market_that_changes_sign():
    earlier, recent = (dense.planted(size * np.eye(20)[0], 100, 400, seed) for seed, size in enumerate([-0.08, 0.05]))
    returns = torch.cat([earlier, recent], 1)
    assert filter_of(returns, depth=20)[0] > 0.5
    assert filter_of(returns, depth=20, forecast={"half_life": "off"})[0] < -0.5


def test_a_prior_pinned_tight_gives_its_centre():
    pinned = {"reversal": 0.5, "momentum": 0.0, "spread": 1e-4, "spikes": 0.0}
    found = filter_of(dense.noise(30, 400), forecast=pinned)
    assert found.numpy() == pytest.approx(-1 / LAG / np.linalg.norm(1 / LAG), abs=2e-3)


def test_with_every_idea_off_and_stocks_alike_it_is_the_plain_optimum():
    returns = dense.noise(200, 500)
    off = {"prior": False, "clip": "off", "half_life": "off", "whitening": 0.0}
    found = filter_of(returns, depth=30, forecast={**off, "scale_stocks": False, "scale_days": False})
    assert found @ filter_of(returns, goal="in_sample", depth=30, market="mean") > 0.9999


def test_whitening_keeps_momentum_where_stocks_outnumber_periods():
    # Each stock has a lasting mean of its own, which in so short a panel is also its largest component.
    panel = dense.panel(dense.noise(1000, 60) + 0.3 * dense.noise(1000, 1, seed=1))
    default, none, full = (
        objective_of(panel, ModelSettings.parse({"depth": 12, "forecast": each})).cosine.correlation().mean()
        for each in ({}, {"whitening": 0.0}, {"whitening": 1.0})
    )
    assert default > 0.9 * none > 2 * full


def test_on_monthly_data_the_momentum_of_industries_is_learnt():
    shared = dense.planted(np.full(6, 0.06), 5, 400, seed=1).repeat_interleave(10, 0)
    returns = pd.DataFrame((dense.planted(-0.03 * np.eye(12)[0], 50, 400) + shared).numpy().T)
    monthly, daily = (
        StiefelFactors(depth=12).fit(returns.set_axis(pd.date_range("1980-01-31", periods=400, freq=each)))
        for each in ("ME", "B")
    )
    assert monthly.score(returns) > 1.2 * daily.score(returns)
