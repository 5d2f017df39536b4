"""`goal = "trade"`: a forecast, turned into the book that keeps most after costs."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
import pandas as pd

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.market.activity import stopped
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.inputs.panel import PanelInputs, group_codes
from stiefel_torch.maths.cross_section import demean, mean, reciprocal
from stiefel_torch.methods.bars.examples import examples_of
from stiefel_torch.methods.bars.method import ChannelModel
from stiefel_torch.methods.panel import PanelMethod
from stiefel_torch.portfolio.market import BASIS_POINT
from stiefel_torch.portfolio.risk import RiskModel
from stiefel_torch.portfolio.smoothing import BandedWeights, IdealBook, best_half_life, follow

_HALF_LIFE_ROWS = 1250  # five years: enough to tell half-lives apart, and older markets moved at other speeds
_LARGEST_SCORE = 4.0  # in mean absolute scores, about three standard deviations: beyond lie mostly wrong prices


class TradeModel(PanelMethod):
    """Weights to hold, long 1 and short 1, from three steps.

    1. The model of channels forecasts each of `horizons`, and they count alike.
    2. A risk model turns the forecast μ into the best book without costs, Σ⁻¹μ.
    3. The weights follow that book's moving average, with a no-trade band. The half-life is the one that did best after
       `cost_bps` on the training data, where each date's forecast comes from a model that was not fitted on it.

    Attributes:
        forecaster: The fitted model of step 1.
        half_life: That of step 3, in periods.

    Example:
        >>> data = PanelInputs(bars)
        >>> tomorrow = TradeModel(ModelSettings(goal="trade", cost_bps=10)).fit(data).predict(data)[-1]
    """

    gives_weights = True
    half_life: float

    def __init__(self, settings: ModelSettings, parts: UserParts | None = None) -> None:
        super().__init__(settings, parts)
        self.forecaster = ChannelModel(settings.model_copy(update={"goal": "forecast"}), parts)

    @property
    def least_history(self) -> int:
        return self.forecaster.least_history

    def fit(self, data: PanelInputs) -> Self:
        self.forecaster.on_checkpoint = self.on_checkpoint
        try:
            self.forecaster.fit(data)
        finally:
            self.forecaster.on_checkpoint = None
        risk, first = RiskModel(data.panel), max(len(data.panel.returns) - _HALF_LIFE_ROWS, 0)
        ideal = self._ideal_book(self._held_out_forecasts(data), data.panel, risk, first)
        earned = risk.excess[first + self.settings.delay :]
        self.half_life = best_half_life(ideal, earned, self.settings.cost_bps * BASIS_POINT)
        self.training = self.forecaster.training | {"half_life": self.half_life}
        return self

    def predict(self, data: PanelInputs, output: int = 0) -> np.ndarray:
        """The weights to hold, NaN for a stock that cannot be held. Row t is for the return of row t + delay."""
        can_hold, books = self._books(data)
        weights = np.full(can_hold.shape, np.nan)
        for row, book in enumerate(books):
            np.copyto(weights[row], book.weights[0], where=can_hold[row])
        return weights

    def next_book(self, data: PanelInputs) -> pd.DataFrame:
        """The last row of `predict` as `weight`, between the `low` and `high` ends of each stock's no-trade band."""
        can_hold, books = self._books(data)
        last = deque(books, maxlen=1).pop()
        columns = {"weight": last.weights[0], "low": last.low[0], "high": last.high[0]}
        return pd.DataFrame(columns, data.panel.returns.columns, dtype=float)[can_hold[-1]]

    def arrays(self) -> dict[str, np.ndarray]:
        return self.forecaster.arrays() | {"half_life": np.array([self.half_life])}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        self.half_life = float(arrays["half_life"][0])
        self.forecaster.restore(arrays)
        return self

    def lag_shapes(self) -> dict[str, np.ndarray]:
        return self.forecaster.lag_shapes()

    def _books(self, data: PanelInputs) -> tuple[np.ndarray, Iterator[BandedWeights]]:
        """Who can be held in each row, and each row's weights."""
        forecasts = self.forecaster.scores_by(self.forecaster.score_rows, len(self.settings.horizons), data)
        ideal = self._ideal_book(forecasts.numpy(), data.panel, RiskModel(data.panel))
        return ideal.can_hold, follow(ideal, np.array([self.half_life]))

    def _held_out_forecasts(self, data: PanelInputs) -> np.ndarray:
        """Forecasts of the training data, each from the one model that was not trained on its date."""
        source, (dates, stocks) = examples_of(data, self.forecaster.settings), data.panel.returns.shape
        forecasts = np.full((len(self.settings.horizons), dates + 1, stocks), np.nan, np.float32)
        forecasts[:, source.rows[:, None] + 1, source.stocks] = self.forecaster.held_out.transpose(0, 1).numpy()
        too_new = ~source.selection.ready(data, self.settings.min_history).numpy()
        forecasts[:, 1:][:, too_new] = np.nan
        return forecasts

    def _ideal_book(self, forecasts: np.ndarray, panel: Panel, risk: RiskModel, first: int = 0) -> IdealBook:
        """From row `first` of `forecasts` (horizons, dates + 1, stocks)."""
        quoted = panel.returns.notna().to_numpy() & (True if panel.members is None else panel.members)
        trades = np.vstack([np.zeros_like(quoted[:1]), quoted]) & ~stopped(panel)
        can_hold = np.ascontiguousarray(np.isfinite(forecasts[0, first:]) & trades[first:])
        signal = np.sum([_standardised(scores[first:], can_hold) for scores in forecasts], axis=0)
        codes = group_codes(panel, self.settings)
        groups = pd.get_dummies(np.zeros(signal.shape[1]) if codes is None else codes).to_numpy(np.float32)
        return IdealBook(risk.best_book(signal), risk.volatility[first:], can_hold, groups)


def _standardised(scores: np.ndarray, can_hold: np.ndarray) -> np.ndarray:
    """Each period's demeaned scores over their mean size, with outliers pulled in, and zero where none can be held."""
    deviations = demean(scores, can_hold)
    scaled = deviations * reciprocal(mean(np.abs(deviations), can_hold))
    return scaled.clip(-_LARGEST_SCORE, _LARGEST_SCORE)
