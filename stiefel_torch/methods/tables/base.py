"""What a ranking method is, and all that it may see."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import MOST_PERIODS, Stocks, standard_ranks
from stiefel_torch.inputs.features import Features
from stiefel_torch.maths.cross_section import places, z_score
from stiefel_torch.methods.base import Method
from stiefel_torch.methods.tables.metrics import spearman

MIN_ROWS = 5  # a period with fewer labelled rows teaches nothing and is not scored


@dataclass(frozen=True, eq=False)
class Sample:
    """The `rows` of one period whose `returns` a method may use. Targets are computed from these rows alone."""

    stocks: Stocks
    rows: np.ndarray
    returns: np.ndarray

    @classmethod
    def of(cls, stocks: Stocks, returns: np.ndarray, chosen: np.ndarray) -> "Sample | None":
        """The labelled rows among the mask `chosen`, if they are enough to be ranked."""
        rows = np.flatnonzero(chosen & np.isfinite(returns))
        return cls(stocks, rows, returns[rows]) if len(rows) >= MIN_ROWS and np.ptp(returns[rows]) > 0 else None

    def take(self, features: Features) -> np.ndarray:
        """These rows of the period's `features`."""
        return features(self.stocks)[self.rows]

    @cached_property
    def ranks(self) -> np.ndarray:
        """The returns' ranks, with a mean of zero and a variance of about one; higher is better."""
        return standard_ranks(self.returns)

    @cached_property
    def normalised(self) -> np.ndarray:
        """The returns' z-scores."""
        return z_score(self.returns)

    @cached_property
    def cache(self) -> dict[Any, Any] | None:
        """For functions that are `shared`. A sample keeps their results if its period does."""
        return None if self.stocks.cache is None else {}

    def spearman(self, scores: np.ndarray) -> np.ndarray:
        """Of `scores` (..., rows). Constant scores count as zero, whatever the order of the rows."""
        return spearman(places(scores), self.ranks) * (np.ptp(scores, axis=-1) > 0)


Samples = tuple[Sample, ...]


@dataclass(frozen=True)
class TrainingData:
    """All the labels that one fit may see.

    Attributes:
        history: The window's periods, oldest first. It already ends a gap before the predicted period.
        guide: Under `same_period`, some labelled rows of the predicted period.
        gap: A period's labels overlap this many periods after it.
        earlier: The periods that a sliding window has left behind.
    """

    history: Samples
    guide: Sample | None = None
    gap: int = 0
    earlier: Samples = ()

    @property
    def labelled(self) -> Samples:
        """The history, then any guide rows."""
        return self.history if self.guide is None else (*self.history, self.guide)

    def selection(self, latest: int) -> tuple[Samples, Samples]:
        """Samples to fit candidates on, and samples to choose among them by.

        The guide rows choose. Without any, the `latest` periods do, but no more than half of the history.
        """
        if self.guide is not None:
            return self.history, (self.guide,)
        checks = max(1, min(latest, (len(self.history) - self.gap) // 2))
        fits = max(1, len(self.history) - checks - self.gap)
        return self.history[:fits], self.history[-checks:]

    def folds(self, count: int) -> Iterator[tuple[Samples, Samples]]:
        """For cross-validation: each block of the history, and the periods within a gap of it, which overlap it."""
        for block in np.array_split(range(len(self.history)), min(count, len(self.history))):
            start, stop = block[0], block[-1] + 1
            before, after = self.history[max(0, start - self.gap) : start], self.history[stop : stop + self.gap]
            yield self.history[start:stop], (*before, *after)

    def suited_to(self, method: "RankingMethod") -> "TrainingData":
        """All of it if the method takes long tables, or else `MOST_PERIODS` evenly spaced ones, with the latest."""
        if method.takes_long_tables:
            return self
        step = math.ceil(len(self.history) / MOST_PERIODS)
        return replace(self, history=self.history[::-step][::-1], gap=math.ceil(self.gap / step))


class RankingMethod(Method[TrainingData, Stocks]):
    """A way to rank one period's stocks. A backtest calls `fit` again for each refit, and for each period's guide rows.

    One instance serves all those fits, so it may keep work that they share. The result of a fit must not depend on the
    earlier ones.

    Attributes:
        choice: What the last fit selected, in a few words.

    Example:
        >>> from stiefel_torch.inputs.features import ranked
        >>> class FirstFeature(RankingMethod):
        ...     def fit(self, data):
        ...         self.slope = sum(sample.ranks @ sample.take(ranked)[:, 0] for sample in data.labelled)
        ...         return self
        ...
        ...     def predict(self, data):
        ...         return self.slope * ranked(data)[:, 0]
    """

    fits_on_guide_rows: ClassVar[bool] = False  # false if guide rows only select among candidates, as in the paper
    takes_long_tables: ClassVar[bool] = False  # false if the history is first thinned to MOST_PERIODS
    uses_device: ClassVar[bool] = False  # true if it follows the setting `device`
    seconds = 0.1  # the rough CPU time of a fit on a table of 4 million values, to decide on worker processes

    def __init__(self, config: RankConfig) -> None:
        super().__init__()
        self.config = config
        self.choice = ""

    def for_refit(self) -> Self:
        return self


def stacked(samples: Sequence[Sample], features: Features) -> np.ndarray:
    """The samples' rows, one period after another: (rows, features)."""
    return np.vstack([sample.take(features) for sample in samples])


def mean_spearman(checks: Sequence[Sample], scores: Sequence[np.ndarray]) -> np.ndarray:
    """The mean over `checks` of the Spearman of their `scores`, each (rows,) or (candidates, rows)."""
    return np.mean([check.spearman(values) for check, values in zip(checks, scores, strict=True)], axis=0)
