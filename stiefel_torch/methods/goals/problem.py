"""One model's training problem, as a goal hands it to the engine."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.engine.blocks import energy, inverse_root
from stiefel_torch.engine.lags import LagDesign
from stiefel_torch.engine.loss import MeanCosineLoss, Prior
from stiefel_torch.engine.targets import Task, forward_returns, has_gaps


class Problem(NamedTuple):
    """Maximise the mean, over days with a target, of <S_t, y_t> / |S_t|, where S is the filtered `inputs`.

    `inputs` is (stocks, days). `targets` holds y: (horizons, stocks, days - depth). Neither has a NaN. `mask`, of the
    targets' shape, says which stocks count on each day (None for all); a target is zero where its stock does not.
    """

    inputs: Tensor
    targets: Tensor
    mask: Tensor | None = None
    prior: Prior | None = None


def plain_problem(returns: Tensor, task: Task) -> Problem:
    """The challenge's own metric on `returns` (stocks, days; NaN for missing): targets are unit forward returns."""
    targets, mask = forward_returns(returns, task), None
    if has_gaps(targets):
        mask = ~targets.isnan()
        targets.nan_to_num_()
    for target in targets:
        target *= inverse_root(energy(target, 0))
    return Problem(returns.nan_to_num() if has_gaps(returns) else returns, targets, mask)


def batch_loss(problems: Sequence[Problem]) -> MeanCosineLoss:
    """One loss for problems of the same days, horizons and prior shape. Absent stocks pad the smaller panels."""
    sharing = len(problems) if all(problem is problems[0] for problem in problems) else 1
    problems = problems[::sharing]
    stocks = max(len(problem.inputs) for problem in problems)

    def stack(parts: list[Tensor]) -> Tensor:
        if len(parts) == 1:
            return parts[0][None]
        return torch.stack([pad(part, (0, 0, 0, stocks - part.shape[-2])) for part in parts])

    targets, mask, prior = stack([problem.targets for problem in problems]), None, None
    if any(problem.mask is not None for problem in problems):
        mask = stack([torch.ones_like(p.targets, dtype=torch.bool) if p.mask is None else p.mask for p in problems])
    if priors := [problem.prior for problem in problems if problem.prior is not None]:
        prior = Prior(torch.stack([each.basis for each in priors]), torch.stack([each.pull for each in priors]))
    days = ((targets.amax(2) != 0) | (targets.amin(2) != 0)).sum(-1)
    design = LagDesign.build(stack([problem.inputs for problem in problems]), targets, mask, sharing)
    return MeanCosineLoss(design, days.to(targets.dtype).reciprocal().repeat(sharing, 1), prior)
