"""What the training of a linear model minimises: a loss of its weights, with a prior and a penalty if there are any."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.optim import Optimizer

from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.fast.adaptive import AdaptiveSchedule
from stiefel_torch.engine.fast.any_loss import AnyLoss, LossUnits, units_of
from stiefel_torch.engine.fast.cosine import FastCosine
from stiefel_torch.engine.fit import Objective, shuffled_batches
from stiefel_torch.engine.manifold import is_orthonormal
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.engine.schedules import Schedule
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.maths.cross_section import inner, length, unit

_EARLY_STEPS = 6  # a fit that converges within these is on nearly white inputs


class Prior(NamedTuple):
    """Shrinkage of the weights w, as a change of coordinates w = basis · v and a shift. The model's A·beta is then v.

    An output scores (mean cosine · |w| + shift · v) / |v|. White inputs with correlation c have a mean cosine of
    c · w / |w|, so that score is (basisᵀ c + shift) · v / |v|, and the best w is basis · (basisᵀ c + shift). That is
    the form of a Gaussian posterior mean, reached by a problem as well conditioned as the plain one.

    Attributes:
        basis: (inputs, coordinates).
        shift: (outputs, coordinates).
    """

    basis: Tensor
    shift: Tensor


class LinearObjective(Objective):
    """The mean over outputs of a loss of A·beta. The loss is `cosine`, unless `other_loss` takes its place.

    Example:
        >>> objective = mean_cosine_loss(simulate_market(), depth=20)
        >>> model = FactorModel.nearest(objective.start(), factors=3)
        >>> objective(model()).sum().backward()
    """

    step_lengths = (0.03, 0.03)  # with these, Adam turns a random start to the optimum in about 300 steps

    def __init__(
        self,
        cosine: FastCosine,
        prior: Prior | None = None,
        other_loss: AnyLoss | None = None,
        parts: UserParts | None = None,
    ) -> None:
        self.cosine, self.prior, self.parts = cosine, prior, parts or UserParts()
        self._loss = other_loss or cosine
        ones = torch.ones_like(cosine.scale[:, 0])
        self._units = LossUnits(level=0 * ones, per_cosine=ones, length=None)
        if other_loss is not None:
            self._units = units_of(other_loss, cosine, unit(self.weights(self.start()).nan_to_num()))

    def __call__(self, coordinates: Tensor, periods: Tensor | None = None) -> Tensor:
        """The losses (models,) of `coordinates` (models, outputs, inputs), as a FactorModel returns them."""
        weights = self.weights(coordinates)
        if self.prior is None:
            return self._loss(weights, periods).mean(1)
        # This is the score in `Prior`'s docstring, negated and in the loss's own units.
        level, per_cosine, preferred_length = self._units
        size = length(weights)
        excess = self._loss(weights * (preferred_length or 1.0) / size, periods) - level
        shift = per_cosine * inner(self.prior.shift, coordinates)
        return (level + (excess * size[..., 0] - shift) / length(coordinates)[..., 0]).mean(1)

    def of_model(self, model: FactorModel, periods: Tensor | None = None) -> Tensor:
        losses = self(model(), periods)
        if self.parts.penalty is None:
            return losses
        return losses + self.parts.mean_penalty(*self._on_the_inputs(model))

    @property
    def ignores_scale(self) -> bool:
        """Whether the length of an output's coordinates leaves its loss unchanged."""
        return self.prior is not None or self._units.length is None

    def weights(self, coordinates: Tensor) -> Tensor:
        """The weights on the inputs. For the cosine without a prior, they are the coordinates themselves."""
        if self.prior is not None:
            return coordinates @ self.prior.basis.T
        return coordinates if self._units.length is None else coordinates * self._units.length

    def start(self) -> Tensor:
        """The coordinates (1, outputs, inputs) that would be best if the inputs were white."""
        correlation = self.cosine.correlation()[None]
        return correlation if self.prior is None else correlation @ self.prior.basis + self.prior.shift

    def batches(self, size: int | None, seed: int, for_search: bool) -> Iterator[Tensor] | None:
        """A line search takes all periods. It would fit each batch as well as it can, and end at the last's optimum."""
        return None if size is None or for_search else shuffled_batches(self.cosine.design.periods, size, seed)

    def adaptive_schedule(
        self, model: FactorModel, optimizer: Optimizer, settings: TrainingSettings
    ) -> Schedule | None:
        """It needs exact gradients of a loss that depends on A·beta alone, and an optimiser whose steps it knows."""
        is_exact = settings.batch_periods is None and self.parts.penalty is None
        if is_exact and settings.optimizer in ("adam", "sgd") and is_orthonormal(model.A):
            return AdaptiveSchedule(optimizer, model, settings, float(self._units.level.mean()), self.ignores_scale)
        return None

    def stopping_rule(self, settings: TrainingSettings) -> Callable[[int, float, float], bool]:
        """A fit has converged when the gain that is left, about |gradient|² / (2 · score), is within the tolerance.

        That is exact near the optimum on white inputs, where the loss's curvature is the score itself.
        """
        level, per_cosine = float(self._units.level.mean()), float(self._units.per_cosine.abs().mean())

        def converged(step: int, loss: float, gradient_norm: float) -> bool:
            score = abs(loss - level)
            return gradient_norm**2 < 2 * score * per_cosine * self._tolerance(settings, step)

        return converged

    def is_sound(self, model: FactorModel) -> bool:
        return bool(model.beta.any())  # dividing beta by an infinite length leaves zeros

    def _tolerance(self, settings: TrainingSettings, step: int) -> float:
        """The gain in mean cosine that is not worth another step."""
        if not isinstance(settings.tolerance, str):
            return settings.tolerance
        if self.prior is not None:
            return 2e-5  # such a fit is for new data, where its score has a sampling error of about 5e-3
        if self._loss is not self.cosine:
            return 1e-8  # the minimiser to about three decimals, since its error goes with the root of the gain
        # The optimum to about five decimals. A slow fit has flat directions, in which up to ten times more is left.
        return 5e-6 if step <= _EARLY_STEPS else 5e-7

    def _on_the_inputs(self, model: FactorModel) -> tuple[Tensor, Tensor]:
        """A and beta as a penalty expects them: without the prior's basis, and with unit betas where scale is free."""
        a, beta = model.A, model.beta
        if self.prior is not None:
            a, triangle = torch.linalg.qr(self.prior.basis @ a)
            beta = triangle @ beta
        return a, normalize(beta, dim=-2) if self.ignores_scale else beta * (self._units.length or 1.0)
