"""A file's numbers by date and stock: sorted, with duplicates merged, and not yet cleaned."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from stiefel_torch.data.files import names

VALUE = "<value>"  # the role of the column that returns come from
DELISTING = "<delisting return>"  # and of the one with what the holders of a delisted stock got


@dataclass
class ReadLog:
    """What is asked of a file, the choices made while it is read, and what is set aside, by cause.

    `inputs` is the model's setting of that name. `offered` names every column that was met, and `roles` the one that
    serves in each role. `columns` names all that returns come from, since a folder's files may differ.
    `may_skip` says which stocks need not be read, where that saves time, and `skipped` counts those that were not.
    """

    inputs: Sequence[str] | None = ("returns",)
    may_skip: Callable[[pd.Index], np.ndarray] | None = None
    skipped: int = 0
    layout: str = ""
    table: str = ""
    columns: list[str] = field(default_factory=list)
    has_percent_signs: bool = False
    offered: dict[str, None] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    indices: list[str] = field(default_factory=list)
    set_aside: Counter[str] = field(default_factory=Counter)

    def offer(self, labels: Iterable[str]) -> None:
        self.offered |= dict.fromkeys(filter(None, labels))

    @property
    def unused_columns(self) -> list[str]:
        return [name for name in self.offered if name not in (*self.roles.values(), *self.columns)]

    def wants(self, bar_field: str) -> bool:
        """Whether this field of the bars is asked for."""
        return self.inputs is None or "bars" in self.inputs or bar_field in self.inputs

    @property
    def further_inputs(self) -> list[str]:
        """The columns that are asked for beside the bars."""
        return [name for name in self.inputs or () if name not in ("returns", "bars", *names.BARS)]


@dataclass(frozen=True)
class Quotes:
    """A file's numbers by date and stock. Cleaning may overwrite the arrays, to spare a copy.

    Attributes:
        values: The prices or returns, in float64, of shape (dates, stocks), with NaN for none.
        dates: Ascending and distinct.
        stocks: Distinct names.
        fields: float32 arrays of the same shape: any of open, high, low, close and volume, and further named inputs.
            Prices are adjusted as the close is. Volume is there even if it was not asked for, as evidence of a trade.
        adjusted: Whether the file says that `values` allow for splits, by a column's name or with a factor.
        last_prices: Each stock's last close as it was traded, before any adjustment, if the file tells.
        delistings: The stated delisting returns, a row for each: its `date`, `stock` (a position) and `value`.
    """

    values: np.ndarray
    dates: pd.Index
    stocks: pd.Index
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    adjusted: bool = False
    last_prices: np.ndarray | None = None
    delistings: pd.DataFrame | None = None


def last_before(values: np.ndarray) -> np.ndarray:
    """Each stock's last value before each row."""
    return pd.DataFrame(values, copy=False).ffill().shift().to_numpy()


def last_positive(values: np.ndarray) -> np.ndarray:
    """Each stock's last positive value."""
    return values[len(values) - 1 - (values[::-1] > 0).argmax(axis=0), np.arange(values.shape[1])]


def show_date(date: object) -> str:
    """A date without a time of midnight."""
    return str(date).removesuffix(" 00:00:00")
