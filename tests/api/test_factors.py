import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from stiefel_torch import StiefelError, StiefelFactors, simulate_market
from stiefel_torch.config.model import ModelSettings
from tests import dense

RETURNS = simulate_market(12, 300, weights=np.array([0, 0, 0.3]))


@pytest.mark.parametrize("goal", ["forecast", "transfer", "in_sample"])
def test_predictions_are_the_plain_filter_of_earlier_rows(goal):
    given = RETURNS.copy()
    model = StiefelFactors(goal, depth=8, factors=2).fit(given)
    weights = model.A_ @ model.beta_
    assert (model.A_.shape, model.beta_.shape, model.A_.dtype) == ((8, 2), (2,), np.float64)
    assert weights.argmax() == 2
    expected = sum(weight * RETURNS.shift(lag + 1) for lag, weight in enumerate(weights))
    pd.testing.assert_frame_equal(model.predict(given), expected)
    score = dense.mean_cosine(RETURNS.to_numpy().T.copy(), weights, centred=goal == "forecast")
    assert model.score(given) == pytest.approx(score.item())
    pd.testing.assert_frame_equal(given, RETURNS)


@pytest.mark.parametrize("goal", ["forecast", "transfer", "in_sample"])
@pytest.mark.parametrize("market", ["none", "mean"])
def test_fitting_in_float64_leaves_the_callers_data_alone(goal, market):
    values = np.asfortranarray(RETURNS.to_numpy().copy())
    frame = pd.DataFrame(values, copy=False)
    StiefelFactors(goal, depth=8, factors=2, dtype="float64", market=market).fit(frame).score(frame)
    np.testing.assert_array_equal(values, RETURNS)


def test_scikit_learn_conventions():
    model = StiefelFactors(depth=8, factors=2, horizons=[1, 3])
    with pytest.raises(NotFittedError):
        model.predict(RETURNS)
    assert clone(model.fit(RETURNS)).get_params() == model.get_params()
    assert pickle.loads(pickle.dumps(model)).score(RETURNS, horizon=3) == model.score(RETURNS, horizon=3)
    assert model.beta_.shape == (2, 2)
    search = GridSearchCV(StiefelFactors(factors=1), {"depth": np.array([2, 4])}, cv=TimeSeriesSplit(2))
    assert search.fit(RETURNS).best_params_ == {"depth": 4}


def test_every_model_setting_is_a_parameter():
    keys = {key.removeprefix("training.").partition(".")[0] for key, _ in ModelSettings.settings()}
    assert keys ^ set(StiefelFactors().get_params()) == {"log_every", "penalty"}


@pytest.mark.parametrize("index", [RETURNS.index.astype(str), RETURNS.index.date])
def test_dates_as_text_or_objects_are_put_in_order(index):
    model = StiefelFactors(depth=8, factors=2).fit(RETURNS)
    assert model.score(RETURNS.set_axis(index)[::-1]) == model.score(RETURNS)


def test_the_next_period_needs_only_depth_rows():
    model = StiefelFactors(depth=8, factors=2).fit(RETURNS)
    np.testing.assert_allclose(model.predict_next(RETURNS[-9:-1]), model.predict(RETURNS).iloc[-1])
    with pytest.raises(StiefelError, match="look like prices"):
        model.score(100 * (1 + RETURNS).cumprod())


def test_newest_first_gives_the_same_model():
    model, backwards = (StiefelFactors(depth=8, factors=2).fit(each) for each in (RETURNS, RETURNS[::-1]))
    np.testing.assert_array_equal(model.A_, backwards.A_)
    pd.testing.assert_frame_equal(model.predict(RETURNS[::-1]), model.predict(RETURNS)[::-1], check_freq=False)


def test_a_stock_is_predicted_once_it_has_its_share_of_lags():
    returns = RETURNS.copy()
    returns.iloc[:100, 0] = np.nan
    for share, first in [(0.5, 104), (1.0, 108)]:
        predicted = StiefelFactors(depth=8, factors=2, min_history=share).fit(returns).predict(returns)
        assert predicted.iloc[:, 0].first_valid_index() == returns.index[first]


@pytest.mark.parametrize(
    ("returns", "message"),
    [
        (RETURNS[:15], "too few days"),
        (RETURNS.iloc[:, :1], "too few stocks"),
        (RETURNS.assign(name="text"), "must be numbers"),
        (RETURNS.reset_index(), "must be numbers"),
        (RETURNS.assign(bad=np.inf), "of bad on"),
        (100 * (1 + RETURNS).cumprod(), "look like prices"),
        (RETURNS.assign(day=range(300)), "values of day"),
        (RETURNS * 0, "nothing to learn"),
        (pd.concat([RETURNS, RETURNS[-1:]]), "more than one row"),
    ],
)
def test_bad_data_are_named(returns, message):
    with pytest.raises(StiefelError, match=message):
        StiefelFactors(depth=8, factors=2).fit(returns)


def test_the_challenges_optimum_is_reached(real_data):
    returns = pd.read_csv(real_data / "challenge/X_train.csv", index_col=0).T
    assert 0.14908 <= StiefelFactors("in_sample").fit(returns).score(returns) <= 0.1490932


@pytest.mark.parametrize("loss", [torch.nn.MSELoss(), torch.nn.functional.mse_loss])
def test_an_ordinary_torch_loss_is_given_the_scored_cells(loss):
    returns = simulate_market(12, 200)
    returns.iloc[50:90, :4] = np.nan
    by_hand = StiefelFactors(depth=10, factors=2, loss=lambda p, y, mask: (p - y)[mask].square().mean()).fit(returns)
    fitted = StiefelFactors(depth=10, factors=2, loss=loss).fit(returns)
    np.testing.assert_allclose(fitted.predict(returns), by_hand.predict(returns), atol=1e-5)
