"""How long a prediction stays of use. Tensors are (stocks, days), with NaN for missing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.engine.market import centre
from stiefel_torch.engine.targets import forward_sum
from stiefel_torch.validation.metrics import Direction
from stiefel_torch.validation.significance import Estimate, estimate

_VALUES_AT_ONCE = 2**16  # few enough to stay in the processor's cache


class Decay(NamedTuple):
    """For each horizon h, the mean cosine with the h-th return ahead alone, and with the sum of the next h."""

    alone: list[Estimate]
    summed: list[Estimate]


def decay(predicted: Tensor, returns: Tensor, horizons: Sequence[int], centred: bool) -> Decay:
    """Column t of `predicted` is made for column t of `returns`, which is therefore horizon 1."""
    found, step = Decay([], []), max(1, _VALUES_AT_ONCE // len(returns))
    for horizon in horizons:
        alone, summed = [], []
        for block, early in enumerate(predicted[:, : returns.shape[1] - horizon + 1].split(step, 1)):
            later = returns[:, block * step : (block + 1) * step + horizon - 1]
            alone.append(_cosines(early, later[:, horizon - 1 :], centred))
            summed.append(_cosines(early, forward_sum(later, horizon)[:, : early.shape[1]], centred))
        found.alone.append(estimate(np.concatenate(alone)))
        found.summed.append(estimate(np.concatenate(summed), horizon))
    return found


def _cosines(predicted: Tensor, target: Tensor, centred: bool) -> np.ndarray:
    """Each day's cosine over the stocks that have both values, if two or more do."""
    gaps = (predicted + target) * 0  # NaN where either is; several times as fast as a mask
    gaps[:, (gaps + 1).nansum(0) < 2] = torch.nan
    predicted, target = (
        (centre(each + gaps) if centred else each + gaps).nan_to_num_() for each in (predicted, target)
    )
    return Direction(target).cosines(predicted).values
