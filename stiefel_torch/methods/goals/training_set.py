"""One model's training data, as a goal hands them to the engine."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.engine.blocks import inverse_root, sum_of_squares
from stiefel_torch.engine.cosine import MeanCosine
from stiefel_torch.engine.lags import LagDesign
from stiefel_torch.engine.losses import Loss
from stiefel_torch.engine.objective import Objective, Prior
from stiefel_torch.engine.targets import Task, forward_returns, has_gaps


class TrainingSet(NamedTuple):
    """The cosine maximises the mean, over days with a target, of <S_t, y_t> / |S_t|, where S is the filtered `inputs`.

    Attributes:
        inputs: (stocks, days), with no NaN.
        targets: y, (horizons, stocks, days - depth), with no NaN. A day's length is its weight, one by default.
        lengths: (horizons, 1, days - depth): what the targets were divided by. Other losses get them undivided.
        mask: Which stocks count on each day, in the targets' shape; None for all. A target is zero outside it.
        prior: The shrinkage of the filter.
    """

    inputs: Tensor
    targets: Tensor
    lengths: Tensor
    mask: Tensor | None = None
    prior: Prior | None = None

    @property
    def full_mask(self) -> Tensor:
        """`mask`, even if all stocks count."""
        return torch.ones_like(self.targets, dtype=torch.bool) if self.mask is None else self.mask


def plain_set(returns: Tensor, task: Task) -> TrainingSet:
    """The challenge's own metric on `returns` (stocks, days; NaN for missing): targets are unit forward returns."""
    targets, mask = forward_returns(returns, task), None
    if has_gaps(targets):
        mask = ~targets.isnan()
        targets.nan_to_num_()
    squares = torch.stack([sum_of_squares(target, 0) for target in targets])
    targets *= inverse_root(squares)
    return TrainingSet(returns.nan_to_num() if has_gaps(returns) else returns, targets, squares.sqrt(), mask)


def cosine_objective(sets: Sequence[TrainingSet]) -> Objective:
    """One objective for sets of the same days, horizons and prior shape. Absent stocks pad the smaller panels."""
    sharing = len(sets) if all(each is sets[0] for each in sets) else 1
    sets = sets[::sharing]
    stocks = max(len(each.inputs) for each in sets)

    def stack(parts: list[Tensor]) -> Tensor:
        if len(parts) == 1:
            return parts[0][None]
        return torch.stack([pad(part, (0, 0, 0, stocks - part.shape[-2])) for part in parts])

    targets, mask, prior = stack([each.targets for each in sets]), None, None
    if any(each.mask is not None for each in sets):
        mask = stack([each.full_mask for each in sets])
    if priors := [each.prior for each in sets if each.prior is not None]:
        prior = Prior(torch.stack([each.basis for each in priors]), torch.stack([each.shift for each in priors]))
    days = torch.stack([each.lengths.count_nonzero((1, 2)) for each in sets])
    design = LagDesign.build(stack([each.inputs for each in sets]), targets, mask, sharing)
    return Objective(MeanCosine(design, days.to(targets.dtype).reciprocal().repeat(sharing, 1)), prior)


def with_loss(objective: Objective, training: TrainingSet, loss: Loss) -> Objective:
    """The objective of one set, with a torch function in the cosine's place."""
    return objective.with_loss(loss, (training.targets * training.lengths).mT, training.full_mask.mT)
