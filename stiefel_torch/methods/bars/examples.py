"""From a panel to what the channel models learn from."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.doubts import WRONG_PRICES, Doubt
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.device import choose_device
from stiefel_torch.engine.market import past_betas
from stiefel_torch.engine.targets import forward_sum
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.channels.selection import Selection
from stiefel_torch.inputs.memory import remembered
from stiefel_torch.inputs.returns import as_slice, group_codes, returns_tensor
from stiefel_torch.methods.bars.targets import SLOWER, Shaper, slower_weight
from stiefel_torch.methods.goals.preparation import MIN_DAYS, MIN_STOCKS
from stiefel_torch.methods.network_examples import Examples

_MISLEADING = (*WRONG_PRICES, Doubt.SPLIT)  # a move past the limits may be real, so it is only held within them


class BarExamples:
    """A panel's examples, and where in the panel they are.

    Attributes:
        selection: The channels.
        rows: For each period, the last row that its inputs use.
        stocks: The columns learnt from: all that were ever members, also on the dates when they were not.
        slower_weights: For each horizon, how much of a longer one's target was added to its own.
        examples: The tensors, with a head for each horizon.
    """

    def __init__(self, data: Panel, settings: ModelSettings) -> None:
        self.selection = Selection.of(data.fields, settings.inputs, settings.depth)
        device = choose_device(settings.device, data.returns.size)
        self.stocks = np.flatnonzero(self.selection.market(data, device).members.sum(0).cpu().numpy())
        returns, unready = (each.T[self.stocks] for each in self._returns(data, settings, device))

        def ahead(horizon: int) -> Tensor:
            return forward_sum(returns, horizon, settings.delay + 1).masked_fill(unready, torch.nan)

        known = ahead(max(settings.horizons)).isnan().logical_not_().sum(0)
        self.rows = np.flatnonzero(known.cpu().numpy() >= MIN_STOCKS)
        if len(self.rows) < MIN_DAYS:
            raise StiefelError(_too_little(data, settings, len(self.rows)))
        rows = as_slice(self.rows)

        betas, groups = exposures(data, settings)
        betas = None if betas is None else betas[self.stocks, 1:][:, rows].to(returns)
        groups = None if groups is None else groups[self.stocks]
        centred = settings.market_removal != "none" or groups is not None
        shape = Shaper(ahead(1)[:, rows], (betas, groups) if centred else None, settings.forecast)
        inputs, targets, masks = self._inputs(data, device), [], []
        self.slower_weights: list[float] = []
        for horizon in settings.horizons:
            own = ahead(horizon)[:, rows]
            mask = ~own.isnan()
            slower = shape(ahead(SLOWER * horizon)[:, rows].masked_fill(~mask, torch.nan))
            target, slower, mask = (each.T.contiguous()[:, None] for each in (shape(own), slower, mask))
            weight = slower_weight(Examples(inputs, target, mask, SLOWER * horizon - 1, centred), slower)
            self.slower_weights.append(weight)
            targets.append(target + weight * slower)
            masks.append(mask)
        longest = max(settings.horizons) * (SLOWER if any(self.slower_weights) else 1)
        self.examples = Examples(inputs, torch.cat(targets, 1), torch.cat(masks, 1), longest - 1, centred)
        if not self.examples.targets.any():
            raise StiefelError("nothing to learn from: no day has a return that moves, once `market` is applied")

    def _returns(self, data: Panel, settings: ModelSettings, device: torch.device) -> tuple[Tensor, Tensor]:
        """(dates, stocks): the returns, with NaN for those that would mislead, and who has too little history."""
        market = self.selection.market(data, device)
        returns = market.returns.expm1().masked_fill_(market.traded == 0, torch.nan)
        if (doubted := data.doubted(_MISLEADING)) is not None:
            returns.masked_fill_(torch.from_numpy(doubted).to(device), torch.nan)
        return returns.to(getattr(torch, settings.dtype)), ~self.selection.ready(data, settings.min_history, device)

    def _inputs(self, data: Panel, device: torch.device) -> Tensor:
        size = len(self.rows), self.selection.size, len(self.stocks)
        inputs = torch.empty(size, dtype=torch.float16, device=device)
        for block, values in self.selection.blocks(data, self.stocks, device):
            inputs[..., block] = values[:, as_slice(self.rows)].transpose(0, 1)
        return inputs


def examples_of(data: Panel, settings: ModelSettings) -> BarExamples:
    """The examples, which a model and its baselines share."""
    shaping = set(ModelSettings.model_fields) - {"training", "seed", "head"}
    return _examples_of(data, settings.model_dump_json(include=shaping))


@partial(remembered, most=1)  # they are large, and a run is done with one split before the next
def _examples_of(data: Panel, settings: str) -> BarExamples:
    return BarExamples(data, ModelSettings.model_validate_json(settings))


def exposures(data: Panel, settings: ModelSettings) -> tuple[Tensor | None, Tensor | None]:
    """The betas (stocks, dates + 1) and the groups' codes (stocks,) that the settings ask to be neutral to."""
    wants_betas = settings.market_removal == "beta"
    return past_betas(returns_tensor(data), settings.depth) if wants_betas else None, group_codes(data, settings)


def _too_little(data: Panel, settings: ModelSettings, found: int) -> str:
    dates, stocks = data.returns.shape
    if stocks < MIN_STOCKS:
        return f"too few stocks: the data have {stocks}, and a cosine across stocks needs {MIN_STOCKS}"
    who = "stocks" if data.members is None else "stocks of the universe"
    return (
        f"too few days: a fit needs {MIN_DAYS}, and of {dates} only {found} have {MIN_STOCKS} {who} with min_history = "
        f"{settings.min_history} of depth {settings.depth}, and a sound return at delay {settings.delay} and horizon "
        f"{max(settings.horizons)}; lower one of those, or bring more history"
    )
