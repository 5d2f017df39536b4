"""A user's own loss, penalty, optimiser, manifold or head, and the checks that name one which cannot work."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from stiefel_torch.config.training import HEADS, LOSSES, MANIFOLDS, TrainingSettings
from stiefel_torch.engine.manifold import geoopt
from stiefel_torch.engine.optimizers import trained
from stiefel_torch.errors import StiefelError

# From predictions (cases, periods, stocks), and a target and a mask that broadcast to them, to each case's loss.
Losses = Callable[[Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class UserParts:
    """Each part that is given replaces the one that the settings name. `StiefelFactors` says what each gets."""

    loss: Callable[..., Any] | None = None
    penalty: Callable[..., Any] | None = None
    optimizer: Callable[..., Any] | None = None
    manifold: Any = None
    head: Callable[..., Any] | None = None

    def losses_for(self, settings: TrainingSettings) -> Losses:
        """The loss, as a function of several cases at once. Only ours are written for that."""
        if self.loss is None and settings.loss in LOSSES.built_in:
            return LOSSES[settings.loss]
        loss = LOSSES[settings.loss] if self.loss is None else self.loss
        return partial(_case_by_case, loss if _takes_mask(loss) else partial(_on_scored_cells, loss))

    def is_plain_cosine(self, settings: TrainingSettings) -> bool:
        """Whether the loss is the built-in mean cosine."""
        return self.loss is None and settings.loss == "cosine"

    def mean_penalty(self, a: Tensor, beta: Tensor) -> Tensor | float:
        """The penalty's mean over the models. With one output, it gets beta as a vector."""
        if self.penalty is None:
            return 0.0
        values = [_scalar(self.penalty(*model), "penalty", beta) for model in zip(a, beta.squeeze(-1), strict=True)]
        return torch.stack(values).mean()

    def make_optimizer(self, model: nn.Module) -> Optimizer:
        """The user's optimiser of the model's parameters."""
        optimizer = self.optimizer and self.optimizer(trained(model))
        if not isinstance(optimizer, Optimizer):
            raise StiefelError(f"optimizer must return a torch optimiser, but it returned {optimizer!r}")
        return optimizer

    def manifold_for(self, settings: TrainingSettings) -> geoopt.Manifold:
        manifold = MANIFOLDS[settings.manifold]() if self.manifold is None else self.manifold
        if not isinstance(manifold, geoopt.Manifold):
            raise StiefelError(
                f"manifold cannot be {manifold!r}: expected an instance such as geoopt.CanonicalStiefel()"
            )
        return manifold

    def head_for(self, name: str) -> Callable[[int, int], nn.Module] | None:
        """What makes a user's head from the numbers of factors and outputs; None for a head of ours."""
        make = HEADS[name] if self.head is None else self.head
        return None if make is None else partial(_checked_head, make)


def _checked_head(make: Callable[..., Any], factors: int, outputs: int) -> nn.Module:
    """A new module in float32, unless it cannot serve as a head."""
    how = "head must be a function like `lambda factors, outputs: nn.Linear(factors, outputs)`"
    if isinstance(make, nn.Module):
        raise StiefelError(f"{how}, and not a module, since each model of the ensemble needs a new one")
    rows = torch.randn(8, factors)
    try:
        if not isinstance(module := make(factors, outputs), nn.Module):
            raise StiefelError(f"{how}, but it returned {module!r}")
        module = copy.deepcopy(module).to(rows).eval()
        scores, among_fewer = module(rows), module(rows[2:6])
    except (TypeError, RuntimeError) as error:
        raise StiefelError(f"{how}, but with {factors} factors it failed: {error}") from error
    if (shape := getattr(scores, "shape", None)) != (len(rows), outputs):
        returned = f"a {type(scores).__name__}" if shape is None else tuple(shape)
        raise StiefelError(f"head must take (rows, {factors}) to (rows, {outputs}), but 8 rows gave {returned}")
    if not torch.allclose(scores[2:6], among_fewer, atol=1e-4, equal_nan=True):
        raise StiefelError(
            "head must score each row by itself, and alike each time, once it is in eval mode: its rows are stocks on "
            "many dates, so mixing them would look ahead"
        )
    return module.train()


def _takes_mask(loss: Callable[..., Tensor]) -> bool:
    """False for a loss of two arguments, such as `torch.nn.MSELoss()`."""
    parameters = inspect.signature(loss.forward if isinstance(loss, nn.Module) else loss).parameters
    required = [
        parameter
        for parameter in parameters.values()
        if parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL
    ]
    return "mask" in parameters or len(required) != 2


def _on_scored_cells(loss: Callable[..., Tensor], prediction: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    return loss(prediction[mask], target[mask])


def _case_by_case(loss: Callable[..., Tensor], predictions: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    cases = zip(predictions, target.expand_as(predictions), mask.expand_as(predictions), strict=True)
    return torch.stack([_scalar(loss(*case), "loss", predictions) for case in cases])


def _scalar(value: object, name: str, argument: Tensor) -> Tensor:
    """What a user's function returned for `argument`, unless it cannot be minimised."""
    if not isinstance(value, Tensor) or value.numel() != 1:
        returned = f"the shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
        raise StiefelError(f"{name} must return a torch scalar, but it returned {returned}")
    if torch.is_grad_enabled() and argument.requires_grad and not value.requires_grad:
        raise StiefelError(f"{name} has no gradient: it must be a differentiable torch function of its arguments")
    return value.reshape(())
