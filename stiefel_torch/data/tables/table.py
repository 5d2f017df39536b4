"""A long table of stocks' features and forward returns, cut into periods."""

import difflib
import fnmatch
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.config.ranking import TableSettings
from stiefel_torch.data.files.formats import read_table
from stiefel_torch.data.files.numbers import parse_numbers
from stiefel_torch.data.tables.periods import as_text, name_periods, period_order
from stiefel_torch.errors import StiefelError

RANK = "Rank_F6M"


@dataclass(frozen=True, eq=False)
class Stocks:
    """One period's features, with no labels: `values` is (stocks, variables · months), NaN for missing.

    A variable's months are adjacent, oldest first. A table with no monthly columns has one month.
    """

    period: str
    values: np.ndarray
    months: int = 1


@dataclass(frozen=True, eq=False)
class Period:
    """One period's rows. `returns` is NaN where unlabelled; `test` marks the `Train == 0` rows."""

    stocks: Stocks
    ids: np.ndarray
    returns: np.ndarray
    test: np.ndarray

    @property
    def name(self) -> str:
        return self.stocks.period


@dataclass(frozen=True)
class RankingTable:
    """Periods in time order. `notes` say what was set aside in reading."""

    periods: tuple[Period, ...]
    features: tuple[str, ...]
    has_split: bool
    notes: tuple[str, ...] = ()

    def frame(self, settings: TableSettings) -> pd.DataFrame:
        """The table under the column names of `settings`, with periods in place of dates."""
        parts = []
        for period in self.periods:
            labels = {settings.period: period.name, settings.id: period.ids, settings.target: period.returns}
            if self.has_split:
                labels[settings.split] = (~period.test).astype(int)
            parts.append(pd.DataFrame(labels).join(pd.DataFrame(period.stocks.values, columns=list(self.features))))
        return pd.concat(parts, ignore_index=True)


def read_frame(path: str | Path, settings: TableSettings, data: DataSettings) -> pd.DataFrame:
    """A file's rows, with periods and ids as they are written."""
    return read_table(path, data, text_columns=(settings.period, settings.id))


def ranking_table(frame: pd.DataFrame, settings: TableSettings, data: DataSettings) -> RankingTable:
    """Cut `frame` into periods. Rows keep their order; `Rank_F6M` is never read."""
    levels = [name for name in frame.index.names if name in (settings.period, settings.id) and name not in frame]
    frame = frame.reset_index(levels).reset_index(drop=True).rename(columns=str)
    _check_columns(frame, settings)
    features, months = _by_month(_feature_columns(list(frame.columns), settings))
    keys = frame[[settings.period, settings.id]]
    named = (keys.notna() & keys.apply(as_text).ne("")).all(axis=1)
    frame = frame[named]
    if frame.empty:
        raise StiefelError(f"the table has no row with both a {settings.period!r} and an {settings.id!r}")

    names, times = name_periods(frame[settings.period], settings, data)
    keys = pd.DataFrame({"period": names, "id": as_text(frame[settings.id]), "time": times})
    repeated = keys.sort_values("time", kind="stable").duplicated(["period", "id"], keep="last").sort_index()
    if repeated.any() and settings.every is None:
        period, stock, _ = keys[repeated].iloc[0]
        raise StiefelError(f"{stock!r} has several rows in period {period!r}; check table.id, or set table.every")
    frame, keys = frame[~repeated], keys[~repeated]

    has_split = settings.split in frame
    test = _test_rows(frame[[settings.split]], data) if has_split else np.zeros(len(frame), bool)
    values, returns = _finite(frame[features], data, np.float32), _finite(frame[[settings.target]], data, np.float64)
    ids, groups = keys["id"].to_numpy(object), keys.groupby("period").indices
    periods = tuple(
        Period(Stocks(name, values[rows], months), ids[rows], returns[rows, 0], test[rows])
        for name, rows in sorted(groups.items(), key=lambda group: period_order(group[0]))
    )
    counts = {"with no period or id": (~named).sum(), "with a later row of their stock in the period": repeated.sum()}
    notes = tuple(f"Set aside {count:,} rows {reason}." for reason, count in counts.items() if count)
    if empty := [name for name, missing in zip(features, np.isnan(values).all(0), strict=True) if missing]:
        notes += (f"Features with no value at all: {', '.join(empty)}.",)
    return RankingTable(periods, tuple(features), has_split, notes)


def _check_columns(frame: pd.DataFrame, settings: TableSettings) -> None:
    if frame.columns.has_duplicates:
        raise StiefelError(f"the table has two columns named {frame.columns[frame.columns.duplicated()][0]!r}")
    roles = {role: getattr(settings, role) for role in ("period", "id", "target", "split")}
    if len(set(roles.values())) < len(roles):
        raise StiefelError(f"table.period, id, target and split must be different columns, not {[*roles.values()]}")
    for role, column in roles.items():
        if column not in frame and (role, column) != ("split", TableSettings().split):
            raise _no_column(column, list(frame.columns), role)


def _no_column(column: str, columns: list[str], role: str) -> StiefelError:
    nearest = difflib.get_close_matches(column, columns, n=3, cutoff=0.5) or columns[:6]
    return StiefelError(
        f"the table has no column {column!r}; set table.{role} (it has {', '.join(map(repr, nearest))})"
    )


def _feature_columns(columns: list[str], settings: TableSettings) -> list[str]:
    """Only columns that are named, since any other may be a forward return too."""
    allowed = [name for name in columns if name not in (settings.period, settings.id, settings.target, settings.split)]
    allowed = [name for name in allowed if name != RANK]
    if settings.features is None:
        if found := [name for name in allowed if re.fullmatch(r"X\d+_\d+", name)]:
            return found
        raise StiefelError("the table has no columns named like 'X1_1'; list its predictors in table.features")
    found = []
    for wanted in settings.features:
        matches = [wanted] if wanted in allowed else fnmatch.filter(allowed, wanted)
        if not matches and wanted in columns:
            raise StiefelError(f"table.features names {wanted!r}, which is a label or a key, not a predictor")
        if not matches:
            raise _no_column(wanted, allowed, "features")
        found += matches
    return list(dict.fromkeys(found))


def _by_month(features: list[str]) -> tuple[list[str], int]:
    """The features with each variable's months adjacent, and how many there are, if all read `NAME_1` to `NAME_m`."""
    variables = dict.fromkeys(name.rpartition("_")[0] for name in features)
    months = len(features) // len(variables)
    grid = [f"{variable}_{month + 1}" for variable in variables for month in range(months)]
    return (grid, months) if set(grid) == set(features) else (features, 1)


def _numbers(columns: pd.DataFrame, data: DataSettings) -> pd.DataFrame:
    """True and false count as one and zero."""
    flags = {}
    for name, column in columns.select_dtypes(exclude="number").items():
        words = column.astype("string").str.lower()
        flags[name] = column.astype(object).mask(words.isin(["true"]), "1").mask(words.isin(["false"]), "0")
    return parse_numbers(columns.assign(**flags), data)


def _finite(columns: pd.DataFrame, data: DataSettings, dtype: type) -> np.ndarray:
    values = _numbers(columns, data)
    return np.ascontiguousarray(values.where(values.abs() <= np.finfo(np.float32).max).to_numpy(dtype))


def _test_rows(column: pd.DataFrame, data: DataSettings) -> np.ndarray:
    flags = _numbers(column, data).iloc[:, 0]
    if not (valid := flags.isin((0, 1))).all():
        raise StiefelError(f"column {flags.name!r} (table.split) must be 0 or 1, not {flags[~valid].iloc[0]}")
    return (flags == 0).to_numpy()
