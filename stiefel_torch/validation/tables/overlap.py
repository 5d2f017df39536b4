"""How many periods a label spans, and so how wide a gap must lie between training and predicting."""

import math

import numpy as np
import pandas as pd

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.periods import periods_per_year
from stiefel_torch.data.tables.table import RankingTable
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.features import centred_ranks

_CHALLENGE_YEARS = 0.5  # `Norm_Ret_F6M` is the return over the next six months
_OVERLAP = 0.2  # the least autocorrelation that counts as overlap; momentum and reversal give about 0.1 at most
_READ_BELOW = 0.3  # the span is read off where the autocorrelation has fallen this far
_STANDARD_ERRORS = 4
_SLACK = 0.1  # the share of a span that may be an error of its estimate


def label_span(table: RankingTable) -> float | None:
    """The periods that a label spans, judged by how a stock's labels correlate through time. None if ids never repeat.

    Sums of h independent returns that lie k periods apart correlate by 1 - k / h, so h = k / (1 - correlation).
    """
    if not table.ids_repeat:
        return None
    ids = pd.factorize(np.concatenate([period.ids for period in table.periods]))[0]
    sizes = [len(period.ids) for period in table.periods]
    places = ids * 2 * len(sizes) + np.repeat(np.arange(len(sizes)), sizes)  # a stock's next period is the next place
    ranks = [np.where(np.isnan(each.returns), np.nan, centred_ranks(each.returns)) for each in table.periods]
    labels = pd.Series(np.concatenate(ranks), places).dropna()

    lag, span = 1, None
    while lag < len(sizes):
        products = (labels * labels.reindex(labels.index + lag).to_numpy()).dropna()
        if products.empty:
            break
        correlation = 2 * math.sin(math.pi / 6 * products.mean())  # Pearson's, from Spearman's
        if lag == 1 and correlation < max(_OVERLAP, _STANDARD_ERRORS / math.sqrt(len(products))):
            return 1.0
        span = min(lag / max(1 - correlation, 1e-9), len(sizes))
        if correlation < _READ_BELOW:
            break
        lag = math.ceil(1.2 * lag)  # a daily table's labels may span hundreds of periods
    return span


def gap_needed(span: float | None) -> int:
    """The least gap that the evidence of `label_span` demands."""
    return math.ceil((span or 1.0) * (1 - _SLACK)) - 1


def with_gap(table: RankingTable, config: RankConfig, span: float | None) -> RankConfig:
    """`config` with `windows.gap` set. It is inferred only for the challenge's labels, whose length is known."""
    if config.windows.gap is not None:
        return config
    per_year = config.data.periods_per_year or periods_per_year([period.name for period in table.periods])
    if not config.table.is_challenge or (per_year is None and span is None):
        hint = f"; this table's labels seem to need {gap_needed(span)} or more" if gap_needed(span) else ""
        raise StiefelError(
            f"set windows.gap: the number of periods before a predicted one whose {config.table.target!r} is still "
            "unknown when it starts (0 if every return ends by the next period's first date; 5 for six-month returns "
            f"in every month{hint})"
        )
    by_calendar = math.ceil((per_year or 1.0) * _CHALLENGE_YEARS - _SLACK) - 1
    by_labels = math.ceil((span or 1.0) - _SLACK) - 1
    gap = by_calendar if per_year is not None and by_calendar >= gap_needed(span) else by_labels
    return config.model_copy(update={"windows": config.windows.model_copy(update={"gap": gap})})
