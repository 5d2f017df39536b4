import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from stiefel_torch.engine.market import past_betas, remove_market
from stiefel_torch.engine.targets import Task
from stiefel_torch.validation.metrics import Direction, centred_ranks
from stiefel_torch.validation.scoring import Predictor, Scorer
from tests import dense


@given(horizon=st.integers(1, 4), missing=st.sampled_from([0, 0.2]), centred=st.booleans(), seed=st.integers(0, 99))
def test_daily_cosines_equal_a_loop_over_days(horizon, missing, centred, seed):
    returns, weights = dense.noise(9, 40, seed, missing), dense.noise(1, 6, seed + 1)[0]
    returns[:, 20] = 0
    scorer = Scorer(returns, Task(6, (horizon,)), "mean" if centred else "none")
    values = scorer.cosines(scorer.predict(weights)).values
    np.testing.assert_allclose(values[~np.isnan(values)], dense.daily_cosines(returns, weights, horizon, 0.5, centred))


@given(seed=st.integers(0, 999), levels=st.integers(2, 50))
def test_rank_correlation_is_spearmans_with_ties_and_gaps(seed, levels):
    generator = np.random.default_rng(seed)
    first, second = torch.from_numpy(generator.integers(levels, size=(2, 40, 5)).astype(float))
    scored = torch.from_numpy(generator.random((40, 5)) < 0.8)
    values = Direction(centred_ranks(second, scored)).cosines(centred_ranks(first, scored)).values
    expected = [spearmanr(first[scored[:, day], day], second[scored[:, day], day])[0] for day in range(5)]
    np.testing.assert_allclose(values, expected, atol=1e-12)


def test_a_stocks_influence_is_the_slope_in_its_weight():
    predicted, target = dense.noise(5, 7), dense.noise(5, 7, seed=1)
    weight = torch.ones(5, 1, dtype=torch.float64, requires_grad=True)
    torch.cosine_similarity(predicted * weight.sqrt(), target * weight.sqrt(), dim=0).sum().backward()
    np.testing.assert_allclose(Direction(target).cosines(predicted).by_stock, weight.grad[:, 0])


@pytest.mark.parametrize("market", ["mean", "beta"])
def test_market_drift_is_not_stock_picking(market):
    returns, momentum = dense.noise(40, 600) + 0.01, torch.ones(20, dtype=torch.float64)
    assert Scorer(returns, Task(20)).mean_cosine(momentum) > 0.5
    assert abs(Scorer(returns, Task(20), market).mean_cosine(momentum)) < 0.02


def test_removal_by_beta_takes_out_what_the_mean_leaves():
    betas, market = torch.linspace(0.2, 1.8, 30, dtype=torch.float64)[:, None], dense.noise(1, 600, seed=1)
    returns = betas * market + 0.1 * dense.noise(30, 600)
    torch.testing.assert_close(past_betas(returns, 250)[:, -1], betas[:, 0], atol=0.08, rtol=0)
    by_mean, by_beta = (remove_market(returns, how, 250)[:, 250:].std() for how in ("mean", "beta"))
    assert by_beta < 0.3 * by_mean


@pytest.mark.parametrize("market", ["none", "mean", "beta"])
def test_no_prediction_sees_its_own_day_or_a_later_one(market):
    returns, weights = dense.noise(8, 200, missing=0.1), dense.noise(1, 10, seed=1)[0]
    changed = torch.cat([returns[:, :150], dense.noise(8, 50, seed=2, missing=0.3)], 1)
    before, after = (Predictor(each, Task(10), market).predict(weights).numpy() for each in (returns, changed))
    np.testing.assert_array_equal(before[:, :141], after[:, :141])
    assert not np.array_equal(before[:, 141], after[:, 141], equal_nan=True)
