import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.optimize import minimize

from stiefel_torch import backtest
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.ranking_simulated import simulated_table
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import centred_ranks, ranked
from stiefel_torch.methods.tables import guidance
from stiefel_torch.methods.tables.factors import forecast_beta, learn_factors
from stiefel_torch.methods.tables.moments import centred
from stiefel_torch.methods.tables.problem import Sample


@pytest.fixture(scope="module")
def planted():
    """Two factors whose betas have mean zero, so that a pooled regression finds nothing."""
    random = np.random.default_rng(0)
    a, samples = np.linalg.qr(random.standard_normal((10, 2))).Q, []
    betas = random.standard_normal((16, 2))
    for period, beta in enumerate(betas):
        values = random.uniform(-1.7, 1.7, (200, 10))
        samples.append(Sample(Stocks(str(period), values), np.arange(200), values @ a @ beta + random.normal(size=200)))
    return a, betas, samples


@pytest.mark.parametrize("init", ["covariance", "random"])
def test_training_recovers_the_planted_span_and_betas(planted, init):
    a, betas, samples = planted
    found = learn_factors(samples, RankConfig.parse({"factors": 2, "training": {"init": init}}))
    np.testing.assert_allclose(found.a.T @ found.a, np.eye(2), atol=1e-12)
    assert subspace_angles(found.a, a).max() < 0.25
    assert np.corrcoef((a.T @ found.a @ found.beta).ravel(), betas.T.ravel())[0, 1] > 0.93


def test_training_reaches_the_optimum_that_scipy_finds(planted):
    samples = planted[2]
    inputs = [centred(sample.take(ranked)) for sample in samples]
    parts = [(x.T @ x / 200 + np.eye(10), each.ranks @ x / 200) for x, each in zip(inputs, samples, strict=True)]

    def mean_cosine(flat):
        a = flat.reshape(10, 2)
        return np.mean([np.sqrt(cross @ a @ np.linalg.solve(a.T @ gram @ a, cross @ a)) for gram, cross in parts])

    start, end = (
        learn_factors(samples, RankConfig.parse({"factors": 2, "training": {"steps": steps, "tolerance": 1e-6}})).a
        for steps in (0, 500)
    )
    best = -minimize(lambda flat: -mean_cosine(flat), start.ravel()).fun
    assert mean_cosine(start) < best - 1e-5 < mean_cosine(end)


def test_the_forecast_shrinks_the_smaller_factor_in_any_basis():
    beta, share = np.array([[3.0, -1, 3, -1], [1, 1, 0, 2]]), np.full(4, 0.25)  # orthogonal rows with mean one
    expected = np.array([1, np.sqrt(1.5 / 5)])
    np.testing.assert_allclose(forecast_beta(beta, share, np.eye(2)), expected)
    turn = np.array([[2.0, 1], [0, 1]])
    np.testing.assert_allclose(turn @ forecast_beta(np.linalg.solve(turn, beta), share, turn.T @ turn), expected)


def test_guide_rows_give_the_posterior_mean_of_a_bayesian_regression(planted, monkeypatch):
    monkeypatch.setattr(guidance, "_ROUNDS", 0)  # the variances stay at their starting values
    *past, now = planted[2]
    factors, inputs = learn_factors(past, RankConfig(factors=2)), ranked(now.stocks).astype(float)
    rows, exposures = np.arange(30), inputs @ factors.a
    design, ranks = np.column_stack([exposures[rows], np.ones(30)]), centred_ranks(now.returns[rows])
    prior = np.eye(3)
    prior[:2, :2] = 2 * factors.spread @ factors.spread.T
    surprise = ranks - exposures[rows] @ factors.forecast
    shift = np.linalg.solve(design.T @ design + 0.6 * np.linalg.inv(prior), surprise @ design)[:2]
    found = guidance.guided_scores(factors, inputs, rows, ranks, "none")
    np.testing.assert_allclose(found, exposures @ (factors.forecast + shift), atol=1e-9)


@pytest.mark.parametrize("block", [2000, 60])
def test_each_remainder_finds_what_the_one_before_cannot(planted, monkeypatch, block):
    monkeypatch.setattr(guidance, "_BLOCK", block)
    a, _, samples = planted
    factors, random = learn_factors(samples, RankConfig(factors=2)), np.random.default_rng(1)
    industry = random.integers(20, size=400)
    inputs = random.standard_normal((20, 10))[industry] + 0.3 * random.standard_normal((400, 10))
    outside = np.linalg.svd(a)[0][:, -1]
    returns = inputs @ a[:, 0] + inputs @ outside + 1.5 * random.standard_normal(20)[industry]
    rows, ranks = np.arange(200), centred_ranks(returns[:200])
    none, linear, similarity = (
        np.corrcoef(guidance.guided_scores(factors, inputs, rows, ranks, each)[200:], returns[200:])[0, 1]
        for each in ("none", "linear", "similarity")
    )
    assert none + 0.05 < linear < similarity - 0.05


def test_shared_factors_beat_a_ridge_where_periods_do_share_them():
    table = simulated_table(30, 200, 10, signal=1.5)
    board = backtest(table, ["stiefel", "ridge"], protocol="same_period", stiefel={"remainder": "none"}).leaderboard
    assert board.loc["ridge", "behind"] > 2 * board.loc["ridge", "behind_error"]


def test_on_the_stand_in_stiefel_is_ahead_of_ridge(real_data):
    path = real_data / "ranking/nyse_half_years.csv.gz"
    strict, guided = (backtest(path, ["stiefel", "ridge"], protocol=each) for each in ("strict", "same_period"))
    assert strict.leaderboard.index[0] == "stiefel"
    assert guided.leaderboard.loc["ridge", "behind"] > 2 * guided.leaderboard.loc["ridge", "behind_error"]
