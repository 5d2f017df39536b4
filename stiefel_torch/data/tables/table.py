"""A long table of stocks' features and forward returns, cut into periods."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.config.ranking import TableSettings
from stiefel_torch.maths.cross_section import percentile

RANK = "Rank_F6M"  # the challenge's column of ranks
MOST_PERIODS = 256  # twenty years of months; a table with more is a long one


def standard_ranks(values: np.ndarray) -> np.ndarray:
    """The ranks down `values` (stocks, ...), with a mean of zero and a variance of about one. Missing is zero."""
    return percentile(values.T).T * np.sqrt(12)


def new_cache(periods: int) -> dict[Any, Any] | None:
    """A cache for one period of a table. A long table keeps nothing, so its memory does not grow with each method."""
    return {} if periods <= MOST_PERIODS else None


@dataclass(frozen=True, eq=False)
class Stocks:
    """One period's features, with no labels.

    Attributes:
        period: The period's name.
        values: (stocks, variables · months), NaN for missing. A variable's months are adjacent, oldest first.
        months: 1 for a table with no monthly columns.
        number: The period's place in its table, from 1.
        cache: For features that are `shared`; see `new_cache`.
    """

    period: str
    values: np.ndarray
    months: int = 1
    number: int = 1
    cache: dict[Any, Any] | None = None

    @cached_property
    def ranks(self) -> np.ndarray:
        """Every column's `standard_ranks`, in float32. Most methods read them, so even a long table keeps them."""
        return standard_ranks(self.values).astype(np.float32, order="C")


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

    @cached_property
    def ids_repeat(self) -> bool:
        """Whether a stock can be followed through time. The challenge gives each row an id of its own."""
        ids = np.concatenate([period.ids for period in self.periods])
        return len(pd.unique(ids)) <= len(ids) / 2

    @property
    def cells(self) -> int:
        return sum(period.stocks.values.size for period in self.periods)

    def fingerprint(self) -> str:
        """A hash of the labels and values, whatever file they came from."""
        digest = hashlib.sha256(repr(self.features).encode())
        for period in self.periods:
            digest.update(repr((period.name, period.ids.tolist())).encode())
            for values in (period.stocks.values, period.returns, period.test):
                digest.update(values.tobytes("F"))
        return digest.hexdigest()

    def training_frame(self, periods: Sequence[Period], settings: TableSettings) -> pd.DataFrame:
        """Some periods under the column names of `settings`, without the test rows' labels."""
        test = np.concatenate([period.test for period in periods])
        labels = {
            settings.period: np.repeat([period.name for period in periods], [len(period.ids) for period in periods]),
            settings.id: np.concatenate([period.ids for period in periods]),
            settings.target: np.where(test, np.nan, np.concatenate([period.returns for period in periods])),
        }
        if self.has_split:
            labels[settings.split] = (~test).astype(int)
        values = np.concatenate([period.stocks.values for period in periods])
        return pd.DataFrame(labels).join(pd.DataFrame(values, columns=list(self.features), copy=False))
