"""`goal = "trade"`: a forecast of several horizons, and a measure of what it is worth, for the optimiser."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.bars.examples import examples_of
from stiefel_torch.methods.bars.method import MEAN_STOCK, ChannelModel
from stiefel_torch.methods.ensemble.explaining import adding_up
from stiefel_torch.methods.panel import PanelMethod, every_row
from stiefel_torch.portfolio.market import HISTORY_ROWS
from stiefel_torch.portfolio.outlook import Outlook
from stiefel_torch.portfolio.skill import Skill, skill_so_far, standardised

_SKILL_ROWS = 750  # three years: markets were easier to forecast long ago
_NEARLY_NOTHING = 0.005  # a size of skill, so that horizons which all earn nothing count alike
_UNMEASURED = Skill(0.08, 8.0)  # of a saved model that lacks its own: the middle of six markets


class TradeModel(PanelMethod):
    """The model of channels forecasts each of `horizons`, and `portfolio/` makes weights from their blend.

    Attributes:
        forecaster: The fitted model of channels.
        blend: Each horizon's share of the score, by the square of what it earned alone.
        skill: What the score earned. Both are measured on the training data, each date forecast by the model that held
            it out.

    Example:
        >>> data = PanelInputs(bars)
        >>> tomorrow = TradeModel(ModelSettings(goal="trade", cost_bps=10)).fit(data).predict(data)[-1]
    """

    blend: np.ndarray
    skill: Skill

    def __init__(self, settings: ModelSettings, parts: UserParts | None = None) -> None:
        super().__init__(settings, parts)
        self.forecaster = ChannelModel(settings.model_copy(update={"goal": "forecast"}), parts)

    @property
    def lookback(self) -> int:
        return self.forecaster.lookback

    @property
    def least_history(self) -> int:
        return self.forecaster.least_history

    def fit(self, data: PanelInputs) -> Self:
        self.forecaster.on_checkpoint = self.on_checkpoint
        try:
            self.forecaster.fit(data)
        finally:
            self.forecaster.on_checkpoint = None
        self._measure(self._held_out_forecasts(data), data.panel)
        self.learnt_factors = self.forecaster.learnt_factors
        self.training = self.forecaster.training | {"skill": list(self.skill)}
        return self

    def predict(self, data: PanelInputs, output: int = 0) -> np.ndarray:
        """One score for all the horizons, whichever is asked for."""
        return self.predict_rows(data, every_row(data))

    def predict_rows(self, data: PanelInputs, rows: range, output: int = 0) -> np.ndarray:
        if (self, rows) not in data.cache:
            forecasts = self.forecaster.scores_by(self.forecaster.score_rows, len(self.blend), data, rows)
            data.cache[self, rows] = _blended(forecasts, self.blend, None)
        return data.cache[self, rows]

    def arrays(self) -> dict[str, np.ndarray]:
        return self.forecaster.arrays() | {"blend": self.blend, "skill": np.array(self.skill)}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        self.skill = Skill(*map(float, arrays.get("skill", _UNMEASURED)))
        self.blend = arrays.get("blend", np.ones(len(self.settings.horizons)))
        self.forecaster.restore(arrays)
        return self

    @property
    def input_names(self) -> list[str]:
        return self.forecaster.input_names

    def factor_values(self, data: PanelInputs, rows: range, count: int) -> np.ndarray:
        return self.forecaster.factor_values(data, rows, count)

    def explain(self, data: PanelInputs, output: int = 0) -> pd.DataFrame:
        """The parts of the blended score. Each horizon's are scaled as its forecast is, to a z-score."""
        is_scored, tables = ~np.isnan(self.predict(data)[-1]), []
        for horizon, share in enumerate(self.blend):
            table = self.forecaster.explain(data, horizon)[is_scored].drop(columns=MEAN_STOCK, errors="ignore")
            table -= table.mean()
            forecast = table.sum(axis=1).to_numpy()
            scale = np.divide(standardised(forecast), forecast, out=np.zeros_like(forecast), where=forecast != 0)
            tables.append(table.mul(share * scale, axis=0))
        total = sum(tables[1:], tables[0])
        total[:] = adding_up(total.to_numpy().T, self.predict(data)[-1, is_scored]).T
        return total.reindex(data.panel.returns.columns)

    def lag_shapes(self) -> dict[str, np.ndarray]:
        return self.forecaster.lag_shapes()

    def _held_out_forecasts(self, data: PanelInputs) -> np.ndarray:
        """(horizons, dates + 1, stocks), for the dates that skill is measured on."""
        source, (dates, stocks) = examples_of(data, self.forecaster.settings), data.panel.returns.shape
        forecasts = np.full((len(self.settings.horizons), dates + 1, stocks), np.nan, np.float32)
        first = max(len(source.rows) - _SKILL_ROWS, 0)
        held_out = self.forecaster.fitted.held_out_since(first, source.examples)
        forecasts[:, source.rows[first:, None] + 1, source.stocks] = held_out.transpose(0, 1).numpy()
        too_new = ~source.selection.ready(data, self.settings.min_history).numpy()
        forecasts[:, 1:][:, too_new] = np.nan
        return forecasts

    def _measure(self, forecasts: np.ndarray, panel: Panel) -> None:
        dates = len(panel.returns)
        rows = range(max(dates - _SKILL_ROWS, 0), dates)
        recent = panel.cut(range(max(rows.start - HISTORY_ROWS, 0), dates))
        eligible = ~np.isnan(forecasts[0, rows]) & (True if panel.eligible is None else panel.eligible[rows])
        moves = Outlook(recent, len(recent.returns) - len(rows), eligible).moves

        def skill_of(blend: np.ndarray) -> Skill:
            # Nobody trades at the close that made a score, so what is gone a period later is worth nothing.
            scores = _blended(forecasts[:, rows], blend, eligible)
            return Skill(*skill_so_far(scores, moves, max(self.settings.delay, 1))[-1].tolist())

        earned = np.square([skill_of(alone).size for alone in np.eye(len(forecasts))]) + _NEARLY_NOTHING**2
        self.blend = earned / earned.sum()
        self.skill = skill_of(self.blend)


def _blended(forecasts: np.ndarray, blend: np.ndarray, eligible: np.ndarray | None) -> np.ndarray:
    """The weighted sum of the eligible stocks' z-scores, from `forecasts` (horizons, periods, stocks)."""
    is_scored = ~np.isnan(forecasts[0]) & (True if eligible is None else eligible)
    total = np.zeros(is_scored.shape)
    for scores, share in zip(forecasts, blend, strict=True):
        if share:
            total += share * standardised(np.where(is_scored, scores, np.nan))
    return np.where(is_scored, total, np.nan)
