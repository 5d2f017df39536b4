"""`goal = "trade"`: a forecast, turned into the book that keeps most after costs."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
import pandas as pd

from stiefel_torch.config.base import resolve
from stiefel_torch.config.model import GOALS, ModelSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.base import Customisation, PanelMethod, Watcher
from stiefel_torch.methods.trade.pace import Aim, Step, follow, learn_half_life
from stiefel_torch.methods.trade.risk import RiskModel

_WEEK = 5  # of 1, 5, 20 and 60 days and their mixes, the horizon that kept most after costs of 10 to 60 bp
_DAILY = 200  # periods a year from which data count as daily or faster
_HELD_OUT = 1 / 3  # of the training rows, to learn the pace on
_BASIS_POINT = 1e-4


class TradeModel(PanelMethod):
    """Weights to hold, long 1 and short 1, from three steps.

    1. The `forecast` goal's model predicts the next week's return, or those of `horizons` if any is above 1.
    2. A risk model turns the forecast μ into the best book without costs, Σ⁻¹μ.
    3. The weights follow that book's moving average, with a no-trade band. The half-life is the one that did best after
       `cost_bps` on the last third of the training data, with a forecast that was fitted without it.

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
        self.forecaster = self._forecaster(settings.horizons)

    @property
    def lookback(self) -> None:
        """A position depends on the one before it."""
        return None

    def fit(self, data: Panel, watch: Watcher | None = None) -> Self:
        is_daily = data.summary.periods_per_year >= _DAILY
        horizons = [_WEEK] if self.settings.horizons == [1] and is_daily else self.settings.horizons
        self.forecaster = self._forecaster(horizons).fit(data, watch)

        rows = len(data.returns)
        split = rows - round(_HELD_OUT * max(rows - self.settings.depth, rows / 3))
        try:
            earlier = self._forecaster(horizons).fit(data.cut(range(split)))
        except StiefelError as error:
            raise StiefelError(
                f"goal trade keeps {rows - split:,} of the {rows:,} rows to learn how fast to trade, and then {error}"
            ) from None
        risk = RiskModel(data)
        earned = risk.excess[split + self.settings.delay :]
        aim = self._aim(earlier, data, risk, first=split)
        self.half_life = learn_half_life(aim, earned, self.settings.cost_bps * _BASIS_POINT)
        self.training = self.forecaster.training | {"half_life": self.half_life}
        return self

    def scores(self, data: Panel, head: int = 0) -> np.ndarray:
        """The weights to hold, NaN for a stock that cannot be held. Row t is for the return of row t + delay."""
        aim = self._aim(self.forecaster, data, RiskModel(data))
        weights = np.full(aim.book.shape, np.nan)
        for row, step in enumerate(self._steps(aim)):
            np.copyto(weights[row], step.weights[0], where=aim.scored[row])
        return weights

    def next_book(self, data: Panel) -> pd.DataFrame:
        """The last row of `scores` as `weight`, between the `low` and `high` ends of each stock's no-trade band."""
        aim = self._aim(self.forecaster, data, RiskModel(data))
        step = deque(self._steps(aim), maxlen=1).pop()
        book = pd.DataFrame({"weight": step.weights[0], "low": step.low[0], "high": step.high[0]}, data.returns.columns)
        return book.astype(float)[aim.scored[-1]]

    def arrays(self) -> dict[str, np.ndarray]:
        pace = {"half_life": np.array([self.half_life]), "trade_horizons": np.array(self.forecaster.settings.horizons)}
        return self.forecaster.arrays() | pace

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        rest = dict(arrays)
        self.half_life = float(rest.pop("half_life")[0])
        self.forecaster = self._forecaster(rest.pop("trade_horizons").tolist()).restore(rest)
        return self

    def lag_shapes(self) -> dict[str, np.ndarray]:
        return self.forecaster.lag_shapes()

    def _forecaster(self, horizons: list[int]) -> PanelMethod:
        settings = self.settings.model_copy(update={"goal": "forecast", "horizons": horizons})
        return resolve(GOALS["forecast"].home(channels=settings.inputs != ["returns"]))(settings, self.own)

    def _aim(self, forecaster: PanelMethod, data: Panel, risk: RiskModel, first: int = 0) -> Aim:
        """From row `first` on. Horizons count alike."""
        heads = [forecaster.scores(data, head)[first:] for head in range(len(forecaster.settings.horizons))]
        can_trade = data.returns.notna().to_numpy() & (True if data.members is None else data.members)
        scored = np.isfinite(heads[0]) & np.r_[np.zeros_like(can_trade[:1]), can_trade][first:]
        signal = np.sum([_standardised(each, scored) for each in heads], axis=0)
        groups = np.ones((signal.shape[1], 1), np.float32)
        return Aim(risk.best_book(signal), risk.volatility[first:], scored, groups)

    def _steps(self, aim: Aim) -> Iterator[Step]:
        return follow(aim, np.array([self.half_life]))


def _standardised(scores: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """Each period's z-scores over the `scored` stocks, and zero elsewhere."""
    count = np.maximum(scored.sum(1, keepdims=True), 1).astype(np.float32)
    values = np.where(scored, scores, 0).astype(np.float32, order="C")
    values = (values - values.sum(1, keepdims=True) / count) * scored
    return values / np.maximum(np.sqrt(np.square(values).sum(1, keepdims=True) / count), 1e-30)
