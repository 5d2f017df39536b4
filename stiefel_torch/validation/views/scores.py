"""A result's scores: against the other methods', under each treatment, and through time."""

from typing import NamedTuple

import pandas as pd

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.validation.estimates import ProtocolScores
from stiefel_torch.validation.panels.decay import decay
from stiefel_torch.validation.readings import YES
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.significance import Estimate, estimate
from stiefel_torch.validation.splits import IN_SAMPLE, LATER_DATES
from stiefel_torch.validation.verdict import QUESTIONS, rivals

_HORIZONS = (1, 2, 3, 5, 10, 21)  # of daily data: the first days, one and two weeks, and a month
_DIGITS = 4  # to which scores are shown


class Rivalry(NamedTuple):
    """The model against the other methods, on one protocol.

    Attributes:
        beats: For each other method, whether the model beats it: `yes`, `no` or `not shown`.
        best_rival: The other method with the highest mean.
        counts: Whether a lead means anything. It does not if the model's own mean is not above zero, or is vetoed.
        has_skill: Whether the answer to the protocol's question is `yes`.
    """

    beats: dict[str, str]
    best_rival: str | None
    counts: bool
    has_skill: bool


def held_out(result: Result) -> list[str]:
    """The protocols that held something out and scored it, the leading one first."""
    return [
        name
        for name, protocol in result.protocols.items()
        if name != IN_SAMPLE and protocol.leading(result.model, result.metric)[1].periods
    ]


def metrics_of(result: Result) -> list[str]:
    """The metrics to show, the leading one first. Format 1 saved no IC."""
    protocols = result.protocols.values()
    saved = {metric for protocol in protocols for scores in protocol.scores.values() for metric in scores}
    return [metric for metric in ("cosine", "ic", "rank_ic", "spearman", "ndcg") if metric in saved]


def distinct_metrics(result: Result) -> list[str]:
    """Those worth a curve of their own: once the market is removed, the IC is the cosine."""
    return [metric for metric in metrics_of(result) if metric != "ic" or not result.facts.ic_is_cosine()]


def rivalry(result: Result, protocol: str) -> Rivalry:
    estimates = result.protocols[protocol]
    beats = rivals(estimates, result.model, result.metric)
    means = {method: scores[result.metric].mean or 0.0 for method, scores in estimates.scores.items()}
    counts = means[result.model] > 0 and not result.caveats
    has_skill = any(result.answers[question] == YES for question, name in QUESTIONS.items() if name == protocol)
    return Rivalry(beats, max(beats, key=means.__getitem__, default=None), counts, has_skill)


def treatments(result: Result, protocol: ProtocolScores, method: str) -> dict[str, dict[str, Estimate]]:
    """A method's scores under each treatment of doubtful values, the least favourable first; none if all look alike."""
    by_treatment = {treatment: methods[method] for treatment, methods in protocol.treatments.items()}
    metrics = metrics_of(result)
    as_shown = {
        tuple(round(scores[metric].mean or 0.0, _DIGITS) for metric in metrics) for scores in by_treatment.values()
    }
    if len(as_shown) < 2:
        return {}
    return dict(sorted(by_treatment.items(), key=lambda pair: pair[1][result.metric].mean or 0.0))


def each_period(result: Result, protocol: str, metric: str) -> pd.DataFrame:
    """`Result.series`, with the model's column first."""
    series = result.series(protocol, metric)
    return series[sorted(series, key=lambda method: method != result.model)]


def cumulative(result: Result, protocol: str, metric: str) -> pd.DataFrame:
    """Each method's running sum of scores."""
    return each_period(result, protocol, metric).fillna(0.0).cumsum()


def by_year(result: Result, protocol: str) -> tuple[str, dict[str, dict[str, Estimate]]]:
    """The unit that suits the dates, and for each metric the model's mean in each such year, month or block."""
    series = {metric: result.series(protocol, metric)[result.model] for metric in distinct_metrics(result)}
    table = pd.DataFrame(series, index=series[result.metric].index)
    time = result.facts.timeline(table.index)
    means = {metric: time.estimates(table[metric].to_numpy(), result.horizon) for metric in table}
    if protocol != LATER_DATES:  # an interval for held-out stocks needs each stock's influence, which is not saved
        means = {metric: {name: Estimate(score.mean) for name, score in means[metric].items()} for metric in means}
    return time.unit, means


def later_half(result: Result) -> Estimate:
    """The model's score over the later half of the scored dates, where a signal that has faded shows."""
    scores = result.series(LATER_DATES, result.metric)[result.model].to_numpy()
    return estimate(scores[len(scores) // 2 :], result.horizon)


def decay_by_horizon(result: Result) -> tuple[dict[int, Estimate], dict[int, Estimate]] | None:
    """For each horizon h, the model's mean cosine with the h-th return ahead, and with the sum of the next h."""
    if result.market is None:
        return None
    predictions = result.predictions[result.model]
    horizons = [horizon for horizon in _HORIZONS if horizon <= max(1, len(predictions) // 4)]
    alone, summed = decay(predictions, result.market, TrainConfig.parse(result.config), horizons)
    return dict(zip(horizons, alone, strict=True)), dict(zip(horizons, summed, strict=True))
