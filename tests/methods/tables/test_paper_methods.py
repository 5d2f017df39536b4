"""The parts of each method, against scikit-learn or by hand."""

import numpy as np
import pytest
import torch
from scipy.stats import rankdata, spearmanr
from sklearn.decomposition import PCA
from sklearn.linear_model import BayesianRidge, Ridge, RidgeCV

from stiefel_torch import backtest
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import averages, months_and_averages, ranked, zero_filled
from stiefel_torch.methods.tables import (
    cnn_lstm,
    deep_mlp,
    linear_scenarios,
    ridge,
    stable_svr,
    stepwise_ridge,
    subset_bayes,
)
from stiefel_torch.methods.tables.moments import Moments, centred
from stiefel_torch.methods.tables.problem import Sample, stacked
from stiefel_torch.methods.tables.search import toggle_search
from tests.ranking_tables import TARGET, planted_table, problem_of, small_table


def spearman(model, checks, features, columns=slice(None)):
    return np.mean([spearmanr(model.predict(each.take(features)[:, columns]), each.returns)[0] for each in checks])


def test_averages_skip_missing_months():
    values = np.array([[1, 1, np.nan], [-1, -1, np.nan], [1, np.nan, np.nan], [-1, np.nan, np.nan]])
    np.testing.assert_allclose(averages(Stocks("1", values, 3)).ravel(), [1, -1, 1, -1])


def test_the_search_restores_what_it_dropped_once_that_helps():
    quality = {(1, 1, 1): 0, (0, 1, 1): 1, (0, 0, 1): 2, (1, 0, 1): 3}
    chosen = toggle_search(np.ones(3, bool), range(3), lambda mask: quality.get(tuple(mask), -1))
    assert chosen.tolist() == [True, False, True]


@pytest.mark.parametrize("protocol", ["strict", "same_period"])
def test_subset_bayes_chooses_as_scikit_learn_refits_do(protocol):
    fit, checks = problem_of(small_table(12), protocol=protocol)[0].selection(2)

    def score(chosen):
        kept = [fit[position] for position in np.flatnonzero(chosen)]
        inputs = np.vstack([centred(each.take(zero_filled)) for each in kept])
        model = Ridge(30, fit_intercept=False).fit(inputs, np.concatenate([each.normalised for each in kept]))
        return spearman(model, checks, zero_filled)

    expected = toggle_search(np.ones(len(fit), bool), range(len(fit)), score)
    assert not expected.all()
    np.testing.assert_array_equal(subset_bayes.choose_periods(fit, checks, 30), expected)


def test_the_prior_of_subset_bayes_is_bayesian_ridges():
    random = np.random.default_rng(0)
    inputs = random.standard_normal((2000, 30))
    target = inputs @ random.normal(0, 0.08, 30) + random.standard_normal(2000)
    target /= np.sqrt(np.mean(target**2))
    model = BayesianRidge(fit_intercept=False).fit(inputs, target)
    alpha = subset_bayes.likeliest_alpha(Moments.of(inputs, target))
    assert abs(np.log10(alpha * model.alpha_ / model.lambda_)) < 0.15  # about half a step of its grid


def test_stepwise_ridge_chooses_and_predicts_as_scikit_learn_does():
    problem, config = problem_of(small_table(), protocol="same_period")
    inputs = stacked(problem.history, months_and_averages).astype(float)
    target = rankdata(np.concatenate([each.normalised * (at + 1) ** 2 for at, each in enumerate(problem.history)]))
    target = (target - target.mean()) / len(target) * np.sqrt(12)

    def model(chosen):
        return Ridge(850, fit_intercept=False).fit(inputs[:, chosen], target)

    order = np.argsort([-abs(np.corrcoef(column, target)[0, 1]) for column in inputs.T])
    chosen = toggle_search(
        np.zeros(21, bool), order, lambda mask: spearman(model(mask), [problem.guide], months_and_averages, mask)
    )
    expected = model(chosen).predict(months_and_averages(problem.stocks)[:, chosen])
    np.testing.assert_allclose(stepwise_ridge.predict(problem, config).scores, expected, atol=1e-6)


def test_ridge_picks_the_alpha_of_leave_one_out(monkeypatch):
    monkeypatch.setattr(ridge, "PAST_WEIGHTS", (0.0,))
    problem, config = problem_of(planted_table(), protocol="same_period")
    guide = problem.guide
    model = RidgeCV(ridge.ALPHAS * len(guide.rows)).fit(guide.take(ranked).astype(float), guide.ranks)
    np.testing.assert_allclose(ridge.predict(problem, config).scores, ranked(problem.stocks) @ model.coef_, atol=1e-6)


def test_ridge_leans_on_the_past_only_when_it_resembles_the_present():
    frame = planted_table(stocks=60)
    turned = frame.assign(**{TARGET: frame[TARGET].mask(frame["time_period"] == "1999_1", -frame[TARGET])})
    steady, changed = (ridge.predict(*problem_of(each, protocol="same_period")).choice for each in (frame, turned))
    assert float(steady.split()[-1]) >= 1
    assert float(changed.split()[-1]) == 0


def test_the_thirteen_aggregates_by_hand():
    found = stable_svr.aggregates(np.array([[[1.0, 4, 2, 9]]]))[0]
    levels, steps = [4, 3, np.std([1, 4, 2, 9]), 9, 1], [8 / 3, 3, np.std([3, -2, 7]), 7, -2]
    np.testing.assert_allclose(found, [*levels, 8, 7, 8, *steps])


def test_a_feature_whose_sign_keeps_changing_is_filtered_out():
    random, samples = np.random.default_rng(0), []
    for period in range(12):
        values = random.standard_normal((300, 3))
        returns = values @ [-0.5, 2 if period % 2 == 0 else -0.5, 1]
        samples.append(Sample(Stocks(str(period), values), np.arange(300), returns))
    assert stable_svr.stable_features(samples, zero_filled, 0).tolist() == [2, 0]


def test_the_worse_of_two_correlated_features_is_filtered_out():
    a, b, c = np.random.default_rng(0).standard_normal((3, 2000))
    assert stable_svr.uncorrelated(np.column_stack([a, -a + 0.5 * b, c, c + b])).tolist() == [0, 2, 3]


@pytest.mark.parametrize("model", ["linear", "ridge", "ridge_cv", "bayesian_ridge", "huber"])
def test_the_other_linear_models_of_stable_svr_find_the_signal(model):
    result = backtest(
        planted_table(), ["stable_svr"], stable_svr={"model": model, "top": 5}, windows={"first": "1999_1"}
    )
    assert result.leaderboard["spearman"].item() > 0.7
    assert set(result.scores["choice"]) == {"5 features"}


def test_the_principal_axes_are_scikit_learns():
    inputs = centred(linear_scenarios.synthetic(np.random.default_rng(0).standard_normal((500, 8))))
    axes, expected = linear_scenarios.principal_axes(inputs.T @ inputs), PCA(0.99).fit(inputs).components_
    assert axes.shape[1] == len(expected) < inputs.shape[1]
    np.testing.assert_allclose(axes @ axes.T, expected.T @ expected, atol=1e-8)


def test_linear_scenarios_finds_an_interaction_and_forgets_an_old_regime():
    frame = planted_table(10)
    product = frame.filter(like="X1_").mean(axis=1) * frame.filter(like="X2_").mean(axis=1)
    frame[TARGET] = product.where(frame["time_period"] >= "1999_2", -product)
    result = backtest(frame, ["linear_scenarios"], protocol="same_period", windows={"first": "2000_2"})
    assert result.scores["choice"][0].startswith(("synthetic, window 2,", "pca, window 2,"))
    assert result.scores["spearman"][0] > 0.8


def test_technical_indicators_by_hand():
    samples = [Sample(None, None, np.array([mean - 1.0, mean + 1])) for mean in (1, 2, 3, 7)]
    exponential = (7 + 3 / 2 + 2 / 4 + 1 / 8) / (15 / 8)
    np.testing.assert_allclose(linear_scenarios.technical(samples), [4, exponential, 6, 3])


def test_the_networks_have_the_papers_shapes():
    network = deep_mlp.network(7, 0.5)
    assert [layer.out_features for layer in network if isinstance(layer, torch.nn.Linear)] == [2000, 1000, 400, 1]
    assert network(1e4 * torch.ones(2, 7)).abs().max() <= 1
    stocks = problem_of(small_table())[0].stocks
    np.testing.assert_array_equal(cnn_lstm.sequences(stocks)[:, 4, 1], zero_filled(stocks)[:, 10])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", ["stiefel", "deep_mlp", "cnn_lstm"])
def test_the_torch_methods_find_the_signal_on_a_gpu(name):
    result = backtest(planted_table(), [name], device="cuda", neural={"epochs": 4}, windows={"first": "1999_1"})
    assert result.leaderboard["spearman"].item() > 0.6
