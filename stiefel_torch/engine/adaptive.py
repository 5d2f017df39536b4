"""The default stepper of a FactorModel. It reads its rates off the data, so a fit takes tens of steps.

For white inputs with correlation c, the mean cosine of unit weights at an angle θ from c is |c| cos θ, and its gradient
has the length |c| sin θ. So θ = atan(|gradient| / score), and gradient descent at the rate θ / |gradient| reaches the
optimum in one step, whatever the signal's strength. That is the first rate; later ones adapt to the inputs' colour.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.optim import Optimizer

from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.model import FactorModel, unit
from stiefel_torch.engine.objective import Objective
from stiefel_torch.engine.steppers import Stepper

# These five took the fewest steps on the challenge's training set, on daily markets and on feature tables.
_GAIN, _FADE = 0.4, 0.03  # the adaptive rate is multiplied by exp(gain · cosine of successive gradients - fade)
_WARM_UP_STEPS = 16  # momentum builds up over these, since it slows the easy fits that end within a few steps
_DAMPING = 1e-3  # a column that carries less than this share of the betas' squares is not sped up further
# Adam's epsilons, in units of the first gradient. A has one second moment, but beta has one for each entry, and an
# entry whose first gradient happens to be small would otherwise get far too long a step.
_EPSILON_A, _EPSILON_BETA = 0.1, 4.0

_LONGEST_ANGLE = 1.0  # radians; a start with no skill would ask for a right angle, where a retraction bends too far


class Adaptive(Stepper):
    """Rates for each model of a batch, kept on the device. The optimiser's groups are A and beta."""

    def __init__(
        self, optimizer: Optimizer, model: FactorModel, objective: Objective, settings: Sequence[TrainingSettings]
    ) -> None:
        super().__init__(optimizer)
        self._a: Any = model.A
        self._beta: Any = model.beta
        self._heading: Tensor
        self._scale_free, self._level = objective.scale_free, objective.level
        self._momentum, self._decay = settings[0].adam_betas
        self._is_adam = "betas" in optimizer.defaults
        self._any_fades = any(each.schedule == "cosine" for each in settings)
        rows = [
            (each.learning_rate, each.beta_learning_rate, each.schedule == "adaptive", _phase_per_step(each))
            for each in settings
        ]
        columns = model.beta.new_tensor(rows).T
        self._rates, self._adapts, self._phase = columns[:2], columns[2], columns[3]

    def gradient_norm(self, losses: Tensor) -> Tensor:
        """Precondition A's gradient in place, and return the gradient's length in that metric.

        A move within A's span is left to beta. The rest is divided by beta·betaᵀ, which measures a step by what it does
        to A·beta (Mishra and Sepulchre, 2016). Without that, the weak columns that tell similar heads apart would take
        hundreds of steps.
        """
        a, beta = self._a, self._beta
        factors, heads = beta.shape[-2:]
        outside = torch.baddbmm(a.grad.mT, a.grad.mT @ a, a.mT, alpha=-1)  # (batch, factors, inputs)
        scaled = outside
        if heads > 1 or not self._scale_free:  # one unit beta would change nothing
            identity = torch.eye(factors, dtype=a.dtype, device=a.device)
            scaled = torch.linalg.solve_ex(
                torch.baddbmm(identity, beta, beta.mT, beta=_DAMPING * heads), outside
            ).result
        a.grad = scaled.mT
        self._losses = losses
        self._norm = (heads * ((outside * scaled).sum((1, 2)) + beta.grad.square().sum((1, 2)))).abs().sqrt()
        return self._norm

    def step(self, step: int, evaluate: Callable[[], Tensor]) -> bool:
        a, beta = self._a, self._beta
        heading = unit(torch.baddbmm(beta.grad.mT @ a.mT, beta.mT, a.grad.mT).flatten(1))  # the gradient in A·beta
        if step == 0:
            self._begin()
        else:
            agreement = (heading * self._heading).sum(1)
            self._rates = self._rates * torch.exp(self._adapts * (_GAIN * agreement - _FADE))
        self._heading = heading
        rates = self._adam_rates(step) if self._is_adam else self._rates
        if self._any_fades:
            rates = rates * (1 + torch.cos(self._phase * step)) / 2
        for group, rate in zip(self.optimizer.param_groups, rates[..., None, None], strict=True):
            group["lr"] = rate
        self.optimizer.step()
        if self._scale_free:  # the loss ignores beta's length, but step sizes do not
            beta.copy_(unit(beta, dim=-2))
        return True

    def _begin(self) -> None:
        """Set the first rates, and note the gradients' sizes, by which Adam will divide."""
        inputs, heads = self._a.shape[-2], self._beta.shape[-1]
        norm = self._norm.clamp_min(1e-20)
        angle = torch.atan2(norm, self._level - self._losses).clamp_max(_LONGEST_ANGLE)
        per_head = norm / heads  # the loss is a mean over heads
        self._rates = self._rates * (angle / per_head)
        size_a = vector_norm(self._a.grad, dim=(1, 2))
        # The start leaves beta at its optimum, so its gradient is taken to be at least a typical entry's.
        size_beta = self._beta.grad.square().mean((1, 2)).sqrt().maximum(per_head / math.sqrt(inputs))
        self._sizes = torch.stack([size_a, size_beta])
        self._epsilons = torch.stack([_EPSILON_A * per_head, _EPSILON_BETA * size_beta])
        for group, epsilon in zip(self.optimizer.param_groups, self._epsilons[..., None, None], strict=True):
            group["eps"] = epsilon

    def _adam_rates(self, step: int) -> Tensor:
        """The rates at which Adam moves as far as gradient descent would at `self._rates`."""
        momentum = self._momentum * min(1.0, step / _WARM_UP_STEPS)
        for group in self.optimizer.param_groups:
            group["betas"] = momentum, self._decay
        # Adam divides by epsilon plus the gradients' running root mean square. Later gradients are small beside the
        # first, so that is the first one's size times the root of its weight in the mean.
        first_weight = (1 - self._decay) / (1 - self._decay ** (step + 1))
        divisor = torch.add(self._epsilons, self._sizes, alpha=math.sqrt(first_weight))
        # geoopt also divides by 1 - momentum^t, to correct a mean that starts from zero. This one starts from the
        # first gradient, since the first momentum is zero, and needs no correction.
        return self._rates * divisor * (1 - momentum ** (step + 1))


def _phase_per_step(settings: TrainingSettings) -> float:
    return math.pi / max(1, settings.steps) if settings.schedule == "cosine" else 0.0
