"""Fits on a panel, as the engine's and the goals' tests make them."""

from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.goals import preparation
from stiefel_torch.methods.goals.method import StiefelFilter


def fitted(panel, settings, **parts):
    return StiefelFilter(settings, UserParts(**parts)).fit(PanelInputs(panel))


def objective_of(panel, settings, **parts):
    return preparation.objective_of(PanelInputs(panel), settings, UserParts(**parts))
