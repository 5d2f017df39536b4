"""A backtest as independent refits, each of one method in one split, over one shared table."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from stiefel_torch.config.ranking import METHODS, RankConfig
from stiefel_torch.data.tables.table import RankingTable, Stocks
from stiefel_torch.engine.device import choose_device
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.tables.base import MOST_PERIODS, RankingMethod, TrainingData
from stiefel_torch.validation.splits import Split
from stiefel_torch.validation.tables.labels import roles, training_data
from stiefel_torch.validation.tables.overlap import label_span, with_gap
from stiefel_torch.validation.tables.windows import splits_of

Maker = Callable[[RankConfig], RankingMethod]

_USUAL_CELLS = 4_000_000  # of the table that a method's `seconds` are for
_MOST_COPIED = 30_000_000  # values: a worker process needs its own copy of the table, and of its ranks


class Refit(NamedTuple):
    """One method, in the study's split at position `split`."""

    method: str
    split: int


class Forecasts(NamedTuple):
    """A refit's scores for all its periods' rows; each period's choice and CPU time; and what the last fit learnt."""

    scores: np.ndarray
    choices: list[str]
    seconds: np.ndarray
    arrays: dict[str, np.ndarray]


@dataclass(frozen=True)
class Study:
    """What all refits share. `span` is how many periods the labels seem to span, if that can be told."""

    table: RankingTable
    config: RankConfig
    makers: Mapping[str, Maker]
    splits: list[Split]
    span: float | None
    _made: dict[str, RankingMethod] = field(default_factory=dict)

    @classmethod
    def of(cls, table: RankingTable, config: RankConfig, makers: Mapping[str, Maker] | None = None) -> Self:
        """Settle the gap and the splits. By default, the methods are the config's."""
        span = label_span(table, config)
        config = with_gap(config, span)
        return cls(table, config, makers or built_in(config.methods), splits_of(table, config), span)

    def __reduce__(self) -> tuple:
        return type(self), (self.table, self.config, self.makers, self.splits, self.span)  # a worker makes its own

    def method(self, name: str) -> RankingMethod:
        """One instance serves all of a method's refits in this process, so that it can reuse their common work."""
        if name not in self._made:
            self._made[name] = self.makers[name](self.config)
        return self._made[name]

    def refits(self) -> list[Refit]:
        return [Refit(name, split) for split in range(len(self.splits)) for name in self.makers]

    def seconds_to_share(self, refits: int) -> float:
        """The rough CPU time of so many refits; zero if they belong in one process, for a GPU or for their memory."""
        methods, cells = [self.method(name) for name in self.makers], self.table.cells
        on_gpu = any(each.uses_device for each in methods) and choose_device(self.config.device, cells).type == "cuda"
        if on_gpu or cells > _MOST_COPIED:
            return 0.0
        return refits * float(np.mean([each.seconds for each in methods])) * max(1.0, cells / _USUAL_CELLS)


def built_in(names: list[str]) -> dict[str, Maker]:
    """The classes of these methods. One whose libraries are missing is refused here, before any work."""
    return {name: METHODS[name] for name in names}


def run_refit(study: Study, refit: Refit) -> Forecasts:
    """The result depends on the study and the refit alone, not on which ran before."""
    method, split, table = study.method(refit.method), study.splits[refit.split], study.table
    past = training_data(table.periods[: split.fit_periods.stop], study.config.windows)
    scores, choices, clock, fitted_on = [], [], [time.process_time()], None
    for position in split.score_periods:
        period = table.periods[position]
        data = replace(past, guide=roles(period, table.has_split, study.config).guide)
        if fitted_on is None or data.guide is not fitted_on.guide:
            fit(method, fitted_on := data)
        scores.append(predict(method, refit.method, period.stocks))
        choices.append(method.choice)
        clock.append(time.process_time())
    return Forecasts(np.concatenate(scores), choices, np.diff(clock), method.arrays())


def fit(method: RankingMethod, data: TrainingData) -> None:
    method.fit(data if method.takes_long_tables else data.thinned(MOST_PERIODS))


def predict(method: RankingMethod, name: str, stocks: Stocks) -> np.ndarray:
    scores = np.asarray(method.predict(stocks), np.float64)
    if scores.shape != (len(stocks.values),) or not np.isfinite(scores).all():
        raise StiefelError(f"{name} gave no finite score for some stocks of period {stocks.period!r}")
    return scores
