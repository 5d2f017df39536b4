"""The contract of a method. One runner fits and scores everything that keeps it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np


class Checkpoint(NamedTuple):
    """A fit as it stands after `step` steps. `method` can predict, and `curves` has TensorBoard's other tags."""

    step: int
    method: "Method"
    curves: Mapping[str, float]


class Method[Training, Inputs](ABC):
    """A model or a baseline. Subclass `PanelMethod` for prices, or `RankingMethod` for a feature table.

    Attributes:
        training: How the last fit ended, as plain JSON, such as its `steps` and `loss`.
        on_checkpoint: Set while someone watches. A fit that takes steps calls it with those worth drawing.
    """

    learns: ClassVar[bool] = True  # false for a fixed rule, which folds of stocks cannot overfit
    is_users: ClassVar[bool] = False  # true for a user's Python object or scores
    fits_in_sample: ClassVar[bool] = True  # false if it is fitted only inside the splits

    def __init__(self) -> None:
        self.training: dict[str, Any] = {}
        self.on_checkpoint: Callable[[Checkpoint], None] | None = None

    @abstractmethod
    def fit(self, data: Training) -> Self:
        """Learn from all of `data`."""

    @abstractmethod
    def predict(self, data: Inputs) -> np.ndarray:
        """A score for each stock; higher is better."""

    @abstractmethod
    def for_refit(self) -> Self:
        """The instance to fit inside a split. Nothing that this one has learnt may reach that fit's result."""

    def arrays(self) -> dict[str, np.ndarray]:
        """What was learnt, for a run to save and show. `A` and `beta` are among them, if there are any."""
        return {}
