"""Taking the market's common move out of returns (stocks, days), with NaN for missing."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.engine.blocks import count, total
from stiefel_torch.engine.targets import has_gaps, trailing_sum

_PRIOR_DAYS = 20  # a beta starts at one, with the weight of this many days


def day_means(values: Tensor) -> Tensor:
    """Each day's mean of the values that are present."""
    return values.nansum(0) / (len(values) - count(values.isnan(), 0)[0]) if has_gaps(values) else values.mean(0)


def centre(values: Tensor) -> Tensor:
    """`values` less each day's mean. A day on which all stocks move alike becomes exactly zero."""
    mean = day_means(values)
    centred = values - mean
    rounding = 16 * torch.finfo(values.dtype).eps * mean.abs()
    if (flat := total(lambda own: own.nan_to_num().abs_(), centred, dim=0)[0] <= len(values) * rounding).any():
        centred[:, flat] *= 0
    return centred


def past_betas(returns: Tensor, window: int) -> Tensor:
    """Each stock's beta on the day's mean, (stocks, days + 1): column t is fitted on the `window` days before t."""
    market = day_means(returns).nan_to_num()
    power = market.square().expand_as(returns).masked_fill(returns.isnan(), 0.0)
    joint = trailing_sum(pad(returns.nan_to_num() * market, (window, 0)), window)
    alone = trailing_sum(pad(power, (window, 0)), window)
    anchor = trailing_sum(pad(market.square(), (window, 0)), window) * (_PRIOR_DAYS / window)
    return ((joint + anchor) / (alone + anchor)).nan_to_num(1.0, 1.0, 1.0)


def centre_within(values: Tensor, groups: Tensor | None) -> Tensor:
    """`values` less each day's mean in each stock's group. `groups` (stocks,) holds codes; None is one group."""
    if groups is None:
        return centre(values)
    centred = torch.empty_like(values)
    for code in groups.unique().tolist():
        rows = (groups == code).nonzero().squeeze(1).to(values.device)
        centred[rows] = centre(values[rows])
    return centred


def neutralise(values: Tensor, betas: Tensor | None = None, groups: Tensor | None = None) -> Tensor:
    """What is left of each day's `values` after a regression across stocks on a constant, and on `betas` if given.

    With `groups`, an integer code for each stock, each group has its own constant.
    Subtracting beta times the market would put the same errors in beta into predictions and targets alike, and in a
    drifting market that would pass for skill. A regression leaves nothing along the betas at all.
    """
    centred = centre_within(values, groups)
    if betas is None:
        return centred
    known = centred.nan_to_num()
    exposure = centre_within(betas.masked_fill(values.isnan(), torch.nan), groups).nan_to_num_()
    coefficient = ((known * exposure).sum(0) / exposure.square().sum(0)).nan_to_num_(0.0, 0.0, 0.0)
    centred.addcmul_(exposure, coefficient, value=-1)
    centred[:, centred.square().nansum(0) <= 1e-8 * known.square().sum(0)] *= 0  # two stocks leave only rounding
    return centred


def remove_market(
    returns: Tensor, how: str, window: int, groups: Tensor | None = None, members: Tensor | None = None
) -> Tensor:
    """`returns` as they are ('none'), less the day's mean ('mean'), or also less what past betas explain ('beta').

    With `groups`, each group's own mean is removed in every case. Those that `members` (stocks, days) marks are made
    neutral among themselves, as they are when scored; the others, which serve only as history, among all stocks.
    """
    if how == "none" and groups is None:
        return returns
    betas = past_betas(returns, window)[:, :-1] if how == "beta" else None
    among_all = neutralise(returns, betas, groups)
    if members is None:
        return among_all
    return torch.where(members, neutralise(returns.masked_fill(~members, torch.nan), betas, groups), among_all)
