import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor

from stiefel_torch import StiefelError, backtest
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.reading import read_ranking_table
from stiefel_torch.validation.tables.labels import predicted_period
from tests.ranking_tables import (
    LONG_COLUMNS,
    TARGET,
    fair_game,
    long_table,
    planted_table,
    posed,
    scrambled,
    small_table,
)

LAYOUTS = {
    "labelled test rows": lambda frame: frame,
    "unlabelled test rows": lambda frame: frame.assign(**{TARGET: frame[TARGET].where(frame["Train"] == 1)}),
    "no split": lambda frame: frame.drop(columns="Train"),
}


def cast(frame, position=5, **settings):
    config = RankConfig.parse(settings)
    table = read_ranking_table(frame, config.table, config.data)
    return predicted_period(table.periods[position], table.has_split, config)


def names(samples):
    return [sample.stocks.period for sample in samples]


@pytest.mark.parametrize("protocol", ["strict", "same_period"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_row_is_both_used_and_scored(layout, protocol):
    frame = LAYOUTS[layout](small_table())
    rows = frame[300:360].reset_index(drop=True)
    _, guide, scored, written, _ = cast(frame, protocol=protocol)
    used, labelled = set() if guide is None else set(guide.rows), set(rows.index[rows[TARGET].notna()])
    assert (guide is None) == (protocol == "strict")
    assert not used & set(scored.rows)
    assert not used & set(np.flatnonzero(written))
    if layout == "labelled test rows":
        assert set(scored.rows) == set(rows.index[rows["Train"] == 0]) == set(np.flatnonzero(written))
    else:
        assert used | set(scored.rows) == labelled
        assert len(used) == round(0.6 * len(labelled)) * (protocol == "same_period")

    changed = scrambled(frame, frame.index.isin(300 + scored.rows))
    before, after = (backtest(each[:360], ["ridge"], protocol=protocol) for each in (frame, changed))
    pd.testing.assert_frame_equal(before.predictions["ridge"], after.predictions["ridge"])
    assert before.scores["spearman"].iloc[-1] != after.scores["spearman"].iloc[-1]


def test_the_drawn_guide_rows_follow_the_seed_and_not_the_order_of_the_file():
    frame = small_table().drop(columns="Train")

    def drawn(rows, seed):
        return set(cast(rows, protocol="same_period", seed=seed).guide.returns)

    assert drawn(frame, 0) == drawn(frame.sample(frac=1, random_state=0), 0) != drawn(frame, 1)


def test_a_period_with_no_guide_rows_is_predicted_as_under_strict():
    methods = ["stiefel", "ridge", "subset_bayes"]
    strict, guided = (backtest(small_table(), methods, protocol=each) for each in ("strict", "same_period"))
    for method in methods:
        last = [each.predictions[method].query("time_period == '2000_1'") for each in (strict, guided)]
        assert len(last[0]) == 60
        pd.testing.assert_frame_equal(*last)
    assert "predicted as under strict: 2000_1." in repr(guided)
    assert "NOT A FORECAST" in repr(guided)
    assert "NOT A FORECAST" not in repr(strict)


def test_windows_slide_and_leave_their_gap():
    data, _, _ = posed(small_table(12), 10, windows={"length": 6, "gap": 2})
    assert names(data.history) == ["1997_2", "1998_1", "1998_2", "1999_1", "1999_2", "2000_1"]
    fit, checks = data.selection(1)
    assert (names(fit), names(checks)) == (["1997_2", "1998_1", "1998_2"], ["2000_1"])


@pytest.mark.parametrize(("first", "expected"), [(None, "2002_1"), ("2002_2", "2002_2"), (2002_2, "2002_2")])
def test_the_challenges_layout_is_predicted_from_2002(first, expected):
    assert backtest(small_table(14), ["ridge"], windows={"first": first}).scores["period"][0] == expected


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (long_table(), {"columns": LONG_COLUMNS}, "set windows.gap"),
        (small_table(), {"windows": {"gap": 7}}, "none of the table's 8 periods"),
        (small_table(), {"windows": {"first": "1996_2"}}, "cannot be '1996_2': '1997_1' to '2000_1'"),
        (small_table().assign(**{TARGET: 1.0}), {}, "'Norm_Ret_F6M' is constant"),
        (small_table().assign(**{TARGET: np.nan}), {}, "'Norm_Ret_F6M' has no value"),
        (small_table().assign(X1_1=2.0), {"columns": {"features": ["X1_1"]}}, "every feature is constant"),
        (small_table(), {"data": {"max_gap": 3}}, "data.max_gap is for price files"),
    ],
)
def test_impossible_windows_are_refused(table, settings, message):
    with pytest.raises(StiefelError, match=message):
        backtest(table, ["ridge"], **settings)


def test_a_table_whose_labels_end_before_2002_is_still_scored():
    assert backtest(small_table(12), ["ridge"]).scores["spearman"].count() == 7
    assert "windows.first" in backtest(small_table(12), ["ridge"], windows={"first": "2002_1"}).notes[0]


def test_one_fit_serves_as_many_periods_as_refit_every_says():
    frame, windows = small_table(12), {"first": "2000_1", "refit_every": 3}
    found = backtest(frame, ["ridge"], windows=windows).predictions["ridge"]
    changed = scrambled(frame, frame["time_period"].between("2000_1", "2001_1"))
    moved = found["score"] != backtest(changed, ["ridge"], windows=windows).predictions["ridge"]["score"]
    assert moved.groupby(found["time_period"]).any().tolist() == [False, False, False, True, True]


def test_a_long_table_gets_a_few_refits_from_the_first_date_after_a_holiday():
    frame = fair_game(400, 8).assign(time_period=np.repeat(pd.bdate_range("2020-01-01", periods=400), 8))
    result = backtest(frame, ["forest"], windows={"gap": 0, "first": "2020-05-31"}, trees={"count": 2})
    assert result.scores["period"][0] == "2020-06-01"
    assert "with a refit every 73 periods" in repr(result)
    assert "at most 256 evenly spaced periods of the history: forest" in repr(result)


def test_a_constant_prediction_gains_nothing_from_a_file_sorted_by_return():
    frame = planted_table().sort_values(TARGET, ascending=False)
    assert abs(backtest(frame, [DummyRegressor()]).leaderboard["spearman"].item()) < 0.2


def test_a_long_table_is_scored_on_normalised_returns():
    frame = long_table()
    falling, rising = (
        backtest(each, ["stiefel"], columns=LONG_COLUMNS, windows={"gap": 1}).leaderboard.loc["stiefel"]
        for each in (frame, frame.assign(forward=frame["forward"] + 100))
    )
    assert 0.7 < falling["ndcg"] == pytest.approx(rising["ndcg"])
    assert 0.7 < falling["spearman"] < 0.95
