"""`stiefel sweep`: try many settings on part of the data, and score the winner on the rest."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import Trial
from stiefel_torch.core.device import choose_device
from stiefel_torch.core.targets import Task
from stiefel_torch.errors import StiefelError
from stiefel_torch.evaluation import splits
from stiefel_torch.evaluation.scoring import finite_mean
from stiefel_torch.evaluation.splits import LATER_DATES, OTHER_STOCKS, Protocol, Split
from stiefel_torch.goals.fitting import Job, fit_many
from stiefel_torch.tracking.board import Board
from stiefel_torch.tracking.folder import CONFIG, RunFolder, claim, to_json, to_toml
from stiefel_torch.tracking.storage import table_hash
from stiefel_torch.workflows.inputs import Reporter
from stiefel_torch.workflows.parallel import check_scheduler, run_tasks
from stiefel_torch.workflows.train import open_session, train_and_record

_VALUES_IN_A_TASK = 2**22  # trials x panel; fixed, so that batches and their rounding are the same on any machine


class Arena(NamedTuple):
    """The data that the choice may see, its splits, and the one yardstick for all trials."""

    returns: np.ndarray
    splits: list[Split]
    task: Task
    market: str


def run(config: TrainConfig, trials: list[Trial], out: Path | None, scheduler: str | None, report: Reporter) -> Path:
    """Carry out a sweep, and return the folder of the winner's run."""
    check_scheduler(scheduler)
    session = open_session("sweep", config, report)
    arena, reserved = _divide(session.returns, config, [trial.config for trial in trials if trial.config is not None])
    with claim(out, "sweep", config, table_hash(session.panel.returns)) as folder, Board(folder.path) as board:
        results = _run_trials(arena, trials, folder, board, scheduler, report)
        scored = [result for result in results if result["score"] is not None]
        if not scored:
            raise StiefelError(f"every trial failed; the first: {results[0]['error']}")
        best = max(scored, key=lambda result: result["score"])
        winner = trials[best["trial"]].config
        assert winner is not None
        other = OTHER_STOCKS if reserved.name == LATER_DATES else LATER_DATES
        held_out = [reserved, Protocol(other, "not run: the choice among the trials saw those data.")]
        metrics = train_and_record(session._replace(config=winner), held_out, folder, board)
        folder.write("sweep.toml", to_toml(config))
        folder.write(CONFIG, to_toml(winner))
        metrics["verdict"][0] += f" It won among {len(trials)} trials, none of which saw these data."
        folder.finish(metrics | {"sweep": {"trials": len(trials), "winner": best["trial"], "results": results}})
    return folder.path


def _divide(returns: Tensor, config: TrainConfig, trials: Sequence[TrainConfig]) -> tuple[Arena, Protocol]:
    """Reserve the last dates under `forecast`, and some stocks otherwise. Trials are validated on what remains."""
    stocks, days = returns.shape
    # Splits must suit the deepest trial and the longest horizon; shallower filters are padded with zeros.
    longest = max(horizon for trial in trials for horizon in trial.horizons)
    task = Task(max(trial.depth for trial in trials), (config.horizons[0], longest), config.min_history)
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
        raise StiefelError(f"a sweep cannot validate on what is left after sweep.reserve; {inner.meaning}")
    reserved = replace(reserved, meaning=f"{reserved.meaning} The sweep never saw them.")
    return Arena(visible.numpy().copy(), inner.splits, task, config.market_removal), reserved


def _run_trials(
    arena: Arena, trials: list[Trial], folder: RunFolder, board: Board, scheduler: str | None, report: Reporter
) -> list[dict[str, Any]]:
    """Every trial's result, in order. Each finished chunk is kept at once."""
    results: list[dict[str, Any]] = []

    def note(chunk: list[dict[str, Any]]) -> None:
        for result in chunk:
            series = f"trials/{result['trial']:04}"
            board.hparams({"kind": "trial", **result["settings"]}, {"score/selection": result["score"]}, series)
            board.close(series)
        results.extend(chunk)
        report("trials", len(results), len(trials))

    devices = {trial.config.device for trial in trials if trial.config is not None}
    on_gpu = any(choose_device(name, arena.returns.size * len(trials)).type == "cuda" for name in devices)
    size = max(1, _VALUES_IN_A_TASK * (16 if on_gpu else 1) // arena.returns.size)
    size = min(size, 256 if on_gpu else 32)
    waiting = []
    for chunk in (trials[first : first + size] for first in range(0, len(trials), size)):
        if (kept := folder.kept(_chunk_file(chunk))) is None:
            waiting.append(chunk)
        else:
            note(json.loads(kept))
    report("trials", len(results), len(trials))
    for chunk, finished in run_tasks(score_trials, arena, waiting, scheduler, in_process=on_gpu):
        folder.keep(_chunk_file(chunk), to_json(finished))
        note(finished)
    return sorted(results, key=lambda result: result["trial"])


def _chunk_file(chunk: list[Trial]) -> str:
    return f"trials/{chunk[0].number:04}-{chunk[-1].number:04}.json"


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
