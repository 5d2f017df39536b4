"""Each model's learning rates, step by step, without leaving the device."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.core.model import unit

# The adaptive rate is multiplied by exp(_GAIN · cosine of successive gradients - _FADE) at each step. It must fade
# when they are orthogonal, because Adam's second moment shrinks near an optimum and so lengthens its steps.
_GAIN, _FADE = 0.4, 0.15


class Schedule:
    """Rates as multiples of the angle atan(|gradient| / score) at the start.

    On white data that angle is the way to the optimum, so one setting serves signals of any strength.
    """

    def __init__(self, settings: Sequence[TrainingSettings], a: Tensor) -> None:
        rows = [
            (
                each.learning_rate,
                each.beta_learning_rate / math.sqrt(a.shape[-2]),  # Adam moves every entry of beta by its rate
                each.schedule == "adaptive",
                math.pi / max(1, each.steps) * (each.schedule == "cosine"),
            )
            for each in settings
        ]
        self._for_a, self._for_beta, self._adaptive, self._turn = a.new_tensor(rows).T
        self._any_cosine = any(each.schedule == "cosine" for each in settings)
        self._angle = self._heading = a.new_zeros(())

    def rates(self, step: int, loss: Tensor, norm: Tensor, slope: Tensor, running: Tensor) -> tuple[Tensor, Tensor]:
        """The (batch, 1, 1) rates of A and of beta; zero for a model that has stopped."""
        heading = unit(slope.flatten(1))
        if step == 0:
            self._angle = torch.atan2(norm, -loss).clamp_max(1.0)
        else:  # longer steps while the gradient keeps its heading, shorter ones when it turns back
            agreement = (heading * self._heading).sum(1)
            self._angle = self._angle * torch.exp(self._adaptive * (_GAIN * agreement - _FADE))
        self._heading = heading
        angle = self._angle * (1 + torch.cos(self._turn * step)) / 2 if self._any_cosine else self._angle
        angle = torch.where(running, angle, 0.0)
        return (angle * self._for_a).view(-1, 1, 1), (angle * self._for_beta).view(-1, 1, 1)
