import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, WhiteKernel

from benchmarks.half_years import half_year_table
from stiefel_torch import backtest
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.ranking_simulated import simulated_table
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import demeaned, ranked
from stiefel_torch.methods.tables import guidance
from stiefel_torch.methods.tables.base import Sample
from stiefel_torch.methods.tables.linear_head import forecast_beta, learn_a, period_betas
from stiefel_torch.validation.tables.facts import PROTOCOLS


def learn_factors(samples, config):
    return period_betas(learn_a(samples, config), samples, config.stiefel.shrinkage)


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
    inputs = [demeaned(sample.take(ranked)) for sample in samples]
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


def test_guide_rows_recover_the_periods_own_beta_and_more_of_them_do_better(planted):
    a, betas, (*past, now) = planted
    factors, inputs = learn_factors(past, RankConfig(factors=2)), ranked(now.stocks)
    expected, truth = inputs @ factors.a @ factors.forecast, now.stocks.values @ a @ betas[-1]
    truth = truth / now.returns.std()

    def error(rows):
        guide = Sample(now.stocks, np.arange(rows), now.returns[:rows])
        return np.std((guidance.guided_scores(factors, inputs, expected, guide, "none") - truth)[150:])

    assert error(150) < error(8) < np.std((expected - truth)[150:])
    assert error(150) < 0.3 * truth.std()


def test_a_kernels_size_is_that_of_the_likeliest_gaussian_process():
    random = np.random.default_rng(0)
    inputs = random.standard_normal((300, 40)) / 40**0.5
    target = inputs @ random.normal(0, 1.5, 40) + 0.7 * random.standard_normal(300)
    kernel = ConstantKernel() * DotProduct(0, "fixed") + WhiteKernel() + ConstantKernel(1, "fixed")
    reference = GaussianProcessRegressor(kernel).fit(inputs, target)
    (size,), weights = guidance._fit([inputs @ inputs.T], target)
    assert size == pytest.approx(reference.kernel_.k1.k1.k1.constant_value, rel=0.05)
    np.testing.assert_allclose(weights, reference.alpha_, atol=0.02)


def test_in_a_long_table_blocks_of_periods_find_the_same_span(planted, monkeypatch):
    a, _, samples = planted
    monkeypatch.setattr("stiefel_torch.methods.tables.linear_head.MOST_PERIODS", 8)
    found = learn_factors(samples, RankConfig(factors=2))
    assert subspace_angles(found.a, a).max() < 0.3
    assert found.beta.shape == (2, 16)


@pytest.mark.parametrize("block", [2000, 60])
def test_each_remainder_finds_what_the_one_before_cannot(planted, monkeypatch, block):
    monkeypatch.setattr(guidance, "_BLOCK", block)
    a, _, samples = planted
    factors, random = learn_factors(samples, RankConfig(factors=2)), np.random.default_rng(1)
    industry = random.integers(20, size=400)
    inputs = random.standard_normal((20, 10))[industry] + 0.3 * random.standard_normal((400, 10))
    outside = np.linalg.svd(a)[0][:, -1]
    returns = inputs @ a[:, 0] + inputs @ outside + 1.5 * random.standard_normal(20)[industry]
    guide, expected = Sample(None, np.arange(200), returns[:200]), inputs @ factors.a @ factors.forecast
    none, linear, similarity = (
        np.corrcoef(guidance.guided_scores(factors, inputs, expected, guide, each)[200:], returns[200:])[0, 1]
        for each in ("none", "linear", "similarity")
    )
    assert none + 0.05 < linear < similarity - 0.05


def test_shared_factors_beat_a_ridge_where_periods_do_share_them():
    table = simulated_table(30, 200, 10, signal=1.5)
    board = backtest(table, ["stiefel", "ridge"], protocol="same_period", stiefel={"remainder": "none"}).leaderboard
    assert board.loc["ridge", "behind"] > 2 * board.loc["ridge", "behind_error"]


@pytest.mark.parametrize(("protocol", "errors"), [("strict", -1), ("same_period", 2)])
def test_on_a_market_that_chose_nothing_stiefel_keeps_up_with_ridge(real_data, protocol, errors):
    bars = pd.read_parquet(real_data / "bars/csi300_2010_2020/bars.parquet")
    table = half_year_table(bars.pivot(index="date", columns="stock", values="close"))
    scores = backtest(table, ["stiefel", "ridge"], protocol=protocol).series(PROTOCOLS[protocol], "spearman")
    lead = scores["stiefel"] - scores["ridge"]
    assert lead.mean() > errors * lead.sem()
