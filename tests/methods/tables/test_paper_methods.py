"""The parts of each method, against scikit-learn or by hand."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import rankdata, spearmanr
from sklearn.decomposition import PCA
from sklearn.linear_model import BayesianRidge, Ridge, RidgeCV

from stiefel_torch import backtest
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import averages, demeaned, months_and_averages, ranked, zero_filled
from stiefel_torch.maths.ridge import NormalEquations
from stiefel_torch.methods.tables import ridge
from stiefel_torch.methods.tables.base import Sample, TrainingData, stacked
from stiefel_torch.methods.tables.ieee import (
    cnn_lstm,
    deep_mlp,
    linear_scenarios,
    stable_svr,
    stepwise_ridge,
    subset_bayes,
)
from stiefel_torch.methods.tables.ieee.search import toggle_search
from tests.ranking_tables import QUICK, TARGET, planted_table, posed, scrambled, small_table


def spearman(model, checks, features, columns=slice(None)):
    return np.mean([spearmanr(model.predict(each.take(features)[:, columns]), each.returns)[0] for each in checks])


def test_averages_skip_missing_months():
    values = np.array([[1, 1, np.nan], [-1, -1, np.nan], [1, np.nan, np.nan], [-1, np.nan, np.nan]])
    np.testing.assert_allclose(averages(Stocks("1", values, 3)).ravel(), [1, -1, 1, -1])


def test_the_search_restores_what_it_dropped_only_if_it_may():
    quality = {(1, 1, 1): 0, (0, 1, 1): 1, (0, 0, 1): 2, (1, 0, 1): 3}
    chosen = toggle_search(np.ones(3, bool), range(3), lambda mask: quality.get(tuple(mask), -1))
    assert chosen.tolist() == [True, False, True]
    chosen = toggle_search(np.ones(3, bool), range(3), lambda mask: quality.get(tuple(mask), -1), undo=False)
    assert chosen.tolist() == [False, False, True]


@pytest.mark.parametrize("protocol", ["strict", "same_period"])
def test_subset_bayes_chooses_as_scikit_learn_refits_do(protocol):
    fit, checks = posed(small_table(12), protocol=protocol)[0].selection(2)

    def score(chosen):
        kept = [fit[position] for position in np.flatnonzero(chosen)]
        inputs = np.vstack([demeaned(each.take(zero_filled)) for each in kept])
        model = Ridge(30, fit_intercept=False).fit(inputs, np.concatenate([each.normalised for each in kept]))
        return spearman(model, checks, zero_filled)

    expected = toggle_search(np.ones(len(fit), bool), range(len(fit)), score, undo=False)
    assert not expected.all()
    np.testing.assert_array_equal(subset_bayes.choose_periods(fit, checks, 30), expected)


def test_the_prior_of_subset_bayes_is_bayesian_ridges():
    random = np.random.default_rng(0)
    inputs = random.standard_normal((2000, 30))
    target = inputs @ random.normal(0, 0.08, 30) + random.standard_normal(2000)
    target /= np.sqrt(np.mean(target**2))
    model = BayesianRidge(fit_intercept=False).fit(inputs, target)
    alpha = subset_bayes.likeliest_alpha(NormalEquations.of(inputs, target))
    assert abs(np.log10(alpha * model.alpha_ / model.lambda_)) < 0.15  # about half a step of its grid


def test_stepwise_ridge_chooses_and_predicts_as_scikit_learn_does():
    data, stocks, config = posed(small_table(), protocol="same_period", windows={"length": 4})
    inputs = stacked(data.history, months_and_averages).astype(float)
    target = rankdata(np.concatenate([each.normalised * number**2 for number, each in enumerate(data.history, 3)]))
    target = (target - target.mean()) / len(target) * np.sqrt(12)

    def model(chosen):
        return Ridge(850, fit_intercept=False).fit(inputs[:, chosen], target)

    order = np.argsort([-abs(np.corrcoef(column, target)[0, 1]) for column in inputs.T])
    chosen = toggle_search(
        np.zeros(21, bool), order, lambda mask: spearman(model(mask), [data.guide], months_and_averages, mask)
    )
    expected = model(chosen).predict(months_and_averages(stocks)[:, chosen])
    np.testing.assert_allclose(stepwise_ridge.StepwiseRidge(config).fit(data).predict(stocks), expected, atol=1e-6)


def test_ridge_picks_the_alpha_of_leave_one_out(monkeypatch):
    monkeypatch.setattr(ridge, "PAST_WEIGHTS", (0.0,))
    data, stocks, config = posed(planted_table(), protocol="same_period")
    guide = data.guide
    model = RidgeCV(ridge.ALPHAS * len(guide.rows)).fit(guide.take(ranked).astype(float), guide.ranks)
    np.testing.assert_allclose(ridge.Ridge(config).fit(data).predict(stocks), ranked(stocks) @ model.coef_, atol=1e-6)


def test_ridge_leans_on_the_past_only_when_it_resembles_the_present():
    frame = planted_table(stocks=60)
    turned = frame.assign(**{TARGET: frame[TARGET].mask(frame["time_period"] == "1999_1", -frame[TARGET])})
    cases = (posed(each, protocol="same_period") for each in (frame, turned))
    steady, changed = (ridge.Ridge(config).fit(data).choice for data, _, config in cases)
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
    assert stable_svr.uncorrelated([np.column_stack([a, -a + 0.5 * b, c, c + b])]).tolist() == [0, 2, 3]
    large, small = np.column_stack([10 * a, 10 * a]), np.column_stack([b, c])  # pooled, they correlate by 0.99
    assert stable_svr.uncorrelated([large, small]).tolist() == [0, 1]


@pytest.mark.parametrize(("model", "features"), [("svr", 26), ("huber", 24)])
def test_stable_svr_keeps_as_many_features_as_the_paper(model, features):
    random = np.random.default_rng(0)
    periods = [Stocks(str(period), random.standard_normal((400, 30))) for period in range(3)]
    history = tuple(Sample(each, np.arange(400), each.values.sum(1)) for each in periods)
    method = stable_svr.StableSvr(RankConfig.parse({"stable_svr": {"model": model}}))
    assert len(method.fit(TrainingData(history)).chosen) == features


def test_the_early_models_of_boosted_keep_the_first_twelve_periods_when_the_window_slides(monkeypatch):
    for library in ("lightgbm", "xgboost", "catboost"):
        pytest.importorskip(library)
    from stiefel_torch.methods.tables.ieee import boosted

    monkeypatch.setattr(boosted, "CANDIDATES", {"random forest": boosted.CANDIDATES["random forest"]})
    frame = small_table(20)

    def scores(table):
        data, stocks, config = posed(table, windows={"length": 3})
        return boosted.Boosted(config).fit(data).predict(stocks)

    assert np.array_equal(scores(frame), scores(scrambled(frame, frame["time_period"] > "2002_1")))
    assert not np.array_equal(scores(frame), scores(scrambled(frame, frame["time_period"] == "2002_1")))


@pytest.mark.parametrize("model", ["linear", "ridge", "ridge_cv", "bayesian_ridge", "huber"])
def test_the_other_linear_models_of_stable_svr_find_the_signal(model):
    result = backtest(
        planted_table(), ["stable_svr"], stable_svr={"model": model, "top": 5}, windows={"first": "1999_1"}
    )
    assert result.leaderboard["spearman"].item() > 0.7
    assert set(result.scores["choice"]) == {"5 features"}


def test_the_principal_axes_are_scikit_learns():
    inputs = demeaned(linear_scenarios.synthetic(np.random.default_rng(0).standard_normal((500, 8))))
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


def test_linear_scenarios_drops_the_variable_that_misleads():
    frame = planted_table()
    third = frame.filter(like="X3_").mean(axis=1)
    frame[TARGET] += third.where(frame["time_period"] < "1999_1", 0) * 3
    data, stocks, config = posed(frame, protocol="same_period")
    scores = linear_scenarios.LinearScenarios(config).fit(data).predict(stocks)
    assert abs(np.corrcoef(scores, averages(stocks)[:, 2])[0, 1]) < 0.5
    assert spearmanr(scores[data.guide.rows], data.guide.returns)[0] > 0.75


def test_the_deep_network_reads_selected_features_and_rejects_settings_that_learn_nothing():
    neural = QUICK["neural"] | {"epochs": 2, "dropout": [0.999, 0.1], "weight_decay": [5000.0, 0.1]}
    data, _, config = posed(planted_table(stocks=100), neural=neural)
    method = deep_mlp.DeepMlp(config).fit(data)
    assert "dropout 0.1, weight decay 0.1" in method.choice
    assert method.model.network[0].in_features == len(method.model.features.columns) < 21


def test_no_fold_of_the_lstm_trains_on_its_block_or_within_a_gap_of_it():
    neural = QUICK["neural"] | {"folds": 3, "refit_every": 1}
    data, _, config = posed(small_table(9), neural=neural, windows={"gap": 1})

    def first_fold(position):
        history = list(data.history)
        history[position] = replace(history[position], returns=-history[position].returns)
        return (
            cnn_lstm.CnnLstm(config).fit(replace(data, history=tuple(history))).models[0].epochs[0]["output.1.weight"]
        )

    assert torch.equal(first_fold(0), first_fold(2))  # of six periods, 0 and 1 are its block, and 2 overlaps them
    assert not torch.equal(first_fold(0), first_fold(3))


def test_the_networks_leave_the_random_generators_alone(monkeypatch):
    seeded = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeded.append)
    data, _, config = posed(small_table())
    before = torch.get_rng_state()
    cnn_lstm.CnnLstm(config).fit(data)
    assert not seeded
    assert torch.equal(torch.get_rng_state(), before)


def test_technical_indicators_by_hand():
    samples = [Sample(None, None, np.array([mean - 1.0, mean + 1])) for mean in (1, 2, 3, 7)]
    exponential = (7 + 3 / 2 + 2 / 4 + 1 / 8) / (15 / 8)
    np.testing.assert_allclose(linear_scenarios.technical(samples), [4, exponential, 6, 3])


def test_the_networks_have_the_papers_shapes():
    network = deep_mlp.network(7, 0.5)
    assert [layer.out_features for layer in network if isinstance(layer, torch.nn.Linear)] == [2000, 1000, 400, 1]
    assert network(1e4 * torch.ones(2, 7)).abs().max() <= 1
    stocks = posed(small_table())[1]
    np.testing.assert_array_equal(cnn_lstm.sequences(stocks)[:, 4, 1], zero_filled(stocks)[:, 10])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", ["stiefel", "deep_mlp", "cnn_lstm"])
def test_the_torch_methods_find_the_signal_on_a_gpu(name):
    result = backtest(planted_table(), [name], device="cuda", neural={"epochs": 4}, windows={"first": "1999_1"})
    assert result.leaderboard["spearman"].item() > 0.6
