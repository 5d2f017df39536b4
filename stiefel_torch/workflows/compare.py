"""`stiefel compare`: whether two runs are like for like, and by how much they differ."""

from typing import Any, NamedTuple

from stiefel_torch.config.base import flatten
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.comparison import paired_difference
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.significance import Estimate
from stiefel_torch.validation.splits import IN_SAMPLE
from stiefel_torch.workflows.runs.folder import SavedRun


class Comparison(NamedTuple):
    """A run against the first: what makes them unlike, its changed settings, and its paired lead by protocol."""

    unlike: list[str]
    settings: dict[str, Any]
    leads: dict[str, Estimate]


def compare(first: tuple[SavedRun, Result], second: tuple[SavedRun, Result]) -> Comparison:
    """A protocol gets a paired difference if both runs score the same targets on the same splits."""
    (our_run, ours), (their_run, theirs) = first, second
    if ours.metric != theirs.metric:
        ranking = our_run if our_run.kind == "rank" else their_run
        raise StiefelError(f"{ranking.path} is a ranking run, whose scores do not compare with a training run's")
    before = flatten(ours.config)
    settings = {key: value for key, value in flatten(theirs.config).items() if before.get(key) != value}
    settings = {key: value for key, value in settings.items() if not key.startswith("chosen_on.")}
    if our_run.manifest["data_hash"] != their_run.manifest["data_hash"]:
        return Comparison(["their data"], settings, {})
    other_targets = [words for words, value in _terms(theirs).items() if value != _terms(ours)[words]]
    same_splits = {
        name: name in theirs.protocols and each.fingerprint == theirs.protocols[name].fingerprint
        for name, each in ours.protocols.items()
    }
    leads = {
        name: paired_difference(ours, theirs, name, ours.details["horizon"])
        for name, same in same_splits.items()
        if same and not other_targets and name != IN_SAMPLE and ours.protocols[name].treatments
    }
    unlike = [name for name, same in same_splits.items() if not same and name != IN_SAMPLE]
    other_splits = [f"the splits of {ours.protocols[name].title}" for name in unlike]
    return Comparison(other_splits + other_targets, settings, leads)


def _terms(result: Result) -> dict[str, Any]:
    """What decides the targets, and which of them are scored."""
    return {
        "which stocks are scored": (result.config.get("min_history"), result.details.get("scored_rows_hash")),
        "which returns are doubtful": result.details["data"].get("doubts", {}),
        "market removal": (result.details.get("market"), result.config.get("neutral", "none")),
        "horizon": result.details["horizon"],
        "delay": result.config.get("delay", 0),
    }
