"""The optimisers that a config can name, and a step of any optimiser."""

import functools
import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from stiefel_torch.config.training import OPTIMIZERS, TrainingSettings
from stiefel_torch.engine.manifold import ManifoldParameter, constrained, geoopt

Groups = list[dict[str, Any]]  # torch's parameter groups, with their rates

_SHORTEST_STEP = 1e-6  # about what float32 can resolve in a unit column
_RIEMANNIAN = (geoopt.optim.RiemannianAdam, geoopt.optim.RiemannianSGD, geoopt.optim.RiemannianLineSearch)


def adam(groups: Groups, settings: TrainingSettings) -> Optimizer:
    """Riemannian Adam (Bécigneul and Ganea, 2019)."""
    return geoopt.optim.RiemannianAdam(groups, betas=tuple(settings.adam_betas))


def sgd(groups: Groups, settings: TrainingSettings) -> Optimizer:
    """Riemannian gradient descent (Bonnabel, 2013)."""
    return geoopt.optim.RiemannianSGD(groups, lr=0.0)


def line_search(groups: Groups, settings: TrainingSettings) -> Optimizer:
    """Steepest descent with Armijo's backtracking (Absil, Mahony and Sepulchre, 2008, section 4.2). It has no rate."""
    parameters = [parameter for group in groups for parameter in group["params"]]
    return geoopt.optim.RiemannianLineSearch(parameters, line_search_method=_backtrack, compute_derphi=False)


def named_optimizer(model: nn.Module, settings: TrainingSettings, rates: tuple[float, float]) -> Optimizer:
    """The settings' optimiser, with one group and rate for A, and one for the other parameters."""
    others = [parameter for parameter in trained(model) if not isinstance(parameter, ManifoldParameter)]
    groups = [{"params": constrained(model), "lr": rates[0]}, {"params": others, "lr": rates[1]}]
    return OPTIMIZERS[settings.optimizer](groups, settings)


def trained(model: nn.Module) -> list[nn.Parameter]:
    """The parameters that are not frozen."""
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


@torch.no_grad()
def take_step(optimizer: Optimizer, evaluate: Callable[[], float]) -> bool:
    """Take a step, and say whether there was one to take. `evaluate` renews the loss and the gradients."""
    if searches(optimizer):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", geoopt.optim.rlinesearch.LineSearchWarning)  # that is returned instead
            optimizer.step(evaluate)
    else:
        optimizer.step()
    if not isinstance(optimizer, _RIEMANNIAN):  # torch's own optimisers step off the manifold
        for point in parameters_of(optimizer):
            if isinstance(point, ManifoldParameter) and point.isfinite().all():
                point.proj_()
    return getattr(optimizer, "last_step_size", 0) is not None  # geoopt's line search says None if it found no step


def searches(optimizer: Optimizer) -> bool:
    """Whether the optimiser evaluates the loss itself, as a line search does."""
    return _needs_closure(type(optimizer).step)


def is_adam(optimizer: Optimizer) -> bool:
    """Whether the optimiser divides by the gradients' running size, as Adam and its kin do."""
    return "betas" in optimizer.defaults


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


@functools.cache
def _needs_closure(step: Callable[..., Any]) -> bool:
    closure = inspect.signature(step).parameters.get("closure")
    return closure is not None and closure.default is closure.empty


def _backtrack(*functions: Any, phi0: float, derphi0: float, old_phi0: float | None, **_: Any) -> float | None:
    """geoopt's search, between steps of length one and `_SHORTEST_STEP` whatever the units of the loss.

    It first tries the step that would gain what the last one did (Nocedal and Wright, 2006, equation 3.60). geoopt
    names the loss `phi0`, its slope `derphi0`, and the loss before the last step `old_phi0`.
    """
    norm = math.sqrt(-derphi0)
    if not 0 < norm < math.inf:
        return None
    if old_phi0 is None or old_phi0 <= phi0:  # no last step, or one on another batch
        old_phi0 = phi0 + norm
    return geoopt.optim.rlinesearch.armijo_backtracking(
        *functions, phi0, derphi0, old_phi0, amin=_SHORTEST_STEP / norm, amax=1 / norm
    )
