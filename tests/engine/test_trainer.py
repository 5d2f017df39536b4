import geoopt
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from scipy.optimize import minimize

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.engine.canonical import canonical_form
from stiefel_torch.engine.manifold import CholeskyStiefel, orthonormality_error
from stiefel_torch.engine.model import FactorModel
from tests import dense
from tests.fitting import fitted


def settings(training=None, **changes):
    return ModelSettings.parse({"goal": "in_sample", "depth": 12, "factors": 3, "training": training or {}, **changes})


def test_the_parameters_are_geoopts():
    model = FactorModel.random(8, 3)
    assert isinstance(model.A, geoopt.ManifoldParameter)
    assert isinstance(model.A.manifold, geoopt.Stiefel)
    assert type(model.beta) is torch.nn.Parameter


@given(seed=st.integers(0, 999), size=st.floats(0.0, 3.0))
def test_the_retraction_is_geoopts_qr(seed, size):
    a = FactorModel.random(9, 4, seed=seed, dtype=torch.float64).A.detach()
    ambient = size * torch.randn(a.shape, generator=torch.Generator().manual_seed(seed + 1), dtype=a.dtype)
    ours, theirs = CholeskyStiefel(), geoopt.EuclideanStiefel()
    step = ours.proju(a, ambient)
    torch.testing.assert_close(step, theirs.proju(a, ambient))
    torch.testing.assert_close(ours.retr(a, step), theirs.retr(a, step))


@pytest.mark.parametrize("training", [{}, {"init": "random"}, {"schedule": "cosine", "steps": 150}])
def test_training_reaches_the_optimum_that_scipy_finds(training):
    returns = dense.planted(np.array([0.2, 0.1]), 20, 70) + 0 * dense.noise(20, 70, seed=1, missing=0.03)

    def objective(weights):
        weights = torch.tensor(weights, requires_grad=True)
        loss = -dense.mean_cosine(returns, weights)
        return loss.item(), torch.autograd.grad(loss, weights)[0].numpy()

    result = fitted(dense.panel(returns), settings(training))
    best = -minimize(objective, np.ones(12), jac=True).fun
    assert dense.mean_cosine(returns, result.filters[0]) == pytest.approx(best, abs=1e-5)
    assert result.training["loss"] == pytest.approx(-best, abs=1e-5)
    assert orthonormality_error(result.factors.a) < 1e-14


@pytest.mark.parametrize(
    "change",
    [
        {"steps": 2},
        {"tolerance": 1e-2},
        {"learning_rate": 0.3},
        {"beta_learning_rate": 0.0},
        {"schedule": "constant"},
        {"schedule": "cosine"},
        {"adam_betas": [0.9, 0.999]},
        {"adam_betas": [0.25, 0.5]},
        {"init": "random"},
        {"schedule": "plain"},
        {"loss": "mse"},
        {"loss": "rank"},
        {"optimizer": "sgd"},
        {"optimizer": "line_search"},
        {"manifold": "canonical"},
        {"batch_periods": 8},
    ],
)
def test_every_training_setting_has_an_effect(change):
    returns = dense.noise(6, 60)
    before, after = (fitted(dense.panel(returns), settings({"steps": 4} | each)).filters for each in ({}, change))
    assert (before - after).abs().max() > 1e-5


def test_the_seed_decides_a_random_start_and_nothing_global_is_used():
    returns, state = dense.noise(6, 60), torch.get_rng_state()
    first, again, other = (fitted(dense.panel(returns), settings({"init": "random"}, seed=seed)) for seed in (1, 1, 2))
    assert torch.equal(first.factors.a, again.factors.a)
    assert not torch.equal(first.factors.a, other.factors.a)
    assert torch.equal(state, torch.get_rng_state())


def test_eight_horizons_recover_a_planted_subspace_of_three():
    # For this autoregression the best forecast at any horizon mixes three shapes: those of its three roots.
    lag, roots, sizes = np.arange(30), np.array([0.85, 0.3, -0.7]), np.array([0.12, -0.45, 0.2])
    shapes = roots ** lag[:, None]
    returns = dense.planted(shapes @ sizes, 600, 1500)
    horizons = [1, 2, 3, 4, 5, 6, 8, 10]
    result = fitted(dense.panel(returns), settings(depth=30, horizons=horizons))
    assert result.training["reason"] == "converged"
    assert result.factors.beta.shape == (3, 8)
    assert result.factors.determined.all()
    assert np.degrees(subspace_angles(result.factors.a.numpy(), shapes)).max() < 10


@given(heads=st.integers(1, 6), factors=st.integers(1, 5), seed=st.integers(0, 999))
def test_canonical_form_keeps_predictions_and_orders_columns(heads, factors, seed):
    weights = FactorModel.random(9, factors, heads, seed, torch.float64)().detach()[0]
    a, beta, determined = canonical_form(weights, factors)
    torch.testing.assert_close((a @ beta).T, weights)
    assert orthonormality_error(a) < 1e-14
    assert (beta.norm(dim=1).diff() < 1e-12).all()
    assert (a.amax(0) >= -a.amin(0)).all()
    assert determined.tolist() == [column < heads for column in range(factors)]
