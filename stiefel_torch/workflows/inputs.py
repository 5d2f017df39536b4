"""What a run starts from: a panel, and perhaps a saved model."""

from collections.abc import Callable
from pathlib import Path

from stiefel_torch.config.model import GOALS, ModelSettings
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data import simulated
from stiefel_torch.data.panel import Panel
from stiefel_torch.data.reader import read_panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.base import PanelMethod
from stiefel_torch.methods.filters import FilterMethod
from stiefel_torch.methods.registry import model_class
from stiefel_torch.workflows.runs.folder import SavedRun
from stiefel_torch.workflows.runs.storage import MODEL, unpack_arrays

Reporter = Callable[[str, int, int], None]  # a stage's name, how much of it is done, and how much there is


def load_panel(config: TrainConfig) -> Panel:
    """The config's data, or the simulated market if it names none."""
    if config.data.path is None:
        return simulated.simulated_panel(config.data)
    inputs = (config.inputs or ["bars"]) if GOALS[config.goal].on_channels else ["returns"]
    if config.book.most_traded or config.book.min_traded_value:
        inputs = [*inputs, "bars"]  # for the closes and volumes; the model still takes only its own inputs
    return read_panel(config.data.path, config.data, inputs)


def saved_model(run: SavedRun, config: TrainConfig) -> PanelMethod:
    """The fitted model of a run of returns or bars, with the settings of `config`."""
    if not run.has(MODEL):
        raise StiefelError(f"{run.path} holds no saved model: it is a ranking run, or its model was a Python object")
    # The random search is a plain filter, whatever the goal that it was set beside.
    goal = "in_sample" if run.kind == "baseline" else config.goal
    return model_class(goal, run.metrics.get("channels", False))(config).restore(unpack_arrays(run.read(MODEL)))


def started(model: PanelMethod) -> PanelMethod:
    """`model`, set to start from the saved run that `training.init` names, if it names one."""
    settings: ModelSettings = model.settings
    if (init := settings.training.init) in ("covariance", "random"):
        return model
    if not Path(init).is_dir():
        raise StiefelError(f"training.init cannot be {init!r}: expected 'covariance', 'random' or a run's folder")
    run = SavedRun.open(Path(init))
    saved = None if run.kind == "rank" else saved_model(run, TrainConfig.parse(run.config))
    if not isinstance(model, FilterMethod) or not isinstance(saved, FilterMethod):
        raise StiefelError(
            f"training.init: only a plain filter of returns can start from a run, and {init} must be one"
        )
    if (shape := saved.filters.shape) != (len(settings.horizons), settings.depth):
        raise StiefelError(
            f"training.init: {init} has depth {shape[1]} and {shape[0]} horizons, "
            f"not {settings.depth} and {len(settings.horizons)}"
        )
    return model.restore(saved.arrays())
