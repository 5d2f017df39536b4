"""`goal = "trade"`: a forecast of several horizons, and a measure of what it is worth, for the optimiser."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.bars.examples import examples_of
from stiefel_torch.methods.bars.method import ChannelModel
from stiefel_torch.methods.panel import PanelMethod
from stiefel_torch.portfolio.market import HISTORY
from stiefel_torch.portfolio.outlook import Outlook
from stiefel_torch.portfolio.skill import Skill, skill_so_far, standardised

_SKILL_ROWS = 750  # three years: markets were easier to forecast long ago
_UNMEASURED = Skill(0.08, 8.0)  # of a saved model that lacks its own: the middle of six markets


class TradeModel(PanelMethod):
    """The model of channels forecasts each of `horizons`, and they count alike. `portfolio/` makes the weights.

    Attributes:
        forecaster: The fitted model of channels.
        skill: What the scores earned on the training data, each date forecast by the model that held it out.

    Example:
        >>> data = PanelInputs(bars)
        >>> tomorrow = TradeModel(ModelSettings(goal="trade", cost_bps=10)).fit(data).predict(data)[-1]
    """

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
        self.skill = self._held_out_skill(data)
        self.training = self.forecaster.training | {"skill": list(self.skill)}
        return self

    def predict(self, data: PanelInputs, output: int = 0) -> np.ndarray:
        """One score for all the horizons, whichever is asked for."""
        if self not in data.cache:
            horizons = len(self.settings.horizons)
            forecasts = self.forecaster.scores_by(self.forecaster.score_rows, horizons, data, members_only=True)
            data.cache[self] = _blended(forecasts.numpy(), data.panel)
        return data.cache[self]

    def arrays(self) -> dict[str, np.ndarray]:
        return self.forecaster.arrays() | {"skill": np.array(self.skill)}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        self.skill = Skill(*map(float, arrays.get("skill", _UNMEASURED)))
        self.forecaster.restore(arrays)
        return self

    def lag_shapes(self) -> dict[str, np.ndarray]:
        return self.forecaster.lag_shapes()

    def _held_out_skill(self, data: PanelInputs) -> Skill:
        source, (dates, stocks) = examples_of(data, self.forecaster.settings), data.panel.returns.shape
        forecasts = np.full((len(self.settings.horizons), dates + 1, stocks), np.nan, np.float32)
        forecasts[:, source.rows[:, None] + 1, source.stocks] = self.forecaster.held_out.transpose(0, 1).numpy()
        too_new = ~source.selection.ready(data, self.settings.min_history).numpy()
        forecasts[:, 1:][:, too_new] = np.nan

        rows = min(dates, _SKILL_ROWS)
        scores = _blended(forecasts, data.panel)[-rows - 1 : -1]
        recent = data.panel.cut(range(max(dates - rows - HISTORY, 0), dates))
        moves = Outlook(recent, len(recent.returns) - rows, ~np.isnan(scores)).moves
        # Nobody trades at the close that made a score, so what is gone a period later is worth nothing.
        return Skill(*skill_so_far(scores, moves, max(self.settings.delay, 1))[-1].tolist())


def _blended(forecasts: np.ndarray, panel: Panel) -> np.ndarray:
    """The mean of the members' z-scores, from `forecasts` (horizons, dates + 1, stocks)."""
    is_scored = ~np.isnan(forecasts[0]) & (True if panel.eligible is None else panel.eligible)
    total = sum(standardised(np.where(is_scored, scores, np.nan)) for scores in forecasts)
    return np.where(is_scored, total / len(forecasts), np.nan).astype(float)
