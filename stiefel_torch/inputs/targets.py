"""What a filter is to predict, and which stocks count on each date."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.errors import StiefelError
from stiefel_torch.maths.cross_section import count, has_gaps, neutralise_in_universe
from stiefel_torch.maths.time_series import forward_sum, has_history, past_betas

MIN_STOCKS = 2  # one stock's cosine is only a sign
MIN_DAYS = 10  # that are left to predict, after the lags, the delay and the longest horizon


class TargetSpec(NamedTuple):
    """Predict the sum of the next h returns, for each h of `horizons`, from `depth` lags.

    Attributes:
        min_history: The share of those lags that a stock needs to count.
        delay: The target starts this many periods late.
        eligible: (dates, stocks): false where a stock must not count, as outside the universe. None if all may.
    """

    depth: int
    horizons: tuple[int, ...] = (1,)
    min_history: float = 0.5
    delay: int = 0
    eligible: Tensor | None = None
    periods_per_year: float = 252.0

    @classmethod
    def of(cls, settings: ModelSettings) -> Self:
        return cls(settings.depth, tuple(settings.horizons), settings.min_history, settings.delay)


def forward_returns(returns: Tensor, spec: TargetSpec) -> Tensor:
    """A new tensor of targets (horizons, dates - depth, stocks), NaN wherever a stock does not count."""
    later = returns[spec.depth :]
    targets = torch.stack([forward_sum(later, horizon, spec.delay).T for horizon in spec.horizons]).mT
    gaps = has_gaps(returns)
    if gaps:
        targets.masked_fill_(~has_history(returns, spec.depth, spec.min_history)[:-1], torch.nan)
    if spec.eligible is not None:
        targets.masked_fill_(~spec.eligible[spec.depth :], torch.nan)
    if gaps or spec.eligible is not None:
        targets.masked_fill_(count(~targets.isnan()) < MIN_STOCKS, torch.nan)
    return targets


def remove_market(
    returns: Tensor, how: str, depth: int, groups: np.ndarray | None = None, members: Tensor | None = None
) -> Tensor:
    """`returns` as they are ("none"), less each date's mean ("mean"), or also less what past betas explain ("beta").

    With `groups`, each group's own mean is removed in every case. `members` are made neutral among themselves.
    """
    if how == "none" and groups is None:
        return returns
    betas = past_betas(returns, depth)[:-1] if how == "beta" else None
    return neutralise_in_universe(returns, members, betas, groups)


def check_size(shape: tuple[int, ...], settings: ModelSettings) -> None:
    """Refuse returns of this `shape` (dates, stocks) if they are too small to fit on."""
    dates, stocks = shape
    if stocks < MIN_STOCKS:
        raise StiefelError(f"too few stocks: the data have {stocks}, and a cosine across stocks needs {MIN_STOCKS}")
    needed = settings.depth + settings.delay + max(settings.horizons) - 1 + MIN_DAYS
    if dates < needed:
        late = f" and delay {settings.delay}" if settings.delay else ""
        raise StiefelError(
            f"too few days: the data have {dates} returns for each stock, and depth {settings.depth} with horizon "
            f"{max(settings.horizons)}{late} needs {needed}; lower depth or bring more history"
        )
