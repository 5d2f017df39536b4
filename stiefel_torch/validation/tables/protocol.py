"""Who sees what. This is the only code that hands labels to a method, or holds them back for scoring."""

import zlib
from typing import NamedTuple

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Period, RankingTable
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.memory import remembered
from stiefel_torch.methods.tables.problem import MIN_ROWS, Problem, Sample
from stiefel_torch.validation.ranking_metrics import ranks_of

GUIDE_SHARE = 0.6  # the challenge's share of training rows
_CHALLENGE_START = "2002_1"


class Roles(NamedTuple):
    """One predicted period's rows: those that guide, those that are scored, and the mask of those written out."""

    guide: Sample | None
    scored: Sample | None
    written: np.ndarray


def roles(table: RankingTable, position: int, config: RankConfig) -> Roles:
    """Labelled test rows are scored. Where there are none, training rows are: all, or those that do not guide."""
    period = table.periods[position]
    labelled = np.isfinite(period.returns)
    has_test_labels = (labelled & period.test).any()
    guide, used = None, np.zeros(len(labelled), bool)
    if config.protocol == "same_period":
        offered = ~period.test
        if not has_test_labels:
            offered = np.zeros(len(labelled), bool)
            drawn = [row for row in shuffled_rows(period, config.seed) if labelled[row]]
            offered[drawn[: round(GUIDE_SHARE * len(drawn))]] = True
        if (guide := Sample.of(period.stocks, period.returns, offered)) is not None:
            used[guide.rows] = True
    scored = Sample.of(period.stocks, period.returns, period.test if has_test_labels else ~used)
    return Roles(guide, scored, period.test if table.has_split else ~used)


def shuffled_rows(period: Period, seed: int) -> np.ndarray:
    """The period's rows in a random order that depends on their ids, and not on how the file is sorted."""
    random = np.random.default_rng([seed, zlib.crc32(period.name.encode())])
    return random.permutation(np.argsort(period.ids))


def ranks_among(period: Period, scores: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """The ranks of `rows` by the period's `scores`. Ties fall at random, so a file sorted by return gains nothing."""
    order = shuffled_rows(period, seed)
    overall = np.empty(len(order), int)
    overall[order] = ranks_of(scores[order])
    return ranks_of(-overall[rows])


def pose(table: RankingTable, position: int, config: RankConfig) -> Problem:
    """All that a method may see in order to predict the period at `position`."""
    past = history(table, position, config)
    return Problem(past, table.periods[position].stocks, roles(table, position, config).guide, gap_of(config))


def history(table: RankingTable, position: int, config: RankConfig) -> tuple[Sample, ...]:
    """The training rows of the periods in the window that ends a gap before `position`."""
    samples = (training_rows(period) for period in table.periods[: max(0, position - gap_of(config))])
    return tuple(sample for sample in samples if sample is not None)[-(config.windows.length or 0) :]


@remembered
def training_rows(period: Period) -> Sample | None:
    """The labelled rows that are not test rows."""
    return Sample.of(period.stocks, period.returns, ~period.test)


def gap_of(config: RankConfig) -> int:
    """No default is safe for a table whose labels may reach any distance ahead."""
    if config.windows.gap is None and not config.table.is_challenge:
        raise StiefelError(
            f"set windows.gap: the number of periods before a predicted one whose {config.table.target!r} is still "
            "unknown when it starts (0 if every return ends by the next period's first date; 4 for yearly returns on "
            "dates spread over quarters)"
        )
    return config.windows.gap or 0


def predicted_positions(table: RankingTable, config: RankConfig) -> range:
    """The periods of the backtest: from `windows.first` to the last."""
    names, first = [period.name for period in table.periods], config.windows.first
    possible = next((position for position in range(len(names)) if history(table, position, config)), None)
    if possible is None:
        raise StiefelError(
            f"none of the table's {len(names)} periods can be predicted: that needs an earlier one with {MIN_ROWS} "
            f"labelled training rows, before a windows.gap of {gap_of(config)}; table.every groups sparse dates"
        )
    if first is None and config.table.is_challenge and _CHALLENGE_START in names[possible:]:
        first = _CHALLENGE_START
    if first is None:
        return range(possible + (len(names) - possible) // 3, len(names))
    for position in range(possible, len(names)):
        if str(first) in (names[position], names[position].replace("_", "")):  # TOML reads a bare 2002_1 as 20021
            return range(position, len(names))
    raise StiefelError(f"windows.first cannot be {first!r}: {names[possible]!r} to {names[-1]!r} can be predicted")
