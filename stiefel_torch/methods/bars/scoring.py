"""What the model of channels shares with its baselines: the way from a panel to scores."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.engine.device import device_to_predict
from stiefel_torch.inputs.channels.selection import Selection, lookback
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.maths.cross_section import neutralise_in_universe
from stiefel_torch.maths.time_series import least_days
from stiefel_torch.methods.bars.targets import exposures_of
from stiefel_torch.methods.panel import PanelMethod


class ChannelMethod(PanelMethod):
    """A method whose score is a function of a stock's channels. `fit` sets `selection`."""

    reads_doubts = False
    members_only = True  # whether stocks outside the universe go unscored, which is enough to be judged and traded
    selection: Selection

    @abstractmethod
    def score_rows(self, inputs: Tensor) -> Tensor:
        """Scores (horizons, rows) of float32 `inputs` (inputs, rows), on their device. A row is a stock on a date."""

    @property
    def lookback(self) -> int:
        """The channels' windows, which build on one another, and that of the betas."""
        return max(lookback(self.settings.depth), self.settings.depth)

    @property
    def least_history(self) -> int:
        return least_days(self.settings.min_history, self.selection.depth)

    def predict(self, data: PanelInputs, output: int = 0) -> np.ndarray:
        scores = self.scores_by(lambda inputs: self.score_rows(inputs)[output, None], 1, data, self.members_only)
        return scores[0].double().numpy()

    def scores_by(
        self, score_rows: Callable[[Tensor], Tensor], outputs: int, data: PanelInputs, members_only: bool = False
    ) -> Tensor:
        """Whatever `score_rows` makes of the panel's inputs, as neutral CPU scores (outputs, dates + 1, stocks)."""
        panel = data.panel
        device = device_to_predict(self.settings.device, panel.returns.size)
        wanted = self.selection.ready(data, self.settings.min_history, device)
        members_only = members_only and panel.members is not None
        if members_only:
            wanted &= torch.tensor(panel.members, device=device)

        scores = wanted.new_full((outputs, len(wanted) + 1, wanted.shape[1]), torch.nan, dtype=torch.float32)
        stocks = wanted.any(0).nonzero().squeeze(1)
        for block, inputs in self.selection.blocks(data, stocks.cpu().numpy(), device):
            cells, rows = wanted[:, stocks[block]].flatten(), inputs.flatten(1)
            if members_only:
                values = rows.new_full((outputs, len(cells)), torch.nan)
                values[:, cells] = score_rows(rows.index_select(1, cells.nonzero().squeeze(1)))
            else:  # scoring a few cells in vain is faster than picking out the others
                values = score_rows(rows).masked_fill_(~cells, torch.nan)
            scores[:, 1:, stocks[block]] = values.unflatten(1, inputs.shape[1:])

        if (exposures := exposures_of(data, self.settings)) is not None:
            betas = None if exposures.betas is None else exposures.betas.to(scores)
            eligible = None if members_only else panel.eligible
            members = None if eligible is None else torch.from_numpy(eligible).to(device)
            for values in scores:
                values.copy_(neutralise_in_universe(values, members, betas, exposures.groups))
        return scores.cpu()
