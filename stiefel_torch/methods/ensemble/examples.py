"""What an ensemble learns from, and the blocks of periods that its models hold out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stiefel_torch.engine.device import working_set

BLOCKS = 4  # and as many models, so each still learns from three quarters of the periods
_SAMPLE_PERIODS = 24  # enough for a figure that averages over their stocks too
_MOST_JUDGED = 2_000_000  # periods times stocks: more would change no choice between candidates


class Batch(NamedTuple):
    """Some periods of the examples, all in one dtype but for the boolean mask."""

    inputs: Tensor
    targets: Tensor
    mask: Tensor


class Block(NamedTuple):
    """The periods that one model holds out, and those that it is trained on, as positions on the CPU."""

    held_out: Tensor
    training: Tensor


@dataclass(frozen=True, eq=False)
class Examples:
    """Periods in order of time, on one device. A column need not be the same stock in each period.

    Attributes:
        inputs: (periods, inputs, stocks), finite everywhere and on any scale. Half precision is enough.
        targets: (periods, outputs, stocks), in the dtype to train in, and zero outside the mask.
        mask: Like `targets`: the cells that count.
        gap: How many periods apart two targets may still overlap.
        demeaned: Whether each period's mean is taken out of the scores, as it was out of the targets.
        cache: For functions that are `shared`.
    """

    inputs: Tensor
    targets: Tensor
    mask: Tensor
    gap: int = 0
    demeaned: bool = True
    cache: dict[Any, Any] = field(default_factory=dict, init=False)

    def take(self, periods: Tensor) -> Batch:
        """The given periods. `periods` may have any shape, which then leads those of the batch."""
        flat = periods.flatten().to(self.inputs.device, non_blocking=True)

        def rows(values: Tensor) -> Tensor:
            return values.index_select(0, flat).unflatten(0, periods.shape)

        return Batch(rows(self.inputs).to(self.targets.dtype), rows(self.targets), rows(self.mask))

    def in_parts(self, periods: Tensor) -> Iterator[Batch]:
        """The given periods, a few at a time."""
        size = max(1, working_set(self.inputs.device) // self.inputs[0].numel())
        return map(self.take, periods.split(size))

    def sample(self) -> Batch:
        """A few periods, evenly spread."""
        return self.take(torch.linspace(0, len(self.inputs) - 1, _SAMPLE_PERIODS).long().unique())

    @property
    def judged_every(self) -> int:
        """Candidates are judged on one in so many of each block's periods."""
        return 1 + len(self.inputs) * self.inputs.shape[-1] // _MOST_JUDGED

    def judged(self) -> list[Tensor]:
        """Those periods of each block."""
        return [block.held_out[:: self.judged_every] for block in self.blocks()]

    def judged_targets(self) -> tuple[Tensor, Tensor]:
        """Their targets and their mask."""
        periods = torch.cat(self.judged()).to(self.mask.device)
        return self.targets[periods], self.mask[periods]

    def blocks(self) -> list[Block]:
        """Blocks of consecutive periods. Training stays `gap` away from each, if that leaves any periods."""
        periods = torch.arange(len(self.inputs))
        blocks = []
        for held_out in periods.tensor_split(min(BLOCKS, len(periods))):
            distance = torch.maximum(held_out[0] - periods, periods - held_out[-1])
            blocks.append(Block(held_out, periods[distance >= min(self.gap + 1, int(distance.max()))]))
        return blocks
