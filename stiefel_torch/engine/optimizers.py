"""The optimisers that a config can name. Each takes torch's parameter groups, with their rates, and the settings."""

import math
from typing import Any

from torch.optim import Optimizer

from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.manifold import geoopt

Groups = list[dict[str, Any]]

_SHORTEST_STEP = 1e-6  # about what float32 can resolve in a unit column


def adam(groups: Groups, settings: TrainingSettings) -> Optimizer:
    """Riemannian Adam (Bécigneul and Ganea, 2019)."""
    return geoopt.optim.RiemannianAdam(groups, betas=tuple(settings.adam_betas))


def sgd(groups: Groups, settings: TrainingSettings) -> Optimizer:
    """Riemannian gradient descent (Bonnabel, 2013)."""
    return geoopt.optim.RiemannianSGD(groups, lr=0.0)


def line_search(groups: Groups, settings: TrainingSettings) -> Optimizer:
    """Steepest descent with Armijo's backtracking (Absil, Mahony and Sepulchre, 2008, section 4.2). It has no rate."""
    parameters = [each for group in groups for each in group["params"]]
    return geoopt.optim.RiemannianLineSearch(parameters, line_search_method=_backtrack, compute_derphi=False)


def _backtrack(*functions: Any, phi0: float, derphi0: float, old_phi0: float | None, **_: Any) -> float | None:
    """geoopt's search, between steps of length one and `_SHORTEST_STEP` whatever the units of the loss.

    It first tries the step that would gain what the last one did (Nocedal and Wright, 2006, equation 3.60).
    """
    norm = math.sqrt(-derphi0)
    if not 0 < norm < math.inf:
        return None
    if old_phi0 is None or old_phi0 <= phi0:  # no last step, or one on another batch
        old_phi0 = phi0 + norm
    return geoopt.optim.rlinesearch.armijo_backtracking(
        *functions, phi0, derphi0, old_phi0, amin=_SHORTEST_STEP / norm, amax=1 / norm
    )
