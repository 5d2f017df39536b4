"""Arrays and tables as bytes, in formats that hold no code."""

import hashlib
import io
from collections.abc import Mapping

import numpy as np
import pandas as pd
import safetensors.numpy

from stiefel_torch.workflows.runs.folder import FORMAT

MODEL = "model.safetensors"  # A, beta (factors, horizons), determined
REFITS = "refits.safetensors"  # for each held-out protocol, the model's filters (splits, horizons, depth)
DAILY = "daily.parquet"  # protocol, method, date, cosine, rank_ic
PREDICTIONS = "predictions.parquet"  # walk-forward predictions: dates down, stocks across
RETURNS = "returns.parquet"  # the returns of the same dates and stocks, as read
SUBMISSION = "submission.csv"
SCORES, LOADINGS, BETAS, HISTORY = "scores.csv", "loadings.csv", "betas.csv", "history.parquet"  # of a ranking run


def pack_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return safetensors.numpy.save(contiguous, metadata={"format": str(FORMAT)})


def unpack_arrays(content: bytes) -> dict[str, np.ndarray]:
    return safetensors.numpy.load(content)


def pack_table(table: pd.DataFrame) -> bytes:
    return table.to_parquet(use_dictionary=False, write_statistics=False)


def unpack_table(content: bytes) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(content))


def table_hash(table: pd.DataFrame) -> str:
    """A hash of a numeric table's labels and values, whatever file it came from."""
    digest = hashlib.sha256(repr((table.index.astype(str).tolist(), table.columns.tolist())).encode())
    values = table.to_numpy(float).T
    digest.update(np.ascontiguousarray(np.where(np.isnan(values), np.nan, values)).data)  # NaNs differ in their bits
    return digest.hexdigest()
