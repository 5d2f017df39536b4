"""From returns and settings to fitted factors, for one model or for many in batches."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.engine.canonical import Factors, canonical_form
from stiefel_torch.engine.device import choose_device, one_thread, working_set
from stiefel_torch.engine.loss import MeanCosineLoss
from stiefel_torch.engine.market import remove_market
from stiefel_torch.engine.model import FactorModel, unit
from stiefel_torch.engine.targets import Task, quoted_stocks
from stiefel_torch.engine.trainer import Progress, Stop, train
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.goals import forecast, transfer
from stiefel_torch.methods.goals.problem import Problem, batch_loss, plain_problem

MIN_STOCKS, MIN_DAYS = 2, 10  # the days are those left to predict, after the lags and the longest horizon
_THREADS_FROM = 100_000  # values
_BATCH = 2  # working sets in a batch: the optimiser's cost is per batch, and a design works in smaller blocks


class Job(NamedTuple):
    """One fit: `returns` (stocks, days; NaN for missing), and optionally filters (horizons, depth) to start from."""

    returns: Tensor
    settings: ModelSettings
    start: Tensor | None = None


@dataclass(frozen=True)
class Fit:
    """A trained model in canonical form. Each horizon's filter has length one."""

    factors: Factors
    stop: Stop

    @property
    def filters(self) -> Tensor:
        """A·beta for each horizon: (horizons, depth)."""
        return (self.factors.a @ self.factors.beta).T


Watcher = Callable[[Sequence[int], Progress], None]  # the positions of a batch's jobs, and its progress


def task_of(settings: ModelSettings) -> Task:
    return Task(settings.depth, tuple(settings.horizons), settings.min_history)


def days_needed(settings: ModelSettings) -> int:
    return settings.depth + max(settings.horizons) - 1 + MIN_DAYS


def check_size(returns: Tensor, settings: ModelSettings) -> None:
    stocks, days = returns.shape
    if stocks < MIN_STOCKS:
        raise StiefelError(f"too few stocks: the data have {stocks}, and a cosine across stocks needs {MIN_STOCKS}")
    if days < days_needed(settings):
        raise StiefelError(
            f"too few days: the data have {days} returns for each stock, and depth {settings.depth} with horizon "
            f"{max(settings.horizons)} needs {days_needed(settings)}; lower depth or bring more history"
        )


def fit(job: Job) -> Fit:
    """One model. A small one keeps to one thread: waking others costs more than they save, above all under load."""
    with one_thread() if job.returns.numel() * len(job.settings.horizons) < _THREADS_FROM else nullcontext():
        return succeeded(fit_many([job])[0])


def succeeded(result: Fit | StiefelError) -> Fit:
    if isinstance(result, StiefelError):
        raise result
    return result


@torch.inference_mode()
def fit_many(jobs: Sequence[Job], watch: Watcher | None = None) -> list[Fit | StiefelError]:
    """Each job's fit, or its own error. Jobs of one shape train together, and equal preparations are done once."""
    results: dict[int, Fit | StiefelError] = {}
    for positions, device in _batches(jobs):
        problems: dict[int, Problem] = {}
        prepared: dict[Hashable, Problem] = {}
        for position in positions:
            key = id(jobs[position].returns), preparation_of(jobs[position].settings)
            try:
                if key not in prepared:
                    prepared[key] = prepare(jobs[position], device)
                problems[position] = prepared[key]
            except StiefelError as error:
                results[position] = error
        del prepared
        while problems:  # a goal's prior may take its shape from the data
            shape = _prior_shape(next(iter(problems.values())))
            alike = [position for position, problem in problems.items() if _prior_shape(problem) == shape]
            loss = batch_loss([problems.pop(position) for position in alike])
            callback = None if watch is None else lambda progress, alike=alike: watch(alike, progress)
            results.update(zip(alike, _train_batch([jobs[each] for each in alike], loss, callback), strict=True))
    return [results[position] for position in range(len(jobs))]


def prepare(job: Job, device: torch.device) -> Problem:
    """The job's data as its goal wants them."""
    settings, task = job.settings, task_of(job.settings)
    returns = quoted_stocks(job.returns.to(device, getattr(torch, settings.dtype)))
    check_size(returns, settings)
    returns = remove_market(returns.contiguous(), settings.market_removal, settings.depth)
    match settings.goal:
        case "transfer":
            return transfer.prepare(returns, task, settings.transfer)
        case "forecast":
            return forecast.prepare(returns, task, settings.forecast)
    return plain_problem(returns, task)


def shape_of(settings: ModelSettings) -> str:
    """What models must have in common to train as one batch."""
    return repr(
        (
            settings.depth,
            settings.factors,
            settings.horizons,
            settings.device,
            settings.dtype,
            settings.training.adam_betas,
        )
    )


def preparation_of(settings: ModelSettings) -> str:
    """What models of one shape must also have in common to share their prepared data."""
    return settings.model_dump_json(include={"goal", "market", "min_history", settings.goal})


def _prior_shape(problem: Problem) -> Hashable:
    return None if problem.prior is None else problem.prior.basis.shape


def _batches(jobs: Sequence[Job]) -> Iterator[tuple[list[int], torch.device]]:
    """Positions of jobs that can share tensors and an optimiser, in chunks that suit the device."""
    groups: dict[Hashable, list[int]] = {}
    for position, job in enumerate(jobs):
        groups.setdefault((job.returns.shape[1], shape_of(job.settings)), []).append(position)
    for positions in groups.values():
        settings = jobs[positions[0]].settings
        values = max(1, *(jobs[position].returns.numel() for position in positions)) * len(settings.horizons)
        device = choose_device(settings.device, values * len(positions))
        size = max(1, _BATCH * working_set(device) // values)
        for first in range(0, len(positions), size):
            yield positions[first : first + size], device


def _train_batch(
    jobs: list[Job], loss: MeanCosineLoss, callback: Callable[[Progress], None] | None
) -> list[Fit | StiefelError]:
    start = _start(jobs, loss)
    factors = jobs[0].settings.factors
    model = FactorModel.nearest(start, min(factors, start.shape[-1]))
    stops = train(model, loss, [job.settings.training for job in jobs], callback)
    # A stays orthonormal only to the training dtype's rounding, so the filters are factorised anew in float64.
    a = model.A if loss.prior is None else loss.prior.basis @ model.A
    filters = unit((a.double() @ model.beta.double()).mT).cpu()
    has_days = loss.scale.isfinite().all(-1).tolist()
    return [_result(*each, factors) for each in zip(filters, stops, has_days, strict=True)]


def _result(filters: Tensor, stop: Stop, has_days: bool, factors: int) -> Fit | StiefelError:
    if not has_days:
        return StiefelError("nothing to learn from: no day has two stocks with enough history and a return that moves")
    if stop.reason == "not finite":
        return StiefelError(
            f"the loss turned NaN after {stop.steps} steps; lower training.learning_rate, "
            "or look for huge values in the data"
        )
    return Fit(canonical_form(filters, factors), stop)


def _start(jobs: list[Job], loss: MeanCosineLoss) -> Tensor:
    """Each model's first coordinates: (batch, horizons, coordinates)."""
    start = loss.start().nan_to_num_(0.0, 0.0, 0.0)
    start[..., 0] += ~start.any(-1)  # with no correlation at all, any direction will do
    for position, job in enumerate(jobs):
        if job.start is not None:
            filters = job.start.to(start)
            start[position] = (
                filters
                if loss.prior is None
                else filters @ loss.prior.basis.expand(len(jobs), -1, -1)[position].pinverse(1e-4).T
            )
        elif job.settings.training.init == "random":
            start[position] = torch.randn(start.shape[1:], generator=torch.Generator().manual_seed(job.settings.seed))
    return start
