"""Each model's learning rates, step by step, without leaving the device."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.descent import Descent
from stiefel_torch.engine.model import unit

_GAIN, _FADE = 0.4, 0.03  # the adaptive rate is multiplied by exp(gain · cosine of successive gradients - fade)
_WARM_UP_STEPS = 16

# Adam's epsilons, in units of the first gradient. A has one second moment, but beta has one for each entry, and an
# entry whose first gradient happens to be small would otherwise get far too long a step.
_EPSILON_A, _EPSILON_BETA = 0.1, 4.0


class Schedule:
    """Rates at which a setting of one moves A·beta by the angle atan(|gradient| / score) in the first step.

    On white data that angle is the way to the optimum, so one setting serves signals of any strength.
    """

    def __init__(self, settings: Sequence[TrainingSettings], loss: Tensor, first: Descent) -> None:
        rows = [
            (
                each.learning_rate,
                each.beta_learning_rate,
                each.schedule == "adaptive",
                math.pi / max(1, each.steps) * (each.schedule == "cosine"),
            )
            for each in settings
        ]
        columns = loss.new_tensor(rows).T
        self._adaptive, self._turn = columns[2:]
        self._any_cosine = any(each.schedule == "cosine" for each in settings)
        self._momentum, self._decay = settings[0].adam_betas
        _, heads, inputs = first.change.shape
        norm = first.norm.clamp_min(1e-20)
        size_a = torch.linalg.vector_norm(first.a, dim=(1, 2))
        size_beta = first.beta.square().mean((1, 2)).sqrt().maximum(norm / (heads * math.sqrt(inputs)))
        self._sizes = torch.stack([size_a, size_beta])
        self._epsilons = torch.stack([_EPSILON_A * norm / heads, _EPSILON_BETA * size_beta])
        self._lengths = columns[:2] * (torch.atan2(norm, -loss).clamp_max(1.0) * heads / norm)
        self._heading = unit(first.change.flatten(1))

    @property
    def epsilons(self) -> Tensor:
        """For A and for beta: (2, batch, 1, 1)."""
        return self._epsilons[..., None, None]

    def betas(self, step: int) -> tuple[float, float]:
        """Adam's decay rates. Momentum builds up, since it slows the easy fits that end within a few steps."""
        return self._momentum * min(1.0, step / _WARM_UP_STEPS), self._decay

    def rates(self, step: int, current: Descent, running: Tensor) -> Tensor:
        """For A and for beta: (2, batch, 1, 1), and zero for a model that has stopped."""
        if step:
            heading = unit(current.change.flatten(1))
            agreement = (heading * self._heading).sum(1)
            self._lengths = self._lengths * torch.exp(self._adaptive * (_GAIN * agreement - _FADE))
            self._heading = heading
        # Adam divides by the gradients' running mean size, which falls as the first one is averaged with small ones.
        # Rates fall with it, or steps would lengthen just as the optimum is reached.
        falling = math.sqrt((1 - self._decay) / (1 - self._decay ** (step + 1)))
        rates = self._lengths * torch.add(self._epsilons, self._sizes, alpha=falling)
        if self._any_cosine:
            rates *= (1 + torch.cos(self._turn * step)) / 2
        return torch.where(running, rates, 0.0)[..., None, None]
