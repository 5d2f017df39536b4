"""Validation from Python: any models beside the baselines, and saved runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from stiefel_torch.api.arguments import panel_for, plain
from stiefel_torch.api.factors import StiefelFactors
from stiefel_torch.config.base import flatten
from stiefel_torch.config.loading import with_changes
from stiefel_torch.config.registry import OWN
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.panel import Panel
from stiefel_torch.data.scores import read_scores
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.targets import check_size
from stiefel_torch.methods.panel import PanelMethod
from stiefel_torch.methods.ready import ReadyScores
from stiefel_torch.methods.registry import baselines_for, model_for
from stiefel_torch.methods.user import UserModel
from stiefel_torch.report.result import ResultWithPlots, with_plots
from stiefel_torch.validation.experiment import Experiment
from stiefel_torch.validation.panels.books import check_book
from stiefel_torch.validation.panels.dataset import PanelDataset
from stiefel_torch.validation.panels.rules import shared_rules
from stiefel_torch.workflows.runs import record
from stiefel_torch.workflows.runs.folder import SavedRun
from stiefel_torch.workflows.runs.models import with_start
from stiefel_torch.workflows.train import MODEL_NAME, saved


def validate(
    data: Any,
    models: Any = None,
    *,
    out: str | Path | None = None,
    baselines: bool | Sequence[str] = True,
    **settings: Any,
) -> ResultWithPlots:
    """Refit `models` inside each split of `data`, and score them on what was held out, as `stiefel train` does.

    Args:
        data: Bars, or a frame of returns with dates down and stocks across.
        models: One model, or several by name; the answers are about the first. A model is a `StiefelFactors`, or any
            object with `fit(data)` and `predict(data)`. Both get data of the kind that was passed here, and `predict`
            gives dates down and stocks across, with row t made from earlier rows. By default, `StiefelFactors()`.
            Ready-made scores can stand for a model: a frame, or a long Series by date and stock. As in alphalens and
            qlib, each is dated by the close at which it was known, so do not shift them.
        out: A folder in which to save this as a run, with TensorBoard events.
        baselines: Whether the baselines are fitted too, or the names of those to fit.
        **settings: The config's keys and tables, such as `delay=1` or `validation={"refits": 4}`. They apply to all
            the models. Where the models' own settings differ, all are split and scored by the strictest.

    Raises:
        StiefelError: For bad data or settings, and for a model whose predictions change with later rows.

    Example:
        >>> from stiefel_torch import StiefelFactors, simulate_market, validate
        >>> result = validate(simulate_market(), {"deep": StiefelFactors(), "shallow": StiefelFactors(depth=20)})
        >>> result.answers["forecasts"]
        'yes'
    """
    if about_data := [key for key in settings if key.startswith("data.")]:
        raise StiefelError(f"{about_data[0]} has no effect on data that are already read: pass it to read_bars")
    if baselines is not True:
        settings["baseline.methods"] = [baselines] if isinstance(baselines, str) else baselines or []
    named = _named(models)
    ours = {name: model for name, model in named.items() if type(model) is StiefelFactors}
    configs = {name: _config_of(model, settings) for name, model in ours.items()}
    config = next(iter(configs.values())) if configs else TrainConfig.parse(_with_keywords({}, settings))
    rules = shared_rules(configs, data.fields if isinstance(data, Panel) else ()) if configs else config
    panel = panel_for(data, rules)
    check_size(panel.returns.shape, rules)
    check_book(panel, rules.traded_book)

    methods: dict[str, PanelMethod] = {}
    for name, model in named.items():
        if name in ours:
            methods[name] = model_for(configs[name], panel.fields, model.user_parts())
        elif _are_scores(model):
            methods[name] = ReadyScores(rules, read_scores(model, panel, rules.data, name))
        else:
            methods[name] = UserModel(rules, name, model, takes_bars=isinstance(data, Panel))
    judged = next(iter(named))
    if judged in ours:
        with_start(methods[judged])
        config = _marking_own_parts(config, ours[judged].user_parts())
    for name, baseline in baselines_for(rules, panel).items():
        methods[f"{name} (baseline)" if name in methods else name] = baseline

    config = config.model_copy(update={"book": rules.traded_book, "report": rules.report})
    experiment = Experiment("train", PanelDataset(panel, config, rules=rules), methods, judged)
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
    if _are_scores(models):
        models = {"scores": models}
    elif not isinstance(models, Mapping):
        models = {MODEL_NAME if type(models) is StiefelFactors else type(models).__name__: models}
    if not models:
        raise StiefelError("validate needs a model, such as {'stiefel': StiefelFactors()}")
    for name, model in models.items():
        has_verbs = all(callable(getattr(model, verb, None)) for verb in ("fit", "predict"))
        if not _are_scores(model) and (isinstance(model, type) or not has_verbs):
            raise StiefelError(
                f"model {name!r} must be an object with fit(data) and predict(data), or scores, not {model!r}"
            )
    return {str(name): model for name, model in models.items()}


def _are_scores(model: Any) -> bool:
    """Whether it is a pandas or polars frame or Series, or a file."""
    return isinstance(model, pd.DataFrame | pd.Series | Path) or hasattr(model, "__arrow_c_stream__")


def _config_of(model: StiefelFactors, keywords: Mapping[str, Any]) -> TrainConfig:
    """The model's settings, with the keywords on top. What is unset follows the goal, whichever gives it."""
    own = model.settings().model_dump(exclude={key for key in ("delay", "horizons") if getattr(model, key) is None})
    return TrainConfig.parse(_with_keywords(own, keywords))


def _with_keywords(settings: Mapping[str, Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    return with_changes(settings, flatten(plain(keywords)))


def _marking_own_parts(config: TrainConfig, parts: UserParts) -> TrainConfig:
    """The config as a run records it, which does not name a built-in part where the user's own was used."""
    given = [name for name, part in vars(parts).items() if part is not None]
    changes = {name if name in ("penalty", "head") else f"training.{name}": OWN for name in given}
    return TrainConfig.parse(with_changes(config.model_dump(), changes))
