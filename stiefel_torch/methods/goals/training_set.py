"""A filter's training data, as a goal hands them to the engine."""

from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.fast.any_loss import AnyLoss
from stiefel_torch.engine.fast.cosine import FastCosine
from stiefel_torch.engine.fast.lags import LagDesign
from stiefel_torch.engine.fast.objective import LinearObjective, Prior
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.inputs.targets import TargetSpec, forward_returns
from stiefel_torch.maths.cross_section import has_gaps, length, reciprocal


class TrainingSet(NamedTuple):
    """The cosine maximises the mean, over days with a target, of <S_t, y_t> / |S_t|, where S is the filtered `inputs`.

    Attributes:
        inputs: (dates, stocks), with no NaN.
        targets: y, (horizons, dates - depth, stocks), with no NaN. A day's length is its weight, one by default.
        lengths: (horizons, dates - depth, 1): what the targets were divided by. Other losses get them undivided.
        mask: Which stocks count on each day, in the targets' shape; None for all. A target is zero outside it.
        prior: The shrinkage of the filter.
    """

    inputs: Tensor
    targets: Tensor
    lengths: Tensor
    mask: Tensor | None = None
    prior: Prior | None = None

    def objective(self, settings: TrainingSettings, parts: UserParts) -> LinearObjective:
        """The loss that `settings` or `parts` name, on these data."""
        design = LagDesign(self.inputs, self.targets, self.mask)
        days = self.lengths.count_nonzero(1).to(self.targets.dtype)
        cosine = FastCosine(design, scale=days.reciprocal())
        if parts.is_plain_cosine(settings):
            return LinearObjective(cosine, self.prior, parts=parts)
        mask = torch.ones_like(self.targets, dtype=torch.bool) if self.mask is None else self.mask
        other_loss = AnyLoss(design, parts.losses_for(settings), self.targets * self.lengths, mask)
        return LinearObjective(cosine, self.prior, other_loss, parts)


def plain_set(returns: Tensor, spec: TargetSpec, settings: ModelSettings | None = None) -> TrainingSet:
    """The challenge's own metric on `returns` (dates, stocks; NaN for missing): targets are unit forward returns.

    This is the whole of the `in_sample` goal, which reads no settings. The other goals start from it.
    """
    targets, mask = forward_returns(returns, spec), None
    if has_gaps(targets):
        mask = ~targets.isnan()
        targets.nan_to_num_()
    lengths = length(targets)
    targets *= reciprocal(lengths)
    return TrainingSet(returns.nan_to_num() if has_gaps(returns) else returns, targets, lengths, mask)
