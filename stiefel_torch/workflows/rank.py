"""`stiefel rank`: read a table, run the backtest's tasks, score them and record the run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.ranking_simulated import simulated_table
from stiefel_torch.data.tables.table import RankingTable, ranking_table, read_frame
from stiefel_torch.data.text import csv_text
from stiefel_torch.engine.device import choose_device
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.tables.problem import Prediction
from stiefel_torch.methods.tables.registry import check_installed
from stiefel_torch.validation.tables.backtest import Outcome, Study, Task, run_task
from stiefel_torch.validation.tables.results import Backtest, collect, factor_tables
from stiefel_torch.workflows.inputs import Reporter
from stiefel_torch.workflows.parallel import check_scheduler, run_tasks
from stiefel_torch.workflows.runs.board import Board
from stiefel_torch.workflows.runs.folder import RunFolder, claim, to_toml
from stiefel_torch.workflows.runs.storage import (
    BETAS,
    HISTORY,
    LOADINGS,
    SCORES,
    pack_arrays,
    pack_table,
    table_hash,
    unpack_arrays,
)

_SIMULATED = "the built-in simulated table, whose scores say nothing about any market"


def run(config: RankConfig, out: Path | None, scheduler: str | None, report: Reporter) -> Path:
    """Carry out or resume a backtest, and return its folder."""
    check_installed(config.methods)
    check_scheduler(scheduler)
    study = Study(load_table(config), config, tuple(config.methods))
    tasks = study.tasks()
    on_gpu = uses_gpu(study)
    frame = study.table.frame(config.table)
    numbers = frame.set_index([config.table.period, config.table.id])
    with claim(out, "rank", config, table_hash(numbers.set_axis(numbers.index.to_flat_index()))) as folder:
        outcomes = {}
        for task, outcome in _finished(study, tasks, folder, scheduler, on_gpu):
            outcomes[task] = outcome
            report(task.method, len(outcomes), len(tasks))
        backtest = collect(study, outcomes)
        _write_results(study, outcomes, backtest, folder)
        if study.table.has_split:  # `predict` refits, and has no use for the test rows' labels
            frame[config.table.target] = frame[config.table.target].where(frame[config.table.split] == 1)
        folder.write(HISTORY, pack_table(frame))
        _draw(config, backtest, folder.path)
        folder.finish({"data": _describe(study.table, config), **backtest.summary})
    return folder.path


def load_table(config: RankConfig) -> RankingTable:
    """The config's table, or the simulated one if it names none."""
    if config.data.path is not None:
        return ranking_table(read_frame(config.data.path, config.table, config.data), config.table, config.data)
    if not config.table.is_challenge:
        raise StiefelError(f"this config needs --data FILE: a table with the column {config.table.target!r}")
    return ranking_table(simulated_table(seed=config.seed), config.table, config.data)


def uses_gpu(study: Study) -> bool:
    """Whether any task may, in which case one process should run them all."""
    values = sum(period.stocks.values.size for period in study.table.periods)
    return choose_device(study.config.device, values).type == "cuda"


def _finished(
    study: Study, tasks: Sequence[Task], folder: RunFolder, scheduler: str | None, on_gpu: bool
) -> Iterator[tuple[Task, Outcome]]:
    """Every task's outcome: first those that an interrupted run kept, then new ones, each kept at once."""
    waiting = []
    for task in tasks:
        if (kept := folder.kept(_task_file(task))) is None:
            waiting.append(task)
        else:
            arrays = unpack_arrays(kept)
            scores, choice, seconds = (arrays.pop(name) for name in ("scores", "choice", "seconds"))
            yield task, Outcome(Prediction(scores, choice.tobytes().decode(), arrays), seconds.item())
    for task, outcome in run_tasks(run_task, study, waiting, scheduler, seconds=0 if on_gpu else 0.1 * len(waiting)):
        (scores, text, weights), seconds = outcome.prediction, np.array([outcome.seconds])
        arrays = {"scores": scores, "choice": np.frombuffer(text.encode(), np.uint8), "seconds": seconds}
        folder.keep(_task_file(task), pack_arrays(arrays | (weights or {})))
        yield task, outcome


def _task_file(task: Task) -> str:
    return f"tasks/{task.method}/{task.position:04}.safetensors"


def _write_results(study: Study, outcomes: dict[Task, Outcome], backtest: Backtest, folder: RunFolder) -> None:
    tables = {
        SCORES: backtest.scores,
        **{f"predictions/{name}.csv": each for name, each in backtest.predictions.items()},
    }
    if "stiefel" in study.methods:
        tables[LOADINGS], tables[BETAS] = (each.reset_index() for each in factor_tables(study, outcomes))
    for name, table in tables.items():
        folder.write(name, csv_text(table))


def _draw(config: RankConfig, backtest: Backtest, path: Path) -> None:
    """One series for each method: its scores by predicted period, and its row of the HParams table."""
    with Board(path) as board:
        board.text("config", to_toml(config))
        for method, scores in backtest.scores.groupby("method", sort=False):
            for metric in ("spearman", "ndcg"):
                for step, value in scores[metric].reset_index(drop=True).dropna().items():
                    board.scalar(f"period/{metric}", value, step, method)
        for entry in backtest.summary["leaderboard"]:
            settings = {"kind": "rank", "method": entry["method"], **config.model_dump(exclude={"methods"})}
            means = {f"score/{metric}": entry[metric]["mean"] for metric in ("spearman", "ndcg")}
            board.hparams(settings, means, entry["method"])


def _describe(table: RankingTable, config: RankConfig) -> dict[str, object]:
    rows, months = sum(len(period.ids) for period in table.periods), table.periods[0].stocks.months
    labelled = sum(np.isfinite(period.returns).sum() for period in table.periods)
    layout = f" ({len(table.features) // months} variables by {months} months)" if months > 1 else ""
    size = f"{rows:,} rows ({labelled:,} labelled) in {len(table.periods)} periods; {len(table.features)} features"
    lines = [f"Source: {config.data.path or _SIMULATED}", f"{size}{layout}."]
    return {"lines": [*lines, *table.notes], "features": list(table.features)}
