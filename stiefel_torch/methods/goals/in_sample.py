"""The `in_sample` goal: the plain optimum of the loss on the training data."""

from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.engine.targets import Task
from stiefel_torch.methods.goals.training_set import TrainingSet, plain_set


def prepare(returns: Tensor, task: Task, model: ModelSettings) -> TrainingSet:
    """The training set for `returns` (stocks, days; NaN for missing), taken as they are."""
    return plain_set(returns, task)
