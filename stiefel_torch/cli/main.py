"""The `stiefel` command. Each subcommand checks its settings before it imports anything heavy."""

import io
import json
import re
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stiefel_torch.cli.display import progress, say, show_csv
from stiefel_torch.errors import FormError, StiefelError

if TYPE_CHECKING:
    from stiefel_torch.config.run import TrainConfig
    from stiefel_torch.validation.result import Result

app = typer.Typer(
    help="Learn stock-return factors on the Stiefel manifold, and validate them honestly.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Config = Annotated[str | None, typer.Argument(help="A TOML file, or the name of a preset such as demo or challenge.")]
Data = Annotated[
    str | None, typer.Option(metavar="PATH", help="The data file or folder. With none, the data are simulated.")
]
NeededData = Annotated[Path, typer.Option(help="A file or folder of prices or returns.")]
Out = Annotated[Path | None, typer.Option(help="The run's folder. By default, a new one under runs/.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")]
Scores = Annotated[
    str | None, typer.Option(metavar="PATH", help="Your own scores, dated by the close at which each was known.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to send the work to.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Print every table, and all that was read.")]
Run = Annotated[Path, typer.Argument(help="A finished run's folder.")]


@app.command()
def train(
    config: Config = None,
    data: Data = None,
    out: Out = None,
    overrides: Set = None,
    scores: Scores = None,
    verbose: Verbose = False,
) -> None:
    """Fit a model, and validate it beside the baselines."""
    own_scores = [] if scores is None else [f"baseline.scores={json.dumps(scores, ensure_ascii=False)}"]
    settings = _train_config(config, data, [*(overrides or ()), *own_scores])
    from stiefel_torch.workflows.train import train

    _run(partial(train, settings, out), verbose)


@app.command()
def baseline(
    config: Config = None, data: Data = None, out: Out = None, overrides: Set = None, verbose: Verbose = False
) -> None:
    """Run the organisers' random search as the model."""
    settings = _train_config(config, data, overrides)
    from stiefel_torch.workflows.train import baseline

    _run(partial(baseline, settings, out), verbose)


@app.command()
def sweep(
    config: Config = None,
    data: Data = None,
    out: Out = None,
    overrides: Set = None,
    scheduler: Scheduler = None,
    verbose: Verbose = False,
) -> None:
    """Try many settings, and score the winner on unseen data."""
    from stiefel_torch.config.trials import trials_of

    settings = _train_config(config, data, overrides)
    trials = trials_of(settings)
    from stiefel_torch.workflows.sweep.command import sweep

    _run(partial(sweep, settings, trials, out, scheduler), verbose)


@app.command()
def rank(
    config: Config = None,
    data: Data = None,
    out: Out = None,
    overrides: Set = None,
    scheduler: Scheduler = None,
    verbose: Verbose = False,
) -> None:
    """Backtest ranking methods on a feature table."""
    from stiefel_torch.config.loading import load
    from stiefel_torch.config.ranking import RankConfig

    settings = load(RankConfig, config, data, overrides or ())
    from stiefel_torch.workflows.rank import rank

    _run(partial(rank, settings, out, scheduler), verbose)


@app.command()
def compare(runs: Annotated[list[Path], typer.Argument(help="Finished runs' folders.")]) -> None:
    """Set runs side by side."""
    from stiefel_torch.cli.comparison import show_comparison

    show_comparison(runs)


@app.command()
def score(
    submission: Annotated[Path, typer.Argument(help="A submission.csv.")], data: NeededData, overrides: Set = None
) -> None:
    """Score a submission by the challenge's rule."""
    from stiefel_torch.config.run import data_settings

    cleans_nothing = ["data.holidays=keep", "data.bad_ticks=none"]  # as the challenge's rule does
    settings = data_settings([*cleans_nothing, *(overrides or ())])
    from stiefel_torch.workflows.score import score_submission

    value, reasons = score_submission(submission, data, settings)
    say(f"{value:.10f}", *reasons)


@app.command()
def inspect(
    file: Annotated[Path, typer.Argument(help="A file or folder of prices or returns.")], overrides: Set = None
) -> None:
    """Say what is read from a data file, and what is set aside."""
    from stiefel_torch.config.run import data_settings

    settings = data_settings(overrides or ())
    from stiefel_torch.data.reader import read_panel

    say(*read_panel(file, settings).summary.lines())


@app.command()
def predict(
    run: Run,
    data: NeededData,
    history: Annotated[Path | None, typer.Option(help="Also write every date's scores to this CSV file.")] = None,
    horizon: Annotated[int | None, typer.Option(help="Which of the run's horizons. By default, the first.")] = None,
    holdings: Annotated[
        Path | None, typer.Option(help="A file of what is held now: gives the orders of the run's book.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Split each score among the channels or features.")
    ] = False,
    overrides: Set = None,
) -> None:
    """Rank the stocks for the period after the data's last row."""
    from stiefel_torch.workflows.runs.folder import SavedRun

    saved = SavedRun.open(run)
    from stiefel_torch.workflows.predict.command import Request, predict

    ranking, notes = predict(saved, Request(data, overrides or (), horizon, history, holdings, explain))
    say(*notes, stderr=True)
    show_csv(ranking)


@app.command()
def report(run: Run, overrides: Set = None) -> None:
    """Write a run's self-contained HTML page."""
    from stiefel_torch.workflows.runs.folder import SavedRun

    saved = SavedRun.open(run)
    from stiefel_torch.report.page import write_report

    say(str(write_report(saved, overrides or ())))


def _train_config(source: str | None, data: str | None, overrides: list[str] | None) -> "TrainConfig":
    from stiefel_torch.config.loading import load
    from stiefel_torch.config.run import TrainConfig

    return load(TrainConfig, source, data, overrides or ())


def _run(workflow: Callable[..., tuple[Path, "Result"]], verbose: bool) -> None:
    """Carry out a workflow that makes a run, with a progress line, and print its result."""
    from stiefel_torch.cli.results import show_run

    with progress() as report:
        folder, result = workflow(report=report)
    show_run(folder, result, verbose)


def main() -> None:
    """Run the command, turning what a user can mend into one line on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does, for what its encoding lacks
    threading.excepthook = _thread_failed
    try:
        app(prog_name="stiefel")
    except FormError as error:
        _fail(*str(error).rsplit("\n", 2))
    except StiefelError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (MemoryError, RuntimeError) as error:
        # PyTorch reports a failed allocation as a RuntimeError.
        if isinstance(error, RuntimeError) and not re.search("can't allocate memory|out of memory", str(error)):
            raise
        _fail("out of memory; use fewer stocks, days or horizons")


def _thread_failed(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's writing thread hands its OSError to the main thread, which reports it in one line."""
    if not issubclass(failure.exc_type, OSError):
        threading.__excepthook__(failure)


def _fail(message: str, *form: str) -> None:
    say(" ".join(["error:", *message.splitlines()]), *(f"    {line}" for line in form), stderr=True)
    raise SystemExit(1)
