"""What the model of channels shares with its baselines: the way from a panel to scores."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.engine.device import BYTES_FOR_BARS, device_to_predict
from stiefel_torch.inputs.channels.selection import Selection, lookback
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.maths.cross_section import neutralise_in_universe
from stiefel_torch.maths.time_series import least_days
from stiefel_torch.methods.bars.targets import exposures_of
from stiefel_torch.methods.panel import PanelMethod, every_row

_MOST_KEPT = 500_000  # stocks times dates, about 200 MB of inputs


class _Cells(NamedTuple):
    """Some cells to score: the position of each among the rows that were asked for, its stock, and its `inputs`."""

    rows: Tensor
    stocks: Tensor
    inputs: Tensor


class ChannelMethod(PanelMethod):
    """A method whose score is a function of a stock's channels. `fit` sets `selection`."""

    reads_doubts = False
    is_costly = True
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
        scores = self.scores_by(lambda inputs: self.score_rows(inputs)[output, None], 1, data, members_only=False)
        return scores[0].astype(float)

    def predict_rows(self, data: PanelInputs, rows: range, output: int = 0) -> np.ndarray:
        return self.scores_by(lambda inputs: self.score_rows(inputs)[output, None], 1, data, rows)[0].astype(float)

    def scores_by(
        self,
        score_rows: Callable[[Tensor], Tensor],
        outputs: int,
        data: PanelInputs,
        rows: range | None = None,
        members_only: bool = True,
    ) -> np.ndarray:
        """Whatever `score_rows` makes of the inputs, as neutral scores (outputs, rows, stocks).

        The rows are counted as those of `predict`, and by default are all of them.
        """
        panel, rows = data.panel, rows or every_row(data)
        chosen = slice(rows.start, rows.stop, rows.step)
        device = device_to_predict(self.settings.device, panel.returns.size, BYTES_FOR_BARS)
        is_ready = self.selection.ready(data, self.settings.min_history, device)
        wanted = torch.cat([torch.zeros_like(is_ready[:1]), is_ready])[chosen]
        members = None if panel.eligible is None else torch.from_numpy(panel.eligible[chosen]).to(device)
        if members_only and members is not None:
            wanted, members = wanted & members, None

        blocks: Iterable[_Cells] = self._cells(data, rows, wanted)
        is_held_out_block = rows.start > 0 and members is None
        if is_held_out_block and wanted.sum() <= _MOST_KEPT:  # a split's methods and checkpoints share its inputs
            key = (self.selection.to_bytes().tobytes(), self.settings.min_history, rows, device)
            blocks = data.cache[key] = data.cache.get(key) or list(blocks)
        scores = wanted.new_full((outputs, *wanted.shape), torch.nan, dtype=torch.float32)
        for cells in blocks:
            scores[:, cells.rows, cells.stocks] = score_rows(cells.inputs)

        if (exposures := exposures_of(data, self.settings)) is not None:
            betas = None if exposures.betas is None else exposures.betas[chosen].to(scores)
            for values in scores:
                values.copy_(neutralise_in_universe(values, members, betas, exposures.groups))
        return scores.cpu().numpy()

    def _cells(self, data: PanelInputs, rows: range, wanted: Tensor) -> Iterator[_Cells]:
        """The `wanted` cells (rows, stocks), a few stocks at a time."""
        stocks = wanted.any(0).nonzero().squeeze(1)
        for block, inputs in self.selection.blocks(data, stocks.cpu().numpy(), wanted.device):
            positions, columns = wanted[:, stocks[block]].nonzero().unbind(1)
            dates = rows.start + rows.step * positions - 1  # a row's inputs end on the date before it
            places = (dates * inputs.shape[-1] + columns).expand(len(inputs), -1)
            yield _Cells(positions, stocks[block][columns], inputs.flatten(1).gather(1, places))
