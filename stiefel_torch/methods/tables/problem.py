"""The interface of a method: all that it may see, and what it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import Features, centred_ranks, z_scores
from stiefel_torch.validation.ranking_metrics import Scorer, ranks_of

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
    def scorer(self) -> Scorer:
        return Scorer(self.normalised)


@dataclass(frozen=True)
class Problem:
    """Score `stocks`, given `history` (oldest first) and perhaps `guide`, some labelled rows of those same stocks.

    A period's labels overlap the `gap` periods that follow it. `history` already ends early enough.
    """

    history: tuple[Sample, ...]
    stocks: Stocks
    guide: Sample | None = None
    gap: int = 0

    @property
    def labelled(self) -> tuple[Sample, ...]:
        """The history, then any guide rows."""
        return self.history if self.guide is None else (*self.history, self.guide)

    def selection(self, latest: int) -> tuple[tuple[Sample, ...], tuple[Sample, ...]]:
        """Samples to fit candidates on, and samples to choose among them by.

        The guide rows choose. Without any, the `latest` periods do, but no more than half of the history.
        """
        if self.guide is not None:
            return self.history, (self.guide,)
        checks = max(1, min(latest, (len(self.history) - self.gap) // 2))
        return self.history[: max(1, len(self.history) - checks - self.gap)], self.history[-checks:]


class Prediction(NamedTuple):
    """A score for each of the problem's stocks (higher is better), what was chosen, and any weights to save."""

    scores: np.ndarray
    choice: str = ""
    weights: dict[str, np.ndarray] | None = None


Method = Callable[[Problem, RankConfig], Prediction]


def stacked(samples: Sequence[Sample], features: Features) -> np.ndarray:
    """The samples' rows, one period after another: (rows, features)."""
    return np.vstack([sample.take(features) for sample in samples])


def mean_spearman(checks: Sequence[Sample], scores: Sequence[np.ndarray]) -> np.ndarray:
    """The mean over `checks` of the Spearman of their `scores`, each (rows,) or (rows, candidates).

    Constant scores count as zero, whatever the order of the rows.
    """
    pairs = zip(checks, scores, strict=True)
    return np.mean(
        [check.scorer.spearman(ranks_of(each)) * (np.ptp(each, axis=0) > 0) for check, each in pairs], axis=0
    )
