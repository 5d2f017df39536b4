"""Scores pooled over a protocol's splits, and what may be said of them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.engine.targets import Task
from stiefel_torch.validation.metrics import Daily
from stiefel_torch.validation.significance import REUSE, Estimate, estimate
from stiefel_torch.validation.splits import LATER_DATES, OTHER_STOCKS, Protocol, Split

METRICS = ("cosine", "rank_ic")


@dataclass(frozen=True)
class Validation:
    """Daily scores by method and metric, and for later dates the first method's predictions (stocks, days)."""

    protocol: Protocol
    scores: dict[str, dict[str, Daily]]
    predictions: Tensor | None


def pool(splits: Sequence[Split], scores: Sequence[Daily], shape: Sequence[int]) -> Daily:
    """One series over all the panel's days: each day's mean over the splits that score it."""
    influence, total, count = np.zeros(shape[0]), np.zeros(shape[1]), np.zeros(shape[1])
    for split, daily in zip(splits, scores, strict=True):
        days = slice(split.score_days.start, split.score_days.stop)
        total[days] += np.nan_to_num(daily.values)
        count[days] += ~np.isnan(daily.values)
        influence[slice(None) if split.score_stocks is None else list(split.score_stocks)] += daily.by_stock
    values = np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)
    return Daily(values, influence / max(1, count.sum()))


def validate(
    returns: Tensor, task: Task, market: str, protocol: Protocol, filters: Sequence[Mapping[str, Tensor]]
) -> Validation:
    """Score each split's `filters`, given by method, on what that split holds out."""
    parts: dict[str, dict[str, list[Daily]]] = {method: {metric: [] for metric in METRICS} for method in filters[0]}
    kept = []
    for split, own in zip(protocol.splits, filters, strict=True):
        scorer = split.scorer(returns, task, market)
        for position, (method, weights) in enumerate(own.items()):
            predicted = scorer.predict(weights)
            parts[method]["cosine"].append(scorer.cosines(predicted))
            parts[method]["rank_ic"].append(scorer.rank_correlations(predicted))
            if position == 0 and protocol.name == LATER_DATES:
                kept.append(predicted)
    scores = {
        method: {metric: pool(protocol.splits, dailies, returns.shape) for metric, dailies in own.items()}
        for method, own in parts.items()
    }
    return Validation(protocol, scores, torch.cat(kept, 1) if kept else None)


def estimate_daily(daily: Daily, protocol: Protocol, horizon: int, fitted: bool = True) -> Estimate:
    """The mean of a pooled series, with the interval that its protocol calls for."""
    if protocol.name != OTHER_STOCKS:
        return estimate(daily.values, horizon)
    reuse = REUSE if fitted and len(protocol.splits) > 1 else 1.0
    return estimate(daily.values, horizon, daily.by_stock[daily.by_stock != 0], reuse)


def summarise(validation: Validation, horizon: int, unfitted: Collection[str]) -> dict[str, dict[str, Any]]:
    """For each method, estimates of both metrics and of the first method's paired edge over it."""
    protocol, subject = validation.protocol, next(iter(validation.scores.values()))
    summary: dict[str, dict[str, Any]] = {}
    for method, own in validation.scores.items():
        summary[method] = {
            metric: asdict(estimate_daily(own[metric], protocol, horizon, method not in unfitted)) for metric in METRICS
        }
        if own is not subject:
            for metric in METRICS:
                edge = Daily(*(ours - theirs for ours, theirs in zip(subject[metric], own[metric], strict=True)))
                summary[method][f"{metric}_edge"] = asdict(estimate_daily(edge, protocol, horizon))
    return summary


def verdict(where: str, summary: Mapping[str, Mapping[str, Any]]) -> str:
    """In words: whether the first method's mean cosine differs from zero, and from each of the others'."""
    (_, own), *others = summary.items()
    score = Estimate(**own["cosine"])
    if score.mean is None:
        return f"On {where}, no day could be scored."
    standing = "not distinguishable from zero"
    if score.distinguishable:
        standing = "above zero" if score.mean > 0 else "below zero"
    groups: dict[str, list[str]] = {"better than": [], "not distinguishable from": [], "worse than": []}
    for method, theirs in others:
        edge = Estimate(**theirs["cosine_edge"])
        side = "better than" if (edge.mean or 0) > 0 else "worse than"
        groups[side if edge.distinguishable else "not distinguishable from"].append(method)
    comparisons = "; ".join(f"{side} {', '.join(methods)}" for side, methods in groups.items() if methods)
    return f"On {where}, the model's mean cosine of {score.mean:.4f} is {standing}. It is {comparisons}."
