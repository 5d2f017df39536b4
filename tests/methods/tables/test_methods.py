"""What every method must do: find a signal, and owe nothing to labels or periods that it may not see."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from stiefel_torch import backtest
from stiefel_torch.config import ranking
from stiefel_torch.methods.tables.regressor import Regressor
from tests.ranking_tables import METHODS, QUICK, TARGET, planted_table, posed, scrambled, small_table

PREDICTED = "1999_1"  # the sixth of eight periods


@pytest.fixture(params=[*METHODS, "own"])
def name(request):
    if request.param == "boosted":
        for library in ("lightgbm", "xgboost", "catboost"):
            pytest.importorskip(library)
    return request.param


def scores(name, frame, position=5, **settings):
    data, stocks, config = posed(frame, position, **settings)
    method = Regressor(config, ExtraTreesRegressor(5)) if name == "own" else ranking.METHODS[name](config)
    return method.fit(data).predict(stocks)


def test_a_planted_signal_is_recovered(name):
    method = ExtraTreesRegressor(10) if name == "own" else name
    settings = {**QUICK, "neural": QUICK["neural"] | {"epochs": 4}, "windows": {"first": "1999_1"}}
    assert backtest(planted_table(), [method], **settings).leaderboard["spearman"].item() > 0.6


@pytest.mark.parametrize("protocol", ["strict", "same_period"])
def test_hidden_labels_and_later_periods_change_nothing(name, protocol):
    frame = small_table()
    period = frame["time_period"]
    hidden = (frame["Train"] == 0) | (period > PREDICTED) | ((period == PREDICTED) & (protocol == "strict"))
    expected = scores(name, frame, protocol=protocol)
    np.testing.assert_array_equal(scores(name, scrambled(frame, hidden), protocol=protocol), expected)
    np.testing.assert_array_equal(scores(name, frame[period <= PREDICTED], protocol=protocol), expected)
    assert not np.array_equal(scores(name, scrambled(frame, ~hidden), protocol=protocol), expected)


def test_guide_rows_are_used(name):
    frame, settings = planted_table(stocks=60), {"protocol": "same_period", "neural": QUICK["neural"] | {"epochs": 2}}
    reversed_guide = frame.assign(**{TARGET: frame[TARGET].mask(frame["time_period"] == PREDICTED, -frame[TARGET])})
    if name == "stable_svr":  # one period in five can tip a feature's filters only if the signal is weak
        frame = small_table()
        reversed_guide = scrambled(frame, frame["time_period"] == PREDICTED)
    assert not np.array_equal(scores(name, frame, **settings), scores(name, reversed_guide, **settings))


@pytest.mark.parametrize("protocol", ["strict", "same_period"])
@pytest.mark.parametrize("feature", [np.arange(18.0) % 7, np.full(18, np.nan)], ids=["one", "empty"])
def test_the_smallest_table_is_enough(name, protocol, feature):
    rows = {"time_period": [1] * 6 + [2] * 11 + [3], "index": range(18), TARGET: np.cos(range(18)), "X1_1": feature}
    for position in (1, 2):
        assert np.isfinite(scores(name, pd.DataFrame(rows), position, protocol=protocol)).all()


@pytest.mark.parametrize("name", ["stiefel", "boosted", "cnn_lstm", "deep_mlp", "linear_scenarios"], indirect=True)
def test_a_result_does_not_depend_on_the_periods_predicted_before_it(name):
    whole, last = (backtest(small_table(), [name], **QUICK, windows={"first": first}) for first in ("1999_1", "1999_2"))
    pd.testing.assert_frame_equal(
        whole.predictions[name].query("time_period >= '1999_2'").reset_index(drop=True), last.predictions[name]
    )
