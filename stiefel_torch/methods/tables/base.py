"""What a ranking method is, and all that it may see."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import Features, centred_ranks, z_scores
from stiefel_torch.methods.tables.metrics import TrueRanking, ranks_of

MIN_ROWS = 5  # a period with fewer labelled rows teaches nothing and is not scored
MOST_PERIODS = 256  # twenty years of months; a table with more is a long one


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
        return features(self.stocks)[self.rows]

    @cached_property
    def ranks(self) -> np.ndarray:
        """The returns' centred ranks, with a variance of about one; higher is better."""
        return centred_ranks(self.returns)

    @cached_property
    def normalised(self) -> np.ndarray:
        """The returns' z-scores."""
        return z_scores(self.returns)

    @cached_property
    def truth(self) -> TrueRanking:
        return TrueRanking(self.normalised)

    def spearman(self, scores: np.ndarray) -> np.ndarray:
        """Of `scores`, (rows,) or (rows, candidates). Constant scores count as zero, whatever the order of the rows."""
        return self.truth.spearman(ranks_of(scores)) * (np.ptp(scores, axis=0) > 0)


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
        return self.history[: max(1, len(self.history) - checks - self.gap)], self.history[-checks:]

    def folds(self, count: int) -> Iterator[tuple[Samples, Samples]]:
        """For cross-validation: each block of the history, and the periods within a gap of it, which overlap it."""
        for block in np.array_split(range(len(self.history)), min(count, len(self.history))):
            start, stop = block[0], block[-1] + 1
            before, after = self.history[max(0, start - self.gap) : start], self.history[stop : stop + self.gap]
            yield self.history[start:stop], (*before, *after)

    def thinned(self, most: int) -> "TrainingData":
        """The same with no more than `most` evenly spaced periods, the latest among them."""
        step = math.ceil(len(self.history) / most)
        return replace(self, history=self.history[::-step][::-1], gap=math.ceil(self.gap / step))


class RankingMethod(ABC):
    """A way to rank one period's stocks. A backtest calls `fit` again for each refit, and for each period's guide rows.

    Example:
        >>> from stiefel_torch.inputs.features import ranked
        >>> class FirstFeature(RankingMethod):
        ...     def fit(self, data):
        ...         self.slope = sum(each.ranks @ each.take(ranked)[:, 0] for each in data.labelled)
        ...         return self
        ...
        ...     def predict(self, data):
        ...         return self.slope * ranked(data)[:, 0]
    """

    fits_on_guide_rows: ClassVar[bool] = False  # false if guide rows only select among candidates, as in the paper
    takes_long_tables: ClassVar[bool] = False  # false if the history is first thinned to MOST_PERIODS
    uses_device: ClassVar[bool] = False
    seconds = 0.1  # the rough CPU time of a fit on a table of 4 million values, to decide on worker processes

    def __init__(self, config: RankConfig) -> None:
        self.config = config
        self.choice = ""  # what the last fit selected, in a few words

    @abstractmethod
    def fit(self, data: TrainingData) -> Self:
        """Learn from `data`. The result must not depend on earlier fits."""

    @abstractmethod
    def predict(self, data: Stocks) -> np.ndarray:
        """A score for each stock; higher is better."""

    def arrays(self) -> dict[str, np.ndarray]:
        """What was learnt, if the run is to show it."""
        return {}


def stacked(samples: Sequence[Sample], features: Features) -> np.ndarray:
    """The samples' rows, one period after another: (rows, features)."""
    return np.vstack([sample.take(features) for sample in samples])


def mean_spearman(checks: Sequence[Sample], scores: Sequence[np.ndarray]) -> np.ndarray:
    """The mean over `checks` of the Spearman of their `scores`, each (rows,) or (rows, candidates)."""
    return np.mean([check.spearman(each) for check, each in zip(checks, scores, strict=True)], axis=0)
