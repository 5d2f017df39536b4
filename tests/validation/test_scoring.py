from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import linregress, pearsonr, spearmanr

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.doubts import Doubt
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.inputs.targets import remove_market
from stiefel_torch.maths.time_series import past_betas
from stiefel_torch.methods.baselines.classic import Reversal
from stiefel_torch.validation.panels.metrics import Target
from stiefel_torch.validation.panels.scoring import Scorer
from tests import dense


def settings(**changes):
    return ModelSettings.parse({"factors": 1, **changes})


def filter_scores(returns, weights, **changes):
    panel, own = dense.panel(returns), settings(depth=len(weights), **changes)
    return panel, own, Reversal(own).with_filter(weights).predict(PanelInputs(panel))


def daily_cosines(returns, weights, **changes):
    panel, own, scores = filter_scores(returns, weights, **changes)
    periods = range(own.depth, len(panel.returns))
    return Scorer(panel, periods, own).score(scores[own.depth : -1])["as read"]["cosine"].values


@given(horizon=st.integers(1, 4), missing=st.sampled_from([0, 0.2]), centred=st.booleans(), seed=st.integers(0, 99))
def test_daily_cosines_equal_a_loop_over_days(horizon, missing, centred, seed):
    returns, weights = dense.noise(9, 40, seed, missing), dense.noise(1, 6, seed + 1)[0]
    returns[:, 20] = 0
    values = daily_cosines(returns, weights, horizons=[horizon], market="mean" if centred else "none")
    np.testing.assert_allclose(values[~np.isnan(values)], dense.daily_cosines(returns, weights, horizon, 0.5, centred))


@given(seed=st.integers(0, 999), levels=st.integers(3, 50), delay=st.integers(0, 2), market=st.booleans())
def test_correlations_and_slopes_are_scipys_on_members_at_the_delay(seed, levels, delay, market):
    generator = np.random.default_rng(seed)
    returns, predicted = generator.integers(levels, size=(2, 9, 40)) / 100
    returns[1:][generator.random((8, 40)) < 0.2] = np.nan
    members = generator.random((9, 40)) < 0.9
    panel = replace(dense.panel(returns.T), members=members)
    own = settings(depth=4, delay=delay, min_history=0.0, market="mean" if market else "none")
    scores = Scorer(panel, range(4, 7), own).score(predicted[4:7])
    for day in range(4, 7):
        kept = members[day - 1] & ~np.isnan(returns[day + delay]) & ~np.isnan(returns[day - 4 : day]).all(0)
        ours, theirs = predicted[day, kept], returns[day + delay, kept]
        expected = [pearsonr(ours, theirs)[0], spearmanr(ours, theirs)[0], linregress(ours / ours.std(), theirs)[0]]
        found = [scores["as read"][metric].values[day - 4] for metric in ("ic", "rank_ic", "factor_return")]
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_the_layout_of_a_panel_in_memory_changes_no_score():
    returns, weights = dense.noise(9, 40, missing=0.1), dense.noise(1, 6, 1)[0]
    panel, own, expected = filter_scores(returns, weights)
    values = panel.returns.to_numpy()
    for laid_out in (values.copy("C"), values[::-1, ::-1].copy("F")[::-1, ::-1], np.r_[values, values].copy("F")[:40]):
        moved = replace(panel, returns=pd.DataFrame(laid_out, copy=False))
        np.testing.assert_allclose(Reversal(own).with_filter(weights).predict(PanelInputs(moved)), expected, atol=1e-15)


def test_abstaining_earns_nothing():
    returns = dense.noise(40, 30).numpy()
    scorer, perfect = Scorer(dense.panel(returns), range(1, 30), settings(depth=1)), returns.T[1:] + 5
    assert scorer.mean_cosine(perfect) == pytest.approx(1)
    assert scorer.mean_cosine(np.where(np.arange(40) < 10, perfect, np.nan)) == pytest.approx(0.5, abs=0.06)
    assert scorer.mean_cosine(perfect * np.nan) == 0


def test_the_less_favourable_treatment_leads():
    returns = dense.noise(30, 40).numpy()
    returns[0], doubts = 0.5, np.zeros((40, 30), np.int8)
    doubts[:, 0] = Doubt.SPLIT
    scorer = Scorer(replace(dense.panel(returns), doubts=doubts), range(1, 40), settings(depth=1))
    lucky, unlucky = np.eye(30)[[0] * 39], returns.T[1:] * np.r_[-1, np.ones(29)]
    assert scorer.score(lucky)["as read"]["cosine"].values.mean() > 0.9
    assert scorer.mean_cosine(lucky) == 0
    assert scorer.score(unlucky)["without doubtful values"]["cosine"].values.mean() == pytest.approx(1)
    assert scorer.mean_cosine(unlucky) < -0.9


def test_a_bet_on_a_group_earns_nothing_once_neutral():
    sector = np.repeat([1.0, -1.0], 10)
    panel = dense.panel(dense.noise(20, 200).numpy() + 0.02 * sector[:, None])
    panel = replace(panel, groups=pd.Series(sector, panel.returns.columns))
    predicted = sector + dense.noise(199, 20, seed=1).numpy()
    plain, neutral = (Scorer(panel, range(1, 200), settings(depth=1, neutral=how)) for how in ("none", "groups"))
    assert plain.mean_cosine(predicted) > 0.8
    assert abs(neutral.mean_cosine(predicted)) < 0.05


def test_a_stocks_influence_is_the_slope_in_its_weight():
    predicted, target = dense.noise(7, 5), dense.noise(7, 5, seed=1)
    weight = torch.ones(5, dtype=torch.float64, requires_grad=True)
    torch.cosine_similarity(predicted * weight.sqrt(), target * weight.sqrt(), dim=1).sum().backward()
    found = Target(target.numpy()).cosines(predicted.numpy(), by_stock=True)
    np.testing.assert_allclose(found.by_stock, weight.grad)


@pytest.mark.parametrize("market", ["mean", "beta"])
def test_market_drift_is_not_stock_picking(market):
    returns, momentum = dense.noise(40, 600) + 0.01, torch.ones(20, dtype=torch.float64)
    assert daily_cosines(returns, momentum, market="none").mean() > 0.5
    assert abs(daily_cosines(returns, momentum, market=market).mean()) < 0.02


def test_removal_by_beta_takes_out_what_the_mean_leaves():
    betas, market = torch.linspace(0.2, 1.8, 30, dtype=torch.float64)[:, None], dense.noise(1, 600, seed=1)
    returns = betas * market + 0.1 * dense.noise(30, 600)
    torch.testing.assert_close(past_betas(returns.T, 250)[-1], betas[:, 0], atol=0.08, rtol=0)
    by_mean, by_beta = (remove_market(returns.T, how, 250)[250:].std() for how in ("mean", "beta"))
    assert by_beta < 0.3 * by_mean


@pytest.mark.parametrize("market", ["none", "mean", "beta"])
def test_no_prediction_sees_its_own_day_or_a_later_one(market):
    returns, weights = dense.noise(8, 200, missing=0.1), dense.noise(1, 10, seed=1)[0]
    changed = torch.cat([returns[:, :150], dense.noise(8, 50, seed=2, missing=0.3)], 1)
    before, after = (filter_scores(each, weights, market=market)[2] for each in (returns, changed))
    np.testing.assert_array_equal(before[:151], after[:151])
    assert not np.array_equal(before[151], after[151], equal_nan=True)


@pytest.mark.parametrize(("horizon", "delay"), [(1, 0), (1, 1), (2, 0)])
def test_the_factor_return_counts_a_crash_that_halts_the_stock(horizon, delay):
    returns, doubts = dense.noise(5, 12).numpy(), np.zeros((12, 5), np.int8)
    returns[0, 4:9], doubts[8, 0] = [0.0, 0.0, np.nan, np.nan, -0.4], Doubt.GAP
    predicted, own = dense.noise(11, 5, seed=1).numpy(), settings(depth=1, delay=delay, horizons=[horizon])
    marked, unmarked = (
        Scorer(replace(dense.panel(returns), doubts=each), range(1, 12), own).score(predicted)
        for each in (doubts, None)
    )
    added = marked["as read"]["factor_return"].values - unmarked["as read"]["factor_return"].values
    for row in range(1, 10):
        others, start = predicted[row - 1, 1:], row + delay
        z = (predicted[row - 1, 0] - others.mean()) / others.std()
        market = returns[1:, start : start + horizon].sum(1).mean()
        assert added[row - 1] == pytest.approx(z * (-0.4 - market) / 4 if start <= 6 < start + horizon else 0)


def test_a_target_whose_square_would_overflow_sets_its_periods_direction():
    returns, predicted = dense.noise(9, 8), dense.noise(4, 9, 1).numpy()
    returns[3, 5] = 1e200
    scores = Scorer(dense.panel(returns), range(4, 8), settings(depth=4, market="none")).score(predicted)
    assert scores["as read"]["cosine"].values[1] == pytest.approx(predicted[1, 3] / np.linalg.norm(predicted[1]))
