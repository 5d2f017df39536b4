"""How many periods a label spans, and so how wide a gap must lie between training and predicting."""

import math

import numpy as np
import pandas as pd

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.periods import periods_per_year
from stiefel_torch.data.tables.table import RankingTable, standard_ranks
from stiefel_torch.errors import StiefelError

_CHALLENGE_YEARS = 0.5  # `Norm_Ret_F6M` is the return over the next six months
_OVERLAP = 0.2  # the least autocorrelation that counts as overlap; momentum and reversal give about 0.1 at most
_READ_BELOW = 0.3  # the span is read off where the autocorrelation has fallen this far
_WELL_PAST = 1.2  # spans
_STANDARD_ERRORS = 4
_NEAR = 1.2  # reversal shortens an estimate of the span by up to this factor
_SLACK = 0.1  # the share of a span that may be an error of its estimate


def label_span(table: RankingTable, config: RankConfig) -> float | None:
    """How many periods a label spans, or None if nothing tells.

    The challenge's labels span six months, so the periods' names tell, unless the labels themselves show more.
    """
    observed = observed_span(table)
    per_year = config.data.periods_per_year or periods_per_year([period.name for period in table.periods])
    if not config.table.is_challenge or per_year is None:
        return observed
    by_calendar = max(1.0, per_year * _CHALLENGE_YEARS)
    return by_calendar if gap_needed(observed) <= gap_for(by_calendar) else observed


def observed_span(table: RankingTable) -> float | None:
    """The span by how a stock's labels correlate through time. None if ids never repeat.

    Sums of h independent returns that lie k periods apart correlate by 1 - k / h, so h = k / (1 - correlation). What
    is still there well past the span is a lasting trend, and no overlap.
    """
    if not table.ids_repeat:
        return None
    ids = pd.factorize(np.concatenate([period.ids for period in table.periods]))[0]
    sizes = [len(period.ids) for period in table.periods]
    # Each row gets a key, such that adding k to it gives the key of the same stock k periods later.
    keys = ids * 2 * len(sizes) + np.repeat(np.arange(len(sizes)), sizes)
    ranks = [np.where(np.isnan(period.returns), np.nan, standard_ranks(period.returns)) for period in table.periods]
    labels = pd.Series(np.concatenate(ranks), keys).dropna()

    def correlation_at(lag: int) -> tuple[float, int]:
        """Pearson's, from Spearman's, and the number of pairs."""
        products = (labels * labels.reindex(labels.index + lag).to_numpy()).dropna()
        return 2 * math.sin(math.pi / 6 * products.mean()) if len(products) else 0.0, len(products)

    lag, span = 1, None
    while lag < len(sizes):
        correlation, pairs = correlation_at(lag)
        if not pairs:
            break
        if lag == 1 and correlation < max(_OVERLAP, _STANDARD_ERRORS / math.sqrt(pairs)):
            return 1.0
        span = min(lag / max(1 - correlation, 1e-9), len(sizes))
        if correlation < _READ_BELOW:
            trend, pairs = correlation_at(min(math.ceil(_WELL_PAST * span), len(sizes)))
            is_clear = trend * math.sqrt(pairs / span) > _STANDARD_ERRORS
            return span * (1 - min(trend, correlation)) if is_clear else span
        lag = math.ceil(1.2 * lag)  # a daily table's labels may span hundreds of periods
    return span


def whole_span(estimate: float | None, by_gap: int) -> int:
    """The span that `windows.gap` implies, which is exact, unless the labels plainly show another."""
    by_gap = max(by_gap, 1)
    return by_gap if estimate is None or 1 / _NEAR < estimate / by_gap < _NEAR else round(estimate)


def gap_for(span: float) -> int:
    """The gap that keeps labels of this span apart."""
    return math.ceil(span - _SLACK) - 1


def gap_needed(span: float | None) -> int:
    """The least gap that can be right, given that `span` is an estimate."""
    return math.ceil((span or 1.0) * (1 - _SLACK)) - 1


def with_gap(config: RankConfig, span: float | None) -> RankConfig:
    """`config` with `windows.gap` set. Outside the challenge's layout, a label may also start late, so it is asked."""
    if config.windows.gap is not None:
        return config
    if span is None or not config.table.is_challenge:
        hint = f"; this table's labels seem to need {gap_for(span)}" if span and gap_needed(span) else ""
        raise StiefelError(
            f"set windows.gap: the number of periods before a predicted one whose {config.table.target!r} is still "
            "unknown when it starts (0 if every return ends by the next period's first date; 5 for six-month returns "
            f"in every month{hint})"
        )
    return config.model_copy(update={"windows": config.windows.model_copy(update={"gap": gap_for(span)})})
