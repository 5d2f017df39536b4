"""From settings to the built-in methods that they name."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

from stiefel_torch.config.model import GOALS, ModelSettings
from stiefel_torch.config.run import BASELINES, TrainConfig
from stiefel_torch.data.panel import Panel
from stiefel_torch.methods.base import Customisation, PanelMethod


def model_class(goal: str, channels: bool) -> type[PanelMethod]:
    """The method of `goal`, on channels or on returns alone."""
    return resolve_name(GOALS[goal].home(channels))


def model_for(settings: ModelSettings, data: Panel, own: Customisation | None = None) -> PanelMethod:
    """The unfitted model of the settings' goal on `data`."""
    return model_class(settings.goal, settings.uses_channels(data.fields))(settings, own)


def baselines_for(config: TrainConfig, data: Panel) -> dict[str, Callable[[], PanelMethod]]:
    """By name, what makes each of the baselines that suit `data`."""
    classes = dict(BASELINES)
    return {name: partial(each, config) for name, each in classes.items() if each.suits(data, config)}
