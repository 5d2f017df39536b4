"""What a validation found, as typed data. The terminal, the run folder and the report all show this."""

import functools
import html
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.data.panel import Panel
from stiefel_torch.validation.books.result import Books
from stiefel_torch.validation.significance import Estimate

SCORE_COLUMNS = ["protocol", "method", "metric", "treatment", "period", "value"]
SCORES, LOADINGS, BETAS = "scores.csv", "loadings.csv", "betas.csv"  # among the `tables` of a ranking
YES, NO, NOT_SHOWN, NOT_TESTED = "yes", "no", "not shown", "not tested"


@dataclass
class Evidence:
    """One protocol's estimates.

    Attributes:
        name: `later_dates`, `other_stocks` or `in_sample`.
        meaning: What was held out or, if there are no estimates, why the protocol was not run.
        fingerprint: Equal for equal splits.
        treatments: Estimates by treatment of doubtful values, method and metric. `METRIC_edge` is the run's model's
            score less this method's, paired by period.
        by_horizon: With several horizons, the model's mean cosine at each.
        by_channel: For a model of channels, the mean cosine that is lost without each.
    """

    name: str
    meaning: str
    fingerprint: str = ""
    treatments: dict[str, dict[str, dict[str, Estimate]]] = field(default_factory=dict)
    by_horizon: dict[str, Estimate] = field(default_factory=dict)
    by_channel: dict[str, Estimate] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")

    @property
    def scores(self) -> dict[str, dict[str, Estimate]]:
        """By method and metric, the estimate that leads: the least favourable of the treatments'."""
        any_one = next(iter(self.treatments.values()), {})
        return {method: {metric: self.leading(method, metric)[1] for metric in own} for method, own in any_one.items()}

    def each_way(self, method: str, metric: str) -> dict[str, Estimate]:
        """The estimate under each treatment."""
        return {name: own[method][metric] for name, own in self.treatments.items() if metric in own.get(method, ())}

    def leading(self, method: str, metric: str) -> tuple[str, Estimate]:
        """The treatment with the lowest mean, and its estimate.

        An edge takes the lower of the treatments that lead for its two methods, since a baseline that feeds on wrong
        prices is no measure of the model.
        """
        found = list(self.each_way(method, metric).items())
        if (plain := metric.removesuffix("_edge")) != metric and found:
            pair = [each for each, own in self.treatments[found[0][0]].items() if each == method or metric not in own]
            leads = {self.leading(each, plain)[0] for each in pair}
            found = [(name, each) for name, each in found if name in leads]
        return min(found, key=lambda each: np.inf if each[1].mean is None else each[1].mean, default=("", Estimate()))

    def to_json(self) -> dict[str, Any]:
        plain = {key: value for key, value in asdict(self).items() if value and key.startswith("by_")}
        scores = {method: {key: asdict(each) for key, each in own.items()} for method, own in self.scores.items()}
        several = {"treatments": asdict(self)["treatments"]} if len(self.treatments) > 1 else {}
        return {"meaning": self.meaning, "splits": self.fingerprint, "scores": scores, **several, **plain}

    @classmethod
    def from_json(cls, name: str, saved: Mapping[str, Any]) -> Self:
        def estimates(values: Mapping[str, Any]) -> dict[str, Estimate]:
            return {key: Estimate(**each) for key, each in values.items()}

        treatments = saved.get("treatments") or ({AS_READ: saved["scores"]} if saved["scores"] else {})
        typed = {key: {method: estimates(own) for method, own in each.items()} for key, each in treatments.items()}
        extras = (estimates(saved.get(key, {})) for key in ("by_horizon", "by_channel"))
        return cls(name, saved["meaning"], saved["splits"], typed, *extras)


@dataclass(repr=False)
class Result:
    """The outcome of `validate`, `backtest` or a command, and what `load_run` gives back.

    Attributes:
        kind: `train`, `baseline`, `sweep` or `rank`.
        model: The method that the answers are about.
        metric: The metric that leads: `cosine`, or for a feature table `spearman`.
        protocols: Each protocol's evidence, the leading one first.
        scores: The long table, with a row for each protocol, method, metric, treatment and period.
        answers: `forecasts`, `transfers` and `pays`, each `yes`, `no`, `not shown` or `not tested`.
        verdict: The answers' grounds, in sentences.
        notes: What else a reader should know.
        predictions: Each method's predictions for later dates, with dates down and stocks across. For a feature table,
            its ranks and scores, a row for each period and stock.
        books: What trading those predictions would have earned.
        market: The panel that the books trade on: the predicted dates, and a few before them.
        arrays: What the model learnt from all the data.
        refits: For each protocol, the filters (splits, horizons, depth) of a model that is one.
        tables: Further tables that are saved as they are, by file name.
        details: The rest of metrics.json, as plain JSON: the data's summary, how training ended, a sweep's trials.
        config: The run's settings.
    """

    kind: str
    model: str
    metric: str
    protocols: dict[str, Evidence]
    scores: pd.DataFrame
    answers: dict[str, str]
    verdict: list[str]
    notes: list[str] = field(default_factory=list)
    predictions: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    books: Books | None = None
    market: Panel | None = None
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    refits: Mapping[str, np.ndarray] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)

    @property
    def table(self) -> pd.DataFrame:
        """Each mean with its 95% interval, under the least favourable treatment of doubtful values."""
        rows = [
            (name, method, metric, each.mean, each.low, each.high)
            for name, evidence in self.protocols.items()
            for method, own in evidence.scores.items()
            for metric, each in own.items()
            if not metric.endswith("_edge")
        ]
        table = pd.DataFrame(rows, columns=["protocol", "method", "metric", "mean", "low", "high"])
        return table.astype(dict.fromkeys(("mean", "low", "high"), float))

    @property
    def leading_scores(self) -> pd.DataFrame:
        """The rows of `scores` that `table` sums up: those under each mean's least favourable treatment."""
        if all(len(each.treatments) <= 1 for each in self.protocols.values()):
            return self.scores
        leads = self.table[["protocol", "method", "metric"]]
        treatments = [self.protocols[name].leading(method, metric)[0] for name, method, metric in leads.to_numpy()]
        return self.scores.merge(leads.assign(treatment=treatments))

    def series(self, protocol: str, metric: str) -> pd.DataFrame:
        """Each period's leading score, with a column for each method."""
        scores = self.leading_scores
        scores = scores[(scores["protocol"] == protocol) & (scores["metric"] == metric)]
        table = scores.pivot(index="period", columns="method", values="value")
        if self.kind == "rank":  # its periods are names, which need not sort in time order
            table = table.reindex(scores["period"].unique())
        return table.reindex(columns=list(self.protocols[protocol].scores))

    def with_caveat(self, sentence: str) -> Self:
        """The same result, for scores that cannot be trusted for the reason in `sentence`: no answer stays `yes`."""
        answers = {question: NOT_SHOWN if answer == YES else answer for question, answer in self.answers.items()}
        details = self.details | {"caveats": [*self.details.get("caveats", []), sentence]}
        return replace(self, answers=answers, verdict=[sentence, *self.verdict], details=details)

    def __repr__(self) -> str:
        return "\n".join([self._overview().to_string(), "", *self._sentences()])

    def _repr_html_(self) -> str:
        return self._overview().to_html() + "".join(f"<p>{html.escape(line)}</p>" for line in self._sentences())

    def _overview(self) -> pd.DataFrame:
        """The table with a column for each metric, and each mean beside its interval's half-width."""
        table = self.table
        cells = [f"{each.mean:.4f} ±{each.high - each.mean:.4f}".removesuffix(" ±nan") for each in table.itertuples()]
        return table.assign(score=cells).set_index(["protocol", "method", "metric"])["score"].unstack(sort=False)

    def _sentences(self) -> list[str]:
        answers = ", ".join(f"{question}: {answer}" for question, answer in self.answers.items())
        meanings = [f"{each.title.capitalize()}: {each.meaning}" for each in self.protocols.values()]
        return [answers, *self.verdict, *meanings, *self.notes]


class Lazy(Mapping[str, Any]):
    """A mapping whose values are made when they are first asked for, as a saved run's large tables are read."""

    def __init__(self, makers: Mapping[str, Callable[[], Any]]) -> None:
        self._makers = {key: functools.cache(make) for key, make in makers.items()}

    def __getitem__(self, key: str) -> Any:
        return self._makers[key]()

    def __contains__(self, key: object) -> bool:
        return key in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)
