"""The names of a run's files, and arrays and tables as bytes in formats that hold no code."""

import functools
import io
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from stiefel_torch.workflows.runs.folder import SavedRun

MODEL = "model.safetensors"  # A, beta, and whatever else the model learnt
REFITS = "refits.safetensors"  # for each held-out protocol, the model's filters (splits, horizons, depth)
LONG_SCORES = "scores.parquet"  # protocol, method, metric, treatment, period, value
PREDICTIONS = "predictions.parquet"  # the model's walk-forward predictions: dates down, stocks across
RETURNS = "returns.parquet"  # the returns of the same dates and stocks, as read
EARLIER_RETURNS, MARKET, GROUPS = "market/earlier.parquet", "market/arrays.safetensors", "market/groups.parquet"
BOOKS, POSITIONS = "books.parquet", "positions.parquet"
SUBMISSION = "submission.csv"
HISTORY = "history.parquet"  # of a ranking run


def pack_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def pack_table(table: pd.DataFrame) -> bytes:
    text = [str(name) for name in table.select_dtypes(exclude="number")]
    return table.to_parquet(use_dictionary=text, write_statistics=False)


def unpack_table(content: bytes) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(content))


def read_arrays(run: SavedRun, name: str) -> dict[str, np.ndarray]:
    """The arrays in one of the run's files; none if it has no such file."""
    return safetensors.numpy.load(run.read(name)) if run.has(name) else {}


def read_table(run: SavedRun, name: str) -> pd.DataFrame:
    if name.endswith(".csv"):
        labels = dict.fromkeys(("method", "period", "stock", "feature", "time_period", "index"), str)
        return pd.read_csv(io.BytesIO(run.read(name)), converters=labels)
    return unpack_table(run.read(name))


def lazy_tables(run: SavedRun, files: Mapping[str, str]) -> "Lazy":
    """For each key of `files`, the table in that file."""
    return Lazy({key: functools.partial(read_table, run, name) for key, name in files.items()})


class Lazy(Mapping[str, Any]):
    """A mapping whose values are made when they are first asked for, as a saved run's large tables are read."""

    def __init__(self, makers: Mapping[str, Callable[[], Any]]) -> None:
        self._makers = {key: functools.cache(make) for key, make in makers.items()}

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return dict, (dict(self),)  # a pickle holds the values, and so outlives the run's folder

    def __getitem__(self, key: str) -> Any:
        return self._makers[key]()

    def __contains__(self, key: object) -> bool:
        return key in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)
