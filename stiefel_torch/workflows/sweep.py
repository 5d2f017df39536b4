"""`stiefel sweep`: try many settings on part of the data, and score the winner on the rest."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from stiefel_torch.config.model import GOALS
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import Trial
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.chosen import chosen_on
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.splits import LATER_DATES, OTHER_STOCKS, Protocol
from stiefel_torch.workflows.inputs import Reporter
from stiefel_torch.workflows.parallel import check_scheduler
from stiefel_torch.workflows.reserve import TuningSet, divide
from stiefel_torch.workflows.runs import record
from stiefel_torch.workflows.runs.board import Board
from stiefel_torch.workflows.runs.folder import RunFolder, claim, to_json, to_toml
from stiefel_torch.workflows.runs.storage import panel_hash, table_hash
from stiefel_torch.workflows.train import experiment_of, open_panel, run_in
from stiefel_torch.workflows.trials import Chunk, Outcome, chunks_of, run_chunks, selection_metric


def run(
    config: TrainConfig, trials: list[Trial], out: Path | None, scheduler: str | None, report: Reporter
) -> tuple[Path, Result]:
    """Carry out a sweep. Returns the folder of the winner's run, and its result."""
    check_scheduler(scheduler)
    reading = _reading_for_all(config, trials)
    panel = open_panel(reading, report)
    trials, selection, reserved = divide(panel, config, trials)
    fields = "".join(map(table_hash, panel.fields.values()))
    with claim(out, "sweep", config, panel_hash(panel), fields) as folder, Board(folder.path) as board:
        results = _results(selection, trials, folder, board, scheduler, report)
        scored = [result for result in results if result["score"] is not None]
        if not scored:
            raise StiefelError(f"every trial failed; the first: {results[0]['error']}")
        best = max(scored, key=lambda result: result["score"])["trial"]
        winner = trials[best].config
        assert winner is not None
        choice = chosen_on(panel, selection.data, len(trials), config.chosen_on)

        if (winner.inputs, winner.goal) != (reading.inputs, reading.goal):
            panel = open_panel(winner, report)
        other = OTHER_STOCKS if reserved.name == LATER_DATES else LATER_DATES
        held_out = [reserved, Protocol(other, "not run: the choice among the trials saw those data.")]
        result = run_in(folder, board, experiment_of("sweep", panel, winner, report), held_out)
        result.verdict.append(f"The model won among {len(trials)} trials, none of which saw these data.")
        summary = {"trials": len(trials), "metric": selection_metric(config), "winner": best, "results": results}
        result.details["sweep"] = summary

        folder.write("sweep.toml", to_toml(config))
        result.config = folder.configure(winner.model_copy(update={"chosen_on": choice}))
        record.finish(folder, result)
    return folder.path, result


def _reading_for_all(config: TrainConfig, trials: Sequence[Trial]) -> TrainConfig:
    """`config`, changed to read the inputs of every trial, and to accept data that suit the shallowest."""
    valid = [trial.config for trial in trials if trial.config is not None]
    inputs = list(dict.fromkeys(name for each in valid for name in each.inputs or ()))
    goal = next((each.goal for each in valid if GOALS[each.goal].on_channels), config.goal)
    return config.model_copy(
        update={"inputs": inputs or None, "goal": goal, "depth": min(each.depth for each in valid)}
    )


def _results(
    selection: TuningSet, trials: list[Trial], folder: RunFolder, board: Board, scheduler: str | None, report: Reporter
) -> list[dict[str, Any]]:
    """Every trial's result, in order. Each also becomes a row of TensorBoard's HParams."""
    results = {}
    for outcomes in _outcomes(selection, trials, folder, scheduler):
        for number, outcome in outcomes.items():
            score, error = (None, outcome) if isinstance(outcome, str) else (outcome, None)
            changes, series = trials[number].changes, f"trials/{number:04}"
            results[number] = {"trial": number, "settings": changes, "score": score, "error": error}
            board.hparams({"kind": "trial", **changes}, {"score/selection": score}, series)
            board.close(series)
        report("trials", len(results), len(trials))
    return [results[trial.number] for trial in trials]


def _outcomes(
    selection: TuningSet, trials: list[Trial], folder: RunFolder, scheduler: str | None
) -> Iterator[dict[int, Outcome]]:
    """First all that is known, from the settings or from an earlier attempt. Then each chunk, kept as it ends."""
    known: dict[int, Outcome] = {trial.number: trial.error for trial in trials if trial.error is not None}
    waiting = []
    for chunk in chunks_of(selection, {trial.number: trial.config for trial in trials if trial.config is not None}):
        kept = dict(json.loads(folder.kept(_chunk_file(chunk)) or "[]"))
        if kept.keys() == chunk.configs.keys():
            known |= kept
        else:
            waiting.append(chunk)
    yield known
    for chunk, outcomes in run_chunks(selection, waiting, scheduler):
        folder.keep(_chunk_file(chunk), to_json(sorted(outcomes.items())))
        yield outcomes


def _chunk_file(chunk: Chunk) -> str:
    return f"trials/{min(chunk.configs):04}.json"
