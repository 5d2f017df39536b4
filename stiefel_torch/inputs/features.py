"""Features of one period's stocks, as float32 (stocks, features). None looks at a label or at a later period."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stiefel_torch.data.tables.table import Stocks, standard_ranks
from stiefel_torch.inputs.shared import shared
from stiefel_torch.maths.cross_section import demean, z_score

Features = Callable[[Stocks], np.ndarray]

_CLIP = 4.0  # standard deviations
_SAMPLE_ROWS = 20_000  # they give quantiles to a hundredth of a standard deviation


def ranked(stocks: Stocks) -> np.ndarray:
    """Every column's ranks, with a mean of zero and a variance of about one. Missing is zero."""
    return stocks.ranks


def demeaned(columns: np.ndarray) -> np.ndarray:
    """Each column of (stocks, features) less its mean, in float64."""
    return demean(columns.T.astype(np.float64)).T


def z_scored(columns: np.ndarray) -> np.ndarray:
    """Each column of (stocks, features) as z-scores in float64, with zero for missing."""
    return z_score(columns.T.astype(np.float64, order="C")).T


@shared
def zero_filled(stocks: Stocks) -> np.ndarray:
    """Every column's clipped z-scores, with zero for missing: any table on the scale of the challenge's."""
    return z_scored(stocks.values).clip(-_CLIP, _CLIP).astype(np.float32, order="C")


def by_month(values: np.ndarray, months: int) -> np.ndarray:
    """(stocks, variables · months) as (stocks, variables, months)."""
    return values.reshape(len(values), -1, months)


@shared
def averages(stocks: Stocks) -> np.ndarray:
    """Each variable's mean over the months in which it is known."""
    if stocks.months == 1:
        return zero_filled(stocks)
    known = by_month(np.isfinite(stocks.values), stocks.months).sum(-1, dtype=np.float32)
    return by_month(zero_filled(stocks), stocks.months).sum(-1) / known.clip(min=1)


@shared
def percentiles(stocks: Stocks) -> np.ndarray:
    """The rank of each variable's average."""
    return standard_ranks(averages(stocks)).astype(np.float32)


def averages_and_percentiles(stocks: Stocks) -> np.ndarray:
    """The features of the challenge's starter kit."""
    return np.hstack([averages(stocks), percentiles(stocks)])


@shared
def months_and_averages(stocks: Stocks) -> np.ndarray:
    """Every column, zero-filled, and then each variable's average."""
    return np.hstack([zero_filled(stocks), averages(stocks)]) if stocks.months > 1 else zero_filled(stocks)


@dataclass(frozen=True, eq=False)
class Standardised:
    """Every column as asinh((x - centre) / spread), with zero for missing.

    Unlike ranks, this keeps the state of the market, since a volatile period's features are large. asinh tames
    outliers, and still tells stocks apart when a feature drifts out of its old range.
    """

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def like(cls, periods: Sequence[Stocks]) -> Self:
        """With the median of the training `periods`, and half the range that holds their middle 68%."""
        step = 1 + sum(len(stocks.values) for stocks in periods) // _SAMPLE_ROWS
        rows = [stocks.values[position % step :: step] for position, stocks in enumerate(periods)]
        sample = pd.DataFrame(np.vstack(rows), dtype=float)
        low, middle, high = sample.quantile([0.16, 0.5, 0.84]).fillna(0).to_numpy()
        spread = np.where(high > low, (high - low) / 2, sample.std().fillna(0))  # a rare flag has no such range
        return cls(middle.astype(np.float32), np.where(spread > 0, spread, np.inf).astype(np.float32))

    def __call__(self, stocks: Stocks) -> np.ndarray:
        with np.errstate(over="ignore"):
            scaled = np.arcsinh((stocks.values - self.centre) / self.spread, dtype=np.float32, order="C")
        scaled[np.isnan(scaled)] = 0
        return scaled.clip(-_CLIP, _CLIP, out=scaled)
