"""Several runs side by side, in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from stiefel_torch.cli.details import BOOK_HEADERS, book_cells, book_terms, has_profits, settings_text
from stiefel_torch.cli.display import interval, say, show_table
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.comparison import Comparison, compare
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.splits import IN_SAMPLE, LATER_DATES, OTHER_STOCKS
from stiefel_torch.validation.verdict import METRIC_TITLES
from stiefel_torch.workflows.runs import record
from stiefel_torch.workflows.runs.folder import SavedRun


def show_comparison(paths: Sequence[Path]) -> None:
    """Each run's model, and its paired difference from the first run's where they share data and splits."""
    runs = [(run, record.load(run)) for run in map(SavedRun.open, paths)]
    (first_run, first), others = runs[0], runs[1:]
    for run, result in others:
        if result.metric != first.metric:
            raise StiefelError(
                f"{run.path} is scored by {METRIC_TITLES[result.metric]}, and {first_run.path} by "
                f"{METRIC_TITLES[first.metric]}: a ranking run does not compare with a training run"
            )
    _show_scores(runs)
    _show_books(runs)
    for run, result in others:
        _show_difference(run.path, first_run.path, first, compare(first, result, run.data_hash == first_run.data_hash))


def _show_scores(runs: Sequence[tuple[SavedRun, Result]]) -> None:
    names = [
        name for name in (LATER_DATES, OTHER_STOCKS, IN_SAMPLE) if any(name in result.protocols for _, result in runs)
    ]
    rows = []
    for run, result in runs:
        description = f"{result.kind}, {result.config.get('goal', result.model)}"
        rows.append([str(run.path), description, *(_model_score(result, name) for name in names)])
    show_table([METRIC_TITLES[runs[0][1].metric], "", *(name.replace("_", " ").capitalize() for name in names)], [rows])
    say("", "Each score holds out what its column names. Other stocks are no forecast; in sample holds out nothing.")


def _model_score(result: Result, name: str) -> str:
    protocol = result.protocols.get(name)
    return interval(protocol.leading(result.model, result.metric)[1]) if protocol and protocol.treatments else "not run"


def _show_books(runs: Sequence[tuple[SavedRun, Result]]) -> None:
    rows, limits = [], []
    for run, result in runs:
        books = result.books
        if books is not None and has_profits(books) and result.model in books.headline.index:
            rows.append([str(run.path), book_terms(books), *book_cells(books.headline.loc[result.model])])
            limits.append(books.limits)
    if rows:
        say("")
        show_table(["On later dates", "traded", *BOOK_HEADERS], [rows])
        say(*dict.fromkeys(limits), "")


def _show_difference(path: Path, first_path: Path, first: Result, comparison: Comparison) -> None:
    if comparison.unlike:
        say(f"{path} and {first_path} are not like for like: they differ in {', '.join(comparison.unlike)}.")
    else:
        say(f"{path} has the same data and splits as {first_path}.")
    for name, lead in comparison.leads.items():
        side = ("better" if (lead.mean or 0) > 0 else "worse") if lead.distinguishable else "not distinguishable"
        title, metric = first.protocols[name].title, METRIC_TITLES[first.metric]
        say(f"  Paired difference on {title}: {interval(lead)}, which is {side} in {metric}.")
    if comparison.settings:
        say(f"  Its settings: {settings_text(comparison.settings)}")
