"""The goals' mathematics, against dense references."""

import numpy as np
import pytest
import torch

from stiefel_torch.config.goals import GoalSettings
from stiefel_torch.maths.components import shared_components
from stiefel_torch.methods.goals.correlations import LagCorrelations, lag_correlations
from stiefel_torch.methods.goals.posterior import posterior
from tests import dense

LAG = np.arange(1, 251)


def posterior_mean(measured, noise, **settings):
    return posterior(LagCorrelations(torch.tensor(measured), noise), GoalSettings(**settings)).mean.numpy()


@pytest.mark.parametrize(
    ("truth", "most"),
    [(-0.02 / LAG, 0.02), (0.05 / LAG, 0.1), (0.01 * (LAG // 40 == 2), 0.25), (0.05 * (LAG == 77), 0.1)],
    ids=["the centre", "its opposite", "a band", "a spike"],
)
def test_the_posterior_is_far_nearer_the_truth_than_the_measurements_are(truth, most):
    errors = 0.006 * np.random.default_rng(0).standard_normal((10, len(LAG)))
    left = [posterior_mean(truth + each, 0.006**2) - truth for each in errors]
    assert np.square(left).mean() < most * np.square(errors).mean()


def test_exact_measurements_are_believed_and_worthless_ones_are_not():
    measured = 0.01 * np.random.default_rng(0).standard_normal(len(LAG))
    assert posterior_mean(measured, 1e-4**2) == pytest.approx(measured, abs=2e-4)
    assert posterior_mean(measured, 1e4, reversal=0.03, momentum=0.0) == pytest.approx(-0.03 / LAG, abs=1e-4)


def test_at_one_lag_the_posterior_is_the_textbook_normal_one():
    # The prior's variance is spread², and up to 9% more for the part that never fades.
    found = posterior_mean(np.array([0.04]), 0.02**2, reversal=0.0, momentum=0.0, spread=0.02, spikes=0.0)
    assert 0.04 / 2 < found[0] < 0.04 * 1.09 / 2.09


def test_the_stated_noise_is_the_scatter_of_the_correlations_when_stocks_move_together():
    ratios = []
    for seed in range(10):
        returns = dense.noise(50, 500, seed) + dense.noise(1, 500, seed + 100)
        targets = returns[:, 100:] / returns[:, 100:].norm(dim=0)
        correlation, noise = lag_correlations(returns.T, targets.T)
        ratios.append(float(correlation.square().mean()) / noise)
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("stocks", [30, 400])
def test_planted_factors_stand_clear_of_the_noise_and_noise_does_not(stocks):
    volatility = (100 * dense.noise(stocks, 1, seed=1)).exp()
    noise, loadings = dense.noise(stocks, 800) * volatility, 50 * dense.noise(stocks, 3, seed=2) * volatility
    assert shared_components(noise.T, "auto").strength.sum() < 0.05
    found = shared_components((noise + loadings @ dense.noise(3, 800, seed=3)).T, "auto")
    assert int((found.strength > 0.3).sum()) == 3
    assert (found.remove(loadings.T.clone()).T / volatility).norm() < 0.15 * (loadings / volatility).norm()
