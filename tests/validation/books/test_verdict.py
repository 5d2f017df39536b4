"""`pays` on fair games that flatter a careless backtest, and on signals that are real."""

import numpy as np
import pandas as pd
import pytest

from stiefel_torch.data.doubts import Doubt
from tests.validation.books.desk import judge, market

SHAPE = (300, 40)


def crashes(draw):
    """Recent losers earn a little more on most days, and now and then fall 80%."""
    returns, doubts = draw.normal(0, 0.02, SHAPE), np.zeros(SHAPE, np.int8)
    for row in range(3, SHAPE[0]):
        losers = returns[row - 3 : row].sum(0) < -0.02
        falls = losers & (draw.random(SHAPE[1]) < 0.01)
        returns[row] = np.where(falls, -0.8, returns[row] + losers * 0.8 / 99)
        doubts[row, falls] = Doubt.LIMIT
    return returns, doubts


def stale_prices(draw):
    """Prices that stand still for days and then catch up with the market."""
    prices = pd.DataFrame(np.cumprod(1 + draw.normal(0, 0.02, (SHAPE[0], 1)) + draw.normal(0, 0.005, SHAPE), axis=0))
    stale = pd.DataFrame(draw.random(SHAPE) < 0.1).rolling(4, min_periods=1).max() > 0
    doubts = (stale | stale.shift(fill_value=False)).to_numpy() * np.int8(Doubt.STALE)
    return prices.mask(stale).ffill().pct_change().to_numpy(), doubts


def spikes(draw):
    """Wrong prices that last for two days."""
    starts = np.zeros(SHAPE, bool)
    starts[::4] = draw.random(SHAPE)[::4] < 0.05
    returns = np.where(starts, 1.0, draw.normal(0, 0.02, SHAPE))
    ends = np.roll(starts, 2, axis=0)
    return np.where(ends, -0.5, returns), (starts * Doubt.SPIKE + ends * Doubt.REBOUND).astype(np.int8)


def reversal(returns):
    return -pd.DataFrame(returns).rolling(3).sum().shift()


@pytest.mark.parametrize("game", [crashes, stale_prices, spikes])
def test_a_fair_game_seldom_pays_though_a_careless_backtest_says_that_it_does(game):
    def pays(returns, panel):
        return judge(reversal(returns), panel, quantiles=5, cost=0.0, costs_bps=[]).pays == "yes"

    careful = careless = 0
    for seed in range(40):
        returns, doubts = game(np.random.default_rng(seed))
        careful += pays(returns, market(returns, 252, doubts=doubts))
        careless += pays(returns, market(np.where(doubts == Doubt.LIMIT, 0, returns), 252))
    assert careful <= 3
    assert careless >= 30


@pytest.mark.parametrize("per_year", [12, 52, 252])
def test_a_bounce_does_not_pay_at_any_frequency(per_year):
    returns = np.diff(np.random.default_rng(0).normal(0, 0.01, (301, 40)), axis=0)
    scores = -pd.DataFrame(returns).shift()
    books = judge(scores, market(returns, per_year), half_spread_bps=0.0)
    assert (books.pays, books.timing) == ("not shown", "late")
    assert books.table.query("timing == 'on time'")["yearly_return_low"].min() > 0
    assert "2 quantiles, held for 1 period, traded 1 period late, at 10 bp" in books.sentence
    assert "from the very close that made the score" in books.sentence
    assert judge(scores, market(returns, per_year), lag=1).timing == "on time"


def test_a_few_months_without_a_loss_are_no_evidence():
    returns = np.random.default_rng(0).normal([0.01, 0], 0.005, (130, 2))
    short, longer = (judge([[1, 0]] * days, market(returns, 252)) for days in (75, 130))
    assert short.headline.loc["m", "yearly_return_low"] > 0
    assert (short.pays, longer.pays) == ("not shown", "yes")


def test_a_wrong_price_that_gains_does_not_lead_but_withholds_the_yes():
    returns, doubts = np.random.default_rng(0).normal([0.002, 0], 0.005, (300, 2)), np.zeros((300, 2), np.int8)
    returns[100:102, 0], doubts[100:102, 0] = (99, -0.99), (Doubt.SPIKE, Doubt.REBOUND)
    books = judge([[1, 0]] * 300, market(returns, 252, doubts=doubts))
    assert 0 < books.headline.loc["m", "yearly_return_low"] < books.headline.loc["m", "yearly_return"] < 1
    assert books.pays == "not shown"
    assert "as read" in books.sentence


def test_a_loss_that_rests_on_a_wrong_price_is_no_no():
    returns, doubts = np.random.default_rng(0).normal(0, 0.005, (300, 2)), np.zeros((300, 2), np.int8)
    returns[::5, 0], doubts[::5, 0] = -0.05, Doubt.OUTSIDE
    assert judge([[1, 0]] * 300, market(returns, 252)).pays == "no"
    books = judge([[1, 0]] * 300, market(returns, 252, doubts=doubts))
    assert books.pays == "not shown"
    assert "with the doubtful returns as read" in books.sentence


def test_a_slow_signal_pays_only_when_it_is_held():
    draw = np.random.default_rng(0)
    news = pd.DataFrame(draw.normal(size=(1000, 100)))
    panel = market(draw.normal(0, 0.02, news.shape) + 5e-4 * news.rolling(21, min_periods=1).sum(), 252)
    held, rebuilt = judge(news, panel, horizon=21), judge(news, panel, horizon=21, holding=1)
    assert (held.pays, rebuilt.pays) == ("yes", "no")
    row = held.headline.loc["m"]
    assert row["sharpe_low"] < row["sharpe"] < row["sharpe_high"]
