"""From a file or a frame to a `RankingTable`."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stiefel_torch.config.data import DataSettings
from stiefel_torch.config.ranking import TableSettings
from stiefel_torch.data.files.formats import read_table
from stiefel_torch.data.files.names import listing
from stiefel_torch.data.files.numbers import parse_numbers
from stiefel_torch.data.frames import to_pandas
from stiefel_torch.data.tables.columns import check_columns, feature_columns, gather_months
from stiefel_torch.data.tables.periods import as_text, name_periods, period_order
from stiefel_torch.data.tables.table import Period, RankingTable, Stocks, new_cache
from stiefel_torch.errors import StiefelError


def read_ranking_table(source: Any, settings: TableSettings, data: DataSettings, labelled: bool = True) -> RankingTable:
    """Cut a file, or a pandas or polars frame, into periods. Rows keep their order; `Rank_F6M` is never read.

    A table that need not be `labelled` may lack the columns of the target and of the split.
    """
    frame = _as_frame(source, settings, data)
    if not labelled:
        absent = {settings.target: np.nan, settings.split: 1}
        frame = frame.assign(**{name: value for name, value in absent.items() if name not in frame})
    check_columns(frame, settings)
    features, months = gather_months(feature_columns(list(frame.columns), settings))
    keys, notes = _keys(frame, settings, data)

    used = {settings.period, settings.id, settings.target, settings.split, *features}
    unused = [name for name in frame if name not in used]

    rows, has_split = keys.index.to_numpy(), settings.split in frame
    test = _test_rows(frame[settings.split].iloc[rows], data) if has_split else np.zeros(len(rows), bool)
    returns = _finite(_numbers(frame[[settings.target]], data).iloc[:, 0].to_numpy(np.float64)[rows])
    written = _numbers(frame[features], data)
    values = np.empty((len(features), len(rows)), np.float32)
    for position, name in enumerate(features):  # a column at a time, since the table may fill much of the memory
        values[position] = _finite(written[name].to_numpy()[rows])
    del frame, written
    pa.default_memory_pool().release_unused()

    ids, periods = keys["id"].to_numpy(object), []
    rows_by_period = keys.groupby("period", sort=False).indices
    for number, (name, positions) in enumerate(rows_by_period.items(), 1):
        span = slice(positions[0], positions[-1] + 1)
        stocks = Stocks(name, values[:, span].T, months, number, new_cache(len(rows_by_period)))
        periods.append(Period(stocks, ids[span], returns[span], test[span]))
    if unused:
        notes.append(f"Columns not used: {listing(unused)}.")
    if empty := [name for name, column in zip(features, values, strict=True) if np.isnan(column).all()]:
        notes.append(f"Features with no value at all: {listing(empty)}.")
    return RankingTable(tuple(periods), tuple(features), has_split, tuple(notes))


def _as_frame(source: Any, settings: TableSettings, data: DataSettings) -> pd.DataFrame:
    """A frame with a plain row index, and with the periods and ids among its columns."""
    if isinstance(source, str | PathLike):
        return read_table(Path(source).expanduser(), data)
    source = to_pandas(source)
    levels = [name for name in source.index.names if name in (settings.period, settings.id) and name not in source]
    return source.reset_index(levels).reset_index(drop=True).rename(columns=str)


def _keys(frame: pd.DataFrame, settings: TableSettings, data: DataSettings) -> tuple[pd.DataFrame, list[str]]:
    """The period and id of each row that is kept, in the periods' order, and notes on the rows that are not."""
    keys = pd.DataFrame({"label": as_text(frame[settings.period]), "id": as_text(frame[settings.id])})
    named = keys.ne("").all(axis=1)
    if (keys := keys[named]).empty:
        raise StiefelError(f"the table has no row with both a {settings.period!r} and an {settings.id!r}")

    labels = keys["label"].drop_duplicates()
    live = labels[~labels.str.contains(r"\d")]  # one such name, on unlabelled rows, stands for the next period
    if len(live) != 1 or frame[settings.target][keys.index[keys["label"] == live.iloc[0]]].notna().any():
        live = live[:0]
    names, times = name_periods(frame[settings.period][labels.index.difference(live.index)], settings, data)
    keys["period"] = keys["label"].map(pd.concat([names.astype(object), live]).rename(labels))
    keys["time"] = keys["label"].map(times.rename(labels))

    repeated = keys.sort_values("time", kind="stable").duplicated(["period", "id"], keep="last").sort_index()
    if repeated.any() and settings.every is None:
        period, stock = keys.loc[repeated, ["period", "id"]].iloc[0]
        raise StiefelError(f"{stock!r} has several rows in period {period!r}; check table.id, or set table.every")
    counts = {"with no period or id": (~named).sum(), "with a later row of their stock in the period": repeated.sum()}
    notes = [f"Set aside {count:,} rows {reason}." for reason, count in counts.items() if count]
    places = {name: place for place, name in enumerate(sorted(keys["period"].unique(), key=period_order))}
    return keys[~repeated].sort_values("period", key=lambda names: names.map(places), kind="stable"), notes


def _numbers(columns: pd.DataFrame, data: DataSettings) -> pd.DataFrame:
    """The columns with text read as numbers. True and false count as one and zero."""
    text = {}
    for name, column in columns.items():
        if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub"):
            words = column.astype("string")
            text[name] = words.mask(words.str.lower().isin(["true"]), "1").mask(words.str.lower().isin(["false"]), "0")
    return columns.assign(**parse_numbers(pd.DataFrame(text), data)) if text else columns


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) <= np.finfo(np.float32).max, values, np.nan)


def _test_rows(column: pd.Series, data: DataSettings) -> np.ndarray:
    flags = _numbers(column.to_frame(), data).iloc[:, 0].astype(float)
    if not (valid := flags.isin((0, 1))).all():
        raise StiefelError(f"column {flags.name!r} (table.split) must be 0 or 1, not {flags[~valid].iloc[0]:g}")
    return (flags == 0).to_numpy()
