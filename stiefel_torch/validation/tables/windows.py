"""Which periods are predicted, and from which."""

import math
from bisect import bisect_left

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.periods import period_order
from stiefel_torch.data.tables.table import RankingTable
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.tables.base import MIN_ROWS
from stiefel_torch.validation.splits import Split, forward_splits
from stiefel_torch.validation.tables.labels import training_rows

_CHALLENGE_START = "2002_1"
_EACH_PERIOD_UP_TO = 100  # predicted periods: the challenge has 31
_FEW_REFITS = 4


def splits_of(table: RankingTable, config: RankConfig) -> list[Split]:
    """From `windows.first` to the last period, with `windows.refit_every` periods in each split."""
    _check_something_varies(table, config)
    first, stop = _first_position(table, config), len(table.periods)
    usual = 1 if stop - first <= _EACH_PERIOD_UP_TO else math.ceil((stop - first) / _FEW_REFITS)
    return forward_splits([*range(first, stop, config.windows.refit_every or usual), stop], config.windows.gap or 0)


def _check_something_varies(table: RankingTable, config: RankConfig) -> None:
    labels = [period.returns[~np.isnan(period.returns)] for period in table.periods]
    if not any(map(len, labels)):
        raise StiefelError(f"the target {config.table.target!r} has no value in any row; check table.target")
    if max(map(len, labels)) > 1 and not any(np.ptp(values) for values in labels if len(values)):
        raise StiefelError(
            f"the target {config.table.target!r} is constant within every period, so there is nothing to rank; "
            "check table.target"
        )
    features = (period.stocks.values for period in table.periods)
    varies = ((np.fmax.reduce(values) > np.fmin.reduce(values)).any() for values in features)
    if max(map(len, labels)) > 1 and not any(varies):
        raise StiefelError(
            "every feature is constant or missing within every period, so none tells stocks apart; check table.features"
        )


def _first_position(table: RankingTable, config: RankConfig) -> int:
    names, first, gap = [period.name for period in table.periods], config.windows.first, config.windows.gap or 0
    teaching = (position for position, period in enumerate(table.periods) if training_rows(period) is not None)
    possible = next(teaching, len(names)) + gap + 1
    if possible >= len(names):
        raise StiefelError(
            f"none of the table's {len(names)} periods can be predicted: that needs an earlier one with {MIN_ROWS} "
            f"labelled training rows, before a windows.gap of {gap}; table.every groups sparse dates"
        )
    labelled = [period.name for period in table.periods[possible:] if not np.isnan(period.returns).all()]
    if first is None and config.table.is_challenge and _CHALLENGE_START in labelled:
        first = _CHALLENGE_START
    if first is None:
        return possible + (len(names) - possible) // 3
    for position in range(possible, len(names)):
        if str(first) in (names[position], names[position].replace("_", "")):  # TOML reads a bare 2002_1 as 20021
            return position
    wanted = period_order(str(first))
    orders = [period_order(name) for name in names]
    if len(wanted) == len(orders[0]) > 1 and orders[possible - 1] < wanted <= orders[-1]:  # such as a holiday
        return bisect_left(orders, wanted)
    raise StiefelError(f"windows.first cannot be {first!r}: {names[possible]!r} to {names[-1]!r} can be predicted")
