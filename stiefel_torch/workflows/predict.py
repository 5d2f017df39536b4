"""`stiefel predict`: the next period's ranking from a saved run."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stiefel_torch.config.loading import parse_overrides, with_changes
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.core.targets import Task
from stiefel_torch.data.panel import Panel
from stiefel_torch.data.reader import read_panel
from stiefel_torch.data.text import spreadsheet_safe
from stiefel_torch.errors import StiefelError
from stiefel_torch.evaluation.scoring import Predictor
from stiefel_torch.tracking.folder import SavedRun, write_atomically
from stiefel_torch.workflows.inputs import as_tensor, saved_filters

_HISTORY_HEADER = b"date,asset,factor\n"


class Prediction(NamedTuple):
    """`ranking` has stock, score and rank. Row t of `history` is known at the close of t, for the period after."""

    ranking: pd.DataFrame
    history: pd.DataFrame
    notes: list[str]


def horizon_position(settings: ModelSettings, horizon: int | None) -> int:
    if horizon is not None and horizon not in settings.horizons:
        raise StiefelError(f"the model has no horizon {horizon}; it was trained for {settings.horizons}")
    return 0 if horizon is None else settings.horizons.index(horizon)


def predict(run: SavedRun, data: Path, overrides: Sequence[str] = (), horizon: int | None = None) -> Prediction:
    """Read `data` by the run's own `[data]` settings, as changed by `overrides`, and score the period after it."""
    config = TrainConfig.parse(with_changes(run.config, parse_overrides(overrides, only=("data", "min_history"))))
    weights = saved_filters(run)[horizon_position(config, horizon)]
    panel = read_panel(data, config.data)
    returns = panel.returns
    if len(returns) < config.depth:
        raise StiefelError(f"too few days: {data} has {len(returns)} returns, and the model looks back {config.depth}")
    task = Task(config.depth, min_history=config.min_history)
    scores = Predictor(as_tensor(returns), task, config.market_removal).predict(weights)
    history = pd.DataFrame(scores.T.numpy(), returns.index[config.depth - 1 :], returns.columns)
    latest = history.iloc[-1].dropna().sort_index().sort_values(ascending=False, kind="stable")
    if latest.empty:
        raise StiefelError(f"no stock in {data} has {config.min_history:.0%} of its last {config.depth} returns")
    ranks = latest.rank(ascending=False, method="min").to_numpy(int)
    ranking = pd.DataFrame({"stock": spreadsheet_safe(latest.index), "score": latest.to_numpy(), "rank": ranks})
    return Prediction(ranking, history, _notes(run, config, panel, latest.index))


def write_history(path: Path, history: pd.DataFrame) -> None:
    """A CSV of date, asset and factor: alphalens's factor, once indexed by its first two columns."""
    import pyarrow
    import pyarrow.csv

    if path.exists():
        with path.open("rb") as existing:
            if existing.read(len(_HISTORY_HEADER)) not in (b"", _HISTORY_HEADER):
                raise StiefelError(f"{path} exists and is not an earlier history; choose another --history file")
    values = history.to_numpy()
    dates, stocks = np.nonzero(~np.isnan(values))
    table = pyarrow.table(
        {
            "date": pyarrow.array(history.index.astype(str).tolist()).take(dates),
            "asset": pyarrow.array(spreadsheet_safe(history.columns)).take(stocks),
            "factor": values[dates, stocks],
        }
    )
    text = io.BytesIO()
    text.write(_HISTORY_HEADER)
    pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=False))
    write_atomically(path, text.getvalue())


def _notes(run: SavedRun, config: TrainConfig, panel: Panel, scored: pd.Index) -> list[str]:
    returns = panel.returns
    notes = [f"Scores for the period after {returns.index.astype(str)[-1]}; rank 1 is the highest."]
    if len(short := returns.columns.difference(scored)):
        share = f"{config.min_history:.0%} of the last {config.depth} returns"
        notes.append(f"Not scored, with under {share}: {', '.join(short)}")
    if len(stale := scored[returns.iloc[-1][scored].isna()]):
        notes.append(f"Scored, but with no return in the last row: {', '.join(stale)}")
    trained, given = run.metrics["data"]["periods_per_year"], panel.summary.periods_per_year
    if not 0.5 < given / trained < 2:
        notes.append(f"The model was trained on {trained:.0f} periods a year, but this file has {given:.0f}.")
    return notes
