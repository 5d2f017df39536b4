import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge

from stiefel_torch.engine.targets import Task, forward_returns
from stiefel_torch.methods.baselines import classic
from stiefel_torch.methods.baselines.random_search import draw, random_search
from stiefel_torch.methods.baselines.statistics import LagStatistics
from stiefel_torch.validation.scoring import Scorer
from tests import dense


def table(returns, task):
    target = forward_returns(returns, task)[0]
    return dense.lag_tensor(returns, task.depth)[~target.isnan()].numpy(), target[~target.isnan()].numpy()


@pytest.mark.parametrize("horizon", [1, 3])
@pytest.mark.parametrize("missing", [0.0, 0.1])
@pytest.mark.parametrize(("stocks", "depth"), [(9, 30), (30, 8), (6, 4)])
def test_random_search_equals_the_plain_loop(stocks, depth, missing, horizon, monkeypatch):
    returns, task = dense.noise(stocks, 90, missing=missing), Task(depth, (horizon,))
    if missing:
        returns[:3, :50] = torch.nan
    monkeypatch.setattr("stiefel_torch.methods.baselines.statistics._CELLS", 4)
    lags, target = table(returns, task)
    generator, filters = np.random.RandomState(7), []
    for _ in range(12):
        a = np.linalg.qr(generator.randn(depth, 3))[0]
        filters.append(a @ np.linalg.lstsq(lags @ a, target)[0])
    scores = [dense.mean_cosine(returns, weights, horizon).item() for weights in filters]
    search = random_search(LagStatistics(returns, task), draw(12, depth, 3, 7))
    np.testing.assert_allclose(search.scores, scores, atol=1e-5)
    np.testing.assert_allclose(search.a @ search.beta, filters[np.argmax(scores)], atol=1e-10)


def test_ridge_equals_scikit_learns():
    returns, task = dense.noise(7, 80, missing=0.1), Task(12)
    lags, target = table(returns, task)
    expected = Ridge(0.5 * (lags**2).sum(0).mean(), fit_intercept=False).fit(lags, target).coef_
    np.testing.assert_allclose(classic.ridge(LagStatistics(returns, task), 0.5), expected)


def test_automatic_ridge_shrinks_noise_and_keeps_signal():
    def kept(returns):
        statistics = LagStatistics(returns, Task(40))
        return classic.ridge(statistics).norm() / classic.ridge(statistics, 0.0).norm()

    assert kept(dense.noise(20, 300)) < 0.4
    assert kept(dense.planted(np.array([0.5]), 20, 300)) > 0.9


def test_reference_values_of_the_challenge(real_data):
    frame = pd.read_csv(real_data / "challenge/X_train.csv", index_col=0)
    returns = torch.tensor(frame.to_numpy())
    statistics, scorer = LagStatistics(returns, Task(250)), Scorer(returns, Task(250))
    search = random_search(statistics, draw(1000, 250, 10, 1234))
    assert search.scores.argmax() == 675
    filters = [
        classic.mean_and_momentum(statistics),
        classic.autoregression(statistics),
        search.a @ search.beta,
        classic.ridge(statistics, 0.0),
    ]
    expected = [0.0195385121, 0.0240279909, 0.0457878219, 0.1331904539]
    assert [scorer.mean_cosine(weights) for weights in filters] == pytest.approx(expected, abs=1e-9)
