"""What a fit learns from: delays, members, groups and doubtful values."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.frames import as_panel
from stiefel_torch.errors import StiefelError
from tests import dense
from tests.fitting import fitted, objective_of

every_goal = pytest.mark.parametrize("goal", ["forecast", "transfer", "in_sample"])


def filter_of(panel, goal="forecast", **settings):
    return fitted(panel, ModelSettings.parse({"goal": goal, "depth": 20, **settings})).filters[0].numpy()


def marked(returns):
    return as_panel(pd.DataFrame(np.asarray(returns).T, pd.bdate_range("2010-01-04", periods=returns.shape[1])))


def correlations(panel, goal="in_sample", **settings):
    """Each lag's correlation with the target, as the loss sees it."""
    objective = objective_of(panel, ModelSettings.parse({"goal": goal, "depth": 20, "market": "mean", **settings}))
    return objective.cosine.correlation()[0].numpy()


def at_lag(lag, size):
    return size * (np.arange(1, 21) == lag)


@every_goal
@pytest.mark.parametrize("horizon", [1, 3])
def test_a_delay_moves_an_effect_to_a_nearer_lag_and_drops_those_that_come_too_soon(goal, horizon):
    panel = dense.panel(dense.planted(at_lag(1, -0.1) + at_lag(9, 0.08), 200, 500))
    expected = sum(at_lag(7 - later, 1) for later in range(horizon)) / horizon**0.5
    assert filter_of(panel, goal, delay=2, horizons=[horizon]) @ expected > 0.9


def test_a_delay_needs_more_days():
    with pytest.raises(StiefelError, match="delay 5 needs 35"):
        filter_of(dense.panel(dense.noise(5, 34)), delay=5)


@every_goal
def test_only_members_are_targets(goal):
    returns = torch.cat([dense.planted(at_lag(3, 0.1), 50, 400), dense.planted(at_lag(3, -0.3), 50, 400, seed=1)])
    panel = dense.panel(returns)
    assert filter_of(panel, goal)[2] < -0.8
    assert filter_of(replace(panel, members=np.tile(np.arange(100) < 50, (400, 1))), goal)[2] > 0.8


def test_a_new_members_first_target_is_the_day_after_it_joins():
    returns, members = dense.noise(6, 80), np.ones((80, 6), bool)
    members[:50, 0] = False

    def fitted_with_jump(day):
        changed = returns.clone()
        changed[0, day] += 0.05
        weights = torch.eye(20)[None, -1:]  # only the last lag, so that the jump is never an input
        objective = objective_of(replace(dense.panel(changed).cut(range(60)), members=members[:60]), settings)
        return float(objective(weights))

    settings = ModelSettings(goal="in_sample", depth=20)
    assert fitted_with_jump(50) == pytest.approx(fitted_with_jump(70), abs=1e-7)
    assert fitted_with_jump(51) != pytest.approx(fitted_with_jump(70), abs=1e-4)


@every_goal
def test_neutral_training_ignores_what_whole_groups_do(goal):
    own = dense.planted(at_lag(5, -0.08), 80, 500)
    returns = own + 2 * dense.planted(at_lag(2, 0.5), 4, 500, seed=1).repeat_interleave(20, 0)
    panel = replace(dense.panel(returns), groups=pd.Series(np.repeat(list("abcd"), 20)))
    assert filter_of(panel, goal)[1] > 0.5
    assert filter_of(panel, goal, neutral="groups")[4] < -0.85


def test_prices_filled_forward_teach_no_reversal():
    prices = pd.DataFrame((dense.noise(200, 1000) + 2 * dense.noise(1, 1000, seed=1)).cumsum(1).exp().numpy().T)
    filled = prices.mask(np.random.default_rng(2).random(prices.shape) < 0.1).ffill()
    returns = filled.pct_change()[1:].to_numpy().T
    assert correlations(dense.panel(returns))[0] < -0.1
    assert abs(correlations(marked(returns))[0]) < 0.01


@every_goal
def test_bad_ticks_and_splits_do_not_steer_the_filter(goal):
    returns = dense.planted(at_lag(4, 0.08), 60, 600)
    spoilt, generator = returns.clone(), np.random.default_rng(1)
    for stock in range(60):
        tick, split = generator.integers(30, 290), generator.integers(310, 600)
        spoilt[stock, tick], spoilt[stock, tick + 1], spoilt[stock, split] = 9.0, -0.9, -0.5
    assert filter_of(marked(returns), goal) @ filter_of(marked(spoilt), goal) > 0.98


@pytest.mark.parametrize("goal", ["forecast", "in_sample"])
def test_a_fair_game_with_crashes_does_not_teach_that_losers_win(goal):
    returns, generator, chance = 2 * dense.noise(200, 1500).numpy(), np.random.default_rng(1), 0.003
    for day in range(5, 1500):
        past = returns[:, day - 5 : day].sum(1)
        losers = past < np.quantile(past, 0.3)
        returns[losers, day] += 0.8 * chance / (1 - chance)
        returns[losers & (generator.random(200) < chance), day] = -0.8
    without_crashes = correlations(dense.panel(np.where(returns == -0.8, np.nan, returns)), goal)[:5].mean()
    assert without_crashes < -0.015
    assert abs(correlations(marked(returns), goal)[:5].mean()) < 0.3 * abs(without_crashes)


def test_mostly_missing_data_name_min_history():
    panel = dense.panel(dense.noise(10, 200, missing=0.85))
    with pytest.raises(StiefelError, match="lower min_history"):
        filter_of(panel)
    assert np.linalg.norm(filter_of(panel, min_history=0.05)) == pytest.approx(1)
