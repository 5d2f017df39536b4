"""One protocol's means and intervals, for every method, metric and treatment of doubtful values."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.validation.significance import Estimate


@dataclass
class ProtocolScores:
    """One protocol's estimates.

    Attributes:
        name: `later_dates`, `other_stocks` or `in_sample`.
        meaning: What was held out or, if there are no estimates, why the protocol was not run.
        fingerprint: Equal for equal splits.
        treatments: Estimates by treatment of doubtful values, method and metric. `METRIC_edge` is the run's model's
            score less this method's, paired by period.
        by_horizon: With several horizons, the model's mean cosine at each.
        by_channel: For a model of channels, the mean cosine that is lost without each.
        added: For each of your own models or scores, the IC that the model gains by being blended with it.
    """

    name: str
    meaning: str
    fingerprint: str = ""
    treatments: dict[str, dict[str, dict[str, Estimate]]] = field(default_factory=dict)
    by_horizon: dict[str, Estimate] = field(default_factory=dict)
    by_channel: dict[str, Estimate] = field(default_factory=dict)
    added: dict[str, Estimate] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")

    @property
    def scores(self) -> dict[str, dict[str, Estimate]]:
        """By method and metric, the estimate that leads: the least favourable of the treatments'."""
        methods = next(iter(self.treatments.values()), {})
        return {
            method: {metric: self.leading(method, metric)[1] for metric in metrics}
            for method, metrics in methods.items()
        }

    def each_way(self, method: str, metric: str) -> dict[str, Estimate]:
        """The estimate under each treatment."""
        return {
            treatment: methods[method][metric]
            for treatment, methods in self.treatments.items()
            if metric in methods.get(method, ())
        }

    def leading(self, method: str, metric: str) -> tuple[str, Estimate]:
        """The treatment with the lowest mean, and its estimate.

        An edge takes the lower of the treatments that lead for its two methods, since a baseline that feeds on wrong
        prices is no measure of the model.
        """
        ways = self.each_way(method, metric)
        if not ways:
            return "", Estimate()
        if metric.endswith("_edge"):
            methods = self.treatments[next(iter(ways))]
            models = [name for name, metrics in methods.items() if metric not in metrics]  # it has no edge over itself
            leads = {self.leading(name, metric.removesuffix("_edge"))[0] for name in (method, *models)}
            ways = {treatment: score for treatment, score in ways.items() if treatment in leads}
        return min(ways.items(), key=lambda way: math.inf if way[1].mean is None else way[1].mean)

    def to_json(self) -> dict[str, Any]:
        """As metrics.json has it. What would add nothing is left out."""
        plain = asdict(self)
        scores = {
            method: {metric: asdict(score) for metric, score in metrics.items()}
            for method, metrics in self.scores.items()
        }
        saved = {"meaning": self.meaning, "splits": self.fingerprint, "scores": scores}
        if len(self.treatments) > 1:
            saved["treatments"] = plain["treatments"]
        return saved | {key: plain[key] for key in ("by_horizon", "by_channel", "added") if plain[key]}

    @classmethod
    def from_json(cls, name: str, saved: Mapping[str, Any]) -> Self:
        def typed(estimates: Mapping[str, Any]) -> dict[str, Estimate]:
            return {key: Estimate(**values) for key, values in estimates.items()}

        treatments = saved.get("treatments") or ({AS_READ: saved["scores"]} if saved["scores"] else {})
        return cls(
            name,
            saved["meaning"],
            saved["splits"],
            {
                treatment: {method: typed(metrics) for method, metrics in methods.items()}
                for treatment, methods in treatments.items()
            },
            by_horizon=typed(saved.get("by_horizon", {})),
            by_channel=typed(saved.get("by_channel", {})),
            added=typed(saved.get("added", {})),
        )
