"""Arithmetic across the stocks of each date, for NumPy arrays and torch tensors alike.

Stocks are the last axis. Where a function takes `known`, that boolean mask says which stocks count, and by default
those are the ones that are not NaN. The others come out as zero.
"""

from typing import Any, TypeVar

import bottleneck
import numpy as np
import torch
from torch import Tensor

Values = TypeVar("Values", np.ndarray, Tensor)

# Demeaning equal values leaves rounding error, which is smaller than this many machine epsilons of their mean.
_ROUNDING = 16


def library(values: Any) -> Any:
    """`torch` for a tensor, and `numpy` otherwise. The two spell all that this package needs of both alike."""
    return torch if isinstance(values, Tensor) else np


def has_gaps(values: Any) -> bool:
    """Whether any value is NaN. A sum tells, and needs no array of flags."""
    return bool(library(values).isnan(values.sum()))


def count(known: Any) -> Any:
    """How many stocks count on each date, as (..., 1) in float32, which is added far faster than integers."""
    return known.sum(-1, keepdims=True, dtype=library(known).float32)


def mean(values: Any, known: Any = None) -> Any:
    """Each date's mean, as (..., 1). It is zero where no stock counts."""
    if (known := _mask(values, known)) is None:
        return values.sum(-1, keepdims=True) / values.shape[-1]
    return library(values).where(known, values, 0).sum(-1, keepdims=True) / count(known).clip(min=1)


def demean(values: Values, known: Any = None) -> Values:
    """`values` less each date's mean. A date on which all stocks are alike becomes exactly zero."""
    xp, known = library(values), _mask(values, known)
    level = mean(values, known)
    deviations = values - level if known is None else xp.where(known, values - level, 0)
    rounding = _ROUNDING * xp.finfo(level.dtype).eps * abs(level)
    is_flat = inner(deviations, deviations)[..., None] <= values.shape[-1] * rounding**2
    return deviations * ~is_flat


def z_score(values: Values, known: Any = None) -> Values:
    """`values` less each date's mean, over its standard deviation."""
    known = _mask(values, known)
    stocks = values.shape[-1] if known is None else library(values).asarray(count(known), dtype=values.dtype)
    return unit(demean(values, known)) * stocks**0.5


def centred_rank(values: Values, known: Any = None) -> Values:
    """Each date's ranks less their mean, so three stocks get -1, 0 and 1. Ties share their mean rank."""
    xp = library(values)
    known = ~xp.isnan(values) if known is None else known
    # The stocks that do not count are ranked last, where they move no other's rank.
    values = xp.where(known, values.clip(max=xp.finfo(values.dtype).max), xp.inf)
    if isinstance(values, Tensor):
        ordered, listed = values.contiguous().sort(-1).values, values.contiguous()
        below, up_to = torch.searchsorted(ordered, listed), torch.searchsorted(ordered, listed, right=True)
        ranks = (below + 1 + up_to).to(values.dtype) / 2
    else:
        ranks = bottleneck.rankdata(values, axis=-1)
    return (ranks - (count(known) + 1) / 2) * known


def percentile(values: np.ndarray) -> np.ndarray:
    """Each date's ranks, spread evenly between -1/2 and 1/2."""
    known = ~np.isnan(values)
    return centred_rank(values, known) / count(known).clip(min=1)


def places(scores: np.ndarray) -> np.ndarray:
    """Places from 1 to n, as in a race: the highest score is first, and of two that tie, the earlier stock."""
    order = np.argsort(-scores, axis=-1, kind="stable")
    place = np.empty_like(order)
    np.put_along_axis(place, order, np.arange(1, order.shape[-1] + 1), axis=-1)
    return place


def inner(left: Any, right: Any) -> Any:
    """Each date's inner product."""
    if isinstance(left, Tensor):
        return (left * right).sum(-1)
    return np.einsum("...s,...s->...", left, right)


def length(values: Any) -> Any:
    """Each date's Euclidean length, as (..., 1)."""
    if isinstance(values, Tensor):
        return torch.linalg.vector_norm(values, dim=-1, keepdim=True)
    return np.sqrt(inner(values, values))[..., None]


def reciprocal(sizes: Any) -> Any:
    """1 / size, and zero where there is nothing to scale."""
    xp = library(sizes)
    return xp.reciprocal(xp.where(sizes > 0, sizes, xp.inf))


def unit(values: Values) -> Values:
    """`values` scaled to length one on each date. Zeros stay zero."""
    return values * reciprocal(length(values))


def cosine(left: Values, right: Values) -> Values:
    """Each date's cosine, and zero where either side is. Neither may hold NaN.

    Of demeaned values it is Pearson's correlation, the IC. Of centred ranks it is Spearman's, the rank IC.
    """
    return inner(left, right) * (reciprocal(length(left)) * reciprocal(length(right)))[..., 0]


def neutralise(values: Values, betas: Any = None, groups: np.ndarray | None = None) -> Values:
    """What is left of each date's `values` after a regression on a constant, and on `betas`. NaN stays NaN.

    Subtracting beta times the market would put the same errors in beta into predictions and targets alike, and in a
    drifting market that would pass for skill. A regression leaves nothing along the betas at all.

    Args:
        values: (dates, stocks).
        betas: Each stock's beta on each date.
        groups: An integer code for each stock. Each group then has a constant of its own.
    """
    xp, known = library(values), _mask(values, None)
    residuals = _demean_within(values, known, groups)
    if betas is not None:
        exposures, before = _demean_within(betas, known, groups), length(residuals)
        slope = inner(residuals, exposures) * reciprocal(inner(exposures, exposures))
        residuals = residuals - slope[..., None] * exposures
        residuals = residuals * (length(residuals) > 1e-4 * before)  # two stocks leave only rounding error
    return residuals if known is None else xp.where(known, residuals, xp.nan)


def neutralise_in_universe(values: Values, members: Any, betas: Any = None, groups: np.ndarray | None = None) -> Values:
    """`neutralise`, in which `members` are made neutral among themselves, as they are when scored.

    The other stocks are made neutral among all. If `members` is None, all are members.
    """
    xp, among_all = library(values), neutralise(values, betas, groups)
    if members is None:
        return among_all
    return xp.where(members, neutralise(xp.where(members, values, xp.nan), betas, groups), among_all)


def _demean_within(values: Any, known: Any, groups: np.ndarray | None) -> Any:
    if groups is None:
        return demean(values, known)
    deviations = library(values).empty_like(values)
    for code in np.unique(groups):
        stocks = np.flatnonzero(groups == code)
        deviations[..., stocks] = demean(values[..., stocks], None if known is None else known[..., stocks])
    return deviations


def _mask(values: Any, known: Any) -> Any:
    """`known`, or else who is not NaN. None stands for all stocks, and spares the work of masking."""
    if known is None and has_gaps(values):
        return ~library(values).isnan(values)
    return known
