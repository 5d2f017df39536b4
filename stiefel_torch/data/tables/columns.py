"""Which columns of a feature table are its keys, its label and its features."""

import difflib
import fnmatch
import re

import pandas as pd

from stiefel_torch.config.ranking import TableSettings
from stiefel_torch.data.tables.table import RANK
from stiefel_torch.errors import StiefelError


def check_columns(frame: pd.DataFrame, settings: TableSettings) -> None:
    """Refuse a table that lacks a column which `settings` name."""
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


def feature_columns(columns: list[str], settings: TableSettings) -> list[str]:
    """Only columns that are named, since any other may be a forward return too."""
    allowed = [name for name in columns if name not in (settings.period, settings.id, settings.target, settings.split)]
    allowed = [name for name in allowed if name != RANK]
    if settings.features is None:
        if matching := [name for name in allowed if re.fullmatch(r"X\d+_\d+", name)]:
            return matching
        raise StiefelError("the table has no columns named like 'X1_1'; list its predictors in table.features")
    matching = []
    for wanted in settings.features:
        matches = [wanted] if wanted in allowed else fnmatch.filter(allowed, wanted)
        if not matches and wanted in columns:
            raise StiefelError(f"table.features names {wanted!r}, which is a label or a key, not a predictor")
        if not matches:
            raise _no_column(wanted, allowed, "features")
        matching += matches
    return list(dict.fromkeys(matching))


def gather_months(features: list[str]) -> tuple[list[str], int]:
    """The features with each variable's months adjacent, and how many there are, if all read `NAME_1` to `NAME_m`."""
    variables = dict.fromkeys(name.rpartition("_")[0] for name in features)
    months = len(features) // len(variables)
    grid = [f"{variable}_{month + 1}" for variable in variables for month in range(months)]
    return (grid, months) if set(grid) == set(features) else (features, 1)
