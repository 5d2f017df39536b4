"""`validation.test_from` and `validation.refit_every`."""

import json
from pathlib import Path

import pandas as pd
import pytest

from stiefel_torch import StiefelError, StiefelFactors, simulate_market, validate
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.frames import as_panel
from stiefel_torch.validation.panels.protocols import walk_forward

RETURNS = simulate_market(10, 800)  # from January 2010 to January 2013


@pytest.mark.parametrize(
    ("settings", "starts"),
    [
        ({"test_from": 2012, "refits": 1}, ["2012-01-02"]),
        ({"test_from": "2011-03-05", "refit_every": "year"}, ["2011-03-07", "2012-01-02", "2013-01-01"]),
        ({"test_from": "2011-03", "refit_every": "2 years"}, ["2011-03-01", "2013-01-01"]),
        ({"test_from": "2012Q2", "refit_every": "half"}, ["2012-04-02", "2012-07-02", "2013-01-01"]),
        ({"test_from": "2012-08", "refit_every": "Q"}, ["2012-08-01", "2012-10-01", "2013-01-01"]),
        ({"test_from": "2012-12", "refit_every": 20}, ["2012-12-03", "2012-12-31"]),
    ],
)
def test_refits_start_on_the_calendar(settings, starts):
    splits = walk_forward(as_panel(RETURNS), TrainConfig.parse({"depth": 10, "validation": settings})).splits
    assert [str(RETURNS.index[split.score_periods.start].date()) for split in splits] == starts
    assert all(split.fit_periods.stop == split.score_periods.start for split in splits)
    assert splits[-1].score_periods.stop == len(RETURNS)


def test_the_result_says_which_dates_were_tested():
    settings = {"validation": {"test_from": "2012-08", "refit_every": "monthly"}}
    result = validate(RETURNS[:"2012-10-01"], StiefelFactors(depth=10, horizons=[1, 5]), baselines=False, **settings)
    assert "2012-08-01 to 2012-10-01 (3 expanding refits" in repr(result)
    assert result.predictions[result.model].index.equals(pd.bdate_range("2012-08-01", "2012-10-01"))


def test_a_sweep_chooses_before_the_tested_dates(stiefel):
    RETURNS.to_csv("returns.csv")
    changed = RETURNS.copy()
    changed.loc["2012":] *= -1
    changed.to_csv("changed.csv")
    settings = {"validation__test_from": 2012, "validation__refit_every": "half", "factors": 2, "baseline__draws": 2}
    sweeps = []
    for name in ("returns", "changed"):
        output = stiefel("sweep", "--data", f"{name}.csv", "--out", name, sweep__space__depth=[5, 10], **settings)
        assert f"2012-01-02 to {RETURNS.index[-1].date()}" in " ".join(output.split())
        sweeps.append(json.loads(Path(name, "metrics.json").read_text())["sweep"])
    assert sweeps[0] == sweeps[1]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"test_from": 2010}, "it must lie from 2010-03"),
        ({"test_from": 2020}, "it must lie from"),
        ({"refit_every": "fortnight"}, "a period such as month"),
        ({"refit_every": 0}, "at least one row"),
        ({"refit_every": "year", "refits": 2}, "cannot be set too"),
    ],
)
def test_dates_that_cannot_be_used_are_named(settings, cause):
    with pytest.raises(StiefelError, match=cause):
        validate(RETURNS, StiefelFactors(depth=10), validation=settings)
