"""Training an ensemble, and stopping where its held-out blocks say."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.device import seeded
from stiefel_torch.engine.fit import fit
from stiefel_torch.engine.manifold import is_orthonormal
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.engine.trainer import Progress
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.methods.ensemble.examples import Examples
from stiefel_torch.methods.ensemble.models import blended, linear_part, made_orthonormal, with_mean_parameters
from stiefel_torch.methods.ensemble.objective import Candidate, EnsembleObjective, held_out_scores
from stiefel_torch.methods.ensemble.start import block_ridge, starting_ensemble, with_own_head
from stiefel_torch.methods.ensemble.weighing import network_share


class _Plan(NamedTuple):
    """Step lengths for A and for the head, the share of `training.steps` to take, and how many candidates to judge."""

    step_lengths: tuple[float, float]
    share_of_steps: float
    candidates: int


# These were chosen on the training years of three markets; see docs/evidence.md.
_NETWORK = _Plan((0.3, 0.003), 1.0, 5)
_LINEAR = _Plan((0.02, 0.003), 0.05, 1)  # it starts near its optimum
_PASSES_BEFORE_STOPPING = 8  # until then, a worse candidate is more likely the noise of the steps than overfitting


class EnsembleFit(NamedTuple):
    """What `fit_ensemble` found.

    Attributes:
        best: The best candidate with the head that was trained.
        linear: Under `head = "auto"`, the linear start. Otherwise it is `best` again.
        share: That of `best` in the score.
        training: How the fit ended, as plain JSON.
    """

    best: Candidate
    linear: Candidate
    share: float
    training: dict[str, Any]

    @property
    def ensemble(self) -> FactorModel:
        return blended(self.best.ensemble, self.linear.ensemble, self.share)

    @property
    def held_out(self) -> Tensor:
        return torch.lerp(self.linear.held_out, self.best.held_out, self.share)

    def held_out_since(self, first: int, examples: Examples) -> Tensor:
        """The same scores for every period from `first` on, and not only for those that were judged."""
        periods = [block.held_out[block.held_out >= first] for block in examples.blocks()]
        heads = [(self.best.ensemble, self.share), (self.linear.ensemble, 1 - self.share)]
        parts = [share * torch.cat(held_out_scores(head, examples, periods)) for head, share in heads if share]
        return torch.stack(parts).sum(0).cpu()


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
        head: "linear", "network", or "auto" to weigh the network against its linear start; or a user's, by name.
        factors: The columns of A.
        seed: Seeds the start and the batches.
        tolerance: If above zero, stop as soon as a candidate gains less than this over the best before it.
        parts: The user's own. The loss, the penalty and the head are called for each model.
        watch: Is called with each candidate.
    """
    parts, plan = parts or UserParts(), _LINEAR if head == "linear" else _NETWORK
    steps = math.ceil(plan.share_of_steps * settings.steps)
    ridge = block_ridge(examples)
    ensemble = starting_ensemble(ridge, factors, head != "linear", settings.init == "random", seed)
    make_head = parts.head_for(head)
    # A user's head draws its weights, and perhaps its dropout, from torch's own generators.
    seeding = partial(seeded, seed, examples.targets.device) if make_head else nullcontext
    if make_head:
        with seeding():
            ensemble = with_own_head(ensemble, make_head)
    ensemble.to(examples.targets).train()
    objective = EnsembleObjective(examples, settings, parts, plan.step_lengths)

    candidates: list[Candidate] = []
    candidate_count = _NETWORK.candidates if tolerance else plan.candidates
    judged_steps = {math.ceil(steps / 2**halvings) for halvings in range(candidate_count)}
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

    # The linear start knows nothing of a user's loss, penalty or head, so beside those it gets no share.
    weighs_heads = head == "auto" and all(part is None for part in (parts.loss, parts.penalty, parts.head))
    if weighs_heads:
        judge(0, linear_part(ensemble))
    # The rates stay as they are, since it is the mean over steps that removes their noise.
    schedule = "constant" if settings.schedule == "adaptive" else settings.schedule
    with seeding():
        planned = settings.model_copy(update={"steps": steps, "schedule": schedule})
        stop = fit(ensemble, objective, planned, seed, should_stop)

    trained = min(candidates[1:] if weighs_heads else candidates, key=lambda candidate: candidate.loss)
    if not is_orthonormal(ensemble.A):
        trained = trained._replace(ensemble=made_orthonormal(trained.ensemble))
    linear, share = trained, 1.0
    if weighs_heads:
        linear, share = candidates[0], network_share(trained, candidates[0], examples, parts.is_plain_cosine(settings))
    kept = trained if share else linear
    training = {
        "reason": "stopped early" if kept.step < steps else "trained",
        "steps": stop.steps,
        "loss": share * trained.loss + (1 - share) * linear.loss,
        "kept_step": kept.step,
        "head": ("network" if share > 0.5 else "linear") if head == "auto" else head,
        "shrinkage": ridge.shrinkage.tolist(),
    }
    return EnsembleFit(trained, linear, share, training | ({"network_share": share} if weighs_heads else {}))


class _RunningMean:
    """The mean of an ensemble's parameters over the steps since it was last taken."""

    def __init__(self, ensemble: FactorModel) -> None:
        self._ensemble, self._steps = ensemble, 0
        self._parameters = dict(ensemble.named_parameters())
        self._means = {name: torch.zeros_like(values) for name, values in self._parameters.items()}

    @torch.no_grad()
    def add(self) -> None:
        self._steps += 1
        for name, mean in self._means.items():
            mean.lerp_(self._parameters[name], 1 / self._steps)

    def take(self) -> FactorModel:
        self._steps = 0
        return with_mean_parameters(self._ensemble, {name: mean.nan_to_num() for name, mean in self._means.items()})
