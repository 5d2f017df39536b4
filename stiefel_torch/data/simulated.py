"""A seeded, simulated market: sectors, fat tails, unequal volatilities and a planted filter."""

import numpy as np
import pandas as pd

SOURCE = "simulated market (not real data)"


def planted_filter(depth: int = 250) -> np.ndarray:
    """A reversal that fades within a week, an echo a month later, and slow momentum. Entry k is for lag k + 1."""
    lag = np.arange(1, depth + 1)
    return -0.03 * np.exp(-(lag - 1) / 2) + 0.012 * np.exp(-0.5 * ((lag - 21) / 4) ** 2) + 0.001 * (lag > 60)


def simulate_market(
    stocks: int = 100, days: int = 1512, seed: int = 0, weights: np.ndarray | None = None
) -> pd.DataFrame:
    """Daily returns, dates down and stocks across. Each stock's own part follows the filter `weights` of its past."""
    weights = planted_filter() if weights is None else weights
    generator, depth, sectors = np.random.default_rng(seed), len(weights), 8

    def shocks(*shape: int) -> np.ndarray:
        return generator.standard_t(5, shape) * (3 / 5) ** 0.5

    own = shocks(depth + days, stocks)
    backwards = weights[::-1].copy()
    for day in range(depth, depth + days):
        own[day] += backwards @ own[day - depth : day]
    market = (0.0003 + 0.008 * shocks(days, 1)) * generator.uniform(0.6, 1.4, stocks)
    sector = 0.006 * shocks(days, sectors)[:, generator.integers(sectors, size=stocks)]
    returns = market + sector + own[depth:] * 0.012 * generator.lognormal(0, 0.35, stocks)
    dates = pd.bdate_range("2010-01-04", periods=days, name="date")
    return pd.DataFrame(returns, dates, pd.Index([f"SIM{stock:04}" for stock in range(stocks)], name="stock"))
