"""`stiefel sweep`: try many settings on part of the data, and score the winner on the rest."""

import json
from pathlib import Path
from typing import Any

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import Trial
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.splits import LATER_DATES, OTHER_STOCKS, Protocol
from stiefel_torch.workflows.inputs import Reporter
from stiefel_torch.workflows.parallel import check_scheduler
from stiefel_torch.workflows.runs.board import Board
from stiefel_torch.workflows.runs.folder import RunFolder, claim, to_json, to_toml
from stiefel_torch.workflows.runs.storage import table_hash
from stiefel_torch.workflows.train import open_session, train_and_record
from stiefel_torch.workflows.trials import Arena, divide, run_trials, within_reach


def run(config: TrainConfig, trials: list[Trial], out: Path | None, scheduler: str | None, report: Reporter) -> Path:
    """Carry out a sweep, and return the folder of the winner's run."""
    check_scheduler(scheduler)
    session = open_session("sweep", config, report)
    trials = within_reach(session.returns, config, trials)
    arena, reserved = divide(session.returns, config, trials)
    with claim(out, "sweep", config, table_hash(session.panel.returns)) as folder, Board(folder.path) as board:
        results = _results(arena, trials, folder, board, scheduler, report)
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
        folder.configure(winner)
        metrics["verdict"][0] += f" It won among {len(trials)} trials, none of which saw these data."
        folder.finish(metrics | {"sweep": {"trials": len(trials), "winner": best["trial"], "results": results}})
    return folder.path


def _results(
    arena: Arena, trials: list[Trial], folder: RunFolder, board: Board, scheduler: str | None, report: Reporter
) -> list[dict[str, Any]]:
    """Every trial's result, in order. Each chunk is kept as it ends, and earlier attempts' chunks are reused."""
    results: dict[int, dict[str, Any]] = {}

    def note(chunk: list[dict[str, Any]]) -> None:
        for result in chunk:
            results[result["trial"]] = result
            series = f"trials/{result['trial']:04}"
            board.hparams({"kind": "trial", **result["settings"]}, {"score/selection": result["score"]}, series)
            board.close(series)
        report("trials", len(results), len(trials))

    kept = (folder.kept(f"trials/{path.name}") for path in folder.path.glob("trials/*.json"))
    note([result for chunk in kept if chunk is not None for result in json.loads(chunk)])
    for chunk in run_trials(arena, trials, set(results), scheduler):
        folder.keep(f"trials/{chunk[0]['trial']:04}.json", to_json(chunk))
        note(chunk)
    return [results[trial.number] for trial in trials]
