"""Features of one period's stocks, as float32 (stocks, features). None looks at a label or at a later period."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.memory import remembered, remembered_lately

Features = Callable[[Stocks], np.ndarray]

_CLIP = 4.0  # standard deviations
_SAMPLE_ROWS = 20_000  # they give quantiles to a hundredth of a standard deviation


def centred_ranks(values: np.ndarray) -> np.ndarray:
    """Each column's ranks, spread evenly over ±√3 so that their variance is about one; missing is zero."""
    ranks = pd.DataFrame(values).rank().to_numpy()
    known = ~np.isnan(ranks)
    shares = (ranks - 0.5) / np.maximum(known.sum(0), 1)
    return np.where(known, (shares - 0.5) * np.sqrt(12), 0.0).reshape(values.shape)


def z_scores(values: np.ndarray) -> np.ndarray:
    """Each column less its mean, over its standard deviation. Missing stays missing, and a constant becomes zero."""
    values = values.astype(np.float64, order="C")
    count = np.maximum(np.isfinite(values).sum(0), 1)
    mean = np.nansum(values, 0) / count
    spread = np.sqrt(np.nansum((values - mean) ** 2, 0) / count)
    return (values - mean) / np.where(spread > 1e-12 * np.abs(mean), spread, np.inf)


@remembered
def ranked(stocks: Stocks) -> np.ndarray:
    """Every column's centred ranks."""
    return centred_ranks(stocks.values).astype(np.float32, order="C")


def normalised(stocks: Stocks) -> np.ndarray:
    """Every column's clipped z-scores, NaN for missing: any table on the scale of the challenge's."""
    return z_scores(stocks.values).clip(-_CLIP, _CLIP).astype(np.float32)


@remembered_lately
def zero_filled(stocks: Stocks) -> np.ndarray:
    """Every column normalised, with zero for missing."""
    return np.nan_to_num(normalised(stocks))


def by_month(values: np.ndarray, months: int) -> np.ndarray:
    """(stocks, variables · months) as (stocks, variables, months)."""
    return values.reshape(len(values), -1, months)


@remembered_lately
def averages(stocks: Stocks) -> np.ndarray:
    """Each variable's mean over the months in which it is known."""
    if stocks.months == 1:
        return zero_filled(stocks)
    known = by_month(np.isfinite(stocks.values), stocks.months).sum(-1, dtype=np.float32)
    return by_month(zero_filled(stocks), stocks.months).sum(-1) / np.maximum(known, 1)


@remembered_lately
def percentiles(stocks: Stocks) -> np.ndarray:
    """The centred rank of each variable's average."""
    return centred_ranks(averages(stocks)).astype(np.float32)


def averages_and_percentiles(stocks: Stocks) -> np.ndarray:
    """The features of the challenge's starter kit."""
    return np.hstack([averages(stocks), percentiles(stocks)])


@remembered_lately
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
        step = 1 + sum(len(each.values) for each in periods) // _SAMPLE_ROWS
        sample = pd.DataFrame(np.vstack([each.values[place % step :: step] for place, each in enumerate(periods)]))
        low, middle, high = sample.astype(float).quantile([0.16, 0.5, 0.84]).fillna(0).to_numpy()
        spread = np.where(high > low, (high - low) / 2, sample.astype(float).std().fillna(0))  # as for a rare flag
        return cls(middle.astype(np.float32), np.where(spread > 0, spread, np.inf).astype(np.float32))

    def __call__(self, stocks: Stocks) -> np.ndarray:
        with np.errstate(over="ignore"):
            scaled = np.arcsinh((stocks.values - self.centre) / self.spread, dtype=np.float32, order="C")
        scaled[np.isnan(scaled)] = 0
        return scaled.clip(-_CLIP, _CLIP, out=scaled)
