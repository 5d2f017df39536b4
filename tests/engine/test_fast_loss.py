"""The fast forms of the mean cosine, against every lag written out."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stiefel_torch import StiefelFactors, simulate_market
from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.fast import lags
from stiefel_torch.engine.fast.cosine import FastCosine, GramDesign
from stiefel_torch.engine.fast.objective import LinearObjective, Prior
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.inputs.targets import TargetSpec
from stiefel_torch.maths.lags import apply_filter, lagged_products
from stiefel_torch.methods.goals.training_set import plain_set
from tests import dense


def fast_loss(returns, depth, horizons=(1,), prior=None):
    training_set = plain_set(returns.T, TargetSpec(depth, horizons))._replace(prior=prior)
    return training_set.objective(TrainingSettings(), UserParts())


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def assert_matches_dense(loss, returns, weights, horizons):
    weights.requires_grad_()
    expected = torch.stack(
        [
            -sum(dense.mean_cosine(returns, w, h) for w, h in zip(own, horizons, strict=True)) / len(horizons)
            for own in weights
        ]
    )
    actual = loss(weights)
    torch.testing.assert_close(actual, expected, atol=1e-11, rtol=0)
    gradients = [torch.autograd.grad(each.sum(), weights)[0] for each in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-9, rtol=1e-9)


@given(
    stocks=st.integers(5, 9),
    depth=st.integers(1, 12),
    extra=st.integers(12, 40),
    horizons=st.sampled_from([(1,), (3,), (1, 2, 4)]),
    missing=st.sampled_from([0.0, 0.1]),
    seed=st.integers(0, 999),
)
def test_loss_and_gradient_equal_the_dense_ones(stocks, depth, extra, horizons, missing, seed):
    returns = dense.noise(stocks, depth + extra, seed, missing)
    assert_matches_dense(
        fast_loss(returns, depth, horizons), returns, normal(2, len(horizons), depth, seed=seed), horizons
    )


def test_blocks_of_stocks_change_nothing(monkeypatch):
    monkeypatch.setattr(lags, "working_set", lambda device: 1)
    panel = dense.noise(11, 60, missing=0.05)
    loss = fast_loss(panel, 8)
    assert len(loss.cosine.design.blocks) == 3
    assert_matches_dense(loss, panel, normal(1, 1, 8), (1,))


@pytest.mark.parametrize("goal", ["in_sample", "transfer", "forecast"])
def test_the_size_of_a_block_changes_no_fit_or_score(goal, monkeypatch):
    returns = simulate_market(23, 200)
    returns.iloc[:60, :3] = np.nan
    whole = StiefelFactors(goal, depth=12, dtype="float64").fit(returns)
    score = whole.score(returns)
    monkeypatch.setattr(lags, "working_set", lambda device: 1000)
    monkeypatch.setattr("stiefel_torch.validation.panels.scoring._CELLS", 1000)
    parts = StiefelFactors(goal, depth=12, dtype="float64").fit(returns)
    np.testing.assert_allclose(parts.A_ @ parts.beta_, whole.A_ @ whole.beta_, atol=1e-10)
    assert parts.score(returns) == pytest.approx(score, abs=1e-10)


def test_no_cosine_is_read_from_rounding_error():
    panel = dense.noise(6, 80)
    panel[:, 30:40] = 0  # ten days with no target, then one whose prediction is zero
    assert_matches_dense(fast_loss(panel, 5), panel, normal(1, 1, 5), (1,))


def test_gram_design_equals_the_table_itself():
    table, target, weights = normal(3, 20, 4), normal(3, 20, seed=1), normal(1, 3, 4, seed=2).requires_grad_()
    cross = (target[:, None] @ table)[:, 0] / target.norm(dim=1, keepdim=True)
    actual = LinearObjective(FastCosine(GramDesign(table.mT @ table, cross), torch.ones(3, 1)))(weights)[0]
    expected = -torch.cosine_similarity((table @ weights[0, :, :, None])[..., 0], target).mean()
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, weights)[0] for each in (actual, expected)))


def test_a_priors_loss_and_gradient_follow_its_formula():
    panel, basis, shift = dense.noise(6, 50), normal(8, 5), normal(2, 5, seed=1)
    loss = fast_loss(panel, 8, (1, 2), Prior(basis, shift))
    coordinates = normal(1, 2, 5, seed=2).requires_grad_()
    expected = -sum(
        (dense.mean_cosine(panel, basis @ v, head + 1) * (basis @ v).norm() + shift[head] @ v) / v.norm() / 2
        for head, v in enumerate(coordinates[0])
    )
    actual = loss(coordinates)[0]
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, coordinates)[0] for each in (actual, expected)))


def test_on_white_inputs_the_start_is_the_optimum_under_a_prior():
    design = GramDesign(torch.eye(5, dtype=torch.float64)[None], 0.1 * normal(1, 5))
    loss = LinearObjective(FastCosine(design, torch.ones(1, 1)), Prior(normal(5, 3, seed=1), normal(1, 3, seed=2)))
    start = loss.start().requires_grad_()
    assert torch.autograd.grad(loss(start).sum(), start)[0].abs().max() < 1e-12
    assert loss(start) < loss(start + 0.1)


@given(depth=st.integers(1, 200), extra=st.integers(1, 300))
def test_banded_products_equal_the_lag_tensor(depth, extra):
    inputs, targets, weights = normal(3, depth + extra), normal(3, extra, seed=1), normal(depth, seed=2)
    weights[extra % 7 * depth // 5 :] = 0
    with_tomorrow = dense.lag_tensor(torch.cat([inputs, inputs[:, :1]], 1), depth)
    torch.testing.assert_close(apply_filter(inputs.T, weights).T, with_tomorrow @ weights)
    expected = torch.einsum("stk,st->tk", with_tomorrow[:, :-1], targets)
    torch.testing.assert_close(lagged_products(inputs.T, targets.T), expected)


@pytest.mark.parametrize("days", [1, 2, 3, 753, 768, 769, 2519, 5000])
def test_fft_length_is_even_and_wastes_little(days):
    length = lags.fft_length(days)
    assert length % 2 == 0
    assert days <= length <= 1.2 * days + 1
