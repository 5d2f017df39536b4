from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from stiefel_torch.validation.portfolios import (
    Book,
    Performance,
    Quantiles,
    largest_gains,
    one_period_late,
    unpriced_share,
)

NAN = np.nan
SCORES = np.array([[4.0, 3, 2, 1], [4, 1, 2, 3], [4, 1, 2, 3]])
RETURNS = np.array([[0.10, 0.02, 0.00, -0.04], [0.00, -0.02, 0.00, 0.06], [0.01, 0.03, 0.01, -0.01]])


def test_four_stocks_in_two_halves():
    halves = Quantiles(SCORES, RETURNS, 2)
    assert_allclose(halves.long_short(), [[0.5, 0.5, -0.5, -0.5], [0.5, -0.5, -0.5, 0.5], [0.5, -0.5, -0.5, 0.5]])
    # The halves earn -2% and 6%, then -1% and 3%, then 2% and 0%.
    assert_allclose(halves.excess_returns(), [[-0.04, 0.04], [-0.02, 0.02], [0.01, -0.01]])


def test_four_stocks_turnover_cost_and_break_even():
    book = Book.of(Quantiles(SCORES, RETURNS, 2).long_short(), RETURNS)
    assert_allclose(book.gross, [0.08, 0.04, -0.02])
    # Opening trades 2. Positions drift to (.55, .51, -.5, -.48), then to (.5, -.49, -.5, .53).
    assert_allclose(book.traded, [2, 0.05 + 1.01 + 0 + 0.98, 0 + 0.01 + 0 + 0.03])
    assert_allclose(book.turnover, [0.5, 0.51, 0.01])
    assert_allclose(book.net(10), [0.078, 0.03796, -0.02004])
    assert book.break_even_bps == pytest.approx(1000 / 4.08)
    assert book.net(book.break_even_bps).sum() == pytest.approx(0)


def test_a_losing_book_has_no_break_even_cost():
    assert Book.of(Quantiles(-SCORES, RETURNS, 2).long_short(), RETURNS).break_even_bps is None


def test_four_stocks_traded_late():
    book = Book.of(Quantiles(one_period_late(SCORES), RETURNS, 2).long_short(), RETURNS)
    assert_allclose(book.gross, [0, -0.01 - 0.03, -0.02])


def test_a_stock_is_held_into_its_missing_return_and_left_out_after_it():
    returns = RETURNS.copy()
    returns[1, 3] = NAN
    weights = Quantiles(SCORES, returns, 2).long_short()
    assert_allclose(weights[1], [0.5, -0.5, -0.5, 0.5])
    assert_allclose(weights[2], [2 / 3, -2 / 3, 0, 0], atol=1e-15)  # the middle one of three is in both halves
    assert Book.of(weights, returns).gross[1] == pytest.approx(0.01)
    assert unpriced_share(weights, returns) == pytest.approx(0.5 / (2 + 2 + 4 / 3))


def test_tied_stocks_share_a_place():
    quarters = Quantiles(np.array([[1.0, 5, 5, 2]]), RETURNS[:1], 4)
    assert_allclose(quarters.long_short(), [[-1, 0.5, 0.5, 0]])
    assert_allclose(quarters.excess_returns(), np.array([[0.10, -0.04, 0.01, 0.01]]) - 0.02)


@pytest.mark.parametrize(("scores", "count"), [(np.full((3, 4), 0.3), 3), (SCORES, 5), (SCORES * NAN, 2)])
def test_constant_scores_or_too_few_stocks_give_exactly_no_spread(scores, count):
    quantiles = Quantiles(scores, RETURNS, count)
    assert not quantiles.long_short().any()
    assert not quantiles.excess_returns().any()
    assert not Book.of(quantiles.long_short(), RETURNS).traded.any()


@st.composite
def markets(draw):
    """Few distinct scores, so that ties are common, and gaps in both scores and returns."""
    generator, shape = np.random.default_rng(draw(st.integers(0, 999))), (5, draw(st.integers(1, 14)))
    scores, returns = generator.integers(draw(st.integers(1, 9)), size=shape), generator.normal(0, 0.02, shape)
    return *(np.where(generator.random(shape) < 0.15, NAN, each) for each in (scores, returns)), draw(st.integers(2, 5))


def dealt_out(scores, count):
    """Weights (quantiles, stocks): each stock is cut into `count` pieces, and those are sorted into equal piles."""
    pieces = sorted(score for score in scores if not np.isnan(score) for _ in range(count))
    stocks, weights = len(pieces) // count, np.zeros((count, len(scores)))
    for position, piece in enumerate(pieces if stocks >= count else []):
        weights[position // stocks, scores == piece] += float(Fraction(1, stocks * int((scores == piece).sum())))
    return weights


@given(markets())
def test_weights_and_returns_match_dealing_the_stocks_out(market):
    scores, returns, count = market
    quantiles = Quantiles(scores, returns, count)
    for period, own in enumerate(scores):
        weights = dealt_out(np.where(np.isnan(returns[period - 1]), NAN, own) if period else own, count)
        earned = weights @ np.nan_to_num(returns[period])
        assert_allclose(quantiles.long_short()[period], weights[-1] - weights[0], atol=1e-12)
        assert_allclose(quantiles.excess_returns()[period], earned - earned.mean(), atol=1e-12)


@given(markets())
def test_column_order_does_not_matter(market):
    scores, returns, count = market
    order = np.random.default_rng(0).permutation(scores.shape[1])
    shuffled = Quantiles(scores[:, order], returns[:, order], count)
    assert_array_equal(shuffled.long_short(), Quantiles(scores, returns, count).long_short()[:, order])


@given(markets())
def test_weights_do_not_depend_on_their_own_or_later_returns(market):
    scores, returns, count = market
    erased = returns.copy()
    erased[2:] = NAN
    assert_array_equal(*(Quantiles(scores, each, count).long_short()[:3] for each in (returns, erased)))


def test_quantile_returns_match_pandas_qcut():
    scores, returns = np.random.default_rng(0).normal(size=(2, 6, 20))
    expected = [
        pd.Series(earned - earned.mean()).groupby(pd.qcut(own, 5, labels=False)).mean()
        for own, earned in zip(scores, returns, strict=True)
    ]
    assert_allclose(Quantiles(scores, returns, 5).excess_returns(), expected, atol=1e-12)


@pytest.mark.parametrize("periods_per_year", [12, 252])
def test_performance_is_annualised_by_the_data_s_frequency(periods_per_year):
    performance = Performance.of(np.array([-0.02, -0.01, 0.04, 0.03]), periods_per_year)
    deviation = (26e-4 / 3) ** 0.5
    assert performance.yearly.mean == pytest.approx(0.01 * periods_per_year)
    assert performance.volatility == pytest.approx(deviation * periods_per_year**0.5)
    assert performance.sharpe == pytest.approx(0.01 / deviation * periods_per_year**0.5)
    assert performance.drawdown == pytest.approx(0.03)  # from the start, before any gain


def test_largest_gains_and_losses_come_first():
    weights = Quantiles(SCORES, RETURNS, 2).long_short()
    assert largest_gains(weights, RETURNS, 4) == [(0, 0), (1, 3), (0, 3), (2, 1)]
