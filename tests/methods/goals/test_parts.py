"""The goals' mathematics, against dense references."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import multivariate_normal

from stiefel_torch.config.goals import GoalSettings
from stiefel_torch.methods.goals import posterior
from stiefel_torch.methods.goals.components import shared_components
from stiefel_torch.methods.goals.evidence import Evidence, lag_evidence
from tests import dense


def test_the_posterior_is_the_mixture_of_gaussians_written_out():
    lag, noise = np.arange(1, 41), 0.006**2
    measured = 0.01 / lag + 0.006 * np.random.default_rng(0).standard_normal(40)
    odds, means = [], []
    for floor, floor_odds in posterior._FLOORS.items():
        shapes, variances = (each.numpy() for each in posterior._kernel(40, floor))
        for spread, spread_odds in posterior._SPREADS.items():
            prior = spread**2 * shapes * variances @ shapes.T
            for reversal, reversal_odds in posterior._REVERSALS.items():
                centre, total = 0.001 - reversal / lag, prior + noise * np.eye(40)
                likelihood = multivariate_normal(centre, total).logpdf(measured)
                odds.append(np.log(floor_odds * spread_odds * reversal_odds) + likelihood)
                means.append(centre + prior @ np.linalg.solve(total, measured - centre))
    found = posterior.posterior(Evidence(torch.tensor(measured), noise), GoalSettings(momentum=0.001, spikes=0.0))
    assert found.mean.numpy() == pytest.approx(softmax(odds) @ np.array(means), abs=1e-10)


def test_the_stated_noise_is_the_scatter_of_the_correlations_when_stocks_move_together():
    ratios = []
    for seed in range(10):
        returns = dense.noise(50, 500, seed) + dense.noise(1, 500, seed + 100)
        targets = returns[:, 100:] / returns[:, 100:].norm(dim=0)
        correlation, noise = lag_evidence(returns, targets)
        ratios.append(float(correlation.square().mean()) / noise)
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("stocks", [30, 400])
def test_planted_factors_stand_clear_of_the_noise_and_noise_does_not(stocks):
    volatility = (100 * dense.noise(stocks, 1, seed=1)).exp()
    noise, loadings = dense.noise(stocks, 800) * volatility, 50 * dense.noise(stocks, 3, seed=2) * volatility
    assert shared_components(noise, "auto").strength.sum() < 0.05
    found = shared_components(noise + loadings @ dense.noise(3, 800, seed=3), "auto")
    assert int((found.strength > 0.3).sum()) == 3
    assert (found.remove(loadings.clone()) / volatility).norm() < 0.15 * (loadings / volatility).norm()
