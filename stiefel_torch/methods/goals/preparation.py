"""From a panel to the objective of the settings' goal."""

from pkgutil import resolve_name

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.config.model import GOALS, ModelSettings
from stiefel_torch.data.doubts import Doubt
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.device import choose_device
from stiefel_torch.engine.fast.objective import LinearObjective
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.panel import PanelInputs, as_tensor, group_codes
from stiefel_torch.inputs.targets import TargetSpec, check_size, remove_market
from stiefel_torch.maths.cross_section import has_gaps
from stiefel_torch.maths.time_series import has_history
from stiefel_torch.methods.goals.crashes import with_crash_risk
from stiefel_torch.methods.goals.training_set import TrainingSet


def objective_of(data: PanelInputs, settings: ModelSettings, parts: UserParts | None = None) -> LinearObjective:
    """What a fit on `data` minimises."""
    return prepare(data, settings).objective(settings.training, parts or UserParts())


def prepare(data: PanelInputs, settings: ModelSettings) -> TrainingSet:
    """The data as the goal wants them."""
    returns, spec = _sound_returns(data, settings)
    training = resolve_name(GOALS[settings.goal].prepare)(returns, spec, settings)
    if not training.lengths.any(1).all():
        raise StiefelError(_why_no_target(data.panel, settings))
    return training


def _sound_returns(data: PanelInputs, settings: ModelSettings) -> tuple[Tensor, TargetSpec]:
    """The returns without doubtful values or the market's move, and a spec in which only members are targets."""
    device = choose_device(settings.device, data.returns.numel() * len(settings.horizons))
    data = without_unlisted(data)
    panel = data.panel
    check_size(panel.returns.shape, settings)
    as_read = data.returns.to(device, getattr(torch, settings.dtype))
    members = None if panel.eligible is None else as_tensor(panel.eligible[:-1]).to(device)
    spec = TargetSpec.of(settings)._replace(eligible=members, periods_per_year=panel.summary.periods_per_year)

    def neutral(returns: Tensor) -> Tensor:
        return remove_market(returns, settings.market_removal, settings.depth, group_codes(panel, settings), members)

    if panel.doubts is None:
        return neutral(as_read), spec

    # A doubtful return is neither input nor target, but it counts as history, as it does when predicting.
    doubts = as_tensor(panel.doubts).to(device)
    eligible = torch.ones_like(doubts, dtype=torch.bool) if members is None else members.clone()
    eligible[spec.depth :] &= has_history(as_read, spec.depth, spec.min_history)[:-1]
    returns = neutral(as_read.clone().masked_fill_(doubts.bool(), torch.nan))
    large_moves = (doubts == Doubt.SPLIT) | (doubts == Doubt.LIMIT)
    returns = with_crash_risk(returns, as_read, large_moves, eligible, spec.depth)
    return returns, spec._replace(min_history=0.0, eligible=eligible)


def without_unlisted(data: PanelInputs) -> PanelInputs:
    """`data` without the stocks that have no return at all, so that a later listing cannot change an earlier fit."""
    if not has_gaps(data.returns):
        return data
    is_listed = data.panel.returns.notna().any().to_numpy()
    if is_listed.all():
        return data
    return PanelInputs(data.panel.cut(range(len(data.returns)), np.flatnonzero(is_listed).tolist()))


def _why_no_target(panel: Panel, settings: ModelSettings) -> str:
    missing = np.isnan(panel.returns.to_numpy()).mean()
    if not missing:
        outside = "" if panel.members is None else " in data.universe"
        return f"nothing to learn from: no day has two stocks{outside} with returns that move and are not doubtful"
    return (
        f"nothing to learn from: {missing:.0%} of the returns are missing, and no day has two stocks that move and "
        f"have min_history = {settings.min_history} of their {settings.depth} lags; lower min_history or depth"
    )
