"""From panels and settings to fitted factors, for one model or for many in batches."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.canonical import Factors, canonical_form
from stiefel_torch.engine.device import choose_device, one_thread, working_set
from stiefel_torch.engine.factors import train_factors, trains_in_batches
from stiefel_torch.engine.losses import loss_for
from stiefel_torch.engine.model import FactorModel, unit
from stiefel_torch.engine.objective import Objective
from stiefel_torch.engine.trainer import Progress, Stop
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.base import Customisation
from stiefel_torch.methods.goals.preparation import preparation_of, prepare
from stiefel_torch.methods.goals.training_set import TrainingSet, cosine_objective, with_loss

_THREADS_FROM = 100_000  # values; below this, waking other threads costs more than they save, above all under load
_BATCH = 2  # working sets in a batch: the optimiser's cost is per batch, and a design works in smaller blocks
_BUILT_IN = Customisation()


class Job(NamedTuple):
    """One fit. `start` holds filters (horizons, depth) to start from."""

    data: Panel
    settings: ModelSettings
    start: Tensor | None = None
    own: Customisation = _BUILT_IN

    @property
    def size(self) -> int:
        """How many values each of its steps works on."""
        return max(1, self.data.returns.size * len(self.settings.horizons))


@dataclass(frozen=True)
class Fit:
    """A trained model in canonical form. Each horizon's filter has length one, unless the loss decides its scale."""

    factors: Factors
    stop: Stop

    @property
    def filters(self) -> Tensor:
        """A·beta for each horizon: (horizons, depth)."""
        return (self.factors.a @ self.factors.beta).T


class Snapshot(NamedTuple):
    """A batch before a step: the trainer's progress, the filters (batch, horizons, depth), and A as it is trained."""

    step: int
    loss: Tensor
    gradient_norm: Tensor
    running: Tensor
    weights: Tensor
    a: Tensor


BatchWatcher = Callable[[Sequence[int], Snapshot], None]  # gets the positions of a batch's jobs, and their state


def fit(job: Job, watch: BatchWatcher | None = None) -> Fit:
    """One model. A small one keeps to one thread."""
    with one_thread() if job.size < _THREADS_FROM else nullcontext():
        return succeeded(fit_many([job], watch)[0])


def succeeded(result: Fit | StiefelError) -> Fit:
    """The fit, or its error raised."""
    if isinstance(result, StiefelError):
        raise result
    return result


@torch.inference_mode(False)
def fit_many(jobs: Sequence[Job], watch: BatchWatcher | None = None) -> list[Fit | StiefelError]:
    """Each job's fit, or its own error. Jobs of one shape train together, and equal preparations are done once."""
    results: dict[int, Fit | StiefelError] = {}
    for positions, device in _batches(jobs):
        sets: dict[int, TrainingSet] = {}
        prepared: dict[Hashable, TrainingSet] = {}
        for position in positions:
            job = jobs[position]
            key = (id(job.data), preparation_of(job.settings)) if len(positions) > 1 else None
            try:
                if key not in prepared:
                    prepared[key] = prepare(job.data, job.settings, device)
                sets[position] = prepared[key]
            except StiefelError as error:
                results[position] = error
        del prepared
        while sets:  # a goal's prior may take its shape from the data
            shape = _prior_shape(next(iter(sets.values())))
            alike = [position for position, each in sets.items() if _prior_shape(each) == shape]
            objective = _objective([sets.pop(position) for position in alike], jobs[alike[0]])
            callback = None if watch is None else lambda snapshot, alike=alike: watch(alike, snapshot)
            results.update(zip(alike, _train([jobs[each] for each in alike], objective, callback), strict=True))
    return [results[position] for position in range(len(jobs))]


def objective_of(data: Panel, settings: ModelSettings, own: Customisation = _BUILT_IN) -> Objective:
    """What a fit on `data` minimises. A penalty needs A and beta, so only `of_model` adds it."""
    job = Job(data, settings, own=own)
    return _objective([prepare(data, settings, choose_device(settings.device, job.size))], job)


def shape_of(settings: ModelSettings) -> str:
    """What models must have in common to train as one batch."""
    shared = "depth", "factors", "horizons", "device", "dtype"
    return repr(
        [getattr(settings, name) for name in shared] + [settings.training.optimizer, settings.training.adam_betas]
    )


def _prior_shape(training: TrainingSet) -> Hashable:
    return None if training.prior is None else training.prior.basis.shape


def _batches(jobs: Sequence[Job]) -> Iterator[tuple[list[int], torch.device]]:
    """Positions of jobs that can share tensors and an optimiser, in chunks that suit the device."""
    groups: dict[Hashable, list[int]] = {}
    for position, job in enumerate(jobs):
        together = job.own == _BUILT_IN and trains_in_batches(job.settings.training)
        key = (len(job.data.returns), shape_of(job.settings)) if together else position
        groups.setdefault(key, []).append(position)
    for positions in groups.values():
        values = max(jobs[position].size for position in positions)
        device = choose_device(jobs[positions[0]].settings.device, values * len(positions))
        size = max(1, _BATCH * working_set(device) // values)
        for first in range(0, len(positions), size):
            yield positions[first : first + size], device


def _objective(sets: list[TrainingSet], job: Job) -> Objective:
    objective = cosine_objective(sets)
    if job.own.loss is not None or job.settings.training.loss != "cosine":
        objective = with_loss(objective, sets[0], loss_for(job.settings.training, job.own.loss))
    return objective.with_penalty(job.own.penalty)


def _train(jobs: list[Job], objective: Objective, watch: Callable[[Snapshot], None] | None) -> list[Fit | StiefelError]:
    first, start = jobs[0], _start(jobs, objective)
    model = FactorModel.nearest(start, min(first.settings.factors, start.shape[-1]))

    def filters(dtype: torch.dtype) -> Tensor:
        weights = objective.weights(model().detach()).to(dtype)
        return unit(weights) if objective.scale_free else weights

    def callback(progress: Progress) -> None:
        if watch is not None:
            watch(Snapshot(*progress[:4], filters(start.dtype), model.A.detach()))

    settings = [job.settings.training for job in jobs]
    stops = train_factors(
        model, objective, settings, first.own.optimizer, first.own.manifold, seed=first.settings.seed, callback=callback
    )
    # A stays orthonormal only to the training dtype's rounding, so the filters are factorised anew in float64.
    trained = filters(torch.float64).cpu()
    return [_result(*each, first.settings.factors) for each in zip(trained, stops, strict=True)]


def _result(filters: Tensor, stop: Stop, factors: int) -> Fit | StiefelError:
    if stop.reason == "not finite":
        return StiefelError(
            f"training overflowed or turned NaN after {stop.steps} steps; lower training.learning_rate, "
            "or look for huge values in the data"
        )
    return Fit(canonical_form(filters, factors), stop)


def _start(jobs: list[Job], objective: Objective) -> Tensor:
    """Each model's first coordinates: (batch, horizons, coordinates)."""
    start = objective.start().nan_to_num_(0.0, 0.0, 0.0)
    start[..., 0] += ~start.any(-1)  # with no correlation at all, any direction will do
    for position, job in enumerate(jobs):
        if job.start is not None:
            start[position] = job.start.to(start)
            if objective.prior is not None:
                basis = objective.prior.basis.expand(len(jobs), -1, -1)[position]
                start[position] = start[position] @ basis.pinverse(1e-4).T
        elif job.settings.training.init == "random":
            start[position] = torch.randn(start.shape[1:], generator=torch.Generator().manual_seed(job.settings.seed))
    return start
