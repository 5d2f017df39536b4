import numpy as np
import pytest
import statsmodels.api as sm

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.methods.goals.method import StiefelFilter
from stiefel_torch.validation.panels.dataset import PanelDataset
from stiefel_torch.validation.panels.protocols import stock_folds, walk_forward
from stiefel_torch.validation.scores import ScoreSheet
from stiefel_torch.validation.significance import estimate, newey_west_variance
from tests import dense


@pytest.mark.parametrize("lags", [0, 3, 20])
def test_newey_west_equals_statsmodels(lags):
    series = np.convolve(np.random.default_rng(0).standard_normal(300), np.ones(4))
    theirs = sm.OLS(series, np.ones(len(series))).fit(cov_type="HAC", cov_kwds={"maxlags": lags})
    assert newey_west_variance(series, lags) == pytest.approx(theirs.bse[0] ** 2)


def test_summary_by_hand():
    result = estimate([0.3, np.nan, -0.1, 0.1, 0.5])
    assert (result.mean, result.positive, result.periods) == (pytest.approx(0.2), 0.75, 4)
    assert result.information_ratio == pytest.approx(0.2 / (0.2 / 3) ** 0.5)
    assert estimate([]).mean is None
    assert not estimate(np.zeros(50)).distinguishable


def test_a_score_that_rests_on_one_stock_gets_a_wide_interval():
    series = 0.1 + 0.01 * np.random.default_rng(0).standard_normal(500)
    assert estimate(series).distinguishable
    assert not estimate(series, by_stock=np.array([0.09, *[-0.01] * 9])).distinguishable


@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.parametrize("divide", [stock_folds, walk_forward])
def test_about_five_percent_of_runs_on_noise_pass(divide, horizon):
    own = {"goal": "in_sample", "depth": 20, "factors": 1, "horizons": [horizon]}
    config = TrainConfig.parse({**own, "validation": {"refits": 2, "folds": 4}})
    panels = [dense.panel(dense.noise(20, 320, seed)) for seed in range(300)]
    protocol = divide(panels[0], config)
    passed = []
    for panel in panels:
        dataset = PanelDataset(panel, config, metrics=["cosine"])
        refits = [dataset.fold(protocol, split).refit("model", StiefelFilter(config)) for split in protocol.splits]
        sheet = ScoreSheet(protocol, dataset.periods, {"model": [refit.scores for refit in refits]}, 20, horizon)
        passed.append(sheet.estimates("model").scores["model"]["cosine"].distinguishable)
    assert 0.02 <= np.mean(passed) <= 0.08


def test_a_fair_bet_with_rare_losses_seldom_passes():
    losses = np.random.default_rng(0).random((2000, 500)) < 0.016
    estimates = [estimate(each) for each in 0.016 - losses]
    assert np.mean([each.distinguishable and each.mean > 0 for each in estimates]) < 0.035
    assert all(each.distinguishable == (each.low > 0 or each.high < 0) for each in estimates)
    plain_t = (0.016 - losses).mean(1) / losses.std(1).clip(1e-9) * 500**0.5
    assert (plain_t > 1.96).mean() > 0.035
