import pandas as pd
import pytest
import torch

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.simulated import simulate_market
from tests import dense
from tests.fitting import fitted


def held_out_score(train, test, **settings):
    return float(dense.mean_cosine(test, fitted(dense.panel(train), ModelSettings.parse(settings)).filters[0]))


@pytest.mark.parametrize("stocks", [20, 60])
def test_it_beats_the_plain_optimum_on_other_stocks(stocks):
    returns = torch.tensor(simulate_market(stocks + 50, 754).to_numpy().T)
    returns -= returns.mean(0)
    ours, plain = (held_out_score(returns[:stocks], returns[stocks:], goal=goal) for goal in ("transfer", "in_sample"))
    assert ours > 1.2 * plain > 0


def test_it_learns_the_chance_autocorrelation_of_a_shared_move_and_not_of_the_noise():
    factor = dense.noise(1, 600, seed=1)
    returns = dense.noise(40, 600) + 30 * dense.noise(40, 1, seed=2) * factor
    shared = (dense.lag_tensor(factor, 100)[0].T @ factor[0, 100:])[None]
    ours, plain = (
        fitted(dense.panel(returns), ModelSettings(goal=goal, depth=100)).filters for goal in ("transfer", "in_sample")
    )
    assert torch.cosine_similarity(ours, shared) > torch.cosine_similarity(plain, shared) + 0.25


def test_it_beats_the_plain_optimum_on_the_challenge(real_data):
    returns = torch.tensor(pd.read_csv(real_data / "challenge/X_train.csv", index_col=0).to_numpy())
    folds = [torch.arange(50) % 5 == fold for fold in range(5)]
    ours, plain = (
        sum(held_out_score(returns[~fold], returns[fold], goal=goal) for fold in folds)
        for goal in ("transfer", "in_sample")
    )
    assert ours > 1.25 * plain > 0
