"""Training an ensemble, and stopping where its held-out blocks say."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.fit import fit
from stiefel_torch.engine.manifold import is_orthonormal
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.engine.trainer import Progress
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.methods.ensemble.examples import Examples
from stiefel_torch.methods.ensemble.models import linear_part, made_orthonormal, with_mean_parameters
from stiefel_torch.methods.ensemble.objective import Candidate, EnsembleObjective
from stiefel_torch.methods.ensemble.start import block_ridge, starting_ensemble


class _Plan(NamedTuple):
    """Step lengths for A and for the head, the share of `training.steps` to take, and how many candidates to judge."""

    step_lengths: tuple[float, float]
    share_of_steps: float
    candidates: int


# These were chosen on the training years of three markets; see docs/bars.md. A linear head starts near its optimum.
_NETWORK = _Plan((0.3, 0.003), 1.0, 5)
_LINEAR = _Plan((0.02, 0.003), 0.05, 1)
_PASSES_BEFORE_STOPPING = 8  # until then, a worse candidate is more likely the noise of the steps than overfitting


class EnsembleFit(NamedTuple):
    """The best candidate's `ensemble` and `held_out` scores, and how the fit ended, as plain JSON."""

    ensemble: FactorModel
    held_out: Tensor
    training: dict[str, Any]


def fit_ensemble(
    examples: Examples,
    settings: TrainingSettings,
    *,
    head: str,
    factors: int,
    seed: int = 0,
    tolerance: float = 0.0,
    parts: UserParts | None = None,
    watch: Callable[[Candidate], None] | None = None,
) -> EnsembleFit:
    """Train a model for each block of periods, on all the other blocks, and keep the step that is best on their own.

    Each time that the steps have doubled, the mean parameters since the last time become a candidate.

    Args:
        examples: The inputs and targets.
        settings: The config's `[training]`.
        head: "linear", "network", or "auto", under which the network's linear start is a candidate too.
        factors: The columns of A.
        seed: Seeds the start and the batches.
        tolerance: If above zero, stop as soon as a candidate gains less than this over the best before it.
        parts: The user's loss, penalty, optimiser or manifold. The loss and the penalty are called for each model.
        watch: Is called with each candidate.
    """
    parts, plan = parts or UserParts(), _LINEAR if head == "linear" else _NETWORK
    steps = math.ceil(plan.share_of_steps * settings.steps)
    ridge = block_ridge(examples)
    ensemble = starting_ensemble(ridge, factors, head != "linear", settings.init == "random", seed).to(examples.targets)
    objective = EnsembleObjective(examples, settings, parts, plan.step_lengths)

    candidates: list[Candidate] = []
    judged_steps = {math.ceil(steps / 2**halvings) for halvings in range((_NETWORK if tolerance else plan).candidates)}
    running_mean = _RunningMean(ensemble)

    def judge(step: int, candidate: FactorModel) -> None:
        candidates.append(objective.judge(step, candidate))
        if watch is not None:
            watch(candidates[-1])

    def best() -> Candidate:
        return min(candidates, key=lambda candidate: candidate.loss)

    def should_stop(progress: Progress) -> bool:
        running_mean.add()
        if progress.step not in judged_steps and not progress.is_last:
            return False
        loss_before = best().loss if candidates else math.inf
        judge(progress.step, running_mean.take())
        if tolerance and loss_before - candidates[-1].loss < tolerance:
            return True
        passes = progress.step * objective.batch_periods / len(examples.inputs)
        return best().step < progress.step and passes > _PASSES_BEFORE_STOPPING

    if head == "auto" and parts == UserParts():
        judge(0, linear_part(ensemble))
    # The rates stay as they are, since it is the mean over steps that removes their noise.
    schedule = "constant" if settings.schedule == "adaptive" else settings.schedule
    stop = fit(
        ensemble, objective, settings.model_copy(update={"steps": steps, "schedule": schedule}), seed, should_stop
    )

    kept = best()
    training = {
        "reason": "stopped early" if kept.step < steps else "trained",
        "steps": stop.steps,
        "loss": kept.loss,
        "kept_step": kept.step,
        "head": "linear" if kept.ensemble.network is None else "network",
        "shrinkage": ridge.shrinkage.tolist(),
    }
    final = kept.ensemble if is_orthonormal(ensemble.A) else made_orthonormal(kept.ensemble)
    return EnsembleFit(final, kept.held_out, training)


class _RunningMean:
    """The mean of an ensemble's parameters over the steps since it was last taken."""

    def __init__(self, ensemble: FactorModel) -> None:
        self._ensemble, self._steps = ensemble, 0
        self._parameters = {name.rpartition(".")[2]: values for name, values in ensemble.named_parameters()}
        self._means = {name: torch.zeros_like(values) for name, values in self._parameters.items()}

    @torch.no_grad()
    def add(self) -> None:
        self._steps += 1
        for name, mean in self._means.items():
            mean.lerp_(self._parameters[name], 1 / self._steps)

    def take(self) -> FactorModel:
        self._steps = 0
        return with_mean_parameters(self._ensemble, {name: mean.nan_to_num() for name, mean in self._means.items()})
