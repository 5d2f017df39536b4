"""From a saved run and new data to the table that `stiefel predict` prints."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np
import pandas as pd

from stiefel_torch.errors import StiefelError
from stiefel_torch.text import csv_text
from stiefel_torch.validation.panels.facts import PanelFacts
from stiefel_torch.validation.tables.facts import TableFacts
from stiefel_torch.workflows.runs import record
from stiefel_torch.workflows.runs.folder import SavedRun, write_atomically

# Each is imported when it is needed, since their libraries take seconds.
_FORECASTERS = {
    PanelFacts: "stiefel_torch.workflows.predict.panel:forecast",
    TableFacts: "stiefel_torch.workflows.predict.table:forecast",
}
_HISTORY_HEADER = b"date,asset,factor\n"


class Request(NamedTuple):
    """The command's options."""

    data: Path
    overrides: Sequence[str] = ()
    horizon: int | None = None
    history: Path | None = None
    holdings: Path | None = None
    explain: bool = False


class Forecast(NamedTuple):
    """A saved run's view of the period after some new data.

    Attributes:
        ranking: By stock, the best first: its `score` or `weight`, and its `rank`. With holdings, its order too.
        as_of: The data's last date or period.
        notes: How it was made, and what was left out.
        history: The scores that were known at each date's close, if there are any.
        parts: If asked for, each stock's score split among the channels or features.
    """

    ranking: pd.DataFrame
    as_of: str
    notes: list[str]
    history: pd.DataFrame | None = None
    parts: pd.DataFrame | None = None


def predict(run: SavedRun, request: Request) -> tuple[pd.DataFrame, list[str]]:
    """A row for each stock, best first, and notes on it. `as_of` is the date of the data."""
    facts = record.read_facts(run.metrics)
    if request.holdings is not None and isinstance(facts, TableFacts):
        raise StiefelError(f"--holdings needs a run on prices, and {run.path} ranks a table: train with goal=trade")
    forecast: Forecast = resolve_name(_FORECASTERS[type(facts)])(run, facts, request)
    table, notes = forecast.ranking, forecast.notes
    if request.history is not None:
        if forecast.history is None:
            raise StiefelError(f"--history is for training runs, and {run.path} ranks only a table's last period")
        write_history(request.history, forecast.history)
        notes.append(f"Wrote {request.history}. On dates that the model was trained on, its scores are in sample.")
    table = table.assign(as_of=forecast.as_of)
    if (parts := forecast.parts) is not None:
        if "score" not in table:  # a weight also depends on risk, costs and holdings
            table["score"] = parts.sum(axis=1, min_count=1)
        table = pd.concat([table, parts.reindex(table.index).add_prefix("from ")], axis=1)
        notes.append("The columns that begin with `from` add up to the score.")
    return table.rename_axis("stock").reset_index(), notes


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
