"""Who sees what. This is the only code that hands labels to a method, or holds them back for scoring."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stiefel_torch.config.ranking import RankConfig, WindowSettings
from stiefel_torch.data.tables.table import Period
from stiefel_torch.maths.cross_section import places
from stiefel_torch.methods.tables.base import Sample, TrainingData

GUIDE_SHARE = 0.6  # the challenge's share of training rows


class PredictedPeriod(NamedTuple):
    """A period, with the part that each of its rows plays while it is predicted.

    Attributes:
        guide: The labelled rows that a method may see, under `same_period`.
        scored: The labelled rows that it is judged on.
        written: The mask of the rows whose predictions are written out.
        shuffled: All the rows in a random order, by which ties fall.
    """

    period: Period
    guide: Sample | None
    scored: Sample | None
    written: np.ndarray
    shuffled: np.ndarray

    def places_among(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The places of `rows` by the period's `scores`. Ties fall at random, so a sorted file gains nothing."""
        overall = np.empty(len(scores), int)
        overall[self.shuffled] = places(scores[self.shuffled])
        return places(-overall[rows])


def predicted_period(period: Period, has_split: bool, config: RankConfig) -> PredictedPeriod:
    """Labelled test rows are scored. Where there are none, training rows are: all, or those that do not guide."""
    # The order depends on the rows' ids, and not on how the file is sorted.
    random = np.random.default_rng([config.seed, zlib.crc32(period.name.encode())])
    shuffled = random.permutation(np.argsort(period.ids))

    labelled = np.isfinite(period.returns)
    has_test_labels = (labelled & period.test).any()
    guide, is_guide = None, np.zeros(len(labelled), bool)
    if config.protocol == "same_period":
        offered = ~period.test
        if not has_test_labels:
            drawn = shuffled[labelled[shuffled]]
            offered = np.zeros(len(labelled), bool)
            offered[drawn[: round(GUIDE_SHARE * len(drawn))]] = True
        if (guide := Sample.of(period.stocks, period.returns, offered)) is not None:
            is_guide[guide.rows] = True
    scored = Sample.of(period.stocks, period.returns, period.test if has_test_labels else ~is_guide)
    return PredictedPeriod(period, guide, scored, period.test if has_split else ~is_guide, shuffled)


def training_rows(period: Period) -> Sample | None:
    """The labelled rows that are not test rows."""
    return Sample.of(period.stocks, period.returns, ~period.test)


def training_data(past: Sequence[Sample | None], windows: WindowSettings) -> TrainingData:
    """From the `training_rows` of the periods that end a gap before the predicted one."""
    samples = tuple(sample for sample in past if sample is not None)
    start = max(0, len(samples) - (windows.length or len(samples)))
    return TrainingData(samples[start:], None, windows.gap or 0, earlier=samples[:start])
