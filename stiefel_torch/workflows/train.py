"""`stiefel train` and `stiefel baseline`: read, experiment, record."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from stiefel_torch.config.run import RANDOM_SEARCH, TrainConfig
from stiefel_torch.data import submission
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.device import choose_device
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.memory import release_freed_memory
from stiefel_torch.inputs.returns import group_codes, returns_tensor
from stiefel_torch.methods.goals.preparation import check_size
from stiefel_torch.methods.registry import baselines_for, model_for
from stiefel_torch.portfolio.market import Market
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.splits import Protocol
from stiefel_torch.validation.study import Maker
from stiefel_torch.validation.trading import book_settings
from stiefel_torch.workflows.experiment import Experiment
from stiefel_torch.workflows.inputs import Reporter, load_panel, started
from stiefel_torch.workflows.notes import makes_submission
from stiefel_torch.workflows.runs import record, storage
from stiefel_torch.workflows.runs.board import Board
from stiefel_torch.workflows.runs.folder import RunFolder, claim

MODEL_NAME = "stiefel"


def run(kind: str, config: TrainConfig, out: Path | None, report: Reporter) -> tuple[Path, Result]:
    """Carry out a "train" or "baseline" run. Returns its folder and its result."""
    panel = open_panel(config, report)
    if kind == "baseline":
        changes: dict[str, Any] = {"horizons": config.horizons[:1]}
        if panel.summary.layout == "challenge" and "goal" not in config.model_fields_set:
            changes["goal"] = "transfer"  # the organisers' own benchmark, with the market left in
        config = config.model_copy(update=changes)
    return saved(experiment_of(kind, panel, config, report), out)


def open_panel(config: TrainConfig, report: Reporter) -> Panel:
    """Read the data, and refuse what cannot work before any folder is made."""
    choose_device(config.device, 0)
    report("reading", 0, 1)
    panel = load_panel(config)
    check_size(returns_tensor(panel), config)
    group_codes(panel, config)
    Market(panel, 1, book_settings(config))
    started(model_for(config, panel))
    return panel


def experiment_of(kind: str, panel: Panel, config: TrainConfig, report: Reporter) -> Experiment:
    """The config's model beside the baselines; for a "baseline" run, the random search is the model."""
    if kind == "baseline":
        return Experiment(kind, panel, config, baselines_for(config, panel), RANDOM_SEARCH, report)
    methods: dict[str, Maker] = {MODEL_NAME: partial(model_for, config, panel)}
    methods |= baselines_for(config, panel)
    return Experiment(kind, panel, config, methods, MODEL_NAME, report)


def saved(experiment: Experiment, out: Path | None) -> tuple[Path, Result]:
    """Run `experiment` in the folder `out`, or in a new one."""
    identity = storage.panel_hash(experiment.panel)
    with claim(out, experiment.kind, experiment.config, identity) as folder, Board(folder.path) as board:
        result = run_in(folder, board, experiment)
        record.finish(folder, result)
    return folder.path, result


def run_in(
    folder: RunFolder, board: Board, experiment: Experiment, held_out: Sequence[Protocol] | None = None
) -> Result:
    """Run `experiment`, and write any submission. `record.finish` is left to the caller."""
    result = experiment.run(held_out, board)
    experiment.report("saving", 0, 1)
    release_freed_memory()
    if result.arrays and makes_submission(experiment.config):
        _write_submission(folder, result.arrays)
    return result


def _write_submission(folder: RunFolder, arrays: Mapping[str, np.ndarray]) -> None:
    folder.write(storage.SUBMISSION, submission.submission_text(arrays["A"], arrays["beta"][:, 0]))
    written, _ = submission.read_submission(folder.path / storage.SUBMISSION)
    if not (error := submission.orthonormality_error(written)) <= submission.TOLERANCE:
        (folder.path / storage.SUBMISSION).unlink()
        raise StiefelError(f"the submission as written was {error:.1e} from orthonormal, and would score -1")
