"""What the model on channels shares with its baselines: the way from a panel to scores."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.market import neutralise
from stiefel_torch.inputs.channels.selection import Selection
from stiefel_torch.methods.bars.examples import exposures
from stiefel_torch.methods.base import PanelMethod


class ChannelMethod(PanelMethod):
    """A method whose score is a function of a stock's channels. `fit` sets `selection`."""

    ignores_marks = True
    selection: Selection

    @abstractmethod
    def score_rows(self, inputs: Tensor) -> Tensor:
        """Scores (horizons, rows) of float32 `inputs` (inputs, rows), on the CPU."""

    @property
    def lookback(self) -> int:
        """The channels' windows, which build on one another, and that of the betas."""
        return max(Selection.of((), None, self.settings.depth).lookback, self.settings.depth)

    @property
    def least_history(self) -> int:
        return self.selection.least_days(self.settings.min_history)

    def scores(self, data: Panel, head: int = 0) -> np.ndarray:
        return self.apply(lambda inputs: self.score_rows(inputs)[head, None], data)[0].double().numpy()

    def apply(self, score_rows: Callable[[Tensor], Tensor], data: Panel) -> Tensor:
        """Whatever `score_rows` makes of the panel's inputs, as neutral scores (its outputs, dates + 1, stocks)."""
        blocks = self.selection.blocks(data)
        parts = [score_rows(inputs.flatten(1)).unflatten(1, inputs.shape[1:]) for _, inputs in blocks]
        scores = torch.cat(parts, -1).masked_fill_(~self.selection.ready(data, self.settings.min_history), torch.nan)
        return self.neutral(pad(scores, (0, 0, 1, 0), value=torch.nan), data)

    def neutral(self, scores: Tensor, data: Panel) -> Tensor:
        """`scores` (outputs, dates + 1, stocks), made neutral in place. Members are made so among themselves."""
        betas, groups = exposures(data, self.settings)
        if self.settings.market_removal == "none" and groups is None:
            return scores
        betas = None if betas is None else betas.to(scores)
        outside = None if (eligible := data.eligible) is None else torch.from_numpy(~eligible).T
        for values in scores.mT:
            values.copy_(neutralise(values, betas, groups))
            if outside is not None:
                among_members = neutralise(values.masked_fill(outside, torch.nan), betas, groups)
                values.copy_(torch.where(outside, values, among_members))
        return scores
