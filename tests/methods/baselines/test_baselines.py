import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.inputs.targets import TargetSpec, forward_returns
from stiefel_torch.methods.baselines import classic
from stiefel_torch.methods.baselines.random_search import RandomSearch
from stiefel_torch.validation.panels.scoring import Scorer
from tests import dense


def fitted(method, returns, depth, factors=1, seed=0, horizon=1, **baseline):
    own = {"goal": "in_sample", "depth": depth, "factors": factors, "seed": seed, "horizons": [horizon]}
    return method(TrainConfig.parse({**own, "baseline": baseline})).fit(PanelInputs(dense.panel(returns)))


def table(returns, spec):
    target = forward_returns(returns.T, spec)[0].T
    return dense.lag_tensor(returns, spec.depth)[~target.isnan()].numpy(), target[~target.isnan()].numpy()


@pytest.mark.parametrize("horizon", [1, 3])
@pytest.mark.parametrize("missing", [0.0, 0.1])
@pytest.mark.parametrize(("stocks", "depth"), [(9, 30), (30, 8), (6, 4)])
def test_random_search_equals_the_plain_loop(stocks, depth, missing, horizon, monkeypatch):
    returns, spec = dense.noise(stocks, 90, missing=missing), TargetSpec(depth, (horizon,))
    if missing:
        returns[:3, :50] = torch.nan
    monkeypatch.setattr("stiefel_torch.methods.baselines.regression._CELLS", 4)
    lags, target = table(returns, spec)
    generator, filters = np.random.RandomState(7), []
    for _ in range(12):
        a = np.linalg.qr(generator.randn(depth, 3))[0]
        filters.append(a @ np.linalg.lstsq(lags @ a, target)[0])
    scores = [dense.mean_cosine(returns, weights, horizon).item() for weights in filters]
    monkeypatch.setattr("stiefel_torch.methods.baselines.random_search._DRAWS", 5)
    search = fitted(RandomSearch, returns, depth, 3, 7, horizon, draws=12)
    np.testing.assert_allclose(search.draw_scores, scores, atol=1e-5)
    np.testing.assert_allclose(search.filters[0], filters[np.argmax(scores)], atol=1e-10)


def test_ridge_equals_scikit_learns():
    returns, spec = dense.noise(7, 80, missing=0.1), TargetSpec(12)
    lags, target = table(returns, spec)
    expected = Ridge(0.5 * (lags**2).sum(0).mean(), fit_intercept=False).fit(lags, target).coef_
    np.testing.assert_allclose(fitted(classic.LagRidge, returns, 12, ridge=0.5).filters[0], expected)


def test_automatic_ridge_shrinks_noise_and_keeps_signal():
    def kept(returns):
        shrunk, plain = (fitted(classic.LagRidge, returns, 40, ridge=each).filters.norm() for each in ("auto", 0.0))
        return shrunk / plain

    assert kept(dense.noise(20, 300)) < 0.4
    assert kept(dense.planted(np.array([0.5]), 20, 300)) > 0.9


def test_reference_values_of_the_challenge(real_data):
    frame = pd.read_csv(real_data / "challenge/X_train.csv", index_col=0)
    returns = torch.tensor(frame.to_numpy())
    methods = [classic.MeanAndMomentum, classic.Autoregression, RandomSearch, classic.LagRidge]
    fits, panel = [fitted(each, returns, 250, 10, 1234, ridge=0.0) for each in methods], dense.panel(returns)
    assert fits[2].training["winner"] == 675
    scorer = Scorer(panel, range(250, 754), fits[0].settings)
    expected = [0.0195385121, 0.0240279909, 0.0457878219, 0.1331904539]
    assert [scorer.mean_cosine(each.predict(PanelInputs(panel))[250:-1]) for each in fits] == pytest.approx(
        expected, abs=1e-9
    )
