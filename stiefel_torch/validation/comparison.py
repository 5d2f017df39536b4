"""Two runs side by side: whether they are like for like, and by how much their models differ."""

from typing import Any, NamedTuple

import pandas as pd

from stiefel_torch.config.base import flatten
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.significance import REUSE, Estimate, estimate
from stiefel_torch.validation.splits import IN_SAMPLE, OTHER_STOCKS


class Comparison(NamedTuple):
    """A run against the first: what makes them unlike, its changed settings, and its paired lead by protocol."""

    unlike: list[str]
    settings: dict[str, Any]
    leads: dict[str, Estimate]


def compare(first: Result, second: Result, same_data: bool) -> Comparison:
    """A protocol gets a paired difference if both runs score the same targets on the same splits."""
    before = flatten(first.config)
    settings = {
        key: value
        for key, value in flatten(second.config).items()
        if before.get(key) != value and not key.startswith("chosen_on.")
    }
    if not same_data:
        return Comparison(["their data"], settings, {})

    our_targets, their_targets = first.facts.targets(first), second.facts.targets(second)
    other_targets = [words for words, value in their_targets.items() if value != our_targets[words]]
    other_splits, leads = [], {}
    for name, protocol in first.protocols.items():
        if name == IN_SAMPLE:
            continue
        if name not in second.protocols or protocol.fingerprint != second.protocols[name].fingerprint:
            other_splits.append(f"the splits of {protocol.title}")
        elif protocol.treatments and not other_targets:
            leads[name] = paired_difference(first, second, name)
    return Comparison(other_splits + other_targets, settings, leads)


def paired_difference(first: Result, second: Result, protocol: str) -> Estimate:
    """The score of `second`'s model less that of `first`'s, under the treatment that shows the smallest difference."""
    theirs = _model_scores(second, protocol)
    differences = (theirs - _model_scores(first, protocol).reindex(theirs.index)).dropna()
    reuse = REUSE if protocol == OTHER_STOCKS and first.facts.folds_reuse_stocks else 1.0
    estimates = [estimate(series, first.horizon, reuse=reuse) for _, series in differences.groupby("treatment")]
    return min(estimates, key=lambda difference: abs(difference.mean or 0.0), default=Estimate())


def _model_scores(result: Result, protocol: str) -> pd.Series:
    """The model's leading metric, by treatment and period."""
    scores = result.scores
    chosen = (scores["protocol"] == protocol) & (scores["method"] == result.model) & (scores["metric"] == result.metric)
    return scores[chosen].set_index(["treatment", "period"])["value"]
