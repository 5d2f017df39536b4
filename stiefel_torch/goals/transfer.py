"""The `transfer` goal."""

from torch import Tensor

from stiefel_torch.config.goals import TransferSettings
from stiefel_torch.core.targets import Task
from stiefel_torch.goals.problem import Problem, plain_problem


def prepare(returns: Tensor, task: Task, settings: TransferSettings) -> Problem:
    """The training problem for `returns` (stocks, days; NaN for missing), which must not be changed."""
    return plain_problem(returns, task)
