import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stiefel_torch import StiefelFactors, load_run, validate
from tests import fair_games

QUICK = {"depth": 20, "factors": 2, "report": {"cost_bps": 0.0}, "validation": {"refits": 2, "folds": 3}}


@pytest.mark.parametrize("goal", ["forecast", "transfer"])
def test_fair_games_seldom_get_a_yes(goal):
    answers = [
        validate(returns, StiefelFactors(goal), baselines=False, **QUICK).answers
        for game in fair_games.GAMES.values()
        for seed in range(8)
        for returns in [game(np.random.default_rng(seed)).pct_change()[1:]]
    ]
    assert (pd.DataFrame(answers) == "yes").mean().max() <= 3 / 48


def test_a_reversal_made_of_stale_prices_is_shown_both_ways_and_listed(stiefel):
    prices = fair_games.stale(np.random.default_rng(0))
    prices.to_csv("prices.csv")
    output = stiefel("train", "--data", "prices.csv", "--out", "run", depth=20, baseline__draws=5)
    ways = load_run("run").protocols["later_dates"].each_way("reversal", "cosine")
    assert ways["as read"].low > 0.02
    assert not ways["without doubtful values"].distinguishable
    saved = json.loads(Path("run/metrics.json").read_text())
    assert (
        saved["protocols"]["later_dates"]["scores"]["reversal"]["cosine"]["mean"]
        == ways["without doubtful values"].mean
    )
    assert "yes" not in saved["answers"].values()
    assert "as read" in output
    listed = pd.read_csv("run/doubtful.csv", parse_dates=["date"])
    repeated = (prices == prices.shift()).stack()
    assert set(repeated.index[repeated]) <= set(zip(listed["date"], listed["stock"], strict=True))


def test_a_cosine_that_crashes_pay_for_is_no_forecast():
    returns = fair_games.crashes(np.random.default_rng(3)).pct_change()[1:]
    result = validate(returns, baselines=False, **QUICK)
    assert result.protocols["later_dates"].scores["stiefel"]["cosine"].low > 0
    assert result.answers["forecasts"] == "not shown"
    assert "its factor return" in result.verdict[0]


def test_a_rising_market_is_no_forecast():
    returns = fair_games.plain(np.random.default_rng(0)).pct_change()[1:] + 0.01
    result = validate(returns, StiefelFactors("in_sample"), baselines=False, **QUICK)
    assert result.protocols["later_dates"].scores["stiefel"]["cosine"].low > 0.1
    assert result.answers["forecasts"] == "not shown"
