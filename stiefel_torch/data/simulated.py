"""Seeded, simulated markets: sectors, fat tails, unequal volatilities and planted effects."""

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.layouts.quotes import Quotes, ReadLog
from stiefel_torch.data.lists.groups import with_groups
from stiefel_torch.data.lists.universe import with_universe
from stiefel_torch.data.market.build import build_panel
from stiefel_torch.data.market.periods import chosen_rows
from stiefel_torch.data.panel import Panel, panel_from_returns
from stiefel_torch.data.reader import with_benchmark

SOURCE = "simulated market (not real data)"
_SECTORS = 8
_EFFECT_DAYS = 10
_EFFECT_DECAY = 0.8  # a day, so that four fifths of a planted effect survive a delay of one


def simulated_panel(settings: DataSettings) -> Panel:
    """The market that a config without `data.path` trains on."""
    is_bars = settings.simulated == "bars"
    panel = simulate_bars() if is_bars else panel_from_returns(simulate_market(), SOURCE, "simulated")
    panel = with_benchmark(panel, settings.benchmark, settings)
    if settings.universe is not None:
        panel = with_universe(panel, settings.universe, settings)
    if settings.groups is not None:
        panel = with_groups(panel, settings.groups, settings)
    return panel.narrowed(chosen_rows(panel.returns.index, settings))


def planted_filter(depth: int = 250) -> np.ndarray:
    """A reversal that fades within a week, an echo a month later, and slow momentum. Entry k is for lag k + 1."""
    lag = np.arange(1, depth + 1)
    return -0.03 * np.exp(-(lag - 1) / 2) + 0.012 * np.exp(-0.5 * ((lag - 21) / 4) ** 2) + 0.001 * (lag > 60)


def simulate_market(
    stocks: int = 100, days: int = 1512, seed: int = 0, weights: np.ndarray | None = None
) -> pd.DataFrame:
    """Daily returns, dates down and stocks across. Each stock's own part follows the filter `weights` of its past."""
    weights = planted_filter() if weights is None else weights
    generator, depth = np.random.default_rng(seed), len(weights)
    specific = _shocks(generator, depth + days, stocks)
    backwards = weights[::-1].copy()
    for day in range(depth, depth + days):
        specific[day] += backwards @ specific[day - depth : day]
    market = (0.0003 + 0.008 * _shocks(generator, days, 1)) * generator.uniform(0.6, 1.4, stocks)
    sector = 0.006 * _shocks(generator, days, _SECTORS)[:, generator.integers(_SECTORS, size=stocks)]
    returns = market + sector + specific[depth:] * 0.012 * generator.lognormal(0, 0.35, stocks)
    return pd.DataFrame(returns, *_labels(days, stocks))


def simulate_bars(
    stocks: int = 100,
    days: int = 1512,
    seed: int = 0,
    *,
    volume: float = 0.05,
    overnight: float = 0.05,
    interaction: float = 0.05,
) -> Panel:
    """Daily open, high, low, close and volume, with three planted effects that closes alone do not show.

    Each strength is about the correlation of its effect with a stock's own next return. An effect fades by a fifth
    each day. With all three at zero, the market is a fair game.

    Args:
        stocks: The number of stocks.
        days: The number of returns.
        seed: The same seed gives the same shocks, whatever the strengths.
        volume: A stock rises after unusually high volume.
        overnight: It rises after a night that was better than the day which followed.
        interaction: Its move goes on if it came with high volume, and is reversed if with low.

    Example:
        >>> bars = simulate_bars(50, 500, overnight=0, interaction=0)  # an effect in volume alone
    """
    generator, rows = np.random.default_rng(seed), days + 1
    night, day = _shocks(generator, rows, stocks), _shocks(generator, rows, stocks)
    surprise = generator.standard_normal((rows, stocks))
    specific = (night + day) / 2**0.5
    causes = volume * surprise + overnight * (night - day) / 2**0.5 + interaction * surprise * specific
    fading = _EFFECT_DECAY ** np.arange(_EFFECT_DAYS)
    for lag, weight in enumerate(fading / np.linalg.norm(fading), start=1):
        specific[lag:] += weight * causes[:-lag]

    volatility = 0.012 * generator.lognormal(0, 0.35, stocks)
    market = 0.008 * _shocks(generator, rows, 1) * generator.uniform(0.6, 1.4, stocks)
    sector = 0.006 * _shocks(generator, rows, _SECTORS)[:, generator.integers(_SECTORS, size=stocks)]
    returns = np.maximum(market + sector + volatility * specific, -0.9)
    close = generator.lognormal(3.5, 0.7, stocks) * np.cumprod(1 + returns, axis=0)
    opening = close * np.exp(-volatility * day / 2**0.5 - (market + sector) / 2)
    above, below = np.exp(volatility * generator.exponential(0.4, (2, rows, stocks)))
    bars = {
        "open": opening,
        "high": np.maximum(opening, close) * above,
        "low": np.minimum(opening, close) / below,
        "close": close,
        "volume": np.ceil(generator.lognormal(13, 1, stocks) * np.exp(0.4 * surprise)),
    }
    fields = {name: np.asfortranarray(values, np.float32) for name, values in bars.items()}
    quotes = Quotes(np.asfortranarray(close), *_labels(rows, stocks), fields, adjusted=True)
    return build_panel(quotes, ReadLog(layout="simulated"), DataSettings(values="prices"), SOURCE)


def _shocks(generator: np.random.Generator, *shape: int) -> np.ndarray:
    """Student's t with 5 degrees of freedom, about as fat-tailed as daily returns, scaled to a variance of 1."""
    return generator.standard_t(5, shape) * (3 / 5) ** 0.5


def _labels(days: int, stocks: int) -> tuple[pd.Index, pd.Index]:
    dates = pd.bdate_range("2010-01-04", periods=days, name="date")
    return dates, pd.Index([f"SIM{stock:04}" for stock in range(stocks)], name="stock")
