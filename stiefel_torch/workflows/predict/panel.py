"""The forecast of a model that was fitted on prices."""

from pathlib import Path

import numpy as np
import pandas as pd

from stiefel_torch.config.loading import parse_overrides, with_changes
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.layouts.quotes import show_date
from stiefel_torch.data.market.activity import stopped
from stiefel_torch.data.panel import Panel
from stiefel_torch.data.reader import read_panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.panel import PanelMethod
from stiefel_torch.portfolio.orders import followed_weights
from stiefel_torch.validation.panels.books import terms_of
from stiefel_torch.validation.panels.facts import PanelFacts
from stiefel_torch.workflows.predict.command import Forecast, Request
from stiefel_torch.workflows.predict.holdings import orders_from
from stiefel_torch.workflows.predict.latest import check_last_row, notes_on_ranking
from stiefel_torch.workflows.runs.folder import SavedRun
from stiefel_torch.workflows.runs.models import saved_model


def forecast(run: SavedRun, facts: PanelFacts, request: Request) -> Forecast:
    changes = parse_overrides(request.overrides, only=("data", "book", "cost_bps", "min_history"))
    # The run's GPU may not be here, and its last date is not today's.
    config = TrainConfig.parse(with_changes(run.config, {"data.end": None, **changes, "device": "cpu"}))
    model, output = saved_model(run, config), output_for(config, request.horizon)
    panel = read_panel(request.data, config.data, [*facts.inputs, *["bars"] * config.book.needs_volume])
    check_last_row(panel, config)

    data, gives_weights = PanelInputs(panel), config.goal == "trade"
    # Orders start from the holdings, so they need no earlier weights.
    is_followed = gives_weights and (request.holdings is None or request.history is not None)
    history = at_each_close(model, data, output, as_weights=is_followed)
    latest = history.iloc[-1].dropna().sort_index().sort_values(ascending=False, kind="stable")
    if latest.empty:
        raise StiefelError(_why_none(panel, config, request.data))
    ranking = latest.to_frame("weight" if gives_weights else "score")
    notes = notes_on_ranking(panel, model, latest, facts.data.periods_per_year)
    if request.holdings is not None:
        ranking, notes_on_orders = orders_from(request.holdings, run, config, model, model.predict(data, output), panel)
        notes += notes_on_orders
    values = ranking.iloc[:, 0]
    ranking.insert(1, "rank", values.rank(ascending=False, method="min").astype(int))
    parts = explanation(model, panel, output) if request.explain else None
    return Forecast(ranking, show_date(panel.returns.index[-1]), notes, history, parts)


def output_for(settings: ModelSettings, horizon: int | None) -> int:
    """The position of `horizon` among the model's; by default the first."""
    if horizon is not None and settings.goal == "trade" and len(settings.horizons) > 1:
        raise StiefelError("a model of the goal trade blends all its horizons into one score, so leave the horizon out")
    if horizon is not None and horizon not in settings.horizons:
        raise StiefelError(f"the model has no horizon {horizon}; it was trained for {settings.horizons}")
    return 0 if horizon is None else settings.horizons.index(horizon)


def predictions(model: PanelMethod, data: PanelInputs, output: int = 0) -> np.ndarray:
    """(dates + 1, stocks): its scores or, under `trade`, the weights of a book that has followed them."""
    scores, settings = model.predict(data, output), model.settings
    if settings.goal != "trade":
        return scores
    return followed_weights(scores, data.panel, settings.traded_book, terms_of(settings, model.skill))


def at_each_close(model: PanelMethod, data: PanelInputs, output: int = 0, as_weights: bool = False) -> pd.DataFrame:
    """Row t has the scores, or the weights, that are known at the close of t.

    A stock has no score with too little history, outside the universe, or if it has probably stopped trading.
    """
    panel = data.panel
    model.check_history(panel)
    if as_weights:
        values = predictions(model, data, output)
    else:
        values = np.where(_left_out(panel), np.nan, model.predict(data, output))
    return pd.DataFrame(values[1:], panel.returns.index, panel.returns.columns, copy=False)


def explanation(model: PanelMethod, panel: Panel, output: int = 0) -> pd.DataFrame:
    """The scores of the last close, split among the channels. A stock that has none has NaN."""
    dates = len(panel.returns)
    recent = PanelInputs(panel.cut(range(max(dates - (model.lookback or dates) - 1, 0), dates)))
    model.check_history(panel)
    parts = model.explain(recent, output)
    parts.loc[_left_out(panel)[-1]] = np.nan
    return parts


def _left_out(panel: Panel) -> np.ndarray:
    return stopped(panel) if panel.eligible is None else stopped(panel) | ~panel.eligible


def _why_none(panel: Panel, config: TrainConfig, path: Path) -> str:
    if panel.members is not None and not panel.members[-1].any():
        return f"the universe has no member on {panel.summary.last_date}; set data.universe to a newer file"
    return f"no stock in {path} still trades and has {config.min_history:.0%} (min_history) of its recent returns"
