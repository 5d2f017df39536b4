"""A panel's values as the engine takes them."""

import warnings

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.memory import remembered

# A fall ends at -100%, but a wrong price can rise without bound, and would then drown all other stocks for `depth`
# periods. A tripling is past nearly every real move.
LARGEST_RISE = 2.0


def by_stock(values: np.ndarray) -> Tensor:
    """A panel's (dates, stocks) as (stocks, dates). It may share the panel's memory, so nothing may write to it."""
    if values.strides[0] != values.itemsize or values.strides[1] < 0:  # each stock's dates must lie together
        values = values.copy(order="F")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="The given NumPy array is not writable")
        return torch.from_numpy(values.T)


@remembered
def returns_tensor(data: Panel) -> Tensor:
    """The returns `by_stock`, in float64 with NaN for missing."""
    return by_stock(data.returns.to_numpy())


def as_slice(positions: np.ndarray) -> slice | np.ndarray:
    """Positions as a slice if they are consecutive, which spares a copy."""
    return slice(positions[0], positions[-1] + 1) if (np.diff(positions) == 1).all() else positions


def group_codes(data: Panel, settings: ModelSettings) -> Tensor | None:
    """Each stock's group as a number from zero, if the settings ask for neutrality. Stocks with none form a group."""
    if settings.neutral != "groups":
        return None
    if data.groups is None:
        raise StiefelError("neutral is 'groups', but the data have none: set data.groups, or read_bars(groups=...)")
    return torch.from_numpy(pd.factorize(data.groups, use_na_sentinel=False)[0].astype(np.int64))
