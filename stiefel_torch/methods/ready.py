"""Scores that were made elsewhere, as a method."""

from typing import Self

import numpy as np
import pandas as pd

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.panel import PanelMethod


class ReadyScores(PanelMethod):
    """Looks up `scores`, dates down and stocks across, each dated by the close at which it was known."""

    is_users = True
    learns = fits_in_sample = False

    def __init__(self, settings: ModelSettings, scores: pd.DataFrame) -> None:
        super().__init__(settings)
        self.scores = scores

    def for_refit(self) -> Self:
        return self

    def fit(self, data: PanelInputs) -> Self:
        return self

    def predict(self, data: PanelInputs, output: int = 0) -> np.ndarray:
        """What was known at one close is the prediction for the next row."""
        known = self.scores.reindex_like(data.panel.returns).to_numpy(float)
        return np.vstack([np.full_like(known[:1], np.nan), known])
