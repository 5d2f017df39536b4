import numpy as np
import pytest
import statsmodels.api as sm

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.run import ValidationSettings
from stiefel_torch.methods.goals.fitting import Job, fit_many, task_of
from stiefel_torch.validation.significance import estimate, newey_west_variance
from stiefel_torch.validation.splits import stock_folds, walk_forward
from stiefel_torch.validation.validation import estimate_daily, pool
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
@pytest.mark.parametrize("protocol", ["other stocks", "later dates"])
def test_about_five_percent_of_runs_on_noise_pass(protocol, horizon):
    model = ModelSettings.parse({"goal": "in_sample", "depth": 20, "factors": 1, "horizons": [horizon]})
    task, validation = task_of(model), ValidationSettings(refits=2, folds=4)
    panels = [dense.noise(20, 320, seed) for seed in range(300)]
    plan = walk_forward(panels[0], task, validation)
    if protocol == "other stocks":
        plan = stock_folds(panels[0], task, validation, 0)
    fits = iter(fit_many([Job(split.training(panel), model) for panel in panels for split in plan.splits]))
    passed = []
    for panel in panels:
        scorers = [split.scorer(panel, task, "none") for split in plan.splits]
        daily = pool(plan.splits, [each.cosines(each.predict(next(fits).filters[0])) for each in scorers], panel.shape)
        passed.append(estimate_daily(daily, plan, horizon).distinguishable)
    assert 0.02 <= np.mean(passed) <= 0.08
