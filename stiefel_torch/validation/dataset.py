"""What data offer to be validated on: their splits, and their scoring. A panel and a feature table both do."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from stiefel_torch.config.base import Section
from stiefel_torch.methods.base import Method
from stiefel_torch.validation.estimates import ProtocolScores
from stiefel_torch.validation.result import Facts, Result
from stiefel_torch.validation.scores import Scores
from stiefel_torch.validation.splits import Protocol, Split


class Refit(NamedTuple):
    """What one method gave in one split.

    Attributes:
        scores: Those of its predictions for what the split holds out.
        predictions: The predictions themselves; None where nothing needs them later.
        training: How its fit ended.
        arrays: What it learnt.
        seconds: The CPU time of its fit and its predictions.
        choices: On a table, what it selected for each period.
        by_horizon: For the model on a panel, its cosines at each of several horizons.
        by_channel: For a model of channels, its cosines without each.
    """

    scores: Scores
    predictions: np.ndarray | None
    training: dict[str, Any]
    arrays: dict[str, np.ndarray]
    seconds: float
    choices: list[str]
    by_horizon: dict[str, Scores]
    by_channel: dict[str, Scores]


@dataclass(frozen=True)
class Outcome:
    """All the refits of an experiment, before they become a `Result`.

    Attributes:
        methods: By name. Each has been fitted on all the data, if there was an in-sample protocol.
        model: The name of the one that the answers are about.
        protocols: By name, those that were run.
        refits: By protocol and method, one for each split.
        estimates: Each protocol's means and intervals.
    """

    methods: Mapping[str, Any]
    model: str
    protocols: Mapping[str, Protocol]
    refits: Mapping[str, Mapping[str, list[Refit]]]
    estimates: Mapping[str, ProtocolScores]


class Fold(ABC):
    """One split of a dataset: all that a fit may see, and the test of what it learnt."""

    def refit(self, name: str, method: Method, is_model: bool = False) -> Refit:
        """Fit `method` on what the split allows, and score its predictions for what the split holds out."""
        started = time.process_time()
        method.fit(self.training_data(method))
        predicted = self.predict(name, method)
        seconds = time.process_time() - started
        refit = Refit(self.score(predicted), predicted, method.training, method.arrays(), seconds, [], {}, {})
        return self.completed(refit, name, method, is_model)

    def glimpse(self, name: str, method: Any) -> Scores:
        """The cosines of a method that is still training. On a large split they may be those of a sample of periods."""
        return self.score(self.predict(name, method), ["cosine"])

    @abstractmethod
    def training_data(self, method: Any) -> Any:
        """What `method.fit` is given. Nothing that is held out can be reached from it."""

    @abstractmethod
    def predict(self, name: str, method: Any) -> np.ndarray:
        """A fitted method's predictions for what is held out."""

    @abstractmethod
    def score(self, predicted: np.ndarray, metrics: Sequence[str] | None = None) -> Scores:
        """Each scored period's metrics: all of them, or at least `metrics`."""

    @abstractmethod
    def completed(self, refit: Refit, name: str, method: Any, is_model: bool) -> Refit:
        """`refit` with what only these data record, and without what they do not need."""


class Dataset(ABC):
    """Data with the settings that say how they are split and scored.

    Attributes:
        config: The run's settings.
        periods: The labels of the periods that splits count.
        stocks: How many stocks splits count; zero if they hold out no stock by position.
        horizon: How many periods a target spans.
        leading_protocol: The protocol that the run is chiefly judged by.
    """

    deciding_metrics: ClassVar[tuple[str, ...]]  # a `yes` must hold for each, and the first one leads
    keeps_refits: ClassVar[bool]  # whether refits are stored as they end, so that an interrupted run resumes

    config: Section
    periods: pd.Index
    stocks: int
    horizon: int
    leading_protocol: str

    @abstractmethod
    def protocols(self, methods: Mapping[str, Any], model: str | None) -> list[Protocol]:
        """The ways to hold data out from these `methods`, each with its splits."""

    @abstractmethod
    def fold(self, protocol: Protocol, split: Split) -> Fold:
        """The data of one split."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of all that scores are measured against, whatever file it came from."""

    @abstractmethod
    def seconds(self, method: Any) -> float | None:
        """The rough CPU time of one refit; None if it must stay in this process."""

    @abstractmethod
    def facts(self, outcome: Outcome) -> Facts:
        """What a result records of these data and their methods."""

    @abstractmethod
    def with_outputs(self, result: Result, outcome: Outcome) -> Result:
        """`result` with the predictions, with what was learnt, and with the tables that a run saves."""

    @abstractmethod
    def with_warnings(self, result: Result, outcome: Outcome) -> Result:
        """`result` with its notes, and with a caveat for each sign that its scores cannot be trusted."""
