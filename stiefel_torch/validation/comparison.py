"""Two runs' models, period by period."""

from stiefel_torch.validation.result import Result
from stiefel_torch.validation.significance import REUSE, Estimate, estimate
from stiefel_torch.validation.splits import OTHER_STOCKS


def paired_difference(first: Result, second: Result, protocol: str, horizon: int) -> Estimate:
    """The score of `second`'s model less that of `first`'s, for runs with the same data and splits.

    Of the treatments of doubtful values, the one that shows the smallest difference leads.
    """
    ours, theirs = (
        each.scores.query(
            "protocol == @protocol and method == @model and metric == @metric", local_dict=names
        ).set_index(["treatment", "period"])["value"]
        for each in (second, first)
        for names in [{"protocol": protocol, "model": each.model, "metric": each.metric}]
    )
    reuse = REUSE if protocol == OTHER_STOCKS and first.kind != "rank" else 1.0
    differences = (ours - theirs.reindex(ours.index)).dropna().groupby("treatment")
    estimates = [estimate(own, horizon, reuse=reuse) for _, own in differences]
    return min(estimates, key=lambda each: abs(each.mean or 0.0), default=Estimate())
