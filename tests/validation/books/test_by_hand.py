"""Books small enough to work out on paper."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stiefel_torch.data.doubts import Doubt
from stiefel_torch.errors import StiefelError
from stiefel_torch.portfolio.market import Labels
from stiefel_torch.validation.books.performance import performance
from tests.validation.books.desk import market, run, series

NAN = np.nan
SCORES = np.array([[4.0, 3, 2, 1], [4, 1, 2, 3], [4, 1, 2, 3]])
RETURNS = np.array([[0.10, 0.02, 0.00, -0.04], [0.00, -0.02, 0.00, 0.06], [0.01, 0.03, 0.01, -0.01]])
FIRST, SECOND = [1, 0], [0, 1]  # scores that buy one of two stocks and sell the other

same = partial(assert_allclose, atol=1e-6)


def test_four_stocks_in_two_halves():
    books = run(SCORES, RETURNS)
    same(books.positions, [[0.5, 0.5, -0.5, -0.5], [0.5, -0.5, -0.5, 0.5], [0.5, -0.5, -0.5, 0.5]])
    same(series(books, "gross"), [0.08, 0.04, -0.02])
    # Opening trades 2. Positions drift to (.55, .51, -.5, -.48), then to (.5, -.49, -.5, .53).
    same(series(books, "turnover") * 4, [2, 0.05 + 1.01 + 0 + 0.98, 0 + 0.01 + 0 + 0.03])
    same(series(books, "net"), [0.078, 0.03796, -0.02004])
    same(series(books, "gross", "late"), [0, -0.01 - 0.03, -0.02])
    assert books.headline.loc["m", "break_even_bps"] == pytest.approx(1000 / 4.08, rel=1e-5)
    same(books.quantiles.query("timing == 'on time'")["excess_return"], [-0.2, 0.2])  # (4% + 2% - 1%) / 3 x 12
    assert books.largest_gains[["date", "stock"]].to_numpy().tolist()[:3] == [["0", "0"], ["1", "3"], ["0", "3"]]


def test_each_cost_and_the_borrowing_fee_come_off_the_yearly_return():
    table = run(SCORES, RETURNS, costs_bps=[0.0, 50.0], borrow_bps=300.0).table.query("timing == 'on time'")
    assert table["cost_bps"].tolist() == [10, 0, 50]
    same(table["gross_return"], 0.4)
    same(table["yearly_return"], [0.4 - 0.03 - cost * 4.08 * 4 for cost in (0.001, 0, 0.005)])


def test_a_losing_book_has_no_break_even_cost():
    assert np.isnan(run(-SCORES, RETURNS).headline.loc["m", "break_even_bps"])


def test_weights_in_proportion_to_the_score():
    same(run([[7, 4, 1, 0, NAN]], [[0] * 5], kind="proportional").positions, [[0.8, 0.2, -0.4, -0.6, 0]])


def test_tied_stocks_share_a_place():
    same(run([[1, 5, 5, 2]], RETURNS[:1], quantiles=4).positions, [[-1, 0.5, 0.5, 0]])


def test_tranches_overlap_drift_and_follow_the_horizon():
    books = run([FIRST, SECOND, SECOND], [[0.2, -0.1], [0.1, 0.0], [0, 0]], horizon=2)
    # The first tranche grows to (.6, -.45) and meets the second, (-.5, .5). That one grows to (-.55, .5).
    same(books.positions, [[0.5, -0.5], [0.1, 0.05], [-1.05, 1]])
    same(series(books, "turnover") * 4, [1, 1, 1.16 + 0.95])
    assert "held for 2 periods" in books.sentence


def test_a_delay_is_in_periods_whatever_the_holding_period():
    books = run([FIRST, SECOND, SECOND, SECOND], np.zeros((4, 2)), holding=4, delay=1)
    same(books.positions[0], [0, 0.25, 0, -0.25])


def test_a_monthly_book_trades_once_a_month_and_drifts_between():
    dates = pd.to_datetime(["2024-01-29", "2024-01-30", "2024-01-31", "2024-02-01"])
    panel = market([[0.1, 0], [0, 0.5], [0, 0], [0, 0]], dates=dates)
    books = run([FIRST, SECOND, SECOND, SECOND], panel, rebalance="monthly")
    same(books.positions, [[1, -1], [1.1, -1], [1.1, -1.5], [-1, 1]])
    assert series(books, "turnover")[1:3].tolist() == [0, 0]


def test_a_halted_stock_cannot_be_sold_and_its_move_is_booked_when_it_trades_again():
    returns = np.zeros((5, 3))
    returns[1:4, 0] = NAN, NAN, -0.4
    doubts = np.zeros((5, 3), np.int8)
    doubts[3, 0], doubts[0, 1], returns[0, 1] = Doubt.GAP, Doubt.SPLIT, -0.5
    weights = [[1, -1, 0], [1, -1, 0], [0, -1, 1], [0, -1, 1], [0, -1, 1]]
    books = run(weights, market(returns, doubts=doubts), own=True)
    same(books.positions[0], [1, 1, 1, 1, 0])
    same(series(books, "gross"), [0.5, 0, 0, -0.4, 0])
    same(series(books, "gross", treatment="without doubtful values"), [0, 0, 0, -0.4, 0])
    same(series(books, "turnover")[2:] * 4, [1, 0, 0.6])
    assert books.headline.loc["m", "treatment"] == "without doubtful values"
    assert books.exposure["unpriced_share"] == pytest.approx(2 / 12)


@pytest.mark.parametrize("holding", [1, 3])
def test_a_treatment_that_leaves_a_move_out_neither_drifts_nor_pays_for_it(holding):
    returns, doubts = np.array([[99, 0], [0.1, 0], [-0.99, 0], [0, 0]]), np.zeros((4, 2), np.int8)
    doubts[[0, 2], 0] = Doubt.SPIKE, Doubt.REBOUND
    spiked = run([FIRST] * 4, market(returns, doubts=doubts), holding=holding)
    clean = run([FIRST] * 4, returns * (doubts == 0), holding=holding)
    same(series(spiked, "net", treatment="without wrong prices"), series(clean, "net"))
    assert series(spiked, "gross")[0] == pytest.approx(99 / holding)


@pytest.mark.parametrize(("high", "rule", "expected"), [(11, {}, 0), (12, {}, 1), (12, {"price_limit": 0.095}, 0)])
def test_a_stock_that_is_locked_at_its_limit_cannot_be_bought(high, rule, expected):
    low = pd.DataFrame([[11, 5], [12, 5], [13, 5]])
    fields = {"high": pd.DataFrame([[high, 5], [13, 5], [14, 5]]), "low": low, "close": low}
    books = run([FIRST] * 2, market([[0.1, 0.01], [0.02, 0], [0, 0]], fields=fields), **rule)
    same(books.positions, [[expected, -1], [1, -1]])


def test_a_close_at_the_upper_limit_can_be_sold_and_one_at_the_lower_bought():
    same(run([SECOND], [[0.1, -0.1], [0, 0]], price_limit=0.095).positions, [[-1, 1]])
    assert run([FIRST], [[0.1, -0.1], [0, 0]], price_limit=0.095).pays == "not tested"


def test_a_short_that_cannot_be_covered_grows_with_the_price():
    closes = pd.DataFrame({0: 1.1 ** np.arange(11), 1: 1.0})
    panel = market(closes.pct_change().fillna(0), fields={"high": closes, "low": closes, "close": closes})
    assert series(run([SECOND] * 10, panel), "gross").sum() == pytest.approx(1 - 1.1**10, rel=1e-5)


def test_a_half_spread_is_paid_on_every_trade_beside_the_cost():
    books = run(SCORES, RETURNS, half_spread_bps=30.0)
    same(series(books, "net"), series(run(SCORES, RETURNS, cost=40.0), "net"))
    assert books.headline.loc["m", "spread_cost"] == pytest.approx(0.003 * 4.08 * 4, rel=1e-5)
    assert "at 10 bp and 4.9% a year in spreads" in books.sentence


def test_a_stock_that_vanishes_after_a_fall_is_counted_both_as_sold_and_as_failed():
    returns = np.zeros((5, 2))
    returns[:, 0] = -0.2, NAN, NAN, NAN, NAN
    books = run([[1, -1]] * 5, returns, own=True, delisting_return=-0.6)
    same(series(books, "gross"), [-0.2, 0, 0, 0, 0])
    failed = {"treatment": "as read, if vanished stocks failed"}
    same(series(books, "gross", **failed), [-0.2, -0.6, 0, 0, 0])
    same(series(books, "turnover", **failed) * 4, [2, 0.2, 0.4, 0, 0])


def test_a_late_order_waits_for_its_stock_to_trade():
    returns = [[NAN, 0], [0.3, 0], [0, 0]]
    books = run([FIRST, FIRST, FIRST], returns, holding=2, lag=1)
    same(books.positions[0], [0, 0, 0.65])
    assert not series(books, "gross").any()


@pytest.mark.parametrize("how", ["leaves the universe", "is delisted"])
def test_a_leaver_is_sold_and_pays_for_it(how):
    returns, members = np.zeros((4, 2)), np.ones((4, 2), bool)
    if how == "is delisted":
        returns[1:, 0] = NAN
    else:
        members[1:, 0] = False
    books = run([[1, -1]] * 4, market(returns, members=members), own=True)
    same(books.positions[0], [1, 1, 0, 0])
    same(series(books, "net"), [-0.002, 0, -0.001, 0])


def test_the_top_book_swaps_few_names_and_is_measured_against_the_mean():
    scores = [[5, 4, 3, 2, 1], [2, 1, 3, 4, 5], [2, 1, 3, 4, 5]]
    returns = [[0.1, 0, 0, 0, 0], [0, 0, 0, 0, 0], [0, 0, 0.5, 0, 0]]
    books = run(scores, returns, kind="top", top=2, replace=1)
    same(books.positions * 2, [[1, 1, 0, 0, 0], [1, 0, 0, 0, 1], [0, 0, 0, 1, 1]])
    same(series(books, "gross"), [0.05 - 0.02, 0, -0.1])
    same(series(books, "turnover"), [0.5, 1.05 / 2, 0.5])


def test_a_halted_stock_keeps_its_place_in_the_top_book():
    returns = [[NAN, 0, 0], [0, 0, 0], [0, 0, 0]]
    same(run([[3, 2, 1], [1, 3, 2], [1, 3, 2]], returns, kind="top", top=1).positions[0], [1, 1, 0])


@pytest.mark.parametrize("kind", ["quantile", "proportional"])
def test_a_neutral_book_chooses_within_groups(kind):
    panel = market(np.zeros((1, 7)), groups=pd.Series(["a", "a", "a", "a", "b", "b", None]))
    books = run([[9, 9, 8, 8, 2, 1, 5]], panel, kind=kind, neutral=True)
    same(books.positions * 3, [[1, 1, -1, -1, 1, -1, 0]])
    assert books.groups["group"].tolist() == ["a", "b", "no group"]
    same(books.groups["absolute"], 0)


def test_a_neutral_top_book_spreads_over_the_groups():
    panel = market(np.zeros((1, 4)), groups=pd.Series(list("aabb")))
    same(run([[9, 8, 2, 1]], panel, kind="top", top=2, neutral=True).positions, [[0.5, 0, 0.5, 0]])
    same(run([[9, 8, 2, 1]], panel, kind="top", top=2).groups["net"], [0.5, -0.5])


@pytest.mark.parametrize("rule", [{"most_traded": 2}, {"min_traded_value": 250.0}])
def test_the_liquidity_rule_reads_earlier_days_only(rule):
    volume = pd.DataFrame([[10, 20, 30, 40], [10, 20, 30, 40], [9999, 20, 30, 40]], dtype="float32")
    panel = market(np.zeros((3, 4)), fields={"close": volume * 0 + 10, "volume": volume})
    same(run([[4, 3, 2, 1]], panel, **rule).positions, [[0, 0, 1, -1]])


def test_labels_that_span_periods_share_the_capital():
    books = run([FIRST, FIRST, SECOND], [[0.2, 0], [0.1, 0], [0, 0.4]], horizon=2, labels=Labels(span=2))
    same(series(books, "gross"), [0.1, 0.05, 0.2])
    same(series(books, "turnover") * 4, [1, 1, (2.2 + 2) / 2])


def test_stocks_whose_ids_never_repeat_make_a_round_trip_each_period():
    books = run([FIRST, FIRST], [[0.2, 0], [0, 0]], labels=Labels(linked=False))
    same(series(books, "turnover") * 4, [2, 2.2 + 2])
    assert set(books.table["timing"]) == {"on time"}


def test_normalised_labels_are_no_profit():
    books = run([FIRST, FIRST], [[0.5, -0.5], [1, -1]], labels=Labels(money=False))
    assert (books.pays, books.in_money, books.table["cost_bps"].max()) == ("not tested", False, 0)
    assert "a spread of 1.5" in books.sentence


@pytest.mark.parametrize(
    ("scores", "settings", "cause"),
    [
        (SCORES * 0 + 0.3, {}, "all the same"),
        (SCORES * 0 + 0.3, {"kind": "proportional"}, "all the same"),
        (SCORES, {"quantiles": 5}, "report.quantiles=4"),
        (SCORES, {"kind": "top"}, "book.top=2"),
        (SCORES, {"delay": 7, "holding": 2}, "book.delay"),
        (SCORES * NAN, {}, "at most 0 stocks"),
    ],
)
def test_a_book_with_no_position_says_why(scores, settings, cause):
    books = run(scores, RETURNS, **settings)
    assert books.pays == "not tested"
    assert cause in books.sentence
    assert books.headline.empty


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"neutral": True}, "data.groups"),
        ({"most_traded": 2}, "close and volume"),
        ({"holding": 2, "labels": Labels(linked=False)}, "book.holding"),
    ],
)
def test_a_rule_that_the_data_cannot_serve_is_refused(settings, key):
    with pytest.raises(StiefelError, match=key):
        run(SCORES, RETURNS, **settings)


@pytest.mark.parametrize("per_year", [12, 252])
def test_performance_is_annualised_by_the_data_s_frequency(per_year):
    found, deviation = performance(np.array([-0.02, -0.01, 0.04, 0.03]), per_year, 1), (26e-4 / 3) ** 0.5
    assert found["yearly_return"] == pytest.approx(0.01 * per_year)
    assert found["later_half"] == pytest.approx(0.035 * per_year)
    assert found["volatility"] == pytest.approx(deviation * per_year**0.5)
    assert found["sharpe"] == pytest.approx(0.01 / deviation * per_year**0.5)
    assert found["drawdown"] == pytest.approx(0.03)  # from the start, before any gain
