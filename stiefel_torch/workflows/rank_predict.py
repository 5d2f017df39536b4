"""`stiefel predict` on a ranking run: refit one method on the saved history, and rank a new period."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stiefel_torch.config.loading import parse_overrides, with_changes
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.periods import LIVE, period_order
from stiefel_torch.data.tables.reading import read_ranking_table
from stiefel_torch.data.tables.table import Period, RankingTable
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.tables.labels import ranks_among, training_data, training_rows
from stiefel_torch.validation.tables.study import built_in, fit
from stiefel_torch.validation.tables.study import predict as predict_with
from stiefel_torch.workflows.runs.folder import SavedRun
from stiefel_torch.workflows.runs.format_1_rank import ranking_config
from stiefel_torch.workflows.runs.storage import HISTORY, unpack_table


def predict(run: SavedRun, data: Path, overrides: Sequence[str] = ()) -> tuple[pd.DataFrame, list[str]]:
    """The stock, score, rank and `as_of` period of the last period in `data`, and notes on how they were made.

    The method is the one that led the backtest, or the first of `methods` if `overrides` set them.
    """
    asked, metrics = parse_overrides(overrides, only=("data", "methods", "protocol", "device")), run.metrics
    saved = ranking_config(run)
    leader = metrics.get("model", saved.methods[0])  # format 1 names no leader
    # The device that the run used may not be on this machine.
    changes = {"device": "auto", "methods": [leader], **asked, "table.features": metrics["data"]["features"]}
    config = RankConfig.parse(with_changes(saved.model_dump(exclude_none=True), changes))
    name = config.methods[0]
    method = built_in([name])[name](config)

    new = read_ranking_table(data, config.table, config.data, labelled=False)
    *earlier, period = _extended(run, new, config)
    past = training_data(earlier[: max(0, len(earlier) - (config.windows.gap or 0))], config.windows)
    if not past.history:
        raise StiefelError(f"the run in {run.path} has no labelled period early enough to predict {period.name!r} from")
    guide = training_rows(period) if config.protocol == "same_period" else None
    rows = np.setdiff1d(np.arange(len(period.ids)), [] if guide is None else guide.rows)
    if not len(rows):
        raise StiefelError(f"every row of period {period.name!r} is a guide row; use --set protocol=strict")

    fit(method, replace(past, guide=guide))
    scores = predict_with(method, name, period.stocks)
    ranks = ranks_among(period, scores, rows, config.seed)
    ranking = pd.DataFrame({"stock": period.ids[rows], "score": scores[rows], "rank": ranks, "as_of": period.name})

    why = ", which led the backtest" if "model" in metrics and "methods" not in asked else ""
    stocks = len({stock for each in new.periods for stock in each.ids}) if new.ids_repeat else len(period.ids)
    notes = [
        f"Period {period.name} by {name}{why}, fitted on {past.history[0].stocks.period} to "
        f"{past.history[-1].stocks.period}; rank 1 is the best.",
        f"Ranked {len(rows):,} of the file's {stocks:,} stocks"
        + (f"; {stocks - len(period.ids):,} have no row in that period." if stocks > len(period.ids) else "."),
        *new.notes,
        *metrics.get("caveats", ()),
    ]
    if guide is not None:
        notes.append(f"Not a forecast: {len(guide.rows)} labelled rows of that period guided it, and are left out.")
    return ranking.sort_values("rank", ignore_index=True), notes


def _extended(run: SavedRun, new: RankingTable, config: RankConfig) -> list[Period]:
    """The saved periods and the `new` ones, up to the last of those. Labelled new periods replace saved ones."""
    ungrouped = config.table.model_copy(update={"every": None})
    saved = read_ranking_table(unpack_table(run.read(HISTORY)), ungrouped, config.data).periods
    periods = {period_order(period.name): period for period in saved}
    for period in new.periods:
        if period is new.periods[-1] or training_rows(period) is not None or period_order(period.name) not in periods:
            periods[period_order(period.name)] = period
    last = period_order(new.periods[-1].name)
    if last != LIVE and len(last) != len(period_order(saved[0].name)):
        raise StiefelError(f"period {new.periods[-1].name!r} is not written like the run's {saved[0].name!r}")
    kept = [periods[order] for order in sorted(periods) if order <= last]
    return [replace(each, stocks=replace(each.stocks, number=number)) for number, each in enumerate(kept, 1)]
