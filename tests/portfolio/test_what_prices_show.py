"""Price limits, spreads and failures, as they are read from prices alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stiefel_torch import read_bars, simulate_bars
from stiefel_torch.portfolio.failures import possible_failures
from stiefel_torch.portfolio.price_limits import limit_closes
from stiefel_torch.portfolio.spreads import half_spreads
from tests import traps
from tests.validation.books.desk import market

NAN = np.nan


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("tick", [1e-9, 0.01])
def test_each_stock_s_own_limit_is_found(side, tick):
    limits = (0.05, 0.1, 0.15)
    prices = traps.held_within_limits(np.random.default_rng(0), limits)
    at_limit = np.isclose(side * prices.pct_change()[1:], np.resize(limits, traps.STOCKS))
    at_limit &= prices[1:].to_numpy() > 5
    found = limit_closes(read_bars((prices / tick).round().clip(lower=1) * tick), "auto")[side < 0]
    assert found[at_limit].mean() > 0.99
    assert found[~at_limit & (prices[1:].to_numpy() > 5)].mean() < 0.003


def test_a_limit_that_no_other_stock_shares_is_found():
    limits = np.linspace(0.03, 0.09, traps.STOCKS)
    prices = traps.held_within_limits(np.random.default_rng(0), limits)
    at_limit = np.isclose(prices.pct_change()[1:].abs(), limits)
    found = np.logical_or(*limit_closes(read_bars(prices), "auto"))
    assert found[at_limit].mean() > 0.99
    assert found[~at_limit].mean() < 0.003


def test_a_limit_in_money_is_found_from_its_second_day():
    changes = np.random.default_rng(0).normal(0, 1, (200, 5))
    changes[100:103, 2] = 8
    prices = traps.dated(100 + changes.cumsum(0))
    assert np.argwhere(limit_closes(read_bars(prices), "auto")[0]).tolist() == [[100, 2], [101, 2]]


@pytest.mark.parametrize("limit", ["auto", 0.09])
def test_limits_show_in_labels_that_overlap(limit):
    prices = traps.held_within_limits(np.random.default_rng(0), 0.1)
    at_limit = np.isclose(prices.pct_change()[1:-2], 0.1)
    labels = replace(read_bars(prices[:-2]), returns=prices.pct_change(3)[3:], doubts=None)
    found = limit_closes(labels, limit, span=3)[0]
    assert found[at_limit].mean() > 0.95
    assert found[~at_limit].mean() < 0.003


@pytest.mark.parametrize("side", [1, -1])
def test_a_market_without_limits_shows_none(side):
    bars = simulate_bars(200, 1000)
    assert limit_closes(bars, "auto")[side < 0].mean() < 1e-4
    assert limit_closes(read_bars(bars.fields["close"]), "auto")[side < 0].mean() < 1e-4


def test_nearly_all_of_csi_300_s_limit_closes_are_found_and_none_of_nyse_s(real_data):
    china, america = (
        read_bars(real_data / "bars" / name / "bars.parquet") for name in ("csi300_2010_2020", "nyse_2008_2017")
    )
    at_limit = (((china.returns - 0.1).abs() < 0.002) & (china.fields["close"] == china.fields["high"])).to_numpy()
    assert limit_closes(china, "auto")[0][at_limit].mean() > 0.99
    assert limit_closes(america, "auto")[0].mean() < 1e-4


def returns_of(prices):
    return prices.pct_change()[1:].to_numpy()


@pytest.mark.parametrize("planted", [[0.03, 0, 0.01, 0, 0], [0.008]])
def test_planted_spreads_are_recovered(planted):
    planted = np.resize(planted, traps.STOCKS)
    found = half_spreads(returns_of(traps.bouncing(np.random.default_rng(0), planted)))[0]
    assert found[planted > 0] == pytest.approx(planted[planted > 0], rel=0.35)
    assert found[planted > 0].mean() == pytest.approx(planted[planted > 0].mean(), rel=0.1)
    assert (found[planted == 0] > 0).sum() <= 1


def test_spreads_show_in_labels_that_overlap():
    prices = traps.bouncing(np.random.default_rng(0), 0.03)
    assert half_spreads(prices.pct_change(3)[3:].to_numpy(), span=3).mean() == pytest.approx(0.03, rel=0.15)


@pytest.mark.parametrize("prices", [traps.reverting, traps.trending, traps.two_time_zones, traps.held_within_limits])
def test_other_dependence_is_not_taken_for_a_spread(prices):
    assert (half_spreads(returns_of(prices(np.random.default_rng(0))))[0] > 0).mean() < 0.04


def test_a_stock_may_have_failed_only_if_it_is_gone_for_good_after_a_fall():
    endings = {
        "falls and ends": [0, -0.2, NAN, NAN, NAN, NAN],
        "is taken over": [-0.1, 0.3, NAN, NAN, NAN, NAN],
        "falls and is halted": [0, -0.2, NAN, NAN, NAN, 0.1],
        "has only just stopped": [0, 0.1, 0.1, -0.2, NAN, NAN],
        "is never listed": [NAN] * 6,
    }
    panel = market(pd.DataFrame(endings).to_numpy())
    assert np.transpose(possible_failures(panel)).tolist() == [[2, 0]]


@pytest.mark.parametrize(("joining", "failures"), [(10, 0), (0, 10)])
def test_stocks_that_an_index_replaces_have_not_failed(joining, failures):
    returns = np.full((30, 20), -0.02)
    returns[15:, :10], returns[:15, 10 : 10 + joining] = NAN, NAN
    assert len(possible_failures(market(returns))[0]) == failures
