"""A panel's returns as the engine takes them."""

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


@remembered
def returns_tensor(data: Panel) -> Tensor:
    """(stocks, dates) in float64, NaN for missing. It may share the panel's memory, so nothing may write to it."""
    values = np.ascontiguousarray(data.returns.to_numpy().T)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="The given NumPy array is not writable")
        return torch.from_numpy(values)


def group_codes(data: Panel, settings: ModelSettings) -> Tensor | None:
    """Each stock's group as a number from zero, if the settings ask for neutrality. Stocks with none form a group."""
    if settings.neutral != "groups":
        return None
    if data.groups is None:
        raise StiefelError("neutral is 'groups', but the data have none: set data.groups, or read_bars(groups=...)")
    return torch.from_numpy(pd.factorize(data.groups, use_na_sentinel=False)[0].astype(np.int64))
