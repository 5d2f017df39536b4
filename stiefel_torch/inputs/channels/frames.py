"""Channels, or what is made from them, as a labelled frame."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from stiefel_torch.inputs.channels.selection import Selection
from stiefel_torch.inputs.panel import PanelInputs


def channel_frame(
    selection: Selection,
    data: PanelInputs,
    min_history: float,
    columns: Sequence[str],
    of_inputs: Callable[[np.ndarray], np.ndarray] = lambda inputs: inputs,
) -> pd.DataFrame:
    """A row (date, stock) for each stock that has enough history and a price on that date, in float32.

    `of_inputs` takes inputs (inputs, rows) to the values (columns, rows).
    """
    returns = data.panel.returns
    has_row = selection.ready(data, min_history).numpy() & returns.notna().to_numpy()
    places = has_row.cumsum().reshape(has_row.shape) - 1
    values = np.empty((has_row.sum(), len(columns)), np.float32)
    for block, inputs in selection.blocks(data):
        cells = has_row[:, block]
        values[places[:, block][cells]] = of_inputs(inputs.numpy()[:, cells]).T
    index = pd.MultiIndex([returns.index, returns.columns], has_row.nonzero(), names=["date", "stock"])
    return pd.DataFrame(values, index, list(columns), copy=False)
