"""What a run starts from: a panel, and perhaps a saved model."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data import simulated
from stiefel_torch.data.panel import Panel, panel_from_returns
from stiefel_torch.data.reader import read_panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.workflows.runs.folder import SavedRun
from stiefel_torch.workflows.runs.storage import MODEL, unpack_arrays

Reporter = Callable[[str, int, int], None]  # a stage's name, how much of it is done, and how much there is


def load_panel(config: TrainConfig) -> Panel:
    """The config's data, or the simulated market if it names none."""
    if config.data.path is None:
        return panel_from_returns(simulated.simulate_market(), simulated.SOURCE, "simulated")
    return read_panel(config.data.path, config.data)


def as_tensor(returns: pd.DataFrame) -> Tensor:
    """(stocks, days) in float64. It may share the frame's memory, and nothing writes to it."""
    try:
        values = returns.to_numpy()  # with no dtype, since pandas would turn a column of dates into numbers
        if values.dtype.kind not in "fiu":
            values = returns.to_numpy(object, na_value=np.nan)
        values = np.ascontiguousarray(values.T, np.float64)
    except (TypeError, ValueError) as error:
        raise StiefelError(f"returns must be numbers, with dates in the index: {error}") from None
    if np.isinf(values).any():
        stock, day = np.argwhere(np.isinf(values))[0]
        raise StiefelError(f"the return of {returns.columns[stock]} on {returns.index[day]} is infinite; make it NaN")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="The given NumPy array is not writable")
        return torch.from_numpy(values)


def saved_filters(run: SavedRun) -> Tensor:
    """A saved model's A·beta: (horizons, depth)."""
    if not run.has(MODEL):
        raise StiefelError(f"{run.path} is a {run.kind} run, and holds no filter of past returns")
    model = unpack_arrays(run.read(MODEL))
    return torch.from_numpy(model["A"] @ model["beta"]).T.contiguous()


def saved_start(settings: ModelSettings) -> Tensor | None:
    """The filters of the run that `training.init` names, if it names one."""
    if (init := settings.training.init) in ("covariance", "random"):
        return None
    if not Path(init).is_dir():
        raise StiefelError(f"training.init cannot be {init!r}: expected 'covariance', 'random' or a run's folder")
    filters = saved_filters(SavedRun.open(Path(init)))
    if filters.shape != (len(settings.horizons), settings.depth):
        raise StiefelError(
            f"training.init: {init} has depth {filters.shape[1]} and {len(filters)} horizons, "
            f"not {settings.depth} and {len(settings.horizons)}"
        )
    return filters
