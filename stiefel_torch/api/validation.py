"""Validation from Python: any models beside the baselines, and saved runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stiefel_torch.api.arguments import panel_for, plain
from stiefel_torch.api.factors import StiefelFactors
from stiefel_torch.config.base import flatten
from stiefel_torch.config.loading import with_changes
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.targets import check_size
from stiefel_torch.methods.panel import PanelMethod
from stiefel_torch.methods.registry import baselines_for, model_for
from stiefel_torch.methods.user import UserModel
from stiefel_torch.report.result import ResultWithPlots, with_plots
from stiefel_torch.validation.experiment import Experiment
from stiefel_torch.validation.panels.dataset import PanelDataset
from stiefel_torch.workflows.runs import record
from stiefel_torch.workflows.runs.folder import SavedRun
from stiefel_torch.workflows.runs.models import with_start
from stiefel_torch.workflows.train import MODEL_NAME, saved


def validate(
    data: Any, models: Any = None, *, out: str | Path | None = None, baselines: bool = True, **settings: Any
) -> ResultWithPlots:
    """Refit `models` inside each split of `data`, and score them on what was held out, as `stiefel train` does.

    Args:
        data: Bars, or a frame of returns with dates down and stocks across.
        models: One model, or several by name; the answers are about the first. A model is a `StiefelFactors`, or any
            object with `fit(data)` and `predict(data)`. Both get data of the kind that was passed here, and `predict`
            gives dates down and stocks across, with row t made from earlier rows. By default, `StiefelFactors()`.
        out: A folder in which to save this as a run, with TensorBoard events.
        baselines: Whether the baselines are fitted too.
        **settings: The config's keys and tables, such as `delay=1` or `validation={"refits": 4}`. They say how all the
            models are split and scored, and by default follow the first `StiefelFactors`.

    Raises:
        StiefelError: For bad data or settings, and for a model whose predictions change with later rows.

    Example:
        >>> from stiefel_torch import StiefelFactors, simulate_market, validate
        >>> result = validate(simulate_market(), {"deep": StiefelFactors(), "shallow": StiefelFactors(depth=20)})
        >>> result.answers["forecasts"]
        'yes'
    """
    named = _named(models)
    ours = {name: model for name, model in named.items() if type(model) is StiefelFactors}
    first = next(iter(ours.values())).settings().model_dump() if ours else {}
    config = TrainConfig.parse(with_changes(first, flatten(plain(settings))))
    panel = panel_for(data, config)
    check_size(panel.returns.shape, config)

    methods: dict[str, PanelMethod] = {}
    for name, model in named.items():
        if name in ours:
            methods[name] = model_for(_aimed_alike(name, model, config, settings), panel.fields, model.user_parts())
        else:
            methods[name] = UserModel(config, name, model, takes_bars=isinstance(data, Panel))
    judged = next(iter(named))
    if judged in ours:
        with_start(methods[judged])
    if baselines:
        for name, baseline in baselines_for(config, panel.fields).items():
            methods[f"{name} (baseline)" if name in methods else name] = baseline

    experiment = Experiment("train", PanelDataset(panel, config), methods, judged)
    return with_plots(experiment.run() if out is None else saved(experiment, Path(out))[1])


def load_run(path: str | Path) -> ResultWithPlots:
    """The result of the finished run in the folder `path`, whichever command or call made it.

    Example:
        >>> load_run("runs/mine").table  # doctest: +SKIP
    """
    return with_plots(record.load(SavedRun.open(Path(path))))


def _named(models: Any) -> dict[str, Any]:
    if models is None:
        return {MODEL_NAME: StiefelFactors()}
    if not isinstance(models, Mapping):
        models = {MODEL_NAME if type(models) is StiefelFactors else type(models).__name__: models}
    if not models:
        raise StiefelError("validate needs a model, such as {'stiefel': StiefelFactors()}")
    for name, model in models.items():
        if isinstance(model, type) or not all(callable(getattr(model, verb, None)) for verb in ("fit", "predict")):
            raise StiefelError(f"model {name!r} must be an object with fit(data) and predict(data), not {model!r}")
    return {str(name): model for name, model in models.items()}


def _aimed_alike(name: str, model: StiefelFactors, config: TrainConfig, given: Mapping[str, Any]) -> ModelSettings:
    """The model's settings with the `given` ones on top, if it then aims at the target that all are scored on."""
    changes = {key: value for key, value in given.items() if key in ModelSettings.model_fields}
    aimed = ModelSettings.parse(with_changes(model.settings().model_dump(), flatten(plain(changes))))
    if (aimed.delay, aimed.horizons[0]) != (config.delay, config.horizons[0]):
        raise StiefelError(
            f"model {name!r} has delay {aimed.delay} and horizon {aimed.horizons[0]}, but all are scored at delay "
            f"{config.delay} and horizon {config.horizons[0]}; validate it apart, or pass delay= and horizons="
        )
    return aimed
