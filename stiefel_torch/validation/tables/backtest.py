"""A backtest as independent (method, period) tasks over one shared table."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import RankingTable
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.tables.problem import Method, Prediction, Problem
from stiefel_torch.methods.tables.registry import built_in
from stiefel_torch.validation.tables.protocol import pose, predicted_positions


class Task(NamedTuple):
    """One method on the table's period at `position`."""

    method: str
    position: int


class Outcome(NamedTuple):
    """A task's prediction, and the CPU time that it took."""

    prediction: Prediction
    seconds: float


@dataclass(frozen=True)
class Study:
    """What all tasks share. `methods` are names: of built-in methods, or keys of `own`."""

    table: RankingTable
    config: RankConfig
    methods: tuple[str, ...]
    own: Mapping[str, Method] = field(default_factory=dict)

    def tasks(self) -> list[Task]:
        positions = predicted_positions(self.table, self.config)
        return [Task(method, position) for method in self.methods for position in positions]

    def solve(self, name: str, problem: Problem) -> Outcome:
        method = self.own.get(name) or built_in(name)
        start = time.process_time()
        prediction = method(problem, self.config)
        scores = np.asarray(prediction.scores, np.float64)
        if scores.shape != (len(problem.stocks.values),) or not np.isfinite(scores).all():
            raise StiefelError(f"{name} gave no finite score for some stocks of period {problem.stocks.period!r}")
        return Outcome(prediction._replace(scores=scores), time.process_time() - start)


def run_task(study: Study, task: Task) -> Outcome:
    """The result depends on the study and the task alone, not on which tasks ran before."""
    return study.solve(task.method, pose(study.table, task.position, study.config))
