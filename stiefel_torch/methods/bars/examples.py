"""From a panel to what the channel models learn from."""

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.doubts import WRONG_PRICES, Doubt
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.device import choose_device
from stiefel_torch.engine.market import neutralise, past_betas
from stiefel_torch.engine.model import unit
from stiefel_torch.engine.targets import forward_sum
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.channels.market import tensor_of
from stiefel_torch.inputs.channels.selection import Selection
from stiefel_torch.inputs.memory import remembered
from stiefel_torch.inputs.returns import group_codes, returns_tensor
from stiefel_torch.methods.goals.components import shared_components
from stiefel_torch.methods.goals.preparation import MIN_DAYS, MIN_STOCKS
from stiefel_torch.methods.network_examples import Examples

_MISLEADING = (*WRONG_PRICES, Doubt.SPLIT)  # a move past the limits may be real, so it is only held within them
_RANK_SCALE = 1.3  # tanh(y / (this · mean |y|)) is close to the centred rank of a fat-tailed y
_WHITENING_PERIODS = 500  # about two years: what stocks share changes, and takes about that long to measure


class BarExamples:
    """A panel's examples, and where in the panel they are.

    Attributes:
        selection: The channels.
        horizons: One for each head.
        rows: For each period, the last row that its inputs use.
        stocks: The columns learnt from: all that were ever members, also on the dates when they were not.
        examples: The tensors.
    """

    def __init__(self, data: Panel, settings: ModelSettings) -> None:
        self.selection = Selection.of(data.fields, settings.inputs, settings.depth)
        self.horizons = list(settings.horizons)
        device = choose_device(settings.device, data.returns.size)
        market = self.selection.market(data, device)
        self.stocks = np.flatnonzero(market.members.sum(0).cpu().numpy())
        columns = torch.from_numpy(self.stocks).to(device)

        returns = market.returns.expm1().masked_fill_(market.traded == 0, torch.nan)
        if (doubted := data.doubted(_MISLEADING)) is not None:
            returns.masked_fill_(tensor_of(doubted, device) > 0, torch.nan)
        returns = returns.T[columns].to(getattr(torch, settings.dtype))
        unready = ~self.selection.ready(data, settings.min_history, device).T[columns]
        targets = torch.stack([forward_sum(returns, horizon, settings.delay + 1) for horizon in self.horizons])
        targets.masked_fill_(unready, torch.nan)
        usable = (targets.isnan().logical_not_().sum(1) >= MIN_STOCKS).all(0)
        rows = usable.nonzero().squeeze(1)
        self.rows = rows.cpu().numpy()
        if len(rows) < MIN_DAYS:
            raise StiefelError(_too_little(data, settings, len(rows)))

        betas, groups = exposures(data, settings)
        betas = None if betas is None else betas[self.stocks][:, self.rows + 1].to(targets)
        groups = None if groups is None else groups[self.stocks]
        centred = settings.market_removal != "none" or groups is not None
        targets = targets[..., rows]
        mask = ~targets.isnan()
        for target in targets:
            target.copy_(_shaped(target, betas, groups, centred, settings))
        if not targets.any():
            raise StiefelError("nothing to learn from: no day has a return that moves, once `market` is applied")

        inputs = torch.empty(len(rows), len(self.selection.names), len(columns), dtype=torch.float16, device=device)
        for block, values in self.selection.blocks(data, self.stocks, device):
            inputs[..., block] = values[:, _as_slice(self.rows, rows)].transpose(0, 1)
        targets, mask = (each.permute(2, 0, 1).contiguous() for each in (targets, mask))
        self.examples = Examples(inputs, targets, mask, max(self.horizons) + settings.delay - 1, centred)


def examples_of(data: Panel, settings: ModelSettings) -> BarExamples:
    """The examples, which a model and its baselines share while `data` lives."""
    shaping = set(ModelSettings.model_fields) - {"training", "seed", "head"}
    return _examples_of(data, settings.model_dump_json(include=shaping))


@remembered
def _examples_of(data: Panel, settings: str) -> BarExamples:
    return BarExamples(data, ModelSettings.model_validate_json(settings))


def exposures(data: Panel, settings: ModelSettings) -> tuple[Tensor | None, Tensor | None]:
    """The betas (stocks, dates + 1) and the groups' codes (stocks,) that the settings ask to be neutral to."""
    wants_betas = settings.market_removal == "beta"
    return past_betas(returns_tensor(data), settings.depth) if wants_betas else None, group_codes(data, settings)


def _shaped(
    returns: Tensor, betas: Tensor | None, groups: Tensor | None, centred: bool, settings: ModelSettings
) -> Tensor:
    """Targets (stocks, periods) with a mean square of one in each period, and zero where `returns` are missing.

    Half is the return and half a smooth rank of it, which serves both IC and rank IC. What stocks share is then cut
    to the size of the noise: it takes few independent values, so a fit would mostly learn its luck.
    """

    def neutral(values: Tensor) -> Tensor:
        values = values.masked_fill(missing, torch.nan)
        return (neutralise(values, betas, groups) if centred else values).nan_to_num_()

    missing = returns.isnan()
    count = len(returns) - missing.sum(0)
    values = unit(neutral(returns), 0)
    ranks = (values * (count / (_RANK_SCALE * values.abs().sum(0)))).tanh_().nan_to_num_()
    values += unit(ranks, 0)
    share = settings.forecast.whitening
    share = values.shape[1] / sum(values.shape) if isinstance(share, str) else share
    for block in values.tensor_split(max(1, round(values.shape[1] / _WHITENING_PERIODS)), 1):
        components = shared_components(block, settings.forecast.noise_edge)
        components.remove(block, share * components.strength)
    return unit(neutral(values), 0) * count.sqrt()


def _as_slice(positions: np.ndarray, on_device: Tensor) -> slice | Tensor:
    """Consecutive positions as a slice, which spares a copy."""
    return slice(positions[0], positions[-1] + 1) if positions[-1] - positions[0] < len(positions) else on_device


def _too_little(data: Panel, settings: ModelSettings, found: int) -> str:
    dates, stocks = data.returns.shape
    if stocks < MIN_STOCKS:
        return f"too few stocks: the data have {stocks}, and a cosine across stocks needs {MIN_STOCKS}"
    return (
        f"too few days: of {dates}, only {found} have {MIN_STOCKS} stocks with a sound target and min_history = "
        f"{settings.min_history} of depth {settings.depth}, and a fit needs {MIN_DAYS}; "
        "lower min_history or depth, or bring more history"
    )
