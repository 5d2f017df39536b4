"""From settings to the built-in model that they name."""

from stiefel_torch.config.base import resolve
from stiefel_torch.config.model import GOALS, ModelSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.methods.base import Customisation, PanelMethod


def model_for(settings: ModelSettings, data: Panel, own: Customisation | None = None) -> PanelMethod:
    """The unfitted model of the settings' goal on `data`."""
    return resolve(GOALS[settings.goal].home(settings.uses_channels(data.fields)))(settings, own)
