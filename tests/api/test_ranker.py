import pickle

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from stiefel_torch import StiefelError, StiefelRanker, backtest
from stiefel_torch.inputs.features import averages
from stiefel_torch.methods.tables.base import RankingMethod
from stiefel_torch.methods.tables.stiefel import Stiefel
from tests.ranking_tables import TARGET, planted_table, posed, small_table


def parts(frame):
    return frame.filter(like="X"), frame[TARGET], frame["time_period"]


@pytest.mark.parametrize("protocol", ["strict", "same_period"])
def test_the_estimator_is_the_backtests_method(protocol):
    frame = small_table()
    known = frame.assign(**{TARGET: frame[TARGET].where(frame["Train"] == 1)})
    model = StiefelRanker(3).fit(*parts(known[:360]))
    inputs, returns, _ = parts(known[360:420])
    guide = returns if protocol == "same_period" else None
    data, stocks, config = posed(frame, 6, factors=3, protocol=protocol)
    expected = Stiefel(config).fit(data).predict(stocks)
    if guide is not None:
        expected[guide.notna()] = np.nan
    np.testing.assert_allclose(model.predict(inputs, guide=guide), expected, atol=1e-6)
    assert (model.A_.shape, model.beta_.shape, model.periods_[-1]) == ((18, 3), (3, 6), "1999_1")
    np.testing.assert_allclose(model.A_.T @ model.A_, np.eye(3), atol=1e-12)


def test_the_score_is_the_mean_spearman_over_periods_in_any_row_order():
    frame = planted_table().dropna(subset=TARGET).sample(frac=1, random_state=0)
    inputs, returns, periods = parts(frame)
    model = StiefelRanker().fit(inputs, returns, periods)
    frame["score"] = pickle.loads(pickle.dumps(model)).predict(inputs, periods)
    expected = np.mean([spearmanr(rows["score"], rows[TARGET])[0] for _, rows in frame.groupby("time_period")])
    assert 0.7 < model.score(inputs, returns, periods) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:StiefelRanker takes all the rows")
def test_it_passes_scikit_learns_checks():
    expected = {"check_methods_subset_invariance": "features are ranked among the rows that are given"}
    check_estimator(StiefelRanker(), expected_failed_checks=expected, on_skip=None)


def test_cross_validation_scores_each_period_by_itself_or_refuses():
    inputs, returns, periods = parts(planted_table().dropna(subset=TARGET))
    returns = returns + 10 * periods.factorize()[0]  # pooled, the periods' levels would swamp the ranking
    folds = {"cv": list(GroupKFold(2).split(inputs, groups=periods)), "error_score": "raise"}
    named = cross_val_score(StiefelRanker(period="time_period"), inputs.set_index(periods), returns, **folds)
    with config_context(enable_metadata_routing=True):
        routed = cross_val_score(StiefelRanker(), inputs, returns, params={"periods": periods}, **folds)
    assert named.min() > 0.7
    np.testing.assert_allclose(routed, named)
    with pytest.raises(StiefelError, match="cannot be pooled"):
        cross_val_score(StiefelRanker(), inputs, returns, params={"periods": periods}, **folds)
    with pytest.warns(UserWarning, match="all the rows as one period"):
        cross_val_score(StiefelRanker(), inputs, returns, **folds)


def test_a_backtest_takes_a_method_of_ones_own():
    class Difference(RankingMethod):
        def fit(self, data):
            return self

        def predict(self, data):
            return averages(data) @ [1, -1, 0]

    assert backtest(planted_table(), [Difference]).leaderboard.loc["Difference", "spearman"] > 0.8


def test_it_can_be_tuned_by_a_search_over_periods():
    inputs, returns, periods = parts(planted_table(4).dropna(subset=TARGET))
    model = StiefelRanker(2, training={"steps": 5})
    search = GridSearchCV(model, {"factors": np.array([1, 2])}, cv=GroupKFold(3), error_score="raise")
    assert search.fit(inputs, returns, groups=periods, periods=periods).best_score_ > 0.7
    with pytest.raises(ValueError, match="feature names"):
        search.predict(inputs[inputs.columns[::-1]])


@pytest.mark.parametrize(
    ("model", "returns", "periods", "message"),
    [
        (StiefelRanker(0), range(6), None, "factors cannot be 0"),
        (StiefelRanker(), range(5), None, "6 rows, but there are 5 returns"),
        (StiefelRanker(), range(6), [1, 1, 1, 2, 2, 2], "nothing to fit"),
        (StiefelRanker(), range(6), [1, 1, np.nan, 1, 1, 1], "row 2 has no period"),
    ],
)
def test_bad_input_is_refused(model, returns, periods, message):
    with pytest.raises(StiefelError, match=message):
        model.fit(np.eye(6), list(returns), periods)


def test_a_backtest_takes_regressors_beside_names_and_leaves_them_unfitted():
    own = make_pipeline(StandardScaler(), Ridge())
    result = backtest(planted_table(), {"ridge": "ridge", "mine": own})
    assert (result.leaderboard.loc[["ridge", "mine"], "spearman"] > 0.7).all()
    assert not hasattr(own[-1], "coef_")


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ([Ridge(1), Ridge(2)], "distinct names"),
        (["lasso"], "methods cannot be 'lasso'"),
        ([len], "neither a built-in name"),
        ([StiefelRanker()], "by the name 'stiefel'"),
        ({"other": "ridge"}, "cannot be renamed"),
    ],
)
def test_bad_methods_are_refused(methods, message):
    with pytest.raises(StiefelError, match=message):
        backtest(small_table(), methods)
