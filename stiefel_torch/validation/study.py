"""Methods fitted inside each split of a panel, and scored on what it holds out."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from stiefel_torch.config.run import BASELINES, TrainConfig
from stiefel_torch.data.doubts import AS_READ, treatments_of
from stiefel_torch.data.panel import Panel
from stiefel_torch.inputs.memory import release_freed_memory
from stiefel_torch.methods.base import Checkpoint, PanelMethod
from stiefel_torch.methods.filters import FilterMethod
from stiefel_torch.validation.result import Evidence
from stiefel_torch.validation.scoring import Scorer
from stiefel_torch.validation.sheet import ScoreSheet
from stiefel_torch.validation.splits import LATER_DATES, OTHER_STOCKS, Protocol, Split

Maker = Callable[[], PanelMethod]  # a new, unfitted method


class Fold:
    """One split of a panel: all that a fit may see, and the test of what it learnt."""

    def __init__(self, data: Panel, split: Split, config: TrainConfig, treatments: list[str] | None = None) -> None:
        self.split, self._config, self._treatments = split, config, treatments
        data = replace(data)  # what methods compute from it is then let go with this fold
        self.training = _cut(data, split.fit_periods, split.fit_stocks)
        self._scored = _cut(data, range(len(data.returns)), split.score_stocks)
        self._inputs: dict[range, Panel] = {}
        self.scorer = self.scorer_for(config.horizons[0])

    def scorer_for(self, horizon: int) -> Scorer:
        return Scorer(self._scored, self.split.score_periods, self._config, horizon, self._treatments)

    def inputs(self, method: PanelMethod) -> Panel:
        """The scored periods, after the rows that their predictions need. Methods that need the same share a cut."""
        periods = self.split.score_periods
        rows = range(0 if method.lookback is None else max(0, periods.start - method.lookback), periods.stop)
        if rows not in self._inputs:
            self._inputs[rows] = _cut(self._scored, rows, None)
        return self._inputs[rows]

    def held_out(self, scores: np.ndarray) -> np.ndarray:
        """The scored periods' rows among a method's `scores` on its inputs."""
        return scores[-len(self.split.score_periods) - 1 : -1]

    def predict(self, method: PanelMethod, head: int = 0) -> np.ndarray:
        """A fitted method's predictions (periods, stocks) for what is held out."""
        return self.held_out(method.scores(self.inputs(method), head))


class Observer:
    """Is told how a protocol's work goes. This one does nothing about it."""

    def training(self, fold: Fold, name: str, checkpoint: Checkpoint) -> None:
        """A method's fit has reached a checkpoint."""

    def fitted(self, fold: Fold, name: str, predicted: np.ndarray) -> None:
        """A method's fit has ended, and has made its predictions."""


@dataclass
class Findings:
    """All that one protocol gave.

    `model` is the last split's fit, and `filters` every split's if the model is a filter. `endings` has each split's
    `training`. Only later dates have `predictions`.
    """

    evidence: Evidence
    scores: pd.DataFrame | None = None
    model: PanelMethod | None = None
    filters: list[np.ndarray] = field(default_factory=list)
    endings: list[dict] = field(default_factory=list)
    predictions: dict[str, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def not_run(cls, protocol: Protocol) -> "Findings":
        return cls(Evidence(protocol.name, protocol.meaning, protocol.fingerprint))


def run_protocol(
    data: Panel,
    config: TrainConfig,
    protocol: Protocol,
    methods: Mapping[str, Maker],
    model: str,
    observer: Observer | None = None,
) -> Findings:
    """Fit a new copy of each method inside each split, and score it. `model` names the method that is on trial."""
    if not protocol.splits:
        return Findings.not_run(protocol)
    observer, treatments = observer or Observer(), treatments_of(data.doubts)
    new_sheet = partial(ScoreSheet, protocol, data.returns.index, data.returns.shape[1])
    sheet, by_channel = new_sheet(config.horizons[0]), new_sheet(config.horizons[0])
    by_horizon = {horizon: new_sheet(horizon) for horizon in config.horizons}
    found, fixed = Findings.not_run(protocol), set()
    predictions = _empty_predictions(data, protocol, methods, model) if protocol.name == LATER_DATES else {}
    by_stock = protocol.name == OTHER_STOCKS

    for split in protocol.splits:
        fold = Fold(data, split, config, treatments)
        scores = {}
        for name in sorted(methods, key=lambda each: each == model):  # the model's curves are drawn beside a baseline
            method = methods[name]().fit(fold.training, partial(observer.training, fold, name))
            predicted = fold.predict(method)
            observer.fitted(fold, name, predicted)
            scores[name] = fold.scorer.score(predicted, by_stock=by_stock)
            if not method.learns:
                fixed.add(name)
            if predictions:
                first = split.score_periods.start - protocol.periods.start
                predictions[name][first : first + len(predicted)] = predicted
            del predicted  # before the next fit
        for name in methods:
            sheet.add(split, name, scores[name])

        found.model = method
        found.endings.append(method.training)
        if isinstance(method, FilterMethod):
            found.filters.append(method.filters.numpy())
        if len(config.horizons) > 1 and method.settings.horizons == config.horizons:
            for head, (horizon, own) in enumerate(by_horizon.items()):
                own.add(split, model, fold.scorer_for(horizon).score(fold.predict(method, head), ["cosine"], by_stock))
        if protocol.name == LATER_DATES:
            by_channel.add(split, model, {key: each for key, each in scores[model].items() if "cosine" in key})
            for channel, without in method.without_each_input(fold.inputs(method)).items():
                by_channel.add(split, f"-{channel}", fold.scorer.score(fold.held_out(without), ["cosine"]))
        del fold  # before the next fold is cut
        release_freed_memory()

    found.evidence, found.scores = sheet.evidence(model, fixed), sheet.table()
    for horizon, own in by_horizon.items():
        if estimates := own.evidence(model).scores:
            found.evidence.by_horizon[str(horizon)] = estimates[model]["cosine"]
    losses = by_channel.evidence(model).treatments.get(AS_READ, {})
    found.evidence.by_channel = {name[1:]: own["cosine_edge"] for name, own in losses.items() if name != model}
    dates = data.returns.index[protocol.periods.start : protocol.periods.stop]
    for name, values in predictions.items():
        found.predictions[name] = pd.DataFrame(values, dates, data.returns.columns, copy=False)
    return found


def _empty_predictions(data: Panel, protocol: Protocol, methods: Iterable[str], model: str) -> dict[str, np.ndarray]:
    """Room for each method's. There are many baselines, so theirs are kept at half the size."""
    shape = len(protocol.periods), data.returns.shape[1]
    return {
        name: np.empty(shape, np.float32 if name in BASELINES and name != model else float, "F") for name in methods
    }


def _cut(data: Panel, periods: range, stocks: tuple[int, ...] | None) -> Panel:
    """`data` itself if nothing is left out, so that what was computed from it is found again."""
    return data if stocks is None and len(periods) == len(data.returns) else data.cut(periods, stocks)
