"""Lagged products as banded matrix multiplications. Unlike an FFT, these never mix one day's rounding into another."""

from torch import Tensor
from torch.nn.functional import pad

_DAYS = 128  # for each multiplication: enough to run at full speed, few enough to stay near the band


def apply_filter(inputs: Tensor, weights: Tensor) -> Tensor:
    """Predictions (stocks, days - depth + 1) for day `depth` up to the day after the last, from NaN-free inputs.

    `weights[k]` weighs the input k + 1 days back.
    """
    if not weights[-1]:  # a short filter need not pay for its zeros
        used = int((weights != 0).cumsum(0).argmax()) + 1
        inputs, weights = inputs[:, len(weights) - used :], weights[:used]
    depth = len(weights)
    count = inputs.shape[1] - depth + 1
    band = pad(weights.flip(0), (_DAYS - 1, _DAYS - 1)).unfold(0, _DAYS, 1).flip(1)
    predicted = inputs.new_empty(len(inputs), count)
    for start in range(0, count, _DAYS):
        window = inputs[:, start : start + depth + _DAYS - 1]
        predicted[:, start : start + _DAYS] = window @ band[: window.shape[1], : count - start]
    return predicted


def daily_products(inputs: Tensor, targets: Tensor) -> Tensor:
    """(days - depth, depth): entry [t, k] is the inner product of target t with the inputs k + 1 days before it.

    `inputs` is (stocks, days) and `targets` is (stocks, days - depth).
    """
    count = targets.shape[1]
    depth = inputs.shape[1] - count
    result = inputs.new_empty(count, depth)
    for start in range(0, count, _DAYS):
        products = targets[:, start : start + _DAYS].T @ inputs[:, start : start + depth + _DAYS - 1]
        result[start : start + _DAYS] = products.as_strided((len(products), depth), (products.shape[1] + 1, 1)).flip(1)
    return result
