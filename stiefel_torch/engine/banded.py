"""Lagged products as banded matrix multiplications. Unlike an FFT, these never mix one day's rounding into another."""

import torch
from torch import Tensor
from torch.nn.functional import pad

_DAYS = 32  # for each multiplication: enough to run at full speed, few enough to stay near the band


def apply_filter(inputs: Tensor, weights: Tensor, out: Tensor | None = None) -> Tensor:
    """Predictions (stocks, days - depth + 1) for day `depth` up to the day after the last, from NaN-free inputs.

    `weights[k]` weighs the input k + 1 days back. In the result, as in any `out`, each day's values lie together.
    """
    if not weights[-1]:  # a short filter need not pay for its zeros
        used = int((weights != 0).cumsum(0).argmax()) + 1
        inputs, weights = inputs[:, len(weights) - used :], weights[:used]
    lags = len(weights) - 1
    by_day = inputs.new_empty(inputs.shape[1] - lags, len(inputs)) if out is None else out.T
    band = pad(weights.flip(0), (_DAYS - 1, _DAYS - 1)).unfold(0, lags + _DAYS, 1).flip(0)
    for first, last, size in _stretches(len(by_day)):
        windows = inputs[:, first : last + lags].unfold(1, size + lags, size).permute(1, 2, 0)
        bands = band[:size, : size + lags].expand(len(windows), -1, -1)
        torch.bmm(bands, windows, out=by_day[first:last].unflatten(0, (-1, size)))
    return by_day.T


def daily_products(inputs: Tensor, targets: Tensor) -> Tensor:
    """(days - depth, depth): entry [t, k] is the inner product of target t with the inputs k + 1 days before it.

    `inputs` is (stocks, days) and `targets` is (stocks, days - depth).
    """
    count = targets.shape[1]
    depth = inputs.shape[1] - count
    result = inputs.new_empty(count, depth)
    for first, last, size in _stretches(count):
        windows = inputs[:, first : last + depth - 1].unfold(1, size + depth - 1, size).transpose(0, 1)
        products = targets[:, first:last].unflatten(1, (-1, size)).permute(1, 2, 0) @ windows
        # Row i of a product holds its lags from column i on.
        result[first:last] = products.flatten(1).unfold(1, depth, size + depth).flatten(0, 1).flip(1)
    return result


def _stretches(days: int) -> list[tuple[int, int, int]]:
    """The first day, the end and the block size of the whole blocks, and of any days that are left over."""
    whole = days - days % _DAYS
    return [each for each in [(0, whole, _DAYS), (whole, days, days - whole)] if each[0] < each[1]]
