"""A panel as a method takes it."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError

# A fall ends at -100%, but a wrong price can rise without bound, and would then drown all other stocks for `depth`
# periods. A tripling is past nearly every real move.
LARGEST_RISE = 2.0


class PanelInputs:
    """A panel, with all that methods have worked out from it. Each fit, prediction or split makes its own.

    Attributes:
        panel: The data. A method may use all of them.
        cache: For functions that are `shared`.
    """

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.cache: dict[Any, Any] = {}

    @cached_property
    def returns(self) -> Tensor:
        """(dates, stocks) in float64, with NaN for missing. Nothing may write to it."""
        return as_tensor(self.panel.returns.to_numpy())


def as_tensor(values: np.ndarray) -> Tensor:
    """A panel's array (dates, stocks), with each stock's history together in memory. It may share that memory."""
    if values.strides[0] != values.itemsize or values.strides[1] < 0:
        values = values.copy(order="F")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="The given NumPy array is not writable")
        return torch.from_numpy(values)


def as_slice(positions: np.ndarray) -> slice | np.ndarray:
    """Positions as a slice if they are consecutive, which spares a copy."""
    return slice(positions[0], positions[-1] + 1) if (np.diff(positions) == 1).all() else positions


def group_codes(panel: Panel, settings: ModelSettings) -> np.ndarray | None:
    """Each stock's group as a number from zero, if the settings ask for neutrality. Stocks with none form a group."""
    if settings.neutral != "groups":
        return None
    if panel.groups is None:
        raise StiefelError("neutral is 'groups', but the data have none: set data.groups, or read_bars(groups=...)")
    return pd.factorize(panel.groups, use_na_sentinel=False)[0]
