"""The factors that a researcher reads, and the parts of a score."""

import io

import geoopt
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from stiefel_torch import StiefelError, StiefelFactors, StiefelRanker, backtest, make_channels, simulate_bars, validate
from stiefel_torch.data.ranking_simulated import simulated_table
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.methods.ensemble import models
from stiefel_torch.methods.ensemble.explaining import contributions, factors_of
from stiefel_torch.methods.ensemble.weighing import network_share
from stiefel_torch.methods.factors import Basis, matched
from stiefel_torch.validation.factors import factor_table, measurements
from stiefel_torch.validation.views.learnt import shown_factors
from stiefel_torch.validation.views.timeline import timeline
from tests.methods.tables.test_network_head import rows
from tests.methods.test_ensemble import examples_with, fitted

QUICK = {"depth": 32, "steps": 60}


@pytest.fixture(scope="module")
def bars():
    return simulate_bars(40, 400, volume=0.15)


@pytest.fixture(scope="module")
def model(bars):
    return StiefelFactors(head="network", **QUICK).fit(bars)


def test_channels_are_dated_by_the_close_that_made_them(bars):
    channels = make_channels(bars, depth=32)
    expected = np.log1p(bars.returns).rolling(4).sum().stack().reindex(channels.index)
    assert channels.index.names == ["date", "stock"]
    assert_allclose(channels["return (4)"], expected, atol=1e-5)


def test_the_factors_are_orthonormal_sums_of_the_named_channels(bars, model):
    channels, values, loadings = make_channels(bars, depth=32), model.transform(bars), model.loadings_
    assert (list(loadings.index), list(loadings.columns)) == (list(channels), list(values))
    assert_allclose(loadings.T @ loadings, np.eye(10), atol=1e-9)
    arrays = model.method_.arrays()
    assert_allclose(values, (channels - arrays["centre"]).to_numpy() @ arrays["whitening"].T @ loadings, atol=1e-3)
    assert model.factors_["importance"].is_monotonic_decreasing
    assert "volume" in loadings["factor 1"].abs().idxmax()
    assert values["factor 1"].corr(model.predict(bars).shift(-1).stack()) > 0.7


def test_the_basis_is_the_eigenvectors_of_autograds_gradients_and_finds_the_planted_plane():
    examples, _ = examples_with(lambda x: 0.4 * x[0] * x[1] + 0.2 * x[0])
    fit = fitted(examples, steps=200)
    basis = factors_of(fit.ensemble, examples, fit.held_out).basis
    inputs = examples.sample().inputs.requires_grad_()
    (gradient,) = torch.autograd.grad(fit.ensemble.score(inputs).mean(0).sum(), inputs)
    whitened = gradient.mT.flatten(0, 1).double() @ fit.ensemble.whitening.whitening.double().inverse()
    sizes, axes = np.linalg.eigh((whitened.T @ whitened).numpy())
    assert_allclose(basis.importance, (sizes / sizes.sum())[::-1][:3], atol=1e-4)
    assert_allclose(np.abs(basis.loadings), np.abs(axes[:, ::-1][:, :3]), atol=1e-3)
    assert subspace_angles(basis.loadings[:, :2], np.eye(8, 2)).max() < 0.2
    assert basis.steady.tolist() == [True, True, False]


def test_another_seed_gives_the_same_first_factor_with_the_same_sign(bars, model):
    other = StiefelFactors(head="network", seed=1, **QUICK).fit(bars)
    assert model.determined_[0]
    assert model.transform(bars)["factor 1"].corr(other.transform(bars)["factor 1"]) > 0.9


@pytest.mark.parametrize("head", ["linear", "auto"])
def test_a_fair_game_has_no_steady_factor(head):
    games = (simulate_bars(30, 300, seed, volume=0, overnight=0, interaction=0) for seed in range(4))
    assert not any(StiefelFactors(head=head, **QUICK).fit(game).determined_.any() for game in games)


def test_refits_factors_are_matched_whatever_their_order_and_signs():
    final = Basis(np.eye(3, 2), np.array([0.7, 0.3]), np.ones(2), np.ones(2, bool))
    values = np.random.default_rng(0).normal(size=(2, 20, 50))
    ics = np.array([0.1, 0.02])[:, None, None] + np.zeros((2, 1, 20))
    same = final.arrays() | measurements(values, values[0], ics)
    turned = final._replace(loadings=-np.eye(3, 2)[:, ::-1]).arrays() | measurements(
        -values[::-1], values[0], -ics[::-1]
    )
    time = timeline(pd.RangeIndex(40), 252)
    tables = [factor_table(final, list("abc"), [same, later], [1], time) for later in (same, turned)]
    pd.testing.assert_frame_equal(*tables)
    assert tables[0].query("factor == 1 and view == 'bend'")["mean"].is_monotonic_increasing
    assert matched(np.eye(2), np.array([[0.8], [0.6]]))[1].tolist() == [0.8, 0]


def test_a_linear_heads_parts_are_its_weights_times_the_distance_from_the_mean(bars):
    model = StiefelFactors(head="linear", **QUICK).fit(bars)
    arrays, last = model.method_.arrays(), make_channels(bars, depth=32).loc[bars.returns.index[-1]]
    weights = arrays["whitening"].T @ (arrays["A"] @ arrays["beta"]).mean(0)[:, 0]
    expected = ((last - last.mean()) * weights).T.groupby(lambda name: name.rpartition(" (")[0], sort=False).sum().T
    pd.testing.assert_frame_equal(model.explain(bars), expected, check_dtype=False, check_names=False, atol=1e-4)


def test_a_networks_parts_add_up_by_themselves_and_an_interaction_is_shared():
    examples, _ = examples_with(lambda x: 0.5 * x[0] * x[1])
    ensemble, inputs = fitted(examples, steps=200).ensemble, examples.inputs[0]
    usual = examples.inputs.mean((0, 2))
    parts = contributions(ensemble, inputs, usual)
    assert_allclose(
        parts.sum(0), (models.mean_score(ensemble, inputs) - models.mean_score(ensemble, usual[:, None]))[0], atol=1e-3
    )
    assert np.corrcoef(parts[0], parts[1])[0, 1] > 0.7
    assert np.abs(parts[2:]).mean() < 0.2 * np.abs(parts[:2]).mean()


@pytest.mark.parametrize("settings", [{}, {"market": "none"}, {"market": "beta"}, {"horizons": [1, 5]}])
def test_each_row_adds_up_to_the_next_score(bars, settings):
    model, horizon = StiefelFactors(**QUICK, **settings).fit(bars), settings.get("horizons", [1])[-1]
    assert_allclose(model.explain(bars, horizon).sum(axis=1), model.predict_next(bars, horizon), atol=1e-5)


def test_the_plain_filter_says_that_it_has_no_channels(bars):
    model = StiefelFactors(depth=20).fit(bars.returns)
    for method in (model.explain, model.transform):
        with pytest.raises(StiefelError, match="no channels"):
            method(bars.returns)


@pytest.mark.parametrize("goal", ["forecast", "trade"])
def test_a_saved_run_shows_its_factors_and_explains(bars, stiefel, tmp_path, goal):
    pd.DataFrame({name: field.stack() for name, field in bars.fields.items()}).to_csv("bars.csv")
    result = validate(bars, StiefelFactors(goal, **QUICK), out="run", baselines=False, validation={"refits": 2})
    first = shown_factors(result)[0]
    assert ("volume" in first.loadings.index[0], list(first.by_horizon), len(first.refits)) == (
        True,
        ["1", "5", "21"],
        2,
    )
    assert first.by_horizon["1"].low > 0
    assert first.bend["1"].mean < -1 < 1 < first.bend["10"].mean
    stiefel("report", "run")
    assert first.loadings.index[0] in (tmp_path / "run/report.html").read_text("utf-8")
    assert len(EventAccumulator("run/tensorboard").Reload().Scalars("learnt_factor_1/score_by_decile")) == 10

    table = pd.read_csv(io.StringIO(stiefel("predict", "run", "--data", "bars.csv", "--explain")))
    assert_allclose(table.filter(like="from ").filter(regex="^from").sum(axis=1), table["score"], atol=1e-4)
    largest = table.filter(regex="^from").std().nlargest(4)
    assert {"from volume", "from overnight return"} <= set(largest.index)  # the planted effects


def test_a_factors_ic_is_that_of_its_values_on_the_held_out_dates(bars):
    model = StiefelFactors(head="linear", **QUICK)
    result = validate(bars, model, baselines=False, validation={"refits": 1})
    dates = result.predictions["stiefel"].index
    values = model.fit(bars.cut(range(len(bars.returns) - len(dates)))).transform(bars)["factor 1"].unstack()
    expected = values.shift().loc[dates].corrwith(bars.returns.loc[dates], axis=1).mean()
    assert shown_factors(result)[0].by_horizon["1"].mean == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("head", "interaction"), [("linear", 0), ("network", 0.3), ("auto", 0.06)])
def test_a_rankers_frames_are_labelled_and_its_parts_add_up(head, interaction):
    values, returns, periods = rows(64, 100, lambda x: 0.3 * x[2] + interaction * x[0] * x[1])
    table = pd.DataFrame(values, columns=list("abcdefgh"))
    model = StiefelRanker(3, head=head, training={"steps": 64}).fit(table, returns, periods)
    assert head != "auto" or 0 < model.network_share_ < 1
    assert (model.loadings_["factor 1"].idxmax(), model.factors_["steady"].iloc[0]) == ("c", True)
    assert_allclose(model.loadings_.T @ model.loadings_, np.eye(3), atol=1e-6)
    new = table[100:200]
    assert model.transform(new)["factor 1"].corr(new["c"]) > 0.9
    assert_allclose(model.explain(new).sum(axis=1), model.predict(new), atol=1e-6)
    assert model.explain(new).abs().mean().idxmax() == "c"


def test_a_ranking_run_shows_its_factors_and_explains(stiefel):
    table = simulated_table(16, 80, 2, signal=0)
    table["Norm_Ret_F6M"] += table["X1_6"].fillna(0)
    first = shown_factors(backtest(table, ["stiefel"]).result)[0]
    assert (first.loadings.index[0], list(first.by_horizon)) == ("X1_6", ["1"])  # its ids do not last
    assert first.by_horizon["1"].mean > 0.3
    table.to_csv("table.csv", index=False)
    stiefel("rank", "--data", "table.csv", "--out", "run", methods='["stiefel", "ridge"]')
    arguments = "predict", "run", "--data", "table.csv", "--explain"
    parts = pd.read_csv(io.StringIO(stiefel(*arguments, methods='["stiefel"]')))
    assert_allclose(parts.filter(regex="^from").sum(axis=1), parts["score"], atol=1e-5)
    assert "needs a forecast by stiefel" in stiefel(*arguments, methods='["ridge"]', fails=True)


def test_the_heads_are_weighed_by_their_lead_and_a_blend_scores_as_its_shares_say():
    examples, _ = examples_with(lambda x: 0.2 * x[0], periods=64)
    fit = fitted(examples, "auto", steps=20)
    by_lead = [
        network_share(fit.best._replace(loss=fit.linear.loss - lead), fit.linear, examples, True) for lead in (-1, 0, 1)
    ]
    assert by_lead == [0, 0.5, 1]
    inputs, heads = examples.inputs[0], (fit.best.ensemble, fit.linear.ensemble)
    network, linear = (models.mean_score(head, inputs) for head in heads)
    assert_allclose(models.mean_score(models.blended(*heads, 0.3), inputs), 0.3 * network + 0.7 * linear, atol=1e-4)


def test_a_refit_that_lacks_a_factor_lends_it_no_ic():
    final = Basis(np.eye(3, 2), np.array([0.7, 0.3]), np.ones(2), np.ones(2, bool))
    values = np.random.default_rng(0).normal(size=(2, 20, 50))
    measured = measurements(values, values[0], np.array([0.1, 0.02])[:, None, None] + np.zeros((2, 1, 20)))
    refits = [basis.arrays() | measured for basis in (final, final._replace(importance=np.array([1.0, 0.0])))]
    table = factor_table(final, list("abc"), refits, [1], timeline(pd.RangeIndex(40), 252))
    assert table.query("view == 'horizon'")["mean"].tolist() == pytest.approx([0.1, 0.02])


@pytest.mark.parametrize(("training", "own"), [({"loss": "mse"}, None), ({}, UserParts(manifold=geoopt.Stiefel()))])
def test_under_another_loss_or_manifold_a_linear_effect_still_goes_to_the_linear_head(training, own):
    examples, _ = examples_with(lambda x: 0.08 * x[0], periods=32)
    assert fitted(examples, "auto", own, **training).share < 0.5


def test_inference_mode_changes_no_explanation(bars, model):
    values, returns, periods = rows(16, 50, lambda x: 0.3 * x[2])
    ranker = StiefelRanker(3, head="network", training={"steps": 8})
    expected = model.explain(bars), ranker.fit(values, returns, periods).explain(values[:50])
    with torch.inference_mode():
        assert_allclose(model.explain(bars), expected[0], atol=1e-6)
        assert_allclose(ranker.fit(values, returns, periods).explain(values[:50]), expected[1], atol=1e-6)


def test_a_tables_linear_head_finds_no_steady_factor_in_noise():
    values, returns, periods = rows(40, 100, lambda x: 0 * x[0])
    assert not StiefelRanker(3, head="linear").fit(values, returns, periods).factors_["steady"].any()
