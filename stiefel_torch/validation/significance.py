"""Means of score series, with intervals that allow for dependence between periods and between folds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

LEVEL = 0.05

# In cross-validation, two stocks meet twice: each is scored by a model that was fitted on the other. A variance over
# days sees only one meeting. On noise the true variance is twice that; with a real signal it is less.
REUSE = 2.0


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval and two-sided p-value against zero. What is undefined is None."""

    mean: float | None = None
    error: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    information_ratio: float | None = None  # the mean over the standard deviation of one period's score
    positive: float | None = None  # the share of periods above zero
    periods: int = 0

    @property
    def distinguishable(self) -> bool:
        return self.p is not None and self.p < LEVEL


def newey_west_lags(periods: int, horizon: int) -> int:
    """The usual rule of thumb, plus three times the targets' overlap, since Bartlett weights discount it."""
    return min(periods - 1, int(4 * (periods / 100) ** (2 / 9)) + 3 * (horizon - 1))


def newey_west_variance(series: np.ndarray, lags: int) -> float:
    """The variance of the mean, with Bartlett weights (Newey and West, 1987)."""
    window = np.convolve(series - series.mean(), np.ones(lags + 1))
    return float(window @ window) / (lags + 1) / len(series) ** 2


def estimate(scores: ArrayLike, horizon: int = 1, by_stock: np.ndarray | None = None, reuse: float = 1.0) -> Estimate:
    """Summarise one score for each period, skipping NaN. For a paired difference, pass the differences.

    `horizon` is how many periods each target spans. `by_stock` holds each stock's influence on the mean; if stocks
    differ more than days do, they set the interval. `reuse` multiplies the variance.
    """
    series = np.asarray(scores, dtype=float)
    series = series[~np.isnan(series)]
    if not (count := len(series)):
        return Estimate()
    mean, positive = float(series.mean()), float((series > 0).mean())
    lags = newey_west_lags(count, horizon)
    if count < 3 or lags == count - 1:
        return Estimate(mean, positive=positive, periods=count)
    # Centring on the sample mean biases the variance down, and a wide window leaves few degrees of freedom.
    share = (lags + 1) / count
    variance = newey_west_variance(series, lags) / (1 - share + share**2 / 3)
    freedom = 1.5 / share
    if by_stock is not None and len(by_stock) > 1:
        across_stocks = len(by_stock) * float(by_stock.var(ddof=1))
        if across_stocks > variance:
            variance, freedom = across_stocks, len(by_stock) - 1
    error, spread = (reuse * variance) ** 0.5, float(series.std(ddof=1))
    # Rare losses that a sample happens to lack raise its mean and shrink its variance at once. Skew that points
    # towards zero warns of that, and widens the interval; skew that points away is not allowed to narrow it.
    skew = float(((series - mean) ** 3).mean()) / spread**3 if spread > 1e-12 else 0.0
    skew = min(0.0, skew * np.sign(mean)) / count**0.5
    margin = _with_skew(float(stdtrit(freedom, 1 - LEVEL / 2)), skew) * error
    if abs(mean) < 1e-9:  # two filters that agree up to rounding differ by a tiny but steady amount
        p = 1.0
    elif error:
        p = float(2 * stdtr(freedom, -max(0.0, _without_skew(abs(mean) / error, skew))))
    else:
        p = 0.0
    ratio = mean / spread if spread > 1e-12 else None
    return Estimate(mean, error, mean - margin, mean + margin, p, ratio, positive, count)


def _without_skew(t: float, skew: float) -> float:
    """Hall's (1992) cubic transformation, which makes a t statistic symmetric. `skew` is that of the mean."""
    return t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6


def _with_skew(t: float, skew: float) -> float:
    """The inverse of `_without_skew`."""
    return t if skew > -1e-9 else 3 * (float(np.cbrt(1 + skew * (t - skew / 6))) - 1) / skew
