"""What a network's training minimises, and how it is judged on the blocks that its members hold out."""

from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.engine.heads import FactorNetwork
from stiefel_torch.engine.losses import cosine, each_loss, loss_for, scalar
from stiefel_torch.methods.base import Customisation
from stiefel_torch.methods.network_examples import Examples, MemberSplit, centre


class Stage(NamedTuple):
    """The network after `step` steps, with what its members made of the blocks that they were not trained on.

    Attributes:
        step: The steps taken. The network is the mean over those since the stage before.
        network: On the CPU. Each member's scores have a variance of one in its block.
        held_out: Each period's scores (periods, heads, stocks) from the member that held it out, on the CPU.
        loss: The loss of those scores, with any penalty. A cosine is raised by what averaging the members will add.
        cosine: Their mean cosine with the first head's targets.
    """

    step: int
    network: FactorNetwork
    held_out: Tensor
    loss: float
    cosine: float


class NetworkObjective:
    """The settings' loss, as a mean over heads, plus any penalty: on a batch, or on the held-out blocks."""

    def __init__(
        self, examples: Examples, folds: list[MemberSplit], settings: ModelSettings, own: Customisation
    ) -> None:
        self.examples, self.folds = examples, folds
        self.loss, self.penalty = loss_for(settings.training, own.loss), own.penalty

    def __call__(self, network: FactorNetwork, periods: Tensor) -> Tensor:
        inputs, targets, mask = self.examples.take(periods)
        return self._mean_loss(network(inputs), targets, mask) + self._mean_penalty(network)

    @torch.no_grad()
    def judge(self, step: int, network: FactorNetwork) -> Stage:
        targets, mask = self.examples.targets, self.examples.mask
        blocks, sizes = [], []
        for member, fold in enumerate(self.folds):
            alone = network.member(member)
            blocks.append(torch.cat([alone(part.inputs[None])[0] for part in self.examples.in_parts(fold.held_out)]))
            counted = mask[fold.held_out.to(mask.device)]
            variance = self._as_scored(blocks[-1], counted).square().sum((0, 2)) / counted.sum((0, 2))
            sizes.append(torch.where(variance > 0, variance.rsqrt(), 0.0))
        loss = self._mean_loss(torch.cat(blocks)[None], targets[None], mask[None]) + self._mean_penalty(network)
        scores = torch.cat([block * size[:, None] for block, size in zip(blocks, sizes, strict=True)])
        first = -cosine(self._as_scored(scores, mask)[:, 0], targets[:, 0], mask[:, 0])
        even = network.scaled(torch.stack(sizes))
        if self.loss is cosine and self.penalty is None:
            loss = loss / self._agreement(even)
        return Stage(step, even.cpu(), scores.cpu(), *torch.stack([loss, first]).tolist())

    def _agreement(self, network: FactorNetwork) -> Tensor:
        """The length of the members' mean score over their mean length. Averaging divides their cosine by this."""
        inputs, _, mask = self.examples.sample()
        scores = self._as_scored(network(inputs[None]), mask)
        return (scores.mean(0).norm(dim=-1).sum() / scores.norm(dim=-1).mean(0).sum()).nan_to_num(1.0).clamp_min(0.5)

    def _as_scored(self, scores: Tensor, mask: Tensor) -> Tensor:
        return centre(scores, mask) if self.examples.centred else scores * mask

    def _mean_loss(self, scores: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
        cases = (each.transpose(1, 2).flatten(0, 1) for each in (self._as_scored(scores, mask), targets, mask))
        return each_loss(self.loss, *cases).mean()

    def _mean_penalty(self, network: FactorNetwork) -> Tensor | float:
        if self.penalty is None:
            return 0.0
        pairs = zip(network.A, network.beta.squeeze(-1), strict=True)
        return torch.stack([scalar(self.penalty(a, beta), "penalty", beta) for a, beta in pairs]).mean()
