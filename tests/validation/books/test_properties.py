"""The backtester against other programs, and what must hold on any market."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from stiefel_torch.portfolio.market import HISTORY_ROWS
from stiefel_torch.portfolio.weights import Quantiles
from stiefel_torch.validation.books.result import Books
from tests.validation.books.desk import market, run, series

BOOKS = [
    {},
    {"holding": 3, "lag": 1},
    {"kind": "proportional", "neutral": True, "rebalance": "weekly", "lag": 2},
    {"kind": "top", "top": 4, "replace": 1, "most_traded": 9, "lag": 1},
    {"own": True, "lag": 1, "borrow_bps": 100.0},
]


def rough_market(seed, rows=60, stocks=12):
    """Scores for the last 30 rows of a market with gaps, doubts, a changing universe, groups and volume."""
    draw, shape = np.random.default_rng(seed), (rows, stocks)
    returns = np.where(draw.random(shape) < 0.1, np.nan, draw.normal(0, 0.02, shape))
    return draw.normal(size=(30, stocks)), market(
        returns,
        252,
        doubts=(draw.integers(1, 7, shape) * (draw.random(shape) < 0.05)).astype(np.int8),
        members=draw.random(shape) < 0.95,
        groups=pd.Series(list("abc") * (stocks // 3)),
        fields={name: pd.DataFrame(draw.lognormal(size=shape)) for name in ("close", "volume")},
    )


@pytest.mark.parametrize("book", BOOKS)
def test_positions_do_not_depend_on_their_own_row_or_later_ones(book):
    (scores, panel), (_, other) = rough_market(0), rough_market(1)

    def spliced(past, future):
        return np.r_[np.asarray(past)[:45], np.asarray(future)[45:]]

    altered = replace(
        panel,
        returns=pd.DataFrame(spliced(panel.returns, other.returns)),
        members=spliced(panel.members, other.members),
        fields={name: pd.DataFrame(spliced(each, other.fields[name])) for name, each in panel.fields.items()},
    )
    before, after = (run(scores, each, **book).positions for each in (panel, altered))
    assert_array_equal(before.loc[:45], after.loc[:45])
    assert not before.equals(after)


@pytest.mark.parametrize("book", BOOKS)
def test_no_position_changes_on_a_day_without_trade(book):
    scores, panel = rough_market(2)
    panel.returns.iloc[-1] = 0.0  # nobody is delisted
    positions = run(scores, panel, **book).positions
    untraded = panel.returns.isna().shift(fill_value=False).loc[positions.index]
    assert positions[untraded].abs().sum().sum() > 0
    assert positions.diff()[untraded].abs().sum().sum() == 0


@pytest.mark.parametrize("book", BOOKS)
def test_a_saved_run_s_few_rows_and_its_json_give_the_same_result(book):
    scores, panel = rough_market(3, rows=HISTORY_ROWS + 60)
    whole, saved = run(scores, panel, **book), run(scores, panel.cut(range(30, HISTORY_ROWS + 60)), **book)
    restored = Books.from_json(json.loads(json.dumps(saved.to_json(), allow_nan=False)))
    assert restored.to_json() == whole.to_json()
    pd.testing.assert_frame_equal(restored.headline, whole.headline)


@given(st.integers(0, 999), st.integers(1, 14), st.integers(1, 9), st.integers(2, 5))
@settings(max_examples=40, deadline=None)
def test_quantiles_match_cutting_each_stock_in_pieces_and_dealing_them_out(seed, stocks, levels, count):
    draw = np.random.default_rng(seed)
    scores = np.where(draw.random(stocks) < 0.15, np.nan, draw.integers(levels, size=stocks))
    pieces = sorted(score for score in scores if not np.isnan(score) for _ in range(count))
    pile, piles = len(pieces) // count, np.zeros((count, stocks))
    for place, piece in enumerate(pieces if pile >= count else []):
        piles[place // pile, scores == piece] += 1 / (pile * (scores == piece).sum())
    cut = Quantiles(scores[None], count, fewest=count)
    assert_allclose(cut.tail(1, top=True)[0], piles[-1], atol=1e-6)
    assert_allclose([cut.tail(size + 1)[0] for size in range(count)], piles.cumsum(0), atol=1e-6)


def test_tranches_match_separate_books_that_are_bought_and_left_alone():
    draw = np.random.default_rng(0)
    scores, returns = draw.normal(size=(40, 10)), draw.normal(0, 0.05, (40, 10))
    expected = np.zeros(40)
    for opened, weights in enumerate(run(scores, returns).positions.to_numpy()):
        value = np.cumprod(1 + returns[opened : opened + 7], axis=0) @ weights
        expected[opened : opened + 7] += np.diff(value, prepend=weights.sum()) / 7
    assert_allclose(series(run(scores, returns, holding=7), "gross"), expected, atol=1e-7)


@pytest.mark.parametrize("holding", [1, 5])
def test_quantile_returns_match_alphalens(holding):
    alphalens = pytest.importorskip("alphalens")
    draw, dates = np.random.default_rng(0), pd.bdate_range("2020-01-01", periods=41)
    prices = pd.DataFrame(np.exp(draw.normal(0, 0.02, (41, 20)).cumsum(0)), dates)
    factor = pd.DataFrame(draw.normal(size=(40, 20)), dates[:-1])  # known at its own date's close
    data = alphalens.utils.get_clean_factor_and_forward_returns(
        factor.stack(), prices, periods=(holding,), filter_zscore=None
    )
    expected = alphalens.performance.mean_return_by_quantile(data)[0].iloc[:, 0]
    found = run(factor, market(prices.pct_change()[1:], 252), quantiles=5, holding=holding).quantiles
    assert_allclose(found.query("timing == 'on time'")["excess_return"] / 252 * holding, expected, atol=1e-7)


def test_beta_and_its_interval_match_statsmodels():
    import statsmodels.api as sm

    draw = np.random.default_rng(0)
    returns = draw.normal(0, 0.01, (500, 1)) * np.linspace(0.5, 1.5, 10) + draw.normal(0, 0.01, (500, 10))
    books = run(np.tile(np.arange(10), (500, 1)), returns)
    fit = sm.OLS(series(books, "gross"), sm.add_constant(returns.mean(1))).fit(cov_type="HAC", cov_kwds={"maxlags": 5})
    assert books.exposure["beta"] == pytest.approx(fit.params[1], abs=1e-5)
    assert_allclose([books.exposure["beta_low"], books.exposure["beta_high"]], fit.conf_int()[1], atol=2e-3)


def test_a_signal_is_found_in_the_group_and_the_third_where_it_was_planted():
    draw = np.random.default_rng(0)
    scores, volume = draw.normal(size=(200, 30)), pd.DataFrame(np.tile(np.arange(1.0, 31), (201, 1)))
    returns = draw.normal(0, 0.02, (201, 30))
    returns[1:, :10] += 0.01 * scores[:, :10]
    groups = pd.Series(["small"] * 10 + ["large"] * 20)
    books = run(scores, market(returns, groups=groups, fields={"close": volume * 0 + 1, "volume": volume}))
    expected = pd.DataFrame(scores[:, :10]).corrwith(pd.DataFrame(returns[1:, :10]), axis=1).mean()
    assert_allclose([books.groups["ic"][1], books.by_liquidity["ic"][0]], expected, atol=1e-6)
    assert books.by_liquidity["ic"][1:].abs().max() < 0.06


def test_a_corrupt_return_or_score_leaves_the_figures_finite():
    scores, panel = rough_market(4)
    panel.returns.iloc[40, :2], scores[5, :2] = (1e300, -1.0), (np.inf, 1e300)
    for book in BOOKS[:4]:
        json.dumps(run(scores, panel, **book).to_json(), allow_nan=False)
