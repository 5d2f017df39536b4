"""`stiefel predict`: the next period's ranking, or book, from a saved run."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stiefel_torch.config.loading import parse_overrides, with_changes
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.layouts.quotes import show_date
from stiefel_torch.data.market.activity import stopped
from stiefel_torch.data.market.holdings import read_holdings
from stiefel_torch.data.panel import Panel
from stiefel_torch.data.reader import read_panel
from stiefel_torch.data.text import csv_text
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.base import PanelMethod
from stiefel_torch.methods.trade import TradeModel
from stiefel_torch.portfolio.orders import orders as trades
from stiefel_torch.workflows.inputs import saved_model
from stiefel_torch.workflows.latest import check_last_row, notes_on_ranking, notes_on_trades
from stiefel_torch.workflows.runs.folder import SavedRun, write_atomically

_HISTORY_HEADER = b"date,asset,factor\n"


class Request(NamedTuple):
    """The command's options."""

    data: Path
    overrides: Sequence[str] = ()
    horizon: int | None = None
    history: Path | None = None
    holdings: Path | None = None


def predict(run: SavedRun, request: Request) -> tuple[pd.DataFrame, list[str]]:
    """A row for each stock, best first, and notes on it. The last column is the date of the data."""
    if run.kind == "rank":
        if given := [name for name in ("history", "horizon", "holdings") if getattr(request, name) is not None]:
            raise StiefelError(f"--{given[0]} is for training runs, and {run.path} is a ranking run")
        from stiefel_torch.workflows import rank_predict

        return rank_predict.predict(run, request.data, request.overrides)

    changes = parse_overrides(request.overrides, only=("data", "min_history"))
    config = TrainConfig.parse(with_changes(run.config, {**changes, "device": "cpu"}))  # the run's may not be here
    model, head, saved = saved_model(run, config), horizon_position(config, request.horizon), run.metrics
    panel = read_panel(request.data, config.data, saved.get("inputs") or ["returns"])
    check_last_row(panel, config)
    history = scores_at_each_close(model, panel, head)
    latest = history.iloc[-1].dropna().sort_index().sort_values(ascending=False, kind="stable")
    if latest.empty:
        raise StiefelError(_why_none(panel, config, request.data))

    ranking = latest.to_frame("weight" if model.gives_weights else "score").rename_axis("stock")
    ranking["rank"] = latest.rank(ascending=False, method="min").astype(int)
    notes = notes_on_ranking(panel, model, latest, saved["data"]["periods_per_year"])
    if request.holdings is not None:
        if not isinstance(model, TradeModel):
            raise StiefelError(f"--holdings needs weights, and {run.path} gives scores: train with goal=trade")
        orders = trades(
            model.next_book(panel), panel, read_holdings(request.holdings, panel.returns.columns, config.data)
        )
        ranks = ranking["rank"].astype("Int64")
        ranking = orders.assign(rank=ranks).sort_values("rank", kind="stable")[["weight", "rank", "held", "trade"]]
        notes += notes_on_trades(orders)
    if request.history is not None:
        write_history(request.history, history)
        notes.append(f"Wrote {request.history}. On dates that the model was trained on, its scores are in sample.")
    return ranking.reset_index().assign(as_of=show_date(panel.returns.index[-1])), notes


def horizon_position(settings: ModelSettings, horizon: int | None) -> int:
    if horizon is not None and horizon not in settings.horizons:
        raise StiefelError(f"the model has no horizon {horizon}; it was trained for {settings.horizons}")
    return 0 if horizon is None else settings.horizons.index(horizon)


def scores_at_each_close(model: PanelMethod, panel: Panel, head: int = 0) -> pd.DataFrame:
    """Row t has the scores that are known at the close of t.

    NaN for a stock with too little history, outside the universe, or that has probably stopped trading.
    """
    model.check_history(panel)
    left_out = stopped(panel) if panel.eligible is None else stopped(panel) | ~panel.eligible
    scores = np.where(left_out, np.nan, model.scores(panel, head))
    return pd.DataFrame(scores[1:], panel.returns.index, panel.returns.columns, copy=False)


def write_history(path: Path, history: pd.DataFrame) -> None:
    """A CSV of date, asset and factor: alphalens's factor, once indexed by its first two columns."""
    path = path.expanduser()
    if path.exists():
        with path.open("rb") as existing:
            if existing.read(len(_HISTORY_HEADER)) not in (b"", _HISTORY_HEADER):
                raise StiefelError(f"{path} exists and is not an earlier history; choose another --history file")
    values = history.to_numpy()
    dates, stocks = np.nonzero(~np.isnan(values))
    table = {
        "date": pd.Categorical.from_codes(dates, history.index.astype(str)),
        "asset": pd.Categorical.from_codes(stocks, history.columns),
        "factor": values[dates, stocks],
    }
    write_atomically(path, csv_text(pd.DataFrame(table)))


def _why_none(panel: Panel, config: TrainConfig, path: Path) -> str:
    if panel.members is not None and not panel.members[-1].any():
        return f"the universe has no member on {panel.summary.last_date}; set data.universe to a newer file"
    return f"no stock in {path} still trades and has {config.min_history:.0%} (min_history) of its recent returns"
