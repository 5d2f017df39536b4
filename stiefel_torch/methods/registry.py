"""From settings to the methods that they name. The names themselves are in `config/`."""

from collections.abc import Collection
from pathlib import Path
from pkgutil import resolve_name

from stiefel_torch.config.model import GOALS, ModelSettings
from stiefel_torch.config.run import BASELINES, TrainConfig
from stiefel_torch.config.training import HEADS
from stiefel_torch.data.panel import Panel
from stiefel_torch.data.scores import read_scores
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.panel import PanelMethod
from stiefel_torch.methods.ready import ReadyScores


def model_class(goal: str, channels: bool) -> type[PanelMethod]:
    """The method of `goal`, on channels or on returns alone."""
    return resolve_name(GOALS[goal].home(channels))


def model_for(settings: ModelSettings, fields: Collection[str], parts: UserParts | None = None) -> PanelMethod:
    """The unfitted model of the settings' goal, for data with these `fields`."""
    if settings.head not in HEADS.built_in and not settings.uses_channels(fields):
        raise StiefelError("a head of your own needs channels: use the goal forecast or trade, and not returns alone")
    return model_class(settings.goal, settings.uses_channels(fields))(settings, parts)


def baselines_for(config: TrainConfig, panel: Panel) -> dict[str, PanelMethod]:
    """By name, the unfitted baselines that `[baseline]` asks for, or else those that suit `panel`."""
    chosen = config.baseline.methods
    baselines: dict[str, PanelMethod] = {}
    if (path := config.baseline.scores) is not None:
        scores = read_scores(path, panel, config.data, path)
        baselines[Path(path).name] = ReadyScores(config, scores)
    for name in BASELINES if chosen is None else chosen:
        if BASELINES[name].suits(panel.fields, config):
            baselines[name] = BASELINES[name](config, None)
        elif chosen is not None:
            raise StiefelError(
                f"baseline.methods: {name!r} does not suit this run. The channel ridge and LightGBM need a model of "
                "channels, and LightGBM also the boosting extra"
            )
    return baselines
