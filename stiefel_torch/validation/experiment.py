"""The one way from data to verdict: refit every method inside every split, score, trade, and judge."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from stiefel_torch.config.loading import resolved
from stiefel_torch.errors import LookAheadError, StiefelError
from stiefel_torch.methods.base import Method
from stiefel_torch.validation.dataset import Dataset, Outcome, Refit
from stiefel_torch.validation.estimates import ProtocolScores
from stiefel_torch.validation.readings import NOT_TESTED
from stiefel_torch.validation.refits import Observer, RefitWork
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.runner import Runner
from stiefel_torch.validation.scores import Scores, ScoreSheet, least_favourable
from stiefel_torch.validation.splits import IN_SAMPLE, LATER_DATES, OTHER_STOCKS, Protocol
from stiefel_torch.validation.verdict import answers, verdict

Refits = Mapping[str, list[Refit]]  # by method, one for each split

# The fit on all the data shows first whether the methods work at all. Later dates keep predictions, which are large.
_ORDER = (IN_SAMPLE, OTHER_STOCKS, LATER_DATES)


@dataclass(frozen=True)
class Experiment:
    """Methods on a dataset.

    Attributes:
        kind: The name of the command, which the result records.
        dataset: A panel or a feature table, with its settings.
        methods: Unfitted, by name.
        model: The method that the answers are about. With None they compete, and the answers are about the leader.
        protocols: The ways to hold data out, if not the dataset's own.
    """

    kind: str
    dataset: Dataset
    methods: Mapping[str, Method]
    model: str | None = None
    protocols: Sequence[Protocol] | None = None

    @cached_property
    def planned(self) -> Sequence[Protocol]:
        """The protocols to run."""
        return self.protocols or self.dataset.protocols(self.methods, self.model)

    def run(self, runner: Runner | None = None, watch: Callable[[Protocol], Observer | None] | None = None) -> Result:
        """`watch` gives whoever is to be shown a protocol's fits as they train."""
        dataset, runner = self.dataset, runner or Runner()
        protocols, refits = self._refit_all(runner, watch)

        ranking = self._ranking(refits)
        model = self.model or ranking[0]
        sheets = {name: self._sheet(protocols[name], refits[name], ranking) for name in refits}
        estimates = {
            name: self._estimates(sheets[name], refits[name], model) if name in refits else _not_run(protocol)
            for name, protocol in protocols.items()
        }

        metrics, picked_from = dataset.deciding_metrics, 1 if self.model else len(self.methods)
        sentences = [verdict(estimates[name], model, metrics, picked_from) for name in refits if name != IN_SAMPLE]
        outcome = Outcome(self.methods, model, {name: protocols[name] for name in refits}, refits, estimates)
        result = Result(
            kind=self.kind,
            model=model,
            metric=metrics[0],
            horizon=dataset.horizon,
            protocols=estimates,
            scores=pd.concat([sheet.table() for sheet in sheets.values()], ignore_index=True),
            answers=answers(estimates, model, metrics, NOT_TESTED, picked_from),  # `traded` answers "pays"
            verdict=sentences or ["Nothing was held out, so these scores are no evidence of skill."],
            facts=dataset.facts(outcome),
            config=resolved(dataset.config),
        )
        result = dataset.with_outputs(result, outcome)
        runner.report("trading", 0, 1)
        return dataset.with_warnings(result.traded(), outcome)

    def _refit_all(
        self, runner: Runner, watch: Callable[[Protocol], Observer | None] | None
    ) -> tuple[dict[str, Protocol], dict[str, Refits]]:
        """Every protocol, and the refits of those that could be run. In both, the leading protocol comes first."""
        protocols, refits = {}, {}
        for protocol in sorted(self.planned, key=lambda protocol: _ORDER.index(protocol.name)):
            protocols[protocol.name] = protocol
            if not protocol.splits:
                continue
            work = RefitWork(self.dataset, protocol, self.methods, self.model, watch(protocol) if watch else None)
            try:
                refits[protocol.name] = work.by_method(dict(runner.run(work)))
            except StiefelError as error:
                if protocol.required or isinstance(error, LookAheadError):
                    raise
                protocols[protocol.name] = Protocol(protocol.name, f"not run: in one of its splits, {error}.")
        if not refits:
            reasons = [protocol.meaning for protocol in protocols.values() if protocol.name != IN_SAMPLE]
            raise StiefelError("nothing can be scored: " + " ".join(reasons))
        shown = sorted(protocols, key=lambda name: (name != self.dataset.leading_protocol, name == IN_SAMPLE))
        return {name: protocols[name] for name in shown}, {name: refits[name] for name in shown if name in refits}

    def _ranking(self, refits: Mapping[str, Refits]) -> list[str]:
        """The methods as they were given or, if they compete, the best on the leading protocol first."""
        if self.model is not None:
            return list(self.methods)
        leading, metric = next(iter(refits.values())), self.dataset.deciding_metrics[0]
        means = {name: least_favourable([refit.scores for refit in leading[name]], metric) for name in self.methods}
        return sorted(means, key=lambda name: -np.nan_to_num(means[name]))

    def _sheet(self, protocol: Protocol, refits: Refits, ranking: list[str]) -> ScoreSheet:
        scores = {name: [refit.scores for refit in refits[name]] for name in ranking if name in refits}
        return ScoreSheet(protocol, self.dataset.periods, scores, self.dataset.stocks, self.dataset.horizon)

    def _estimates(self, sheet: ScoreSheet, refits: Refits, model: str) -> ProtocolScores:
        """Every method's means and intervals, and the closer looks at the model that its refits took."""
        estimates = sheet.estimates(model, fixed=[name for name, method in self.methods.items() if not method.learns])

        def sheet_of(scores: Mapping[str, list[Scores]], horizon: int = sheet.horizon) -> ScoreSheet:
            return ScoreSheet(sheet.protocol, self.dataset.periods, scores, self.dataset.stocks, horizon)

        first = refits[model][0]
        for horizon in first.by_horizon:
            at_horizon = sheet_of({model: [refit.by_horizon[horizon] for refit in refits[model]]}, int(horizon))
            estimates.by_horizon[horizon] = at_horizon.estimates(model).scores[model]["cosine"]
        for channel in first.by_channel:
            without = [refit.by_channel[channel] for refit in refits[model]]
            pair = sheet_of({"with": [refit.scores for refit in refits[model]], "without": without})
            estimates.by_channel[channel] = pair.edge("with", "without", "cosine")
        return estimates


def _not_run(protocol: Protocol) -> ProtocolScores:
    return ProtocolScores(protocol.name, protocol.meaning, protocol.fingerprint)
