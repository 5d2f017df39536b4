"""A ranking run's account of its data, and of what was held out."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import MOST_PERIODS, RankingTable
from stiefel_torch.methods.tables.base import MIN_ROWS
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.splits import Split
from stiefel_torch.validation.tables.facts import TableFacts
from stiefel_torch.validation.tables.labels import GUIDE_SHARE, PredictedPeriod

SIMULATED_NOTE = "The table is simulated: these scores say nothing of real stocks."
_NAMED = 8  # periods in one sentence


def data_lines(table: RankingTable, source: str | None) -> list[str]:
    rows = sum(len(period.ids) for period in table.periods)
    labelled = sum(np.isfinite(period.returns).sum() for period in table.periods)
    months = table.periods[0].stocks.months
    layout = f" ({len(table.features) // months} variables by {months} months)" if months > 1 else ""
    size = f"{rows:,} rows ({labelled:,} labelled) in {len(table.periods):,} periods; {len(table.features)} features"
    return [f"Source: {source or 'the built-in simulated table'}", f"{size}{layout}.", *table.notes]


def held_out_lines(config: RankConfig, splits: Sequence[Split], periods: Sequence[PredictedPeriod]) -> list[str]:
    windows, every = config.windows, len(splits[0].score_periods)
    window = "all earlier periods" if windows.length is None else f"up to {windows.length} earlier periods"
    gap = f", after a gap of {windows.gap}" if windows.gap else ""
    refits = f", with a refit every {every:,} periods" if every > 1 else ""
    lines = [f"Predicted {periods[0].period.name} to {periods[-1].period.name}, each from {window}{gap}{refits}."]
    if config.protocol == "strict":
        lines.append("Protocol strict: later periods are held out. No label of the predicted period is used.")
    else:
        lines.append(
            "Protocol same_period: THIS IS NOT A FORECAST. Only other stocks are held out: the predicted period's own "
            "labelled rows guide the methods."
        )
        if unguided := [predicted for predicted in periods if predicted.guide is None]:
            lines.append(f"With no guide rows, and so predicted as under strict: {_named(unguided)}.")
    kinds = Counter(_scored_rows(predicted, config.table.split) for predicted in periods if predicted.scored)
    lines += [f"Scored in {count:,} of the {len(periods):,} periods: {kind}." for kind, count in kinds.items()]
    if unscored := [predicted for predicted in periods if predicted.scored is None]:
        lines.append(f"Not scored, with under {MIN_ROWS} labelled rows to score: {_named(unscored)}.")
    return lines


def thinning_lines(methods: Sequence[str], longest_history: int) -> list[str]:
    """`methods` are those that do not take long tables."""
    if not methods or longest_history <= MOST_PERIODS:
        return []
    return [f"Fitted on at most {MOST_PERIODS} evenly spaced periods of the history: {', '.join(methods)}."]


def notes(result: Result, config: RankConfig, is_simulated: bool) -> list[str]:
    assert isinstance(result.facts, TableFacts)
    lines, labels = [], result.facts.labels
    if result.scores.empty:
        lines.append("No predicted period has labels to score. For a backtest, set an earlier windows.first.")
    if labels and result.books and not result.books.in_money and not config.table.is_challenge:
        unknown = "table.units to returns or percent" if labels.units == "normalised" else "data.periods_per_year"
        lines.append(f"No profit was worked out. If the target is a return, set {unknown}.")
    return [*lines, SIMULATED_NOTE] if is_simulated else lines


def _named(periods: Sequence[PredictedPeriod]) -> str:
    more = f" and {len(periods) - _NAMED:,} more" if len(periods) > _NAMED else ""
    return ", ".join(predicted.period.name for predicted in periods[:_NAMED]) + more


def _scored_rows(predicted: PredictedPeriod, split_column: str) -> str:
    assert predicted.scored is not None
    if predicted.period.test[predicted.scored.rows].all():
        return f"the labelled {split_column} == 0 rows"
    if predicted.guide is None:
        return "all the labelled rows"
    return f"the {1 - GUIDE_SHARE:.0%} of the labelled rows that were not drawn to guide"
