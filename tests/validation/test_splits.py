from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.validation.panels.protocols import stock_folds, walk_forward
from tests import dense


def config(depth, horizon=1, delay=0, **validation):
    own = {"depth": depth, "factors": 1, "horizons": [horizon], "delay": delay}
    return TrainConfig.parse({**own, "validation": validation})


def market(stocks, days):
    return dense.panel(dense.noise(stocks, days))


@given(stocks=st.integers(6, 60), folds=st.integers(2, 10), repeats=st.integers(1, 3))
def test_each_repeat_holds_every_stock_out_once(stocks, folds, repeats):
    splits = stock_folds(market(stocks, 100), config(5, folds=folds, repeats=repeats)).splits
    assert Counter(stock for split in splits for stock in split.score_stocks) == dict.fromkeys(range(stocks), repeats)
    assert all(sorted(split.fit_stocks + split.score_stocks) == list(range(stocks)) for split in splits)


def test_a_stock_and_its_copy_are_held_out_together():
    returns = dense.noise(20, 300).numpy()
    protocol = stock_folds(dense.panel(np.vstack([returns, returns])), config(5))
    assert all({(stock + 20) % 40 for stock in each.score_stocks} == set(each.score_stocks) for each in protocol.splits)
    assert "20 near copies" in protocol.meaning


@given(
    days=st.integers(200, 3000),
    horizon=st.integers(1, 20),
    delay=st.integers(0, 5),
    gap=st.integers(0, 9),
    window=st.sampled_from(["expanding", "rolling"]),
)
def test_walk_forward_scores_each_later_day_once(days, horizon, delay, gap, window):
    splits = walk_forward(market(3, days), config(30, horizon, delay, gap=gap, window=window)).splits
    assert 1 <= len(splits) <= 8
    assert [day for split in splits for day in split.score_periods] == list(range(splits[0].score_periods.start, days))
    assert all(split.fit_periods.stop + gap == split.score_periods.start for split in splits)
    fixed = {split.fit_periods.start if window == "expanding" else len(split.fit_periods) for split in splits}
    assert len(fixed) == 1


def test_short_data_say_why():
    assert "needs 330 days, not 300" in walk_forward(market(9, 300), config(250)).meaning
    assert walk_forward(market(9, 330), config(250)).splits
    assert "needs 6 stocks" in stock_folds(market(5, 300), config(250)).meaning


def test_a_lone_early_stock_does_not_start_the_walk():
    returns = dense.noise(4, 500)
    returns[1:, :200] = np.nan
    assert walk_forward(dense.panel(returns), config(10, train_days=60)).splits[0].fit_periods == range(200, 270)


def test_a_wide_panel_scores_fewer_folds_unless_they_are_asked_for():
    wide = market(700, 60)
    assert [len(split.score_stocks) for split in stock_folds(wide, config(5)).splits] == [140, 140]
    assert len(stock_folds(wide, config(5, folds=5)).splits) == 5
    assert len(stock_folds(wide, TrainConfig(goal="transfer", depth=10)).splits) == 5
