"""Products with lagged returns, without the (dates, stocks, lags) tensor that holds every lag.

Both are matrix multiplications over a few dates at a time. Unlike an FFT, they never let one date's rounding error
reach another, so a prediction does not change in its last bit when later rows do.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

_DATES = 32  # in each multiplication: enough to run at full speed, and few enough to multiply few zeros


def apply_filter(returns: Tensor, weights: Tensor, out: Tensor | None = None) -> Tensor:
    """S[t] = Σ_k weights[k] · returns[t - 1 - k], from date `depth` up to the date after the last.

    Args:
        returns: (dates, stocks), with no NaN.
        weights: (depth,).
        out: Where to put the result, which is (dates - depth + 1, stocks).
    """
    if not weights[-1]:  # a short filter need not pay for its zeros
        used = int((weights != 0).cumsum(0).argmax()) + 1
        returns, weights = returns[len(weights) - used :], weights[:used]
    lags = len(weights) - 1
    if out is None:
        out = returns.new_empty(len(returns) - lags, returns.shape[1])
    # Row i of the band holds the weights, oldest lag first, from column i on.
    band = pad(weights.flip(0), (_DATES - 1, _DATES - 1)).unfold(0, lags + _DATES, 1).flip(0)
    for first, last, size in _stretches(len(out)):
        windows = returns[first : last + lags].unfold(0, size + lags, size).mT
        bands = band[:size, : size + lags].expand(len(windows), -1, -1)
        torch.bmm(bands, windows, out=out[first:last].unflatten(0, (-1, size)))
    return out


def lagged_products(returns: Tensor, targets: Tensor) -> Tensor:
    """(periods, depth): entry [t, k] is the inner product of target t with the returns k + 1 dates before it.

    Args:
        returns: (dates, stocks), with no NaN.
        targets: (periods, stocks), for the last of those dates. The dates before them give the depth.
    """
    depth = len(returns) - len(targets)
    result = returns.new_empty(len(targets), depth)
    for first, last, size in _stretches(len(targets)):
        windows = returns[first : last + depth - 1].unfold(0, size + depth - 1, size)
        products = targets[first:last].unflatten(0, (-1, size)) @ windows
        # Row i of a block of products holds its own lags, oldest first, from column i on.
        result[first:last] = products.flatten(1).unfold(1, depth, size + depth).flatten(0, 1).flip(1)
    return result


def _stretches(dates: int) -> list[tuple[int, int, int]]:
    """The first date, the end and the block size: of the whole blocks, and of any dates that are left over."""
    whole = dates - dates % _DATES
    stretches = [(0, whole, _DATES), (whole, dates, dates - whole)]
    return [(first, last, size) for first, last, size in stretches if first < last]
