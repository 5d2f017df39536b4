from collections import Counter

import torch
from hypothesis import given
from hypothesis import strategies as st

from stiefel_torch.config.run import ValidationSettings
from stiefel_torch.engine.targets import Task
from stiefel_torch.validation.splits import stock_folds, walk_forward


@given(stocks=st.integers(6, 60), folds=st.integers(2, 10), repeats=st.integers(1, 3))
def test_each_repeat_holds_every_stock_out_once(stocks, folds, repeats):
    splits = stock_folds(torch.zeros(stocks, 30), Task(5), ValidationSettings(folds=folds, repeats=repeats), 0).splits
    assert Counter(stock for split in splits for stock in split.score_stocks) == dict.fromkeys(range(stocks), repeats)
    assert all(sorted(split.fit_stocks + split.score_stocks) == list(range(stocks)) for split in splits)


@given(
    days=st.integers(200, 3000),
    horizon=st.integers(1, 20),
    gap=st.integers(0, 9),
    window=st.sampled_from(["expanding", "rolling"]),
)
def test_walk_forward_scores_each_later_day_once(days, horizon, gap, window):
    splits = walk_forward(torch.zeros(3, days), Task(30, (horizon,)), ValidationSettings(gap=gap, window=window)).splits
    assert 1 <= len(splits) <= 8
    assert [day for split in splits for day in split.score_days] == list(range(splits[0].score_days.start, days))
    assert all(split.fit_days.stop + gap == split.score_days.start for split in splits)
    fixed = {split.fit_days.start if window == "expanding" else len(split.fit_days) for split in splits}
    assert len(fixed) == 1


def test_short_data_say_why():
    assert "needs 330 days, not 300" in walk_forward(torch.zeros(9, 300), Task(250), ValidationSettings()).meaning
    assert walk_forward(torch.zeros(9, 330), Task(250), ValidationSettings()).splits
    assert "needs 6 stocks" in stock_folds(torch.zeros(5, 300), Task(250), ValidationSettings(), 0).meaning


def test_a_lone_early_stock_does_not_start_the_walk():
    returns = torch.zeros(4, 500)
    returns[1:, :200] = torch.nan
    assert walk_forward(returns, Task(10), ValidationSettings(train_days=60)).splits[0].fit_days == range(200, 270)
