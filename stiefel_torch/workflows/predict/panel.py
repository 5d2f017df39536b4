"""The forecast of a model that was fitted on prices."""

from pathlib import Path

import numpy as np
import pandas as pd

from stiefel_torch.config.loading import parse_overrides, with_changes
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.layouts.quotes import show_date
from stiefel_torch.data.lists.holdings import read_holdings
from stiefel_torch.data.market.activity import stopped
from stiefel_torch.data.panel import Panel
from stiefel_torch.data.reader import read_panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.panel import PanelMethod
from stiefel_torch.methods.trade import TradeModel
from stiefel_torch.portfolio.orders import orders
from stiefel_torch.validation.panels.facts import PanelFacts
from stiefel_torch.workflows.predict.command import Forecast, Request
from stiefel_torch.workflows.predict.latest import check_last_row, notes_on_orders, notes_on_ranking
from stiefel_torch.workflows.runs.folder import SavedRun
from stiefel_torch.workflows.runs.models import saved_model


def forecast(run: SavedRun, facts: PanelFacts, request: Request) -> Forecast:
    changes = parse_overrides(request.overrides, only=("data", "min_history"))
    config = TrainConfig.parse(with_changes(run.config, {**changes, "device": "cpu"}))  # the run's may not be here
    model, output = saved_model(run, config), output_for(config, request.horizon)
    panel = read_panel(request.data, config.data, facts.inputs)
    check_last_row(panel, config)

    data = PanelInputs(panel)
    history = scores_at_each_close(model, data, output)
    latest = history.iloc[-1].dropna().sort_index().sort_values(ascending=False, kind="stable")
    if latest.empty:
        raise StiefelError(_why_none(panel, config, request.data))
    ranking = latest.to_frame("weight" if model.gives_weights else "score")
    ranking["rank"] = latest.rank(ascending=False, method="min").astype(int)
    notes = notes_on_ranking(panel, model, latest, facts.data.periods_per_year)

    def orders_from(holdings: Path) -> tuple[pd.DataFrame, list[str]]:
        assert isinstance(model, TradeModel)
        held, account = read_holdings(holdings, panel, config.data)
        trades = orders(model.next_book(data), panel, held)
        return trades, [f"Holdings: {account}.", *notes_on_orders(trades)]

    as_of = show_date(panel.returns.index[-1])
    return Forecast(ranking, as_of, notes, history, orders_from if isinstance(model, TradeModel) else None)


def output_for(settings: ModelSettings, horizon: int | None) -> int:
    """The position of `horizon` among the model's; by default the first."""
    if horizon is not None and horizon not in settings.horizons:
        raise StiefelError(f"the model has no horizon {horizon}; it was trained for {settings.horizons}")
    return 0 if horizon is None else settings.horizons.index(horizon)


def scores_at_each_close(model: PanelMethod, data: PanelInputs, output: int = 0) -> pd.DataFrame:
    """Row t has the scores that are known at the close of t.

    NaN for a stock with too little history, outside the universe, or that has probably stopped trading.
    """
    panel = data.panel
    model.check_history(panel)
    left_out = stopped(panel) if panel.eligible is None else stopped(panel) | ~panel.eligible
    scores = np.where(left_out, np.nan, model.predict(data, output))
    return pd.DataFrame(scores[1:], panel.returns.index, panel.returns.columns, copy=False)


def _why_none(panel: Panel, config: TrainConfig, path: Path) -> str:
    if panel.members is not None and not panel.members[-1].any():
        return f"the universe has no member on {panel.summary.last_date}; set data.universe to a newer file"
    return f"no stock in {path} still trades and has {config.min_history:.0%} (min_history) of its recent returns"
