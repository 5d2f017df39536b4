"""From a panel to what the channel models learn from."""

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.doubts import WRONG_PRICES, Doubt
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.device import BYTES_FOR_BARS, choose_device
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.channels.selection import Selection
from stiefel_torch.inputs.panel import PanelInputs, as_slice
from stiefel_torch.inputs.shared import shared
from stiefel_torch.inputs.targets import MIN_DAYS, MIN_STOCKS
from stiefel_torch.maths.cross_section import count
from stiefel_torch.maths.time_series import forward_sum
from stiefel_torch.methods.bars.targets import SLOWER, Exposures, TargetTransform, exposures_of, slower_weight
from stiefel_torch.methods.ensemble.examples import Examples

_MISLEADING = (*WRONG_PRICES, Doubt.SPLIT)  # a move past the limits may be real, so it is only held within them


class BarExamples:
    """A panel's examples, and where in the panel they are.

    Attributes:
        selection: The channels.
        rows: For each period, the last row that its inputs use.
        stocks: The columns learnt from: all that were ever members, also on the dates when they were not.
        slower_weights: For each horizon, how much of a longer one's target was added to its own.
        examples: The tensors, with an output for each horizon.
    """

    def __init__(self, data: PanelInputs, settings: ModelSettings) -> None:
        self.selection = Selection.of(data.panel.fields, settings.inputs, settings.depth)
        device = choose_device(settings.device, data.panel.returns.size, BYTES_FOR_BARS)
        ever_members = self.selection.market(data, device).members.any(0)
        self.stocks = ever_members.cpu().numpy().nonzero()[0]
        returns = self._sound_returns(data, device).to(getattr(torch, settings.dtype))[:, self.stocks]
        too_new = ~self.selection.ready(data, settings.min_history, device)[:, self.stocks]

        def ahead(horizon: int) -> Tensor:
            """Each row's forward return, NaN for a stock with too little history."""
            return forward_sum(returns, horizon, settings.delay + 1).masked_fill(too_new, torch.nan)

        stocks_with_target = count(~ahead(max(settings.horizons)).isnan())[:, 0]
        self.rows: np.ndarray = np.flatnonzero(stocks_with_target.cpu().numpy() >= MIN_STOCKS)
        if len(self.rows) < MIN_DAYS:
            raise StiefelError(_why_too_little(data.panel, settings, len(self.rows)))
        rows = as_slice(self.rows)

        exposures = self._exposures(data, settings, returns)
        transform = TargetTransform(ahead(1)[rows], exposures, settings.forecast)
        inputs, demeaned = self._inputs(data, device), exposures is not None
        targets, masks = [], []
        self.slower_weights: list[float] = []
        for horizon in settings.horizons:
            forward = ahead(horizon)[rows]
            mask = ~forward.isnan()[:, None]
            target = transform(forward)[:, None]
            slower = transform(ahead(SLOWER * horizon)[rows].masked_fill(forward.isnan(), torch.nan))[:, None]
            weight = slower_weight(Examples(inputs, target, mask, SLOWER * horizon - 1, demeaned), slower)
            self.slower_weights.append(weight)
            targets.append(target + weight * slower)
            masks.append(mask)

        longest = max(settings.horizons) * (SLOWER if any(self.slower_weights) else 1)
        self.examples = Examples(inputs, torch.cat(targets, 1), torch.cat(masks, 1), longest - 1, demeaned)
        if not self.examples.targets.any():
            raise StiefelError("nothing to learn from: no day has a return that moves, once `market` is applied")

    def _sound_returns(self, data: PanelInputs, device: torch.device) -> Tensor:
        """The returns within the channels' limits, with NaN for those that would mislead."""
        market = self.selection.market(data, device)
        returns = market.returns.expm1().masked_fill_(market.traded == 0, torch.nan)
        if (doubted := data.panel.doubted(_MISLEADING)) is not None:
            returns.masked_fill_(torch.from_numpy(doubted).to(device), torch.nan)
        return returns

    def _exposures(self, data: PanelInputs, settings: ModelSettings, like: Tensor) -> Exposures | None:
        """Those of the examples' rows and stocks. A row's betas are made from it and the rows before."""
        if (exposures := exposures_of(data, settings)) is None:
            return None
        betas, groups = exposures
        return Exposures(
            None if betas is None else betas[self.rows + 1][:, self.stocks].to(like),
            None if groups is None else groups[self.stocks],
        )

    def _inputs(self, data: PanelInputs, device: torch.device) -> Tensor:
        inputs = torch.empty(len(self.rows), self.selection.size, len(self.stocks), dtype=torch.float16, device=device)
        for block, values in self.selection.blocks(data, self.stocks, device):
            inputs[..., block] = values[:, as_slice(self.rows)].transpose(0, 1)
        return inputs


def examples_of(data: PanelInputs, settings: ModelSettings) -> BarExamples:
    """The examples, which a model and its baselines share unless they differ in a setting that shapes them."""
    shaping = set(ModelSettings.model_fields) - {"training", "seed", "head", "book"}
    settings = settings.model_copy(update={"goal": "forecast", "market": settings.market_removal})
    return _examples_of(data, settings.model_dump_json(include=shaping))


@shared
def _examples_of(data: PanelInputs, settings_json: str) -> BarExamples:
    return BarExamples(data, ModelSettings.model_validate_json(settings_json))


def _why_too_little(panel: Panel, settings: ModelSettings, usable_days: int) -> str:
    dates, stocks = panel.returns.shape
    if stocks < MIN_STOCKS:
        return f"too few stocks: the data have {stocks}, and a cosine across stocks needs {MIN_STOCKS}"
    who = "stocks" if panel.members is None else "stocks of the universe"
    return (
        f"too few days: a fit needs {MIN_DAYS}, and of {dates} only {usable_days} have {MIN_STOCKS} {who} with "
        f"min_history = {settings.min_history} of depth {settings.depth}, and a sound return at delay {settings.delay} "
        f"and horizon {max(settings.horizons)}; lower one of those, or bring more history"
    )
