"""The names of a run's files, and arrays and tables as bytes in formats that hold no code."""

import hashlib
import io
from collections.abc import Mapping

import numpy as np
import pandas as pd
import safetensors.numpy

from stiefel_torch.data.panel import Panel

MODEL = "model.safetensors"  # A, beta, and whatever else the model learnt
REFITS = "refits.safetensors"  # for each held-out protocol, the model's filters (splits, horizons, depth)
LONG_SCORES = "scores.parquet"  # protocol, method, metric, treatment, period, value
DAILY = "daily.parquet"  # protocol, method, date, and a column for each metric
PREDICTIONS = "predictions.parquet"  # the model's walk-forward predictions: dates down, stocks across
RETURNS = "returns.parquet"  # the returns of the same dates and stocks, as read
EARLIER_RETURNS, MARKET, GROUPS = "market/earlier.parquet", "market/arrays.safetensors", "market/groups.parquet"
BOOKS, POSITIONS = "books.parquet", "positions.parquet"
DOUBTFUL = "doubtful.csv"
LAG_SHAPES = "lag_shapes.parquet"  # what the model learnt: a column for each shape, from lag 1 down
SUBMISSION = "submission.csv"
HISTORY = "history.parquet"  # of a ranking run


def pack_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def unpack_arrays(content: bytes) -> dict[str, np.ndarray]:
    return safetensors.numpy.load(content)


def pack_table(table: pd.DataFrame) -> bytes:
    text = [str(name) for name in table.select_dtypes(exclude="number")]
    return table.to_parquet(use_dictionary=text, write_statistics=False)


def unpack_table(content: bytes) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(content))


def table_hash(table: pd.DataFrame) -> str:
    """A hash of a numeric table's labels and values, whatever file it came from."""
    digest = hashlib.sha256(repr((table.index.astype(str).tolist(), table.columns.tolist())).encode())
    values = table.to_numpy(float).T
    digest.update(np.ascontiguousarray(np.where(np.isnan(values), np.nan, values)).data)  # NaNs differ in their bits
    return digest.hexdigest()


def panel_hash(panel: Panel) -> str:
    """A hash of all that scores are measured against: the returns, the members and the groups."""
    returns = table_hash(panel.returns)
    parts = [] if panel.members is None else [np.packbits(panel.members).tobytes()]
    if panel.groups is not None:
        parts.append(repr(panel.groups.tolist()).encode())
    return hashlib.sha256(b"".join([returns.encode(), *parts])).hexdigest() if parts else returns
