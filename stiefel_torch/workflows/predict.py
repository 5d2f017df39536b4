"""`stiefel predict`: the next period's ranking from a saved run."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from stiefel_torch.config.loading import parse_overrides, with_changes
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.panel import Panel
from stiefel_torch.data.reader import read_panel
from stiefel_torch.data.text import spreadsheet_safe
from stiefel_torch.engine.targets import Task, enough_history
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.scoring import Predictor
from stiefel_torch.workflows.inputs import as_tensor, saved_filters
from stiefel_torch.workflows.runs.folder import SavedRun, write_atomically

_HISTORY_HEADER = b"date,asset,factor\n"
_SILENT_ROWS = 10
_UNUSUAL = 10  # median absolute deviations from the median score


class Prediction(NamedTuple):
    """`ranking` has stock, score and rank. Row t of `history` is known at the close of t, for the period after."""

    ranking: pd.DataFrame
    history: pd.DataFrame
    notes: list[str]


def horizon_position(settings: ModelSettings, horizon: int | None) -> int:
    if horizon is not None and horizon not in settings.horizons:
        raise StiefelError(f"the model has no horizon {horizon}; it was trained for {settings.horizons}")
    return 0 if horizon is None else settings.horizons.index(horizon)


def scores_at_each_close(returns: pd.DataFrame, weights: Tensor, settings: ModelSettings) -> pd.DataFrame:
    """From row `depth` - 1 on, each row's scores for the period after it.

    NaN for a stock with too little history, or with no return in its last rows: it has probably stopped trading.
    """
    depth, values = settings.depth, as_tensor(returns)
    if len(returns) < depth:
        raise StiefelError(f"too few days: the data have {len(returns)} returns, and the model looks back {depth}")
    scores = Predictor(values, Task(depth, min_history=settings.min_history), settings.market_removal).predict(weights)
    quoted = enough_history(values, Task(min(depth, _SILENT_ROWS), min_history=0.0))
    scores.masked_fill_(~quoted[:, -scores.shape[1] :], np.nan)
    return pd.DataFrame(scores.T.numpy(), returns.index[depth - 1 :], returns.columns)


def predict(run: SavedRun, data: Path, overrides: Sequence[str] = (), horizon: int | None = None) -> Prediction:
    """Read `data` by the run's own `[data]` settings, as changed by `overrides`, and score the period after it."""
    config = TrainConfig.parse(with_changes(run.config, parse_overrides(overrides, only=("data", "min_history"))))
    weights = saved_filters(run)[horizon_position(config, horizon)]
    panel = read_panel(data, config.data)
    history = scores_at_each_close(panel.returns, weights, config)
    latest = history.iloc[-1].dropna().sort_index().sort_values(ascending=False, kind="stable")
    if latest.empty:
        raise StiefelError(f"no stock in {data} has {config.min_history:.0%} of its last {config.depth} returns")
    ranks = latest.rank(ascending=False, method="min").to_numpy(int)
    ranking = pd.DataFrame({"stock": spreadsheet_safe(latest.index), "score": latest.to_numpy(), "rank": ranks})
    return Prediction(ranking, history, _notes(run, config, panel, latest))


def write_history(path: Path, history: pd.DataFrame) -> None:
    """A CSV of date, asset and factor: alphalens's factor, once indexed by its first two columns."""
    import pyarrow
    import pyarrow.csv

    path = path.expanduser()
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


def _notes(run: SavedRun, config: TrainConfig, panel: Panel, latest: pd.Series) -> list[str]:
    returns, scored = panel.returns, latest.index
    notes = [f"Scores for the period after {returns.index.astype(str)[-1]}; rank 1 is the highest."]
    if len(short := returns.columns.difference(scored)):
        share = f"{config.min_history:.0%} of the last {config.depth} returns, or none in the last {_SILENT_ROWS}"
        notes.append(f"Not scored, with under {share}: {', '.join(short)}")
    if len(stale := scored[returns.iloc[-1][scored].isna()]):
        notes.append(f"Scored, but with no return in the last row: {', '.join(stale)}")
    distance = (latest - latest.median()).abs()
    if len(latest) >= 10 and len(unusual := scored[distance > _UNUSUAL * distance.median()]):
        notes.append(f"Far from all other scores, so check their recent prices for a bad tick: {', '.join(unusual)}")
    if set_aside := panel.summary.set_aside:
        notes.append("Set aside: " + "; ".join(f"{cause}: {count:,}" for cause, count in set_aside.items()))
    trained, given = run.metrics["data"]["periods_per_year"], panel.summary.periods_per_year
    if not 0.5 < given / trained < 2:
        notes.append(f"The model was trained on {trained:.0f} periods a year, but this file has {given:.0f}.")
    return notes
