"""Scoring a sweep's trials, on data that leave a reserve untouched."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import Trial
from stiefel_torch.engine.device import choose_device
from stiefel_torch.engine.targets import Task
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.goals.fitting import Job, fit_many, preparation_of, shape_of
from stiefel_torch.validation import splits
from stiefel_torch.validation.scoring import finite_mean
from stiefel_torch.validation.splits import OTHER_STOCKS, Protocol, Split
from stiefel_torch.workflows.parallel import run_tasks

# A chunk's size depends on the data alone, so that batches and their rounding are the same on any machine.
_VALUES_IN_A_TASK, _TRIALS_IN_A_TASK = 2**22, 32
_GPU_FACTOR = 16


class Arena(NamedTuple):
    """The data that the choice may see, its splits, and the one yardstick for all trials."""

    returns: np.ndarray
    splits: list[Split]
    task: Task
    market: str


def within_reach(returns: Tensor, config: TrainConfig, trials: Sequence[Trial]) -> list[Trial]:
    """`trials`, with an error for each whose depth or horizons the data are too short to validate."""
    errors: dict[tuple[int, int], str | None] = {}
    checked = []
    for trial in trials:
        if trial.config is not None:
            if (span := (trial.config.depth, max(trial.config.horizons))) not in errors:
                try:
                    divide(returns, config, [trial])
                    errors[span] = None
                except StiefelError as error:
                    errors[span] = str(error)
            if errors[span]:
                trial = trial._replace(config=None, error=errors[span])
        checked.append(trial)
    if all(trial.config is None for trial in checked):
        raise StiefelError(next(filter(None, errors.values())))
    return checked


def divide(returns: Tensor, config: TrainConfig, trials: Sequence[Trial]) -> tuple[Arena, Protocol]:
    """Reserve the last dates under `forecast`, and some stocks otherwise. Trials are validated on what remains."""
    stocks, days = returns.shape
    valid = [trial.config for trial in trials if trial.config is not None]
    # Splits must suit the deepest trial and the longest horizon; shallower filters are padded with zeros.
    longest = max(horizon for each in valid for horizon in each.horizons)
    task = Task(max(each.depth for each in valid), (config.horizons[0], longest), config.min_history)
    if config.goal == "forecast":
        boundary = days - max(splits.BLOCK_DAYS + longest, round(config.sweep.reserve * (days - task.depth)))
        visible = returns[:, : max(1, boundary)]
        inner = splits.walk_forward(visible, task, config.validation)
        reserved = splits.walk_forward(returns, task, config.validation, boundary)
    else:
        count = max(splits.FOLD_STOCKS, round(config.sweep.reserve * stocks))
        chosen = np.random.default_rng(config.seed).permutation(stocks)[:count]
        split = splits.hold_out_stocks(chosen, stocks, range(task.depth, days))
        visible = split.training(returns)
        inner = splits.stock_folds(visible, task, config.validation, config.seed)
        reserved = Protocol(OTHER_STOCKS, f"{count} stocks held out, on the training dates: not a forecast.", [split])
    if not inner.splits or not reserved.splits or days <= task.depth:
        why = inner.meaning.removeprefix("not run: ") if not inner.splits else "the data are too short."
        raise StiefelError(f"depth {task.depth} cannot be validated on what sweep.reserve leaves: {why}")
    reserved = replace(reserved, meaning=f"{reserved.meaning} The sweep never saw them.")
    return Arena(visible.numpy(), inner.splits, task, config.market_removal), reserved


def run_trials(
    arena: Arena, trials: list[Trial], finished: Collection[int] = (), scheduler: str | None = None
) -> Iterator[list[dict[str, Any]]]:
    """The results of each chunk of trials as it ends, skipping chunks whose trials' numbers are `finished`."""
    devices = {trial.config.device for trial in trials if trial.config is not None}
    on_gpu = any(choose_device(name, arena.returns.size * len(trials)).type == "cuda" for name in devices)
    size = min(max(1, _VALUES_IN_A_TASK // arena.returns.size), _TRIALS_IN_A_TASK) * (_GPU_FACTOR if on_gpu else 1)
    trials = sorted(
        trials, key=lambda each: (shape_of(each.config), preparation_of(each.config)) if each.config else ()
    )
    chunks = [trials[first : first + size] for first in range(0, len(trials), size)]
    chunks = [left for chunk in chunks if (left := [each for each in chunk if each.number not in finished])]
    for _, results in run_tasks(score_trials, arena, chunks, scheduler, 0 if on_gpu else 0.1 * len(trials)):
        yield results


def score_trials(arena: Arena, trials: list[Trial]) -> list[dict[str, Any]]:
    """Each trial's mean cosine over the held-out days of the arena's splits, or its error."""
    returns = torch.tensor(arena.returns)
    errors = {trial.number: trial.error for trial in trials if trial.error is not None}
    cosines: dict[int, list[np.ndarray]] = {trial.number: [] for trial in trials}
    for split in arena.splits:
        training, scorer = split.training(returns), split.scorer(returns, arena.task, arena.market)
        jobs = {each.number: Job(training, each.config) for each in trials if each.config and each.number not in errors}
        for number, result in zip(jobs, fit_many(list(jobs.values())), strict=True):
            if isinstance(result, StiefelError):
                errors[number] = str(result)
            else:
                weights = result.filters[0]
                predicted = scorer.predict(pad(weights, (0, arena.task.depth - len(weights))))
                cosines[number].append(scorer.cosines(predicted).values)
    results = []
    for trial in trials:
        error = errors.get(trial.number)
        score = None if error else finite_mean(np.concatenate(cosines[trial.number]))
        if score is not None and np.isnan(score):
            score, error = None, "no held-out day could be scored"
        results.append({"trial": trial.number, "settings": trial.changes, "score": score, "error": error})
    return results
