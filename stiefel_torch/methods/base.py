"""What every method has in common: `fit` and `predict`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError


class Method(Protocol):
    """A goal, a baseline, a ranking method or a user's model."""

    def fit(self, data: Any) -> Any: ...

    def predict(self, data: Any) -> Any: ...


@dataclass(frozen=True)
class Customisation:
    """A user's own parts of a fit. Each replaces the one that the settings name."""

    loss: Callable[..., Any] | None = None
    penalty: Callable[..., Any] | None = None
    optimizer: Callable[..., Any] | None = None
    manifold: Any = None


class Checkpoint(NamedTuple):
    """A fit as it stands after `step` steps. `model` can give scores, and `curves` has TensorBoard's other tags."""

    step: int
    model: "PanelMethod"
    curves: Mapping[str, float]


Watcher = Callable[[Checkpoint], None]


class PanelMethod(ABC):
    """A built-in method that scores a panel's stocks from their own past."""

    learns: ClassVar[bool] = True  # false for a fixed rule, which folds of stocks cannot overfit
    gives_weights: ClassVar[bool] = False  # true if the scores are a book, to be held as they are
    ignores_marks: ClassVar[bool] = False  # true if `scores` never reads `doubts`, so that marking can be skipped

    def __init__(self, settings: ModelSettings, own: Customisation | None = None) -> None:
        self.settings, self.own = settings, own or Customisation()
        self.training: dict[str, Any] = {}  # how the fit ended, as plain JSON: `reason`, `steps`, `loss`

    @classmethod
    def suits(cls, data: Panel, settings: ModelSettings) -> bool:
        """Whether a run on `data` has this method among its baselines."""
        return True

    @property
    def lookback(self) -> int | None:
        """How many earlier rows a score depends on; None if on all of them."""
        return self.settings.depth

    @property
    def least_history(self) -> int:
        """How many earlier rows a score needs."""
        return 1

    def check_history(self, data: Panel, ahead: int = 0) -> None:
        """Refuse data that are too short for any score. `ahead` is 1 if that score must be for one of their rows."""
        if (days := len(data.returns)) < (needed := self.least_history + ahead):
            raise StiefelError(f"too few days: the data have {days} returns, and the model needs {needed}")

    @abstractmethod
    def fit(self, data: Panel, watch: Watcher | None = None) -> Self:
        """Learn from all of `data`, calling `watch` at the steps worth drawing and at the end."""

    @abstractmethod
    def scores(self, data: Panel, head: int = 0) -> np.ndarray:
        """(dates + 1, stocks), NaN where there is none. `head` is a position in `settings.horizons`.

        Row t is made from rows before t, and aims at the return that starts in row t + delay. The last row is for the
        period after the data.
        """

    def predict(self, data: Panel) -> pd.DataFrame:
        """The scores of the data's own dates."""
        return pd.DataFrame(self.scores(data)[:-1], data.returns.index, data.returns.columns, copy=False)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that was learnt, as model.safetensors holds it. `A` and `beta` are among them."""
        return {}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        """Take back what `arrays` gave."""
        return self

    def without_each_input(self, data: Panel) -> dict[str, np.ndarray]:
        """For each channel, the scores with it held at its mean: what is lost is what that channel adds."""
        return {}

    def lag_shapes(self) -> dict[str, np.ndarray]:
        """What was learnt, to draw: titles, and weights in which entry k is for lag k + 1."""
        return {}
