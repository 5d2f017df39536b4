"""The default schedule of a linear model: a faster form of RiemannianAdam at a fixed rate.

**What it does to Adam.** Adam divides each step by the gradients' running size. This schedule multiplies Adam's rate by
an estimate of that size, which all but cancels the division. What is left is Riemannian gradient descent with momentum,
on a preconditioned gradient, at a rate that is read off the data. geoopt's RiemannianAdam still keeps the momentum,
carries it along the manifold and retracts. For Adam as geoopt has it, set `schedule = "plain"`.

**The rate.** For white inputs with correlation c, the mean cosine of unit weights at an angle θ from c is |c| cos θ,
and its gradient has the length |c| sin θ. So θ = atan(|gradient| / score), and gradient descent at the rate
θ / |gradient| reaches the optimum in one step, whatever the signal's strength. That is the first rate. Real inputs are
not white, so the rate then grows while successive gradients agree, and shrinks when they do not.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.optim import Optimizer

from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.engine.optimizers import is_adam
from stiefel_torch.engine.schedules import Schedule, fading

# These took the fewest steps on the challenge's training set, on daily markets and on feature tables.
_GAIN, _FADE = 0.4, 0.03  # the rate is multiplied by exp(gain · cosine of successive gradients - fade)
_WARM_UP_STEPS = 16  # momentum builds up over these, since it slows the easy fits that end within a few steps
_DAMPING = 1e-3  # a column that carries less than this share of the betas' squares is not sped up further
# Adam's epsilons, in units of the first gradient. A has one second moment, but beta has one for each entry, and an
# entry whose first gradient happens to be small would otherwise get far too long a step.
_EPSILON_A, _EPSILON_BETA = 0.1, 4.0
_LONGEST_ANGLE = 1.0  # radians; a start with no skill would ask for a right angle, where a retraction bends too far


class AdaptiveSchedule(Schedule):
    """Sets the rates of one model's two groups, A and beta.

    Args:
        settings: Their two rates multiply the one that is read off the data. Under `constant` and `cosine`, only the
            first rate is read off.
        level: The loss of a model with no skill.
        ignores_scale: Whether the loss ignores beta's length.
    """

    def __init__(
        self, optimizer: Optimizer, model: FactorModel, settings: TrainingSettings, level: float, ignores_scale: bool
    ) -> None:
        super().__init__(optimizer)
        self._a: Any = model.A
        self._beta: Any = model.beta
        self._settings, self._level, self._ignores_scale = settings, level, ignores_scale
        self._fade_over = max(1, settings.steps) if settings.schedule == "cosine" else None
        self._last_direction: Tensor

    @torch.no_grad()
    def gradient_norm(self) -> float:
        """Precondition A's gradient in place, and return the whole gradient's length in that metric.

        A move within A's span is left to beta. The rest is divided by beta·betaᵀ, which measures a step by what it does
        to A·beta (Mishra and Sepulchre, 2016). Without that, the weak columns that tell similar outputs apart would
        take hundreds of steps.
        """
        a, beta = self._a, self._beta
        factors, outputs = beta.shape[-2:]
        outside_span = a.grad.baddbmm(a, a.mT.bmm(a.grad), alpha=-1)  # grad - A Aᵀ grad
        a.grad = outside_span
        if outputs > 1 or not self._ignores_scale:  # with one beta of length one, the division would do nothing
            damping = _DAMPING * outputs * torch.eye(factors, dtype=a.dtype, device=a.device)
            a.grad = torch.linalg.solve_ex(beta @ beta.mT + damping, outside_span, left=False).result
        squares = (outside_span * a.grad).sum() + beta.grad.square().sum()
        self._norm = math.sqrt(abs(outputs * squares.item()))
        return self._norm

    @torch.no_grad()
    def before_step(self, step: int, loss: float) -> None:
        gradient = torch.baddbmm(self._a.bmm(self._beta.grad), self._a.grad, self._beta).flatten()  # that in A·beta
        direction = gradient / (float(gradient @ gradient) ** 0.5 or 1.0)
        if step == 0:
            self._begin(loss)
        elif self._settings.schedule == "adaptive":
            agreement = float(direction @ self._last_direction)
            self._rate *= math.exp(_GAIN * agreement - _FADE)
        self._last_direction = direction

        multiples = self._settings.learning_rate, self._settings.beta_learning_rate
        for group, multiple, size in zip(self.optimizer.param_groups, multiples, self._first_sizes, strict=True):
            group["lr"] = multiple * self._rate * fading(step, self._fade_over)
            if is_adam(self.optimizer):
                self._cancel_adams_division(group, size, step)

    @torch.no_grad()
    def after_step(self) -> None:
        if self._ignores_scale:  # the loss ignores beta's length, but the size of a step does not
            normalize(self._beta, dim=-2, out=self._beta)

    def _begin(self, loss: float) -> None:
        """Set the first rate, and note the gradients' sizes, by which Adam will divide."""
        inputs, outputs = self._a.shape[-2], self._beta.shape[-1]
        norm = max(self._norm, 1e-20)
        angle = min(math.atan2(norm, self._level - loss), _LONGEST_ANGLE)
        norm_per_output = norm / outputs  # the loss is a mean over outputs
        self._rate = angle / norm_per_output

        size_a = float(self._a.grad.norm())
        # The start leaves beta at its optimum, so its gradient is taken to be at least a typical entry's.
        size_beta = max(float(self._beta.grad.square().mean().sqrt()), norm_per_output / math.sqrt(inputs))
        self._first_sizes = size_a, size_beta
        group_a, group_beta = self.optimizer.param_groups
        group_a["eps"], group_beta["eps"] = _EPSILON_A * norm_per_output, _EPSILON_BETA * size_beta

    def _cancel_adams_division(self, group: dict[str, Any], first_size: float, step: int) -> None:
        """Raise the group's rate so that Adam moves as far as gradient descent would at it."""
        full_momentum, decay = self._settings.adam_betas
        momentum = full_momentum * min(1.0, step / _WARM_UP_STEPS)
        group["betas"] = momentum, decay
        # Adam divides by epsilon plus the gradients' running root mean square. Later gradients are small beside the
        # first, so that is the first one's size times the root of its weight in the mean.
        first_weight = (1 - decay) / (1 - decay ** (step + 1))
        group["lr"] *= group["eps"] + first_size * math.sqrt(first_weight)
        # geoopt also divides by 1 - momentum^t, to correct a mean that starts from zero. This one starts from the
        # first gradient, since the first momentum is zero, and needs no correction.
        group["lr"] *= 1 - momentum ** (step + 1)
