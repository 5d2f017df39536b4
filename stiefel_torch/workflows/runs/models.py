"""The model in a saved run: to predict with, or to start a new fit from."""

from pathlib import Path

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.goals.method import StiefelFilter
from stiefel_torch.methods.panel import PanelMethod
from stiefel_torch.methods.registry import model_class
from stiefel_torch.workflows.runs import storage
from stiefel_torch.workflows.runs.folder import SavedRun


def saved_model(run: SavedRun, config: TrainConfig) -> PanelMethod:
    """The fitted model of a run on prices, with the settings of `config`."""
    if not run.has(storage.MODEL):
        raise StiefelError(f"{run.path} holds no saved model: it is a ranking run, or its model was a Python object")
    # A saved filter predicts alike whatever trained it: a goal, or the random search.
    method = model_class(config.goal, channels=True) if run.metrics.get("channels") else StiefelFilter
    return method(config).restore(storage.read_arrays(run, storage.MODEL))


def with_start(model: PanelMethod) -> PanelMethod:
    """`model`, set to start from the saved run that `training.init` names, if it names one.

    Its refits do not, since that run may have seen what they hold out.
    """
    settings, init = model.settings, model.settings.training.init
    if init in ("covariance", "random"):
        return model
    if not Path(init).is_dir():
        raise StiefelError(f"training.init cannot be {init!r}: expected 'covariance', 'random' or a run's folder")
    arrays = storage.read_arrays(SavedRun.open(Path(init)), storage.MODEL)
    if not isinstance(model, StiefelFilter) or "determined" not in arrays:
        raise StiefelError(
            f"training.init: only a plain filter of returns can start from a run, and {init} must be one"
        )
    model.start = StiefelFilter(settings).restore(arrays).filters
    horizons, depth = model.start.shape
    if (horizons, depth) != (len(settings.horizons), settings.depth):
        raise StiefelError(
            f"training.init: {init} has depth {depth} and {horizons} horizons, "
            f"not {settings.depth} and {len(settings.horizons)}"
        )
    return model
