"""From settings to the methods that they name. The names themselves are in `config/`."""

from collections.abc import Collection
from pkgutil import resolve_name

from stiefel_torch.config.model import GOALS, ModelSettings
from stiefel_torch.config.run import BASELINES, TrainConfig
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.methods.panel import PanelMethod


def model_class(goal: str, channels: bool) -> type[PanelMethod]:
    """The method of `goal`, on channels or on returns alone."""
    return resolve_name(GOALS[goal].home(channels))


def model_for(settings: ModelSettings, fields: Collection[str], parts: UserParts | None = None) -> PanelMethod:
    """The unfitted model of the settings' goal, for data with these `fields`."""
    return model_class(settings.goal, settings.uses_channels(fields))(settings, parts)


def baselines_for(config: TrainConfig, fields: Collection[str]) -> dict[str, PanelMethod]:
    """By name, the unfitted baselines that suit data with these `fields`."""
    return {name: baseline(config, None) for name, baseline in BASELINES.items() if baseline.suits(fields, config)}
