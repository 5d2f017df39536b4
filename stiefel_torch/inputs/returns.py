"""A panel's returns as the engine takes them."""

import warnings

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.data.panel import Panel
from stiefel_torch.inputs.memory import remembered


@remembered
def returns_tensor(data: Panel) -> Tensor:
    """(stocks, dates) in float64, NaN for missing. It may share the panel's memory, so nothing may write to it."""
    values = np.ascontiguousarray(data.returns.to_numpy().T)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="The given NumPy array is not writable")
        return torch.from_numpy(values)
