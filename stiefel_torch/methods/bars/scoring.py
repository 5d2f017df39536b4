"""What the model on channels shares with its baselines: the way from a panel to scores."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.device import device_to_predict
from stiefel_torch.engine.market import neutralise
from stiefel_torch.engine.targets import least_days
from stiefel_torch.inputs.channels.selection import Selection
from stiefel_torch.methods.bars.examples import exposures
from stiefel_torch.methods.base import PanelMethod


class ChannelMethod(PanelMethod):
    """A method whose score is a function of a stock's channels. `fit` sets `selection`."""

    ignores_marks = True
    members_only = True  # enough for a method that is only scored and traded
    selection: Selection

    @abstractmethod
    def score_rows(self, inputs: Tensor) -> Tensor:
        """Scores (horizons, rows) of float32 `inputs` (inputs, rows), on their device."""

    @property
    def lookback(self) -> int:
        """The channels' windows, which build on one another, and that of the betas."""
        return max(Selection.of((), None, self.settings.depth).lookback, self.settings.depth)

    @property
    def least_history(self) -> int:
        return least_days(self.settings.min_history, self.selection.depth)

    def scores(self, data: Panel, head: int = 0) -> np.ndarray:
        scores = self.apply(lambda inputs: self.score_rows(inputs)[head, None], 1, data, self.members_only)
        return scores[0].double().numpy()

    def apply(
        self, score_rows: Callable[[Tensor], Tensor], outputs: int, data: Panel, members_only: bool = False
    ) -> Tensor:
        """Whatever `score_rows` makes of the panel's inputs, as neutral CPU scores (outputs, dates + 1, stocks)."""
        device = device_to_predict(self.settings.device, data.returns.size)
        wanted = self.selection.ready(data, self.settings.min_history, device)
        sparse = members_only and data.members is not None
        if sparse:
            wanted &= torch.tensor(data.members, device=device)
        scores = wanted.new_full((outputs, len(wanted) + 1, wanted.shape[1]), torch.nan, dtype=torch.float32)
        stocks = wanted.any(0).nonzero().squeeze(1)
        for block, inputs in self.selection.blocks(data, stocks.cpu().numpy(), device):
            cells, rows = wanted[:, stocks[block]].flatten(), inputs.flatten(1)
            if sparse:
                values = rows.new_full((outputs, len(cells)), torch.nan)
                values[:, cells] = score_rows(rows.index_select(1, cells.nonzero().squeeze(1)))
            else:  # scoring a few cells in vain is faster than picking out the others
                values = score_rows(rows).masked_fill_(~cells, torch.nan)
            scores[:, 1:, stocks[block]] = values.unflatten(1, inputs.shape[1:])
        return self.neutral(scores, data, sparse).cpu()

    def neutral(self, scores: Tensor, data: Panel, members_only: bool = False) -> Tensor:
        """`scores` (outputs, dates + 1, stocks), made neutral in place. Members are made so among themselves."""
        betas, groups = exposures(data, self.settings)
        if self.settings.market_removal == "none" and groups is None:
            return scores
        betas = None if betas is None else betas.to(scores)
        eligible = None if members_only else data.eligible
        outside = None if eligible is None else torch.from_numpy(~eligible).to(scores.device).T
        for values in scores.mT:
            values.copy_(neutralise(values, betas, groups))
            if outside is not None:
                among_members = neutralise(values.masked_fill(outside, torch.nan), betas, groups)
                values.copy_(torch.where(outside, values, among_members))
        return scores
