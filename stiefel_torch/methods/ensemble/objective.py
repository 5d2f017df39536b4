"""What an ensemble's training minimises, and how it is judged on the blocks that its models hold out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.fit import Objective
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.maths.cross_section import demean, length, reciprocal
from stiefel_torch.methods.ensemble.examples import Examples
from stiefel_torch.methods.ensemble.models import one_model, rescaled

_BATCH_CELLS, _LEAST_BATCH_PERIODS = 2400, 8
_SEARCH_BATCHES = 8  # a line search trusts its batch, so it gets this many at once


class Candidate(NamedTuple):
    """The ensemble after `step` steps, with what its models made of the blocks that they were not trained on.

    Attributes:
        ensemble: On the CPU. Each model's scores have a variance of one in its block.
        held_out: Each judged period's scores (periods, outputs, stocks) from the model that held it out, on the CPU.
        loss: The loss of those scores, with any penalty. A cosine is divided by the models' agreement.
    """

    step: int
    ensemble: FactorModel
    held_out: Tensor
    loss: float


class EnsembleObjective(Objective):
    """The settings' loss, as a mean over models and outputs, plus any penalty.

    Attributes:
        batch_periods: How many periods each model takes in a step, once `batches` has settled that.
    """

    batch_periods: int

    def __init__(
        self, examples: Examples, settings: TrainingSettings, parts: UserParts, step_lengths: tuple[float, float]
    ) -> None:
        self.parts, self.step_lengths = parts, step_lengths
        self._examples, self._blocks = examples, examples.blocks()
        self._losses = parts.losses_for(settings)
        self._is_cosine_alone = parts.is_plain_cosine(settings) and parts.penalty is None

    def of_model(self, model: FactorModel, periods: Tensor | None = None) -> Tensor:
        """`periods` is (models, batch): each model has its own."""
        assert periods is not None
        inputs, targets, mask = self._examples.take(periods)
        return self._mean_loss(model.score(inputs), targets, mask) + self.parts.mean_penalty(model.A, model.beta)

    def batches(self, size: int | None, seed: int, for_search: bool) -> Iterator[Tensor]:
        size = size or max(_LEAST_BATCH_PERIODS, _BATCH_CELLS // self._examples.inputs.shape[-1])
        size *= _SEARCH_BATCHES if for_search else 1
        self.batch_periods = min(size, *(len(block.training) for block in self._blocks))
        streams = [
            _endless_batches(block.training, self.batch_periods, seed + position)
            for position, block in enumerate(self._blocks)
        ]
        return map(torch.stack, zip(*streams, strict=True))

    @torch.no_grad()
    def judge(self, step: int, ensemble: FactorModel) -> Candidate:
        judged = self._examples.judged()
        targets, mask = self._examples.judged_targets()
        held_out = held_out_scores(ensemble, self._examples, judged)
        scales = [
            reciprocal((self._as_scored(scores, counted).square().sum((0, 2)) / counted.sum((0, 2))).sqrt())
            for scores, counted in zip(held_out, mask.split([len(periods) for periods in judged]), strict=True)
        ]

        loss = self._mean_loss(torch.cat(held_out)[None], targets[None], mask[None])
        loss += self.parts.mean_penalty(ensemble.A, ensemble.beta)
        even = rescaled(ensemble, torch.stack(scales))
        if self._is_cosine_alone:
            loss /= self._agreement(even)
        scores = torch.cat([scores * scale[:, None] for scores, scale in zip(held_out, scales, strict=True)])
        return Candidate(step, even.cpu(), scores.cpu(), loss.item())

    def _agreement(self, ensemble: FactorModel) -> Tensor:
        """The length of the models' mean score over their mean length, from 0.5 to 1.

        Averaging models that disagree cancels noise, and so raises their cosine by the inverse of this.
        """
        inputs, _, mask = self._examples.sample()
        scores = self._as_scored(ensemble.score(inputs), mask)
        return (length(scores.mean(0)).sum() / length(scores).mean(0).sum()).nan_to_num(1.0).clamp_min(0.5)

    def _as_scored(self, scores: Tensor, mask: Tensor) -> Tensor:
        return demean(scores, mask) if self._examples.demeaned else scores * mask

    def _mean_loss(self, scores: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
        """Each is (models, periods, outputs, stocks). The loss sees one model's one output at a time."""

        def as_cases(values: Tensor) -> Tensor:
            return values.transpose(1, 2).flatten(0, 1)

        return self._losses(as_cases(self._as_scored(scores, mask)), as_cases(targets), as_cases(mask)).mean()


@torch.no_grad()
def held_out_scores(ensemble: FactorModel, examples: Examples, periods: Sequence[Tensor]) -> list[Tensor]:
    """Each model's scores (periods, outputs, stocks) on its own of `periods`."""
    scores = []
    for position, own in enumerate(periods):
        model = one_model(ensemble, position).to(examples.targets)
        scores.append(torch.cat([model.score(part.inputs)[0] for part in examples.in_parts(own)]))
    return scores


def _endless_batches(periods: Tensor, size: int, seed: int) -> Iterator[Tensor]:
    """Exactly `size` of `periods` at a time, pass after pass in a new order."""
    generator = torch.Generator().manual_seed(seed)
    waiting = periods[:0]
    while True:
        if len(waiting) < size:
            waiting = torch.cat([waiting, periods[torch.randperm(len(periods), generator=generator)]])
        yield waiting[:size]
        waiting = waiting[size:]
