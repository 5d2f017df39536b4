"""When a label starts, as far as the features tell. A feature that is made from prices gives away past returns."""

import math

import numpy as np
import pandas as pd

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import RankingTable, standard_ranks

_PERIODS, _ROWS = 20, 20_000  # at least as many are sampled, since the correlations that count here are large
_TELLING = 0.3  # a rank correlation with a return; the best known predictors reach about 0.1
_TRAILING = 0.1  # what a trailing sum of a hundred returns has with one of them
_STANDARD_ERRORS = 5
_MUCH_MORE = 3


def label_delay(table: RankingTable, config: RankConfig) -> int:
    """`table.delay`. Under "auto", a label starts late if features know of it two periods on, and not before."""
    if config.table.delay != "auto":
        return config.table.delay
    if not table.ids_repeat:
        return 0
    now, next_period, the_one_after = (np.abs(_correlations(table, later)).max() for later in range(3))
    return int(the_one_after > max(_TELLING, _chance(table), _MUCH_MORE * max(now, next_period)))


def label_is_past(table: RankingTable, span: int) -> str | None:
    """A sentence, if a feature follows the label as a trailing average does: from the label's own period on.

    A true predictor knows about as much a little earlier as a little later.
    """
    if not table.ids_repeat:
        return None
    before, now, after = (_correlations(table, later) for later in (-span, 0, 1))
    least = np.maximum(max(_TRAILING, _chance(table)), _MUCH_MORE * np.abs(before))
    follows = (np.abs(now) > least) & (np.abs(after - now) < np.abs(now) / 2)
    if not follows.any():
        return None
    best = int(np.abs(now * follows).argmax())
    return (
        f"This is no forecast: {table.features[best]!r} follows the target from its own period on, with a Spearman of "
        f"{now[best]:.2f}, so the target seems to be a past return. Shift it so that it starts after its row's date."
    )


def _correlations(table: RankingTable, later: int) -> np.ndarray:
    """Each feature's rank correlation with the label of `later` periods before."""
    pairs = list(zip(table.periods[max(-later, 0) :], table.periods[max(later, 0) :], strict=False))
    products, rows = np.zeros(len(table.features)), 0
    for labelled, featured in pairs[:: _step(table)]:
        positions = pd.Index(featured.ids).get_indexer(labelled.ids)
        known = (positions >= 0) & ~np.isnan(labelled.returns)
        if known.any():
            products += standard_ranks(labelled.returns[known]) @ featured.stocks.ranks[positions[known]]
            rows += int(known.sum())
    return products / max(rows, 1)


def _step(table: RankingTable) -> int:
    """One period in this many is sampled."""
    rows = sum(len(period.ids) for period in table.periods)
    return max(1, min(len(table.periods) // _PERIODS, rows // _ROWS))


def _chance(table: RankingTable) -> float:
    """The largest of `_correlations` that chance explains."""
    labels = sum(np.isfinite(period.returns).sum() for period in table.periods[:: _step(table)])
    return _STANDARD_ERRORS / math.sqrt(max(labels, 1))
