"""Fits on a panel, as the engine's and the goals' tests make them."""

import pandas as pd

from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.goals import preparation
from stiefel_torch.methods.goals.method import StiefelFilter


def fitted(panel, settings, **parts):
    return StiefelFilter(settings, UserParts(**parts)).fit(PanelInputs(panel))


def objective_of(panel, settings, **parts):
    return preparation.objective_of(PanelInputs(panel), settings, UserParts(**parts))


def frame_of(method, panel):
    """A fitted method's scores for the panel's own dates."""
    return pd.DataFrame(method.predict(PanelInputs(panel))[:-1], panel.returns.index, panel.returns.columns)
