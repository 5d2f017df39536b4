"""Who sees what. This is the only code that hands labels to a method, or holds them back for scoring."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stiefel_torch.config.ranking import RankConfig, WindowSettings
from stiefel_torch.data.tables.table import Period
from stiefel_torch.inputs.memory import remembered
from stiefel_torch.methods.tables.base import Sample, TrainingData
from stiefel_torch.methods.tables.metrics import ranks_of

GUIDE_SHARE = 0.6  # the challenge's share of training rows


class Roles(NamedTuple):
    """One predicted period's rows: those that guide, those that are scored, and the mask of those written out."""

    guide: Sample | None
    scored: Sample | None
    written: np.ndarray


def roles(period: Period, has_split: bool, config: RankConfig) -> Roles:
    """Labelled test rows are scored. Where there are none, training rows are: all, or those that do not guide."""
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
    return Roles(guide, scored, period.test if has_split else ~used)


def training_data(periods: Sequence[Period], windows: WindowSettings) -> TrainingData:
    """The training rows of `periods`, which must end a gap before the predicted one."""
    samples = tuple(sample for sample in map(training_rows, periods) if sample is not None)
    start = max(0, len(samples) - (windows.length or len(samples)))
    return TrainingData(samples[start:], None, windows.gap or 0, samples[:start])


@remembered
def training_rows(period: Period) -> Sample | None:
    """The labelled rows that are not test rows."""
    return Sample.of(period.stocks, period.returns, ~period.test)


@remembered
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
