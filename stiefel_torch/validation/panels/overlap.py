"""Returns that overlap, such as each day's change over the last week. Any model seems to forecast them."""

from stiefel_torch.data.panel import Panel
from stiefel_torch.maths.cross_section import percentile

_SAMPLE_STOCKS = 32
_FEWEST_RETURNS = 1000  # with these, an autocorrelation is known to about 0.03
_LEAST_SHARED = 0.42  # sums of two periods share a half with the next; a market's returns share under 0.2


def overlapping_returns(panel: Panel) -> str | None:
    """A sentence, if each return is a sum or a mean over several rows.

    Sums of k independent returns have an autocorrelation of 1 - j / k at lag j, which ends at lag k. That of a real
    trend only fades, as the first one's j-th power.
    """
    returns = panel.returns.iloc[:, :: max(1, panel.returns.shape[1] // _SAMPLE_STOCKS)]
    if returns.count().sum() < _FEWEST_RETURNS:
        return None
    centred = percentile(returns.to_numpy().T).T  # each stock's ranks through time, so that no bad tick decides

    def autocorrelation(lag: int) -> float:
        return float((centred[lag:] * centred[:-lag]).sum() / max((centred**2).sum(), 1e-12))

    first = autocorrelation(1)
    span = round(1 / (1 - first))
    if first < _LEAST_SHARED or autocorrelation(span) > first**span / 2:
        return None
    return (
        f"These scores are no evidence: each return overlaps the one before, as if it spanned about {span} rows. "
        "Pass each row's own return, and set horizons for a longer target."
    )
