"""Signs that a table's scores cannot be trusted, whatever the method. Each check gives a sentence, or None."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.stats import median_abs_deviation

from stiefel_torch.data.files.names import listing
from stiefel_torch.inputs.features import ranked, z_scored
from stiefel_torch.methods.tables.base import Sample
from stiefel_torch.validation.tables.labels import PredictedPeriod
from stiefel_torch.validation.tables.overlap import gap_for, gap_needed

_PERIODS = 40  # enough for every check here
_LIKE_THE_TARGET = 0.8  # a mean Spearman; the best known predictors of returns reach about 0.1
_TOO_GOOD = 0.9  # the same for a method, which may combine features into the target
_SAME_LABEL = 0.05  # standard deviations; unrelated labels are this close 3% of the time
_TWIN_SHARE = 0.02  # of the scored rows: a few share classes are usual, and move a Spearman by less than this
_STANDARD_ERRORS = 4
_OTHER_NEIGHBOUR = 3  # beyond the copies of a stock that is listed up to four times
_MOST_ROWS = 2000  # scored rows of one period to look at


def short_gap(span: float | None, gap: int) -> str | None:
    """Whether the labels that were trained on overlap those that were scored."""
    if span is None or gap >= gap_needed(span):
        return None
    return (
        f"These scores are no evidence: a stock's labels overlap for about {span:.0f} periods, so with a gap of {gap} "
        f"the training labels hold part of the scored ones. Set windows.gap={gap_for(span)}."
    )


def target_among_features(samples: Sequence[Sample], features: Sequence[str], best_spearman: float) -> str | None:
    """Whether a feature, or the best method's blend of them, all but equals the target where it is known."""
    correlations = []
    for sample in _some(samples):
        known = np.isfinite(sample.stocks.values[sample.rows])
        inputs = z_scored(sample.take(ranked)) * known
        target = sample.ranks[:, None] * known
        correlations.append(np.stack([(inputs * target).sum(0), (inputs**2).sum(0), (target**2).sum(0)]))
    if not correlations:
        return None
    products, input_squares, rows = np.sum(correlations, axis=0)  # a centred rank's square is one on average
    enough = rows > _STANDARD_ERRORS**2 / _LIKE_THE_TARGET**2
    alike = np.flatnonzero(enough & (np.abs(products) > _LIKE_THE_TARGET * np.sqrt(input_squares * rows)))
    if len(alike):
        names = listing([features[position] for position in alike.tolist()])
        return f"This is no forecast: the target is all but equal to {names}. Leave that out of table.features."
    if best_spearman > _TOO_GOOD:
        return (
            f"This is no forecast: a Spearman of {best_spearman:.2f} means that the features hold the target. "
            "Check table.features for values that are known only later."
        )
    return None


def twins_among_guides(periods: Sequence[PredictedPeriod]) -> str | None:
    """Whether scored stocks have copies among the guide rows.

    A copy is a row's nearest neighbour by its features, and has almost its label. Real likeness gives the fourth
    nearest such a label about as often, so the two counts are compared by McNemar's test.
    """
    nearest = further = rows = 0
    for _, guide, scored, *_ in _some(periods):
        if guide is None or scored is None:
            continue
        guides, others = guide.take(ranked), scored.take(ranked)[:_MOST_ROWS]
        distances = (guides**2).sum(1) - 2 * others @ guides.T  # squared, less a constant for each scored row
        neighbours = np.argsort(distances, axis=1)[:, [0, _OTHER_NEIGHBOUR]]
        apart = np.abs(guide.returns[neighbours] - scored.returns[:_MOST_ROWS, None])
        same = apart <= _SAME_LABEL * median_abs_deviation(guide.returns, scale="normal")
        nearest += same[:, 0].sum()
        further += same[:, 1].sum()
        rows += len(same)
    if nearest - further <= max(_TWIN_SHARE * rows, _STANDARD_ERRORS * math.sqrt(nearest + further)):
        return None
    return (
        f"These scores are no evidence: at least {(nearest - further) / rows:.0%} of the scored rows have a twin among "
        "the guide rows, with almost their features and label. List each stock once, or use protocol=strict."
    )


def _some[Item](items: Sequence[Item]) -> Sequence[Item]:
    """About `_PERIODS` of them, evenly spread."""
    return items[:: math.ceil(len(items) / _PERIODS) or 1]
