"""The forecast of a run on a feature table: one method is refitted on the saved history, and ranks a new period."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stiefel_torch.config.loading import parse_overrides, with_changes
from stiefel_torch.config.ranking import METHODS, RankConfig
from stiefel_torch.data.tables.periods import LIVE, period_order
from stiefel_torch.data.tables.reading import read_ranking_table
from stiefel_torch.data.tables.table import Period, RankingTable
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.tables.base import RankingMethod
from stiefel_torch.methods.tables.stiefel import Stiefel
from stiefel_torch.validation.tables.dataset import finite_scores
from stiefel_torch.validation.tables.facts import TableFacts
from stiefel_torch.validation.tables.labels import predicted_period, training_data, training_rows
from stiefel_torch.workflows.predict.command import Forecast, Request
from stiefel_torch.workflows.runs.folder import SavedRun
from stiefel_torch.workflows.runs.record import read_config
from stiefel_torch.workflows.runs.storage import HISTORY, unpack_table


def forecast(run: SavedRun, facts: TableFacts, request: Request) -> Forecast:
    """The method is the one that led the backtest, or the first of `methods` if the request sets them."""
    if request.horizon is not None:
        raise StiefelError(f"--horizon is for training runs, and {run.path} has only its table's label")
    asked = parse_overrides(request.overrides, only=("data", "methods", "protocol", "device"))
    leader = run.metrics.get("model")  # format 1 names none
    changes = {"device": "auto"} | ({"methods": [leader]} if leader else {})  # the run's device may not be here
    config = RankConfig.parse(with_changes(read_config(run), changes | asked | {"table.features": facts.data.features}))
    name = config.methods[0]
    method = METHODS[name](config)

    new = read_ranking_table(request.data, config.table, config.data, labelled=False)
    *earlier, period = _saved_and_new_periods(run, new, config)
    known = earlier[: max(0, len(earlier) - (config.windows.gap or 0))]
    past = training_data([training_rows(labelled) for labelled in known], config.windows)
    if not past.history:
        raise StiefelError(f"the run in {run.path} has no labelled period early enough to predict {period.name!r} from")
    guide = training_rows(period) if config.protocol == "same_period" else None
    rows = np.setdiff1d(np.arange(len(period.ids)), [] if guide is None else guide.rows)
    if not len(rows):
        raise StiefelError(f"every row of period {period.name!r} is a guide row; use --set protocol=strict")

    method.fit(replace(past, guide=guide).suited_to(method))
    scores = finite_scores(name, method, period.stocks)
    places = predicted_period(period, new.has_split, config).places_among(scores, rows)
    ranking = pd.DataFrame({"score": scores[rows], "rank": places}, period.ids[rows]).sort_values("rank")

    why = ", which led the backtest" if leader and "methods" not in asked else ""
    fitted_on = f"{past.history[0].stocks.period} to {past.history[-1].stocks.period}"
    notes = [
        f"Period {period.name} by {name}{why}, fitted on {fitted_on}; rank 1 is the best.",
        _how_many(new, period, len(rows)),
        *new.notes,
        *run.metrics.get("caveats", ()),
    ]
    if guide is not None:
        notes.append(f"Not a forecast: {len(guide.rows)} labelled rows of that period guided it, and are left out.")
    parts = pd.DataFrame(_explained(method, period), period.ids, facts.data.features) if request.explain else None
    return Forecast(ranking, period.name, notes, parts=parts)


def _explained(method: RankingMethod, period: Period) -> np.ndarray:
    if not isinstance(method, Stiefel) or method.guide is not None:
        raise StiefelError(
            """--explain needs a forecast by stiefel: add --set 'methods=["stiefel"]' --set protocol=strict"""
        )
    return method.heads.explain(period.stocks)


def _saved_and_new_periods(run: SavedRun, new: RankingTable, config: RankConfig) -> list[Period]:
    """All of them in order, up to the last of the `new` ones. Labelled new periods replace saved ones."""
    ungrouped = config.table.model_copy(update={"every": None})
    saved = read_ranking_table(unpack_table(run.read(HISTORY)), ungrouped, config.data).periods
    by_time = {period_order(period.name): period for period in saved}
    for period in new.periods:
        if period is new.periods[-1] or training_rows(period) is not None or period_order(period.name) not in by_time:
            by_time[period_order(period.name)] = period
    last = period_order(new.periods[-1].name)
    if last != LIVE and len(last) != len(period_order(saved[0].name)):
        raise StiefelError(f"period {new.periods[-1].name!r} is not written like the run's {saved[0].name!r}")
    kept = [by_time[time] for time in sorted(by_time) if time <= last]
    return [replace(period, stocks=replace(period.stocks, number=number)) for number, period in enumerate(kept, 1)]


def _how_many(table: RankingTable, period: Period, ranked: int) -> str:
    in_period = len(period.ids)
    in_file = len({stock for listed in table.periods for stock in listed.ids}) if table.ids_repeat else in_period
    absent = f"; {in_file - in_period:,} have no row in that period" if in_file > in_period else ""
    return f"Ranked {ranked:,} of the file's {in_file:,} stocks{absent}."
