"""A method on a panel of prices."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.base import Method
from stiefel_torch.methods.factors import Factors
from stiefel_torch.portfolio.skill import Skill

NO_CHANNELS = (
    "this model is a plain filter of returns, which has no channels: its A·beta says what it weighs. For channels, "
    "run stiefel train on bars, or set head to linear or network"
)


def every_row(data: PanelInputs) -> range:
    """Those of a prediction: the data's, and one more."""
    return range(len(data.panel.returns) + 1)


class PanelMethod(Method[PanelInputs, PanelInputs]):
    """Scores a panel's stocks from their past. A subclass needs only `fit` and `predict`.

    Centre each date's scores: under `market = "none"`, their level counts as a bet on the market.
    """

    reads_doubts: ClassVar[bool] = True  # if false, `predict` can skip marking a frame's doubtful returns
    is_costly: ClassVar[bool] = False  # if true, a closer look at it takes a sample of the dates of a large panel
    skill: Skill | None = None  # what its scores are worth, if its fit measures that
    learnt_factors: Factors | None = None  # those of a model of channels, after its fit

    def __init__(self, settings: ModelSettings, parts: UserParts | None = None) -> None:
        super().__init__()
        self.settings = settings
        self.parts = parts or UserParts()

    @abstractmethod
    def predict(self, data: PanelInputs, output: int = 0) -> np.ndarray:
        """Scores (dates + 1, stocks), NaN where there is none. `output` is a position in `settings.horizons`.

        Row t is made from the rows before t, and aims at the return that starts in row t + delay. The last row is for
        the period after the data.
        """

    def predict_rows(self, data: PanelInputs, rows: range, output: int = 0) -> np.ndarray:
        """Those rows of `predict`. Stocks outside the universe may go unscored."""
        return self.predict(data, output)[rows.start : rows.stop : rows.step]

    def for_refit(self) -> Self:
        return type(self)(self.settings, self.parts)

    @classmethod
    def suits(cls, fields: Collection[str], settings: ModelSettings) -> bool:
        """Whether a run on data with these `fields` has this method among its baselines."""
        return True

    @property
    def lookback(self) -> int | None:
        """How many earlier rows a score depends on, which spares a fold the rest; None if it may be all of them."""
        return None

    @property
    def least_history(self) -> int:
        """How many earlier rows a score needs."""
        return 1

    def check_history(self, panel: Panel, ahead: int = 0) -> None:
        """Refuse data that are too short for any score. `ahead` is 1 if that score must be for one of their rows."""
        days, needed = len(panel.returns), self.least_history + ahead
        if days < needed:
            raise StiefelError(f"too few days: the data have {days} returns, and the model needs {needed}")

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        """Take back what `arrays` gave."""
        return self

    def predict_without_each_channel(self, data: PanelInputs, rows: range) -> dict[str, np.ndarray]:
        """For each channel, `predict_rows` with it held at its mean. What they lose is what that channel adds."""
        return {}

    @property
    def input_names(self) -> list[str]:
        """Those of the inputs that `learnt_factors` load on."""
        return []

    def factor_values(self, data: PanelInputs, rows: range, count: int) -> np.ndarray:
        """The first `count` of its `learnt_factors`, each laid out and made neutral as `predict_rows` is."""
        raise NotImplementedError

    def explain(self, data: PanelInputs, output: int = 0) -> pd.DataFrame:
        """The last row of `predict`, split among the channels: stocks down, and channels across."""
        raise StiefelError(NO_CHANNELS)

    def lag_shapes(self) -> dict[str, np.ndarray]:
        """What was learnt, to draw: titles, and weights in which entry k is for lag k + 1."""
        return {}
