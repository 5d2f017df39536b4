"""A panel of prices, as an experiment meets it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from stiefel_torch.config.model import GOALS
from stiefel_torch.config.run import BASELINES, TrainConfig
from stiefel_torch.data.doubts import treatments_of
from stiefel_torch.data.panel import Panel
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.factors import Basis
from stiefel_torch.methods.filters import FilterMethod
from stiefel_torch.methods.panel import PanelMethod
from stiefel_torch.validation import factors
from stiefel_torch.validation.dataset import Dataset, Fold, Outcome, Refit
from stiefel_torch.validation.lasting import with_forecast_checked
from stiefel_torch.validation.panels import protocols
from stiefel_torch.validation.panels.added import with_additions
from stiefel_torch.validation.panels.books import check_benchmark, skill_by_row, traded_market
from stiefel_torch.validation.panels.chosen import already_chosen_on
from stiefel_torch.validation.panels.facts import PanelFacts
from stiefel_torch.validation.panels.leaks import with_leaks_noted
from stiefel_torch.validation.panels.metrics import METRICS
from stiefel_torch.validation.panels.notes import notes_on
from stiefel_torch.validation.panels.overlap import overlapping_returns
from stiefel_torch.validation.panels.scoring import Scorer
from stiefel_torch.validation.result import DAILY, DOUBTFUL, FACTORS, LAG_SHAPES, Result
from stiefel_torch.validation.scores import PeriodScores, Scores
from stiefel_torch.validation.splits import IN_SAMPLE, LATER_DATES, OTHER_STOCKS, Protocol, Split
from stiefel_torch.validation.views.timeline import timeline

_FACTOR_HORIZONS = (5, 21)
_SAMPLE_CELLS = 75_000  # stocks times dates, in each split


class PanelDataset(Dataset):
    """`panel`, split and scored by `metrics`.

    Attributes:
        config: The model's settings, which the run records.
        rules: Those that it is split and scored by. They are the same, unless several models share them.
    """

    # The cosine can reward the market's direction, and both it and the IC play down a crash.
    deciding_metrics = ("cosine", "ic", "factor_return")
    keeps_refits = False  # storing the predictions twice would cost about as much as making them again
    config: TrainConfig

    def __init__(
        self, panel: Panel, config: TrainConfig, metrics: Sequence[str] = METRICS, rules: TrainConfig | None = None
    ) -> None:
        self.panel, self.config, self.metrics, self.rules = panel, config, metrics, rules or config
        self.periods, self.stocks = panel.returns.index, panel.returns.shape[1]
        self.horizon = config.horizons[0]
        self.leading_protocol = GOALS[config.goal].protocol
        self.treatments = treatments_of(panel.doubts)

    def protocols(self, methods: Mapping[str, PanelMethod], model: str | None) -> list[Protocol]:
        in_sample = protocols.in_sample(self.panel, self.rules)
        if model is not None and methods[model].is_users:
            in_sample = Protocol(IN_SAMPLE, "not run: your model is fitted only inside the splits.")
        # Nothing else shows that a user's own object works at all, so its failure on later dates is an error.
        has_users = any(method.is_users for method in methods.values())
        later_dates = replace(protocols.walk_forward(self.panel, self.rules), required=has_users)
        if later_dates.splits and self.rules.book.is_long_only:
            check_benchmark(self.panel, later_dates.periods)
        return [in_sample, protocols.stock_folds(self.panel, self.rules), later_dates]

    def fold(self, protocol: Protocol, split: Split) -> "PanelFold":
        return PanelFold(self, protocol.name, split)

    def fingerprint(self) -> str:
        """Of the returns, the members and the groups."""
        returns = frame_hash(self.panel.returns)
        parts = [] if self.panel.members is None else [np.packbits(self.panel.members).tobytes()]
        if self.panel.groups is not None:
            parts.append(repr(self.panel.groups.tolist()).encode())
        return hashlib.sha256(b"".join([returns.encode(), *parts])).hexdigest() if parts else returns

    def seconds(self, method: PanelMethod) -> None:
        """A split's methods share most of their work, and each uses all the cores, so they stay together."""

    def facts(self, outcome: Outcome) -> PanelFacts:
        final = _final_model(outcome)
        channels = final is not None and not isinstance(final, FilterMethod)
        return PanelFacts(
            goal=self.config.goal,
            market=self.rules.market_removal,
            data=self.panel.summary,
            training={} if final is None else final.training,
            channels=channels,
            inputs=["returns", *(self.panel.fields if channels else ())],
            skills=_skills(outcome),
        )

    def with_outputs(self, result: Result, outcome: Outcome) -> Result:
        tables = {DAILY: _daily(result), DOUBTFUL: self.panel.doubt_table()}
        result = replace(result, tables=tables, refits=_refitted_filters(outcome))
        if (final := _final_model(outcome)) is not None:
            result.arrays = final.arrays()
            if shapes := final.lag_shapes():
                tables[LAG_SHAPES] = pd.DataFrame(shapes)
            if final.learnt_factors is not None:
                tables[FACTORS] = self._factor_table(final.learnt_factors.basis, final.input_names, outcome)
        if LATER_DATES in outcome.refits:
            rows = outcome.protocols[LATER_DATES].periods
            dates, stocks = self.periods[rows.start : rows.stop], self.panel.returns.columns
            result.market = traded_market(self.panel, rows)
            result.predictions = {
                name: pd.DataFrame(take_predictions(refits), dates, stocks, copy=False)
                for name, refits in outcome.refits[LATER_DATES].items()
            }
        return result

    def with_warnings(self, result: Result, outcome: Outcome) -> Result:
        result = replace(result, notes=notes_on(self.panel, self.config, outcome, self.rules.market_removal))
        if result.market is not None:
            predictions, loss = result.predictions[result.model], self.config.book.delisting_return
            result = with_forecast_checked(result, predictions, result.market, self.rules, loss)
            result = with_additions(result, outcome, self.rules)
            result = with_leaks_noted(result, self.panel, outcome)
        held_out = [protocol for name, protocol in outcome.protocols.items() if name != IN_SAMPLE]
        chosen_on = self.config.chosen_on
        return result.with_caveats(
            already_chosen_on(chosen_on, self.panel, held_out) if chosen_on else None, overlapping_returns(self.panel)
        )

    @property
    def factor_horizons(self) -> list[int]:
        """Those at which the factors' ICs are measured: the model's first, and longer ones."""
        return [self.horizon, *(horizon for horizon in _FACTOR_HORIZONS if horizon > self.horizon)]

    def _factor_table(self, basis: Basis, inputs: list[str], outcome: Outcome) -> pd.DataFrame:
        refits, time = [], None
        if LATER_DATES in outcome.refits:
            refits = [refit.arrays for refit in outcome.refits[LATER_DATES][outcome.model]]
            rows = outcome.protocols[LATER_DATES].periods
            time = timeline(self.periods[rows.start : rows.stop], self.panel.summary.periods_per_year)
        return factors.factor_table(basis, inputs, refits, self.factor_horizons, time, self.horizon)


class PanelFold(Fold):
    """One split of a panel. A fit gets a cut of the panel, from which nothing that is held out can be reached."""

    def __init__(self, dataset: PanelDataset, protocol: str, split: Split) -> None:
        self._dataset, self._protocol, self._split = dataset, protocol, split
        self._cuts: dict[tuple[range, tuple[int, ...] | None], PanelInputs] = {}
        self._scored_stocks = dataset.panel.cut(range(len(dataset.periods)), split.score_stocks)
        self._scorer = self._scorer_for(dataset.horizon)

    def training_data(self, method: PanelMethod) -> PanelInputs:
        return self._cut(self._split.fit_periods, self._split.fit_stocks)

    def predict(self, name: str, method: PanelMethod, output: int = 0) -> np.ndarray:
        """(periods, stocks)."""
        return method.predict_rows(*self._inputs(method), output)

    def glimpse(self, name: str, method: PanelMethod) -> Scores:
        every = self._sampling if method.is_costly else 1
        return self._cosines(method.predict_rows(*self._inputs(method, every)), every)

    def score(self, predicted: np.ndarray, metrics: Sequence[str] | None = None) -> Scores:
        by_stock = self._protocol == OTHER_STOCKS and metrics is None  # for the intervals of the final scores
        return self._scorer.score(predicted, metrics or self._dataset.metrics, by_stock)

    def completed(self, refit: Refit, name: str, method: PanelMethod, is_model: bool) -> Refit:
        if is_model:
            refit = refit._replace(by_horizon=self._by_horizon(name, method), by_channel=self._by_channel(method))
        if self._protocol != LATER_DATES or refit.predictions is None:
            return refit._replace(predictions=None)
        has_factors = is_model and method.learnt_factors is not None
        measured = self._factor_measurements(method, refit.predictions) if has_factors else {}
        dtype = np.float32 if name in BASELINES and not is_model else float  # there are many baselines
        return refit._replace(predictions=refit.predictions.astype(dtype), arrays=refit.arrays | measured)

    def _by_horizon(self, name: str, model: PanelMethod) -> dict[str, Scores]:
        horizons = self._dataset.config.horizons
        if len(horizons) == 1 or model.settings.horizons != horizons:
            return {}
        by_stock = self._protocol == OTHER_STOCKS
        return {
            str(horizon): self._scorer_for(horizon).score(self.predict(name, model, output), ["cosine"], by_stock)
            for output, horizon in enumerate(horizons)
        }

    def _by_channel(self, model: PanelMethod) -> dict[str, Scores]:
        if self._protocol != LATER_DATES:
            return {}
        without = model.predict_without_each_channel(*self._inputs(model, self._sampling))
        return {channel: self._cosines(scores, self._sampling) for channel, scores in without.items()}

    @cached_property
    def _sampling(self) -> int:
        """One in so many of the scored periods is enough for a closer look."""
        panel, periods = self._scored_stocks, self._split.score_periods
        stocks = panel.returns.shape[1] if panel.members is None else panel.members[periods].sum(1).mean()
        return min(1 + int(len(periods) * stocks) // _SAMPLE_CELLS, len(periods))

    @cached_property
    def _sample_scorer(self) -> Scorer:
        return self._scorer_for(self._dataset.horizon, self._sampling)

    def _cosines(self, predicted: np.ndarray, every: int) -> Scores:
        """Those of predictions for one in `every` of the scored periods, with NaN for the others."""
        scores = (self._scorer if every == 1 else self._sample_scorer).score(predicted, ["cosine"])
        for by_metric in scores.values():
            values = np.full(len(self._split.score_periods), np.nan)
            values[::every] = by_metric["cosine"].values
            by_metric["cosine"] = PeriodScores(values)
        return scores

    def _factor_measurements(self, model: PanelMethod, scores: np.ndarray) -> dict[str, np.ndarray]:
        """The ICs are those without doubtful values, since a factor may point either way."""
        dataset, treatment = self._dataset, self._dataset.treatments[-1]
        values = model.factor_values(*self._inputs(model), factors.MEASURED)
        ics = []
        for horizon in dataset.factor_horizons:
            scorer = Scorer(self._scored_stocks, self._split.score_periods, dataset.rules, horizon, [treatment])
            ics.append([scorer.score(own, ["ic"])[treatment]["ic"].values for own in values])
        return factors.measurements(values, scores, np.swapaxes(ics, 0, 1))

    def _scorer_for(self, horizon: int, every: int = 1) -> Scorer:
        dataset, periods = self._dataset, self._split.score_periods
        return Scorer(self._scored_stocks, periods, dataset.rules, horizon, dataset.treatments, every=every)

    def _inputs(self, method: PanelMethod, every: int = 1) -> tuple[PanelInputs, range]:
        """The scored periods after the rows that their predictions need, and where one in `every` of them is."""
        periods = self._split.score_periods
        first = 0 if method.lookback is None else max(0, periods.start - method.lookback)
        data = self._cut(range(first, periods.stop), self._split.score_stocks)
        return data, range(periods.start - first, periods.stop - first, every)

    def _cut(self, rows: range, stocks: tuple[int, ...] | None) -> PanelInputs:
        """Methods that need the same rows and stocks share them, and so all that is worked out from them."""
        if (rows, stocks) not in self._cuts:
            self._cuts[rows, stocks] = PanelInputs(self._dataset.panel.cut(rows, stocks))
        return self._cuts[rows, stocks]


def take_predictions(refits: list[Refit]) -> np.ndarray:
    """A method's predictions for all the later dates. They are taken out of its `refits`, to be held only once."""
    predictions = np.concatenate([refit.predictions for refit in refits if refit.predictions is not None])
    refits[:] = [refit._replace(predictions=None) for refit in refits]
    return predictions


def frame_hash(frame: pd.DataFrame) -> str:
    """A hash of a numeric frame's labels and values, whatever file it came from."""
    digest = hashlib.sha256(repr((frame.index.astype(str).tolist(), frame.columns.tolist())).encode())
    values = frame.to_numpy(float).T
    digest.update(np.ascontiguousarray(np.where(np.isnan(values), np.nan, values)).data)  # NaNs differ in their bits
    return digest.hexdigest()


def _final_model(outcome: Outcome) -> PanelMethod | None:
    """The model as fitted on all the data. A user's own object never is."""
    return outcome.methods[outcome.model] if IN_SAMPLE in outcome.refits else None


def _skills(outcome: Outcome) -> dict[str, list[tuple[int, float, float]]]:
    refits = outcome.refits.get(LATER_DATES, {})
    skills = {name: skill_by_row(refits[name], outcome.protocols[LATER_DATES].splits) for name in refits}
    return {name: rows for name, rows in skills.items() if rows}


def _refitted_filters(outcome: Outcome) -> dict[str, np.ndarray]:
    """For each held-out protocol, the model's A·beta (splits, horizons, depth), if it is a filter."""
    if not isinstance(outcome.methods[outcome.model], FilterMethod):
        return {}
    return {
        protocol: np.stack([(refit.arrays["A"] @ refit.arrays["beta"]).T for refit in refits[outcome.model]])
        for protocol, refits in outcome.refits.items()
        if protocol != IN_SAMPLE
    }


def _daily(result: Result) -> pd.DataFrame:
    """The leading scores, with a column for each metric."""
    table = result.leading_scores.rename(columns={"period": "date"}).set_index(["protocol", "method", "date", "metric"])
    return table["value"].unstack()[list(METRICS)].dropna(subset="cosine").rename_axis(columns=None).reset_index()
