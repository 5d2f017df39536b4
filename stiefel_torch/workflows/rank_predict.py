"""`stiefel predict` on a ranking run: refit one method on the saved history, and rank a new period."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stiefel_torch.config.loading import parse_overrides, with_changes
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.periods import period_order
from stiefel_torch.data.tables.table import RankingTable, ranking_table, read_frame
from stiefel_torch.data.text import spreadsheet_safe
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.tables.problem import Problem
from stiefel_torch.methods.tables.registry import check_installed
from stiefel_torch.validation.tables.backtest import Study
from stiefel_torch.validation.tables.protocol import gap_of, history, ranks_among, training_rows
from stiefel_torch.workflows.runs.folder import SavedRun
from stiefel_torch.workflows.runs.storage import HISTORY, unpack_table


def predict(run: SavedRun, data: Path, overrides: Sequence[str] = ()) -> tuple[pd.DataFrame, list[str]]:
    """The stock, score and rank of the last period in `data` by the first of `methods`, and notes on how."""
    changes = parse_overrides(overrides, only=("data", "methods", "protocol", "device"))
    # The device that the run used may not be on this machine.
    changes = {"device": "auto", **changes, "table.features": run.metrics["data"]["features"]}
    config = RankConfig.parse(with_changes(run.config, changes))
    method = config.methods[0]
    check_installed([method])
    table = _extended(run, data, config)
    period = table.periods[-1]
    if not (past := history(table, len(table.periods) - 1, config)):
        raise StiefelError(f"the run in {run.path} has no labelled period early enough to predict {period.name!r} from")

    guide = training_rows(period) if config.protocol == "same_period" else None
    rows = np.setdiff1d(np.arange(len(period.ids)), [] if guide is None else guide.rows)
    if not len(rows):
        raise StiefelError(f"every row of period {period.name!r} is a guide row; use --set protocol=strict")
    problem = Problem(past, period.stocks, guide, gap_of(config))
    scores = Study(table, config, (method,)).solve(method, problem).prediction.scores
    ranks = ranks_among(period, scores, rows, config.seed)
    ranking = pd.DataFrame({"stock": spreadsheet_safe(period.ids[rows]), "score": scores[rows], "rank": ranks})
    span = f"{past[0].stocks.period} to {past[-1].stocks.period}"
    notes = [f"Period {period.name} by {method}, fitted on {span}; rank 1 is the best.", *table.notes]
    if guide is not None:
        notes.append(f"Not a forecast: {len(guide.rows)} labelled rows of that period guided it, and are left out.")
    return ranking.sort_values("rank", ignore_index=True), notes


def _extended(run: SavedRun, data: Path, config: RankConfig) -> RankingTable:
    """The saved periods and those of `data`, up to the last of `data`. Its labelled periods replace saved ones."""
    frame = read_frame(data, config.table, config.data)
    if config.table.target not in frame:
        frame = frame.assign(**{config.table.target: np.nan})
    if config.table.split not in frame:
        frame = frame.assign(**{config.table.split: 1})
    new = ranking_table(frame, config.table, config.data)
    kept = unpack_table(run.read(HISTORY))
    saved = ranking_table(kept, config.table.model_copy(update={"every": None}), config.data)
    periods = {period_order(period.name): period for period in saved.periods}
    for period in new.periods:
        if period is new.periods[-1] or training_rows(period) is not None or period_order(period.name) not in periods:
            periods[period_order(period.name)] = period
    last = period_order(new.periods[-1].name)
    if len(last) != len(period_order(saved.periods[-1].name)):
        raise StiefelError(f"period {new.periods[-1].name!r} is not written like the run's {saved.periods[-1].name!r}")
    return replace(new, periods=tuple(periods[order] for order in sorted(periods) if order <= last))
