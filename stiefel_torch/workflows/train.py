"""`stiefel train` and `stiefel baseline`: read a panel, validate a model beside the baselines, and save the run."""

from pathlib import Path
from typing import Any

from stiefel_torch.config.model import GOALS
from stiefel_torch.config.registry import OWN, OWN_IS_MISSING
from stiefel_torch.config.run import BASELINES, RANDOM_SEARCH, TrainConfig
from stiefel_torch.data import submission
from stiefel_torch.data.files.names import BARS
from stiefel_torch.data.panel import Panel
from stiefel_torch.data.reader import read_panel
from stiefel_torch.data.simulated import simulated_panel
from stiefel_torch.engine.device import choose_device
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.channels.selection import fields_behind
from stiefel_torch.inputs.panel import group_codes
from stiefel_torch.inputs.targets import check_size
from stiefel_torch.methods.registry import baselines_for, model_for
from stiefel_torch.validation.experiment import Experiment
from stiefel_torch.validation.panels.books import check_book
from stiefel_torch.validation.panels.dataset import PanelDataset
from stiefel_torch.validation.panels.notes import makes_submission
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.runner import Reporter, silent
from stiefel_torch.workflows.recording import recording
from stiefel_torch.workflows.runs import storage
from stiefel_torch.workflows.runs.folder import RunFolder
from stiefel_torch.workflows.runs.models import with_start

MODEL_NAME = "stiefel"


def train(config: TrainConfig, out: Path | None, report: Reporter = silent) -> tuple[Path, Result]:
    """Validate the config's model. Returns the run's folder and its result."""
    return saved(training_experiment("train", open_panel(config, report), config), out, report)


def baseline(config: TrainConfig, out: Path | None, report: Reporter = silent) -> tuple[Path, Result]:
    """The same, with the organisers' random search as the model."""
    panel = open_panel(config, report)
    changes: dict[str, Any] = {"horizons": config.horizons[:1]}
    if panel.summary.layout == "challenge" and "goal" not in config.model_fields_set:
        changes["goal"] = "transfer"  # the organisers' own benchmark, with the market left in
    config = config.model_copy(update=changes)
    methods = {RANDOM_SEARCH: BASELINES[RANDOM_SEARCH](config)} | baselines_for(config, panel)
    experiment = Experiment("baseline", PanelDataset(panel, config), methods, RANDOM_SEARCH)
    return saved(experiment, out, report)


def training_experiment(kind: str, panel: Panel, config: TrainConfig) -> Experiment:
    """The config's model beside the baselines."""
    methods = {MODEL_NAME: with_start(model_for(config, panel.fields))} | baselines_for(config, panel)
    return Experiment(kind, PanelDataset(panel, config), methods, MODEL_NAME)


def saved(experiment: Experiment, out: Path | None, report: Reporter = silent) -> tuple[Path, Result]:
    """Run an experiment on a panel in the folder `out`, or in a new one."""
    dataset = experiment.dataset
    with recording(out, experiment.kind, dataset.config, dataset.fingerprint(), report) as run:
        result = run.run(experiment)
        write_submission(run.folder, result)
        return run.finish(result)


def open_panel(config: TrainConfig, report: Reporter) -> Panel:
    """Read the config's data, or simulate a market if it names none. What cannot work is refused before any folder."""
    choose_device(config.device, 0)
    if OWN in (config.head, config.penalty, config.training.loss, config.training.optimizer, config.training.manifold):
        raise StiefelError(OWN_IS_MISSING)
    report("reading", 0, 1)
    if config.data.path is None:
        panel = simulated_panel(config.data)
    else:
        fields = _fields_to_read(config)
        # Only betas, and the ranks of a further column, are made from the stocks outside the universe too.
        needs_all = config.market == "beta" or bool(set(fields) - {"bars", "returns", *BARS})
        panel = read_panel(config.data.path, config.data, fields, members_only=not needs_all)
    # Each of these raises if the settings do not suit the data.
    check_size(panel.returns.shape, config)
    group_codes(panel, config)
    check_book(panel, config.traded_book)
    return panel


def write_submission(folder: RunFolder, result: Result) -> None:
    """If the model is one that the challenge takes, write its file, and check it as it reads back."""
    if not result.arrays or not makes_submission(TrainConfig.parse(result.config)):
        return
    folder.write(storage.SUBMISSION, submission.submission_text(result.arrays["A"], result.arrays["beta"][:, 0]))
    written, _ = submission.read_submission(folder.path / storage.SUBMISSION)
    error = submission.orthonormality_error(written)
    if not error <= submission.TOLERANCE:
        (folder.path / storage.SUBMISSION).unlink()
        raise StiefelError(f"the submission as written was {error:.1e} from orthonormal, and would score -1")


def _fields_to_read(config: TrainConfig) -> list[str]:
    fields = fields_behind(config.inputs or ["bars"]) if GOALS[config.goal].on_channels else ["returns"]
    if config.book.needs_volume:
        fields.append("bars")  # for the closes and volumes; the model still takes only its own inputs
    return fields
