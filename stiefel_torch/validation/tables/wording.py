"""A ranking run's account of its data, and of what was held out."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from stiefel_torch.data.tables.table import Period, RankingTable
from stiefel_torch.methods.tables.base import MIN_ROWS, MOST_PERIODS
from stiefel_torch.validation.tables.labels import GUIDE_SHARE, Roles, training_data
from stiefel_torch.validation.tables.study import Study

SIMULATED_NOTE = "The table is simulated: these scores say nothing of real stocks."
_NAMED = 8  # periods in one sentence


def data_lines(table: RankingTable, source: str) -> list[str]:
    rows, months = sum(len(period.ids) for period in table.periods), table.periods[0].stocks.months
    labelled = sum(np.isfinite(period.returns).sum() for period in table.periods)
    layout = f" ({len(table.features) // months} variables by {months} months)" if months > 1 else ""
    size = f"{rows:,} rows ({labelled:,} labelled) in {len(table.periods):,} periods; {len(table.features)} features"
    return [f"Source: {source}", f"{size}{layout}.", *table.notes]


def held_out_lines(study: Study, predicted: Mapping[Period, Roles]) -> list[str]:
    config, windows, first, last = study.config, study.config.windows, next(iter(predicted)), study.table.periods[-1]
    window = "all earlier periods" if windows.length is None else f"up to {windows.length} earlier periods"
    gap = f", after a gap of {windows.gap}" if windows.gap else ""
    every = len(study.splits[0].score_periods)
    refits = f", with a refit every {every:,} periods" if every > 1 else ""
    lines = [f"Predicted {first.name} to {last.name}, each from {window}{gap}{refits}."]
    if config.protocol == "strict":
        lines.append("Protocol strict: later periods are held out. No label of the predicted period is used.")
    else:
        lines.append(
            "Protocol same_period: THIS IS NOT A FORECAST. Only other stocks are held out: the predicted period's own "
            "labelled rows guide the methods."
        )
        if unguided := [period for period, each in predicted.items() if each.guide is None]:
            lines.append(f"With no guide rows, and so predicted as under strict: {_named(unguided)}.")
    kinds = Counter(_scored_rows(period, each, config.table.split) for period, each in predicted.items() if each.scored)
    lines += [f"Scored in {count:,} of the {len(predicted):,} periods: {kind}." for kind, count in kinds.items()]
    if unscored := [period for period, each in predicted.items() if each.scored is None]:
        lines.append(f"Not scored, with under {MIN_ROWS} labelled rows to score: {_named(unscored)}.")
    longest = training_data(study.table.periods[: study.splits[-1].fit_periods.stop], windows).history
    thinned = [name for name in study.makers if not study.method(name).takes_long_tables]
    if thinned and len(longest) > MOST_PERIODS:
        lines.append(f"Fitted on at most {MOST_PERIODS} evenly spaced periods of the history: {', '.join(thinned)}.")
    return lines


def _named(periods: list[Period]) -> str:
    more = f" and {len(periods) - _NAMED:,} more" if len(periods) > _NAMED else ""
    return ", ".join(period.name for period in periods[:_NAMED]) + more


def _scored_rows(period: Period, roles: Roles, split: str) -> str:
    assert roles.scored is not None
    if period.test[roles.scored.rows].all():
        return f"the labelled {split} == 0 rows"
    if roles.guide is None:
        return "all the labelled rows"
    return f"the {1 - GUIDE_SHARE:.0%} of the labelled rows that were not drawn to guide"
