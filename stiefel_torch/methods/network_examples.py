"""What a network learns from, and the blocks of periods that its members hold out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.engine.device import working_set

_SAMPLE_PERIODS = 24  # enough for a figure that averages over their stocks too


class Batch(NamedTuple):
    """Some periods of the examples, all in one dtype but for the boolean mask."""

    inputs: Tensor
    targets: Tensor
    mask: Tensor


class MemberSplit(NamedTuple):
    """The periods that one member is trained on, and those that it is judged on, as positions on the CPU."""

    training: Tensor
    held_out: Tensor


@dataclass(frozen=True, eq=False)
class Examples:
    """Periods in order of time, on one device. A column need not be the same stock in each period.

    Attributes:
        inputs: (periods, inputs, stocks), finite everywhere and on any scale. Half precision is enough.
        targets: (periods, heads, stocks), in the dtype to train in, and zero outside the mask.
        mask: Like `targets`: the cells that count.
        gap: How many periods apart two targets may still overlap.
        centred: Whether each period's mean is taken out of the scores, as it was out of the targets.
    """

    inputs: Tensor
    targets: Tensor
    mask: Tensor
    gap: int = 0
    centred: bool = True

    def take(self, periods: Tensor) -> Batch:
        """The given periods. `periods` may have any shape, which then leads those of the batch."""
        flat = periods.flatten().to(self.inputs.device, non_blocking=True)
        inputs, targets, mask = (
            each.index_select(0, flat).unflatten(0, periods.shape) for each in (self.inputs, self.targets, self.mask)
        )
        return Batch(inputs.to(targets.dtype), targets, mask)

    def in_parts(self, periods: Tensor) -> Iterator[Batch]:
        """The given periods, a few at a time."""
        size = max(1, working_set(self.inputs.device) // self.inputs[0].numel())
        return map(self.take, periods.split(size))

    def sample(self) -> Batch:
        """A few periods, evenly spread."""
        return self.take(torch.linspace(0, len(self.inputs) - 1, _SAMPLE_PERIODS).long().unique())

    def folds(self, count: int) -> list[MemberSplit]:
        """Up to `count` blocks of consecutive periods. Training stays `gap` away from each, if that leaves any."""
        every = torch.arange(len(self.inputs))
        folds = []
        for block in every.tensor_split(min(count, len(every))):
            distance = torch.maximum(block[0] - every, every - block[-1])
            folds.append(MemberSplit(every[distance >= min(self.gap + 1, int(distance.max()))], block))
        return folds


def centre(values: Tensor, mask: Tensor) -> Tensor:
    """`values` less their mean over the masked cells of the last axis, and zero elsewhere."""
    weights = mask.to(values.dtype)
    return (values - (values * weights).sum(-1, keepdim=True) / weights.sum(-1, keepdim=True).clamp_min(1)) * weights
