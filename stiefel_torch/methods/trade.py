"""`goal = "trade"`: a forecast, turned into the book that keeps most after costs."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
import pandas as pd

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.market.activity import stopped
from stiefel_torch.data.panel import Panel
from stiefel_torch.inputs.returns import group_codes
from stiefel_torch.methods.bars.examples import examples_of
from stiefel_torch.methods.bars.method import ChannelModel
from stiefel_torch.methods.base import Customisation, PanelMethod, Watcher
from stiefel_torch.portfolio.risk import RiskModel
from stiefel_torch.portfolio.smoothing import BandedWeights, IdealBook, best_half_life, follow

_PACE_ROWS = 1250  # five years: enough to tell paces apart, and older markets moved at other speeds
_LARGEST_SCORE = 4.0  # in mean absolute scores, about three standard deviations: beyond lie mostly wrong prices
_BASIS_POINT = 1e-4


class TradeModel(PanelMethod):
    """Weights to hold, long 1 and short 1, from three steps.

    1. The model on channels forecasts each of `horizons`, and they count alike.
    2. A risk model turns the forecast μ into the best book without costs, Σ⁻¹μ.
    3. The weights follow that book's moving average, with a no-trade band. The half-life is the one that did best after
       `cost_bps` on the training data, where each date's forecast comes from a member that was not fitted on it.

    Attributes:
        forecaster: The fitted model of step 1.
        half_life: That of step 3, in periods.

    Example:
        >>> model = TradeModel(ModelSettings(goal="trade", cost_bps=10)).fit(bars)
        >>> tomorrow = model.scores(bars)[-1]
    """

    gives_weights = True
    half_life: float

    def __init__(self, settings: ModelSettings, own: Customisation | None = None) -> None:
        super().__init__(settings, own)
        self.forecaster = ChannelModel(settings.model_copy(update={"goal": "forecast"}), own)

    @property
    def lookback(self) -> None:
        """A position depends on the one before it."""
        return None

    @property
    def least_history(self) -> int:
        return self.forecaster.least_history

    def fit(self, data: Panel, watch: Watcher | None = None) -> Self:
        self.forecaster.fit(data, watch)
        risk, first = RiskModel(data), max(len(data.returns) - _PACE_ROWS, 0)
        aim = self._aim(self._held_out(data), data, risk, first)
        earned = risk.excess[first + self.settings.delay :]
        self.half_life = best_half_life(aim, earned, self.settings.cost_bps * _BASIS_POINT)
        self.training = self.forecaster.training | {"half_life": self.half_life}
        return self

    def scores(self, data: Panel, head: int = 0) -> np.ndarray:
        """The weights to hold, NaN for a stock that cannot be held. Row t is for the return of row t + delay."""
        aim = self._aim(self._forecasts(data), data, RiskModel(data))
        weights = np.full(aim.weights.shape, np.nan)
        for row, step in enumerate(self._steps(aim)):
            np.copyto(weights[row], step.weights[0], where=aim.can_hold[row])
        return weights

    def next_book(self, data: Panel) -> pd.DataFrame:
        """The last row of `scores` as `weight`, between the `low` and `high` ends of each stock's no-trade band."""
        aim = self._aim(self._forecasts(data), data, RiskModel(data))
        step = deque(self._steps(aim), maxlen=1).pop()
        book = pd.DataFrame({"weight": step.weights[0], "low": step.low[0], "high": step.high[0]}, data.returns.columns)
        return book.astype(float)[aim.can_hold[-1]]

    def arrays(self) -> dict[str, np.ndarray]:
        return self.forecaster.arrays() | {"half_life": np.array([self.half_life])}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        rest = dict(arrays)
        self.half_life = float(rest.pop("half_life")[0])
        self.forecaster.restore(rest)
        return self

    def lag_shapes(self) -> dict[str, np.ndarray]:
        return self.forecaster.lag_shapes()

    def _forecasts(self, data: Panel) -> np.ndarray:
        return self.forecaster.apply(self.forecaster.score_rows, len(self.forecaster.settings.horizons), data).numpy()

    def _held_out(self, data: Panel) -> np.ndarray:
        """Forecasts of the training data, each from the one member that was not trained on its date."""
        source, (dates, stocks) = examples_of(data, self.forecaster.settings), data.returns.shape
        forecasts = np.full((len(self.forecaster.settings.horizons), dates + 1, stocks), np.nan, np.float32)
        forecasts[:, source.rows[:, None] + 1, source.stocks] = self.forecaster.held_out.transpose(0, 1).numpy()
        forecasts[:, 1:][:, ~source.selection.ready(data, self.settings.min_history).numpy()] = np.nan
        return forecasts

    def _aim(self, forecasts: np.ndarray, data: Panel, risk: RiskModel, first: int = 0) -> IdealBook:
        """From row `first` of `forecasts` (horizons, dates + 1, stocks)."""
        quoted = data.returns.notna().to_numpy() & (True if data.members is None else data.members)
        can_hold = np.r_[np.zeros_like(quoted[:1]), quoted] & ~stopped(data)
        scored = np.ascontiguousarray(np.isfinite(forecasts[0, first:]) & can_hold[first:])
        signal = np.sum([_standardised(each[first:], scored) for each in forecasts], axis=0)
        codes = group_codes(data, self.settings)
        groups = pd.get_dummies(np.zeros(signal.shape[1]) if codes is None else codes.numpy()).to_numpy(np.float32)
        return IdealBook(risk.best_book(signal), risk.volatility[first:], scored, groups)

    def _steps(self, aim: IdealBook) -> Iterator[BandedWeights]:
        return follow(aim, np.array([self.half_life]))


def _standardised(scores: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """Each period's centred scores over their mean size, with outliers pulled in, and zero where not `scored`."""
    count = np.maximum(scored.sum(1, keepdims=True), 1).astype(np.float32)
    values = np.where(scored, scores, 0).astype(np.float32, order="C")
    values = (values - values.sum(1, keepdims=True) / count) * scored
    size = np.maximum(np.abs(values).sum(1, keepdims=True) / count, 1e-30)
    return np.clip(values / size, -_LARGEST_SCORE, _LARGEST_SCORE)
