"""Prices (periods, stocks) whose true value is a fair game, but whose quotes look like skill; and two that do pay."""

import numpy as np
import pandas as pd

from tests.fair_games import walk

ROWS, STOCKS = 700, 60


def dated(prices, every="B"):
    return pd.DataFrame(prices, pd.date_range("2001-01-01", periods=len(prices), freq=every, name="date")).add_prefix(
        "S"
    )


def bouncing(generator, half_spread=0.005, every="B"):
    """Each close is at the bid or at the ask. `half_spread` may be one for each stock."""
    sides = generator.choice([-1.0, 1.0], (ROWS, STOCKS))
    return dated(walk(generator, ROWS, STOCKS) * (1 + sides * half_spread), every)


def bouncing_weeks(generator):
    return bouncing(generator, every="W-FRI")


def some_wide_spreads(generator):
    """Bounce lifts the mean return of every fifth stock, at any delay."""
    return bouncing(generator, np.resize([0.05, 0, 0, 0, 0], STOCKS))


def two_time_zones(generator):
    """Every second stock closes early, and so meets the market's news a day late."""
    news = generator.normal(0, 0.01, (ROWS + 1, 1))
    met = np.where(np.arange(STOCKS) % 2, news[1:], news[:-1])
    return dated(np.cumprod(1 + met + generator.normal(0, 0.01, met.shape), axis=0))


def weekly_means(generator):
    return dated(walk(generator, 4 * ROWS, STOCKS)).resample("W").mean()


def held_within_limits(generator, limits=(0.05, 0.1)):
    """News comes in jumps, which a close can follow only a limit at a time."""
    limits = np.resize(limits, STOCKS)
    jumps = (generator.random((ROWS, STOCKS)) < 0.015) * generator.uniform(-5, 5, (ROWS, STOCKS)) * limits
    closes = walk(generator, ROWS, STOCKS) * np.cumprod(1 + jumps, axis=0)
    for today, yesterday in zip(closes[1:], closes, strict=False):
        np.clip(today, yesterday * (1 - limits), yesterday * (1 + limits), out=today)
    return dated(closes)


def failing(generator, loss=0.7):
    """Monthly. After a bad quarter a stock may fail, and earns a fair premium if it does not. Its prices just end."""
    months, stocks, chance = 200, 500, 0.08
    prices = np.full((months, stocks), np.nan)
    listed = generator.integers(-100, months - 20, stocks).clip(min=0)
    prices[0, listed == 0] = 100
    for month in range(1, months):
        risk = chance * (prices[month - 1] < 0.87 * prices[max(month - 4, 0)])
        growth = generator.normal(1, 0.06, stocks) * (1 + risk * loss / (1 - risk))
        prices[month] = np.where(generator.random(stocks) < risk, np.nan, prices[month - 1] * growth)
        prices[month, listed == month] = 100
    return dated(prices, "ME")


def trending(generator, every="B"):
    """Each stock's mean return wanders slowly. Every tenth is taken over at its last price."""
    drift = pd.DataFrame(generator.normal(0, 0.015, (ROWS, STOCKS))).ewm(halflife=15).mean()[::-1].to_numpy()
    prices = walk(generator, ROWS, STOCKS) * np.cumprod(1 + drift, axis=0)
    prices[generator.integers(ROWS // 2, ROWS - 20) :, ::10] = np.nan
    return dated(prices, every)


def reverting(generator):
    """Prices stray from their value, and come back over a week or two."""
    error = pd.DataFrame(generator.normal(0, 0.08, (ROWS, STOCKS))).ewm(alpha=0.15, adjust=False).mean().to_numpy()
    return dated(walk(generator, ROWS, STOCKS) * np.exp(error))


def as_table(prices, span=1, delay=0):
    """Past returns as features, and the return over `span` periods that starts `delay` periods later as the label."""
    columns = {f"past_{periods}": prices / prices.shift(periods) - 1 for periods in (1, 3, 12)}
    columns["past_size"] = columns["past_1"].abs().rolling(12).mean()
    columns["label"] = (prices.shift(-span) / prices - 1).shift(-delay)
    table = pd.DataFrame({name: values.stack() for name, values in columns.items()}).rename_axis(["date", "stock"])
    return table.dropna(subset="past_1").reset_index()


COLUMNS = {"period": "date", "id": "stock", "target": "label", "features": ["past_*"]}

# Each trap, with the setting that its sentence names.
TRAPS = {
    bouncing: "delay=1",
    bouncing_weeks: "delay=1",
    two_time_zones: "delay=1",
    weekly_means: "delay=1",
    failing: "book.delisting_return",
    held_within_limits: "book.price_limit",
}
LASTING = (trending, reverting)
