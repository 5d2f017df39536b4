"""The `forecast` goal."""

from torch import Tensor

from stiefel_torch.config.goals import ForecastSettings
from stiefel_torch.core.targets import Task
from stiefel_torch.goals.problem import Problem, plain_problem


def prepare(returns: Tensor, task: Task, settings: ForecastSettings) -> Problem:
    """The training problem for `returns` (stocks, days; NaN for missing), which must not be changed."""
    return plain_problem(returns, task)
