"""A sweep from start to finish."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stiefel_torch.config.model import GOALS
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import Trial
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation import cluster
from stiefel_torch.validation.panels.chosen import chosen_on
from stiefel_torch.validation.panels.dataset import PanelDataset, frame_hash
from stiefel_torch.validation.panels.protocols import in_sample
from stiefel_torch.validation.result import Result, Sweep, TrialScore
from stiefel_torch.validation.runner import Reporter, silent
from stiefel_torch.validation.splits import LATER_DATES, OTHER_STOCKS, Protocol
from stiefel_torch.workflows.recording import Recording, recording
from stiefel_torch.workflows.runs.folder import to_toml
from stiefel_torch.workflows.sweep.reserve import TuningSet, divide
from stiefel_torch.workflows.sweep.trials import TrialWork
from stiefel_torch.workflows.train import open_panel, training_experiment, write_submission


def sweep(
    config: TrainConfig, trials: list[Trial], out: Path | None, scheduler: str | None = None, report: Reporter = silent
) -> tuple[Path, Result]:
    """Carry out or resume a sweep. Returns the folder of the winner's run, and its result."""
    cluster.check(scheduler)
    reading = _reading_for_all(config, trials)
    panel = open_panel(reading, report)
    trials, tuning, reserve = divide(panel, config, trials)
    data_hash, fields_hash = PanelDataset(panel, config).fingerprint(), "".join(map(frame_hash, panel.fields.values()))
    with recording(out, "sweep", config, data_hash, report, scheduler, fields_hash) as run:
        choice = _compete(run, tuning, trials)
        winner = trials[choice.winner].config
        assert winner is not None
        seen = chosen_on(panel, tuning.panel, len(trials), config.chosen_on)
        if (winner.inputs, winner.goal) != (reading.inputs, reading.goal):
            panel = open_panel(winner, report)

        other = OTHER_STOCKS if reserve.name == LATER_DATES else LATER_DATES
        not_run = Protocol(other, "not run: the choice among the trials saw those data.")
        experiment = training_experiment("sweep", panel, winner)
        here = replace(run, runner=replace(run.runner, scheduler=None))  # a panel's refits stay in one process
        result = here.run(replace(experiment, protocols=[in_sample(panel, winner), reserve, not_run]))
        write_submission(run.folder, result)

        result.verdict.append(f"The model won among {len(trials)} trials, none of which saw these data.")
        result.sweep = choice
        run.folder.write("sweep.toml", to_toml(config))
        result.config = run.folder.configure(winner.model_copy(update={"chosen_on": seen}))
        return run.finish(result)


def _reading_for_all(config: TrainConfig, trials: Sequence[Trial]) -> TrainConfig:
    """`config`, changed to read the inputs of every trial, and to accept data that suit the shallowest."""
    configs = [trial.config for trial in trials if trial.config is not None]
    inputs = list(dict.fromkeys(name for tried in configs for name in tried.inputs or ()))
    goal = next((tried.goal for tried in configs if GOALS[tried.goal].on_channels), config.goal)
    depth = min(tried.depth for tried in configs)
    return config.model_copy(update={"inputs": inputs or None, "goal": goal, "depth": depth})


def _compete(run: Recording, tuning: TuningSet, trials: list[Trial]) -> Sweep:
    """Score every trial. Each also becomes a row of TensorBoard's HParams."""
    work, by_number = TrialWork(tuning, trials), {}
    for number, (score, error) in run.runner.run(work):
        changes, series = trials[number].changes, f"trials/{number:04}"
        by_number[number] = TrialScore(number, changes, score, error)
        run.board.hparams({"kind": "trial", **changes}, {"score/selection": score}, series)
        run.board.close(series)
    results = [by_number[trial.number] for trial in trials]
    scores = {result.trial: result.score for result in results if result.score is not None}
    if not scores:
        raise StiefelError(f"every trial failed; the first: {results[0].error}")
    return Sweep(len(trials), max(scores, key=scores.__getitem__), results, work.metric)
