"""A feature table, as an experiment meets it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256

import numpy as np
import pandas as pd

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.data.tables.table import RankingTable, Stocks
from stiefel_torch.engine.device import choose_device
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.factors import Basis
from stiefel_torch.methods.tables.base import RankingMethod, TrainingData
from stiefel_torch.methods.tables.metrics import ndcg, spearman
from stiefel_torch.methods.tables.stiefel import Stiefel
from stiefel_torch.validation.dataset import Dataset, Fold, Outcome, Refit
from stiefel_torch.validation.factors import factor_table
from stiefel_torch.validation.readings import YES
from stiefel_torch.validation.result import FACTORS, SCORES, TRADED, Result
from stiefel_torch.validation.scores import PeriodScores, Scores
from stiefel_torch.validation.splits import Protocol, Split
from stiefel_torch.validation.tables import leaks, outputs, wording
from stiefel_torch.validation.tables.books import TableMarket, are_linked, units_of
from stiefel_torch.validation.tables.factors import HORIZONS, factor_measurements
from stiefel_torch.validation.tables.facts import PROTOCOLS, LabelFacts, TableFacts, TableSummary
from stiefel_torch.validation.tables.labels import PredictedPeriod, predicted_period, training_data, training_rows
from stiefel_torch.validation.tables.overlap import label_span, whole_span, with_gap
from stiefel_torch.validation.tables.timing import label_delay, label_is_past
from stiefel_torch.validation.tables.windows import splits_of
from stiefel_torch.validation.views.timeline import table_timeline

_USUAL_CELLS = 4_000_000  # of the table that a method's `seconds` are for
_MOST_COPIED = 30_000_000  # values: a worker process needs its own copy of the table, and of its ranks


class TableDataset(Dataset):
    """`table`, split and scored as `config` says.

    Args:
        source: What the table was read from; None for the simulated one.

    Attributes:
        config: With `windows.gap` settled.
        span: How many periods the labels seem to span, if that can be told.
        predicted: Each predicted period, by its position in the table.
    """

    deciding_metrics = ("spearman",)
    keeps_refits = True
    stocks = 0
    config: RankConfig

    def __init__(self, table: RankingTable, config: RankConfig, source: str | None) -> None:
        self.table, self.source = table, source
        self.span = label_span(table, config)
        self.config = config = with_gap(config, self.span)
        self.periods = pd.Index([period.name for period in table.periods])
        self.horizon = max((config.windows.gap or 0) + 1, round(self.span or 1))
        self.leading_protocol = PROTOCOLS[config.protocol]

        self._training_rows = [training_rows(period) for period in table.periods]
        self.splits = splits_of(table, config)
        self.predicted = {
            position: predicted_period(table.periods[position], table.has_split, config)
            for split in self.splits
            for position in split.score_periods
        }

    def protocols(self, methods: Mapping[str, RankingMethod], model: str | None) -> list[Protocol]:
        return [Protocol(self.leading_protocol, " ".join(self._held_out(methods)), self.splits, required=True)]

    def fold(self, protocol: Protocol, split: Split) -> "TableFold":
        later = [period for position, period in self.predicted.items() if position >= split.score_periods.start]
        return TableFold(
            self.past_of(split), later, len(split.score_periods), labels_are_normalised=self.config.table.is_challenge
        )

    def past_of(self, split: Split) -> TrainingData:
        """The training rows of the periods that a fit in `split` may see."""
        return training_data(self._training_rows[: split.fit_periods.stop], self.config.windows)

    def fingerprint(self) -> str:
        return self.table.fingerprint()

    def seconds(self, method: RankingMethod) -> float | None:
        cells = self.table.cells
        if cells > _MOST_COPIED or (method.uses_device and choose_device(self.config.device, cells).type == "cuda"):
            return None
        return method.seconds * max(1.0, cells / _USUAL_CELLS)

    def facts(self, outcome: Outcome) -> TableFacts:
        predicted = list(self.predicted.values())
        scored_rows = [
            (position, period.scored.rows.tolist()) for position, period in self.predicted.items() if period.scored
        ]
        labels = None
        if scored_rows and self.config.protocol == "strict":  # a guided ranking cannot be traded
            delay = label_delay(self.table, self.config)
            span = whole_span(self.span, (self.config.windows.gap or 0) + 1 - delay)
            labels = LabelFacts(units_of(self.table.periods, self.config, span), are_linked(self.table), span, delay)
        return TableFacts(
            protocol=self.config.protocol,
            data=TableSummary(wording.data_lines(self.table, self.source), list(self.table.features)),
            leaderboard=outputs.leaderboard(outcome, outputs.scores_by_period(outcome, predicted)),
            held_out=self._held_out(outcome.methods),
            scored_rows_hash=sha256(repr(scored_rows).encode()).hexdigest(),
            labels=labels,
        )

    def with_outputs(self, result: Result, outcome: Outcome) -> Result:
        assert isinstance(result.facts, TableFacts)
        predicted, refits = list(self.predicted.values()), outcome.refits[self.leading_protocol]
        scores = {name: outputs.split_by_period(refits[name], predicted) for name in refits}
        predictions = outputs.predictions(predicted, scores)
        tables = {SCORES: outputs.scores_by_period(outcome, predicted)}
        tables |= {f"predictions/{name}.csv": frame.drop(columns="score") for name, frame in predictions.items()}
        if isinstance(outcome.methods.get("stiefel"), Stiefel):
            learnt = refits["stiefel"][-1].arrays
            tables |= outputs.factor_tables(learnt, self.table.features, self.past_of(self.splits[-1]).history)
            time = table_timeline(self.periods[list(self.predicted)])
            by_refit, basis = [refit.arrays for refit in refits["stiefel"]], Basis.from_arrays(learnt)
            tables[FACTORS] = factor_table(basis, self.table.features, by_refit, HORIZONS, time, self.horizon)
        if result.facts.labels is not None:
            tables[TRADED] = outputs.traded_rows(predicted, scores)
        return replace(result, predictions=predictions, tables=tables)

    def with_warnings(self, result: Result, outcome: Outcome) -> Result:
        assert isinstance(result.facts, TableFacts)
        labels = result.facts.labels
        # The challenge's rows cannot be followed through time, and its labels are taken as its rules state them.
        if labels and (labels.linked or not self.config.table.is_challenge):
            result = TableMarket(result.tables[TRADED], labels, self.config).with_forecast_checked(result)
        predicted = list(self.predicted.values())
        scored = [period.scored for period in predicted if period.scored is not None]
        _, best = result.protocols[self.leading_protocol].leading(result.model, result.metric)
        is_lucky = result.answers["pays"] == YES and result.answers["forecasts"] != YES and len(outcome.methods) > 1
        result = replace(result, notes=wording.notes(result, self.config, is_simulated=self.source is None))
        return result.with_caveats(
            leaks.short_gap(self.span, self.config.windows.gap or 0),
            leaks.twins_among_guides(predicted),
            leaks.target_among_features(scored, self.table.features, best.mean or 0.0)
            or label_is_past(self.table, round(self.span or 1)),
            "The leader was picked by scores that may be luck, so its profit may be luck too." if is_lucky else None,
        )

    def _held_out(self, methods: Mapping[str, RankingMethod]) -> list[str]:
        thinned = [name for name, method in methods.items() if not method.takes_long_tables]
        lines = wording.held_out_lines(self.config, self.splits, list(self.predicted.values()))
        return lines + wording.thinning_lines(thinned, len(self.past_of(self.splits[-1]).history))


class TableFold(Fold):
    """One split of a table, which predicts the first `count` of the `later` periods.

    Its predictions are a score for every row of those, one period after another.
    """

    def __init__(
        self, past: TrainingData, later: Sequence[PredictedPeriod], count: int, labels_are_normalised: bool
    ) -> None:
        self._past, self._later, self._periods = past, later, later[:count]
        self._labels_are_normalised = labels_are_normalised
        self._choices: list[str] = []

    def training_data(self, method: RankingMethod, position: int = 0) -> TrainingData:
        """The past, with any guide rows of the period at `position`."""
        return replace(self._past, guide=self._periods[position].guide).suited_to(method)

    def predict(self, name: str, method: RankingMethod) -> np.ndarray:
        """The method is fitted again whenever the guide rows change."""
        scores, self._choices = [], []
        for position, predicted in enumerate(self._periods):
            if position and predicted.guide is not self._periods[position - 1].guide:
                method.fit(self.training_data(method, position))
            scores.append(finite_scores(name, method, predicted.period.stocks))
            self._choices.append(method.choice)
        return np.concatenate(scores)

    def score(self, predicted: np.ndarray, metrics: Sequence[str] | None = None) -> Scores:
        spearmans, ndcgs = np.full((2, len(self._periods)), np.nan)
        for position, scores in enumerate(outputs.split_rows(predicted, self._periods)):
            period = self._periods[position]
            if period.scored is not None:
                places = period.places_among(scores, period.scored.rows)
                gains = period.scored.returns if self._labels_are_normalised else period.scored.normalised
                spearmans[position], ndcgs[position] = spearman(places, period.scored.ranks), ndcg(places, gains)
        return {AS_READ: {"spearman": PeriodScores(spearmans), "ndcg": PeriodScores(ndcgs)}}

    def completed(self, refit: Refit, name: str, method: RankingMethod, is_model: bool) -> Refit:
        if isinstance(method, Stiefel) and refit.predictions is not None:
            scores = outputs.split_rows(refit.predictions, self._periods)
            measured = factor_measurements(method.heads, self._periods, self._later, scores)
            refit = refit._replace(arrays=refit.arrays | measured)
        return refit._replace(choices=self._choices)


def finite_scores(name: str, method: RankingMethod, stocks: Stocks) -> np.ndarray:
    """The method's score for each of a period's stocks, or an error that names it."""
    scores = np.asarray(method.predict(stocks), np.float64)
    if scores.shape != (len(stocks.values),) or not np.isfinite(scores).all():
        raise StiefelError(f"{name} gave no finite score for some stocks of period {stocks.period!r}")
    return scores
