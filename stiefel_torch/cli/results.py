"""Results in the terminal: one run, or several side by side."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from stiefel_torch.cli.display import interval, number, say, show_table
from stiefel_torch.config.run import RANDOM_SEARCH
from stiefel_torch.data.summary import Summary
from stiefel_torch.validation.books.result import LIMITS, Books
from stiefel_torch.validation.result import Evidence, Result
from stiefel_torch.validation.splits import IN_SAMPLE, LATER_DATES, OTHER_STOCKS
from stiefel_torch.validation.verdict import METRIC_TITLES
from stiefel_torch.workflows.compare import compare
from stiefel_torch.workflows.runs import record, storage
from stiefel_torch.workflows.runs.folder import SavedRun

_TRIALS_SHOWN = 5
_BOOK_HEADERS = ["return a year", "Sharpe ratio", "turnover", "drawdown", "break-even bp"]


def show_run(folder: Path, result: Result) -> None:
    """A run of returns or bars."""
    details = result.details
    say(*Summary(**details["data"]).lines(), "")
    if "sweep" in details:
        _show_trials(details["sweep"])
    say(f"Goal: {details['goal']}. {_training(details['training'])}", "")
    scored = [each for each in result.protocols.values() if each.treatments]
    # Beside held-out scores, the baselines' in-sample ones only show how far each overfits. metrics.json has them.
    briefly = {result.model, RANDOM_SEARCH}
    sections = [_score_rows(each, briefly if each.name == IN_SAMPLE != scored[0].name else None) for each in scored]
    show_table(["", "mean cosine", "IR", ">0", "IC", "rank IC", "model's edge"], sections)
    say("", *(f"{each.title.capitalize()}: {each.meaning}" for each in result.protocols.values()))
    say("±: 95% interval. IR: mean over standard deviation. >0: share of periods. Edge: the paired difference.")
    if any(len(each.treatments) > 1 for each in scored):
        say(f"Each figure is the least favourable with and without the doubtful returns in {storage.DOUBTFUL}.")
    for each in scored:
        if each.by_horizon and each.name != IN_SAMPLE:
            scores = ", ".join(f"{horizon}: {interval(score)}" for horizon, score in each.by_horizon.items())
            say(f"{each.title.capitalize()}, mean cosine by horizon: {scores}")
    show_verdict(folder, result)
    if (folder / storage.SUBMISSION).exists():
        say(f"Submission, read back and checked: {folder / storage.SUBMISSION}")


def show_verdict(folder: Path, result: Result) -> None:
    """How every run ends: its books, its verdict and its answers."""
    if _has_profits(result.books):
        assert result.books is not None
        say("")
        rows = [[f" {method}", *_book_cells(row)] for method, row in result.books.headline.iterrows()]
        show_table([f"Traded {_terms(result.books)}", *_BOOK_HEADERS], [rows])
        say(LIMITS)
    answers = " ".join(f"{question.capitalize()}: {answer}." for question, answer in result.answers.items())
    say("", *result.verdict, *result.notes, "", answers, f"Saved in {folder}")


def show_comparison(paths: Sequence[Path]) -> None:
    """Each run's model, and its paired difference from the first run's where they share data and splits."""
    runs = [(run, record.load(run)) for run in map(SavedRun.open, paths)]
    (first_run, first), comparisons = runs[0], [compare(runs[0], each) for each in runs[1:]]
    names = [name for name in (LATER_DATES, OTHER_STOCKS, IN_SAMPLE) if any(name in each.protocols for _, each in runs)]
    rows = [[str(run.path), _description(each), *(_own_score(each, name) for name in names)] for run, each in runs]
    metric = METRIC_TITLES[first.metric]
    show_table([metric, "", *(name.replace("_", " ").capitalize() for name in names)], [rows])
    say("", "Each score holds out what its column names. Other stocks are no forecast; in sample holds out nothing.")
    books = [
        [
            str(run.path),
            _terms(each.books),
            *_book_cells(each.books.headline.loc[each.model]),
        ]
        for run, each in runs
        if each.books is not None and _has_profits(each.books) and each.model in each.books.headline.index
    ]
    if books:
        say("")
        show_table(["On later dates", "traded", *_BOOK_HEADERS], [books])
        say(LIMITS, "")
    for (run, _), (unlike, settings, leads) in zip(runs[1:], comparisons, strict=True):
        if unlike:
            say(f"{run.path} and {first_run.path} are not like for like: they differ in {', '.join(unlike)}.")
        else:
            say(f"{run.path} has the same data and splits as {first_run.path}.")
        for name, lead in leads.items():
            side = ("better" if (lead.mean or 0) > 0 else "worse") if lead.distinguishable else "not distinguishable"
            say(f"  Paired difference on {first.protocols[name].title}: {interval(lead)}, which is {side} in {metric}.")
        if settings:
            say(f"  Its settings: {_settings(settings)}")


def _description(result: Result) -> str:
    return f"{result.kind}, {result.details.get('goal', result.model)}"


def _own_score(result: Result, protocol: str) -> str:
    evidence = result.protocols.get(protocol)
    return interval(evidence.leading(result.model, result.metric)[1]) if evidence and evidence.treatments else "not run"


def _score_rows(evidence: Evidence, only: Collection[str] | None) -> list[list[str]]:
    rows = [[evidence.title.capitalize()]]
    for method, scores in evidence.scores.items():
        if only is not None and method not in only:
            continue
        cosine = scores["cosine"]
        spread = [number(cosine.information_ratio, ".2f"), number(cosine.positive, ".0%")]
        correlations = [number(scores[metric].mean) for metric in ("ic", "rank_ic")]
        rows.append([f" {method}", interval(cosine), *spread, *correlations, interval(scores.get("cosine_edge"))])
    return rows


def _has_profits(books: Books | None) -> bool:
    return books is not None and books.in_money and not books.table.empty


def _terms(books: Books) -> str:
    delay = books.headline["delay"].iloc[0]
    return f"{f'{delay} late' if delay else 'on time'}, at {books.cost_bps:g} bp"


def _book_cells(row: pd.Series) -> list[str]:
    known = row.astype(object).where(row.notna(), None)

    def with_margin(name: str, form: str) -> str:
        margin = "" if known[f"{name}_high"] is None else f" ±{known[f'{name}_high'] - known[name]:{form}}"
        return number(known[name], form) + margin

    shares = [number(known[name], ".1%") for name in ("turnover", "drawdown")]
    return [
        with_margin("yearly_return", ".1%"),
        with_margin("sharpe", ".2f"),
        *shares,
        number(known["break_even_bps"], ".1f"),
    ]


def _training(training: Mapping[str, Any]) -> str:
    if "draws" in training:
        return f"The model is the random search: draw {training['winner']} of {training['draws']} won, counting from 0."
    if "kept_step" in training:
        steps = f"step {training['kept_step']} of {training['steps']}"
        return f"Blocks of the training dates chose {steps}, with a {training['head']} head."
    return f"Training stopped after {training['steps']} steps: {training['reason']}."


def _settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}" for key, value in settings.items()
    )


def _show_trials(sweep: Mapping[str, Any]) -> None:
    scored = sorted((each for each in sweep["results"] if each["error"] is None), key=lambda each: -each["score"])
    failed = [each for each in sweep["results"] if each["error"] is not None]
    rows = [[f"{each['trial']}: {_settings(each['settings'])}", number(each["score"])] for each in scored]
    show_table(
        [f"The best of {sweep['trials']} trials", sweep.get("metric", "selection score")], [rows[:_TRIALS_SHOWN]]
    )
    say("The winner was picked by this score, which therefore flatters it. Its own score is below.")
    say(
        *(
            f"Trial {each['trial']} ({_settings(each['settings'])}) failed: {each['error']}"
            for each in failed[:_TRIALS_SHOWN]
        )
    )
    if len(failed) > _TRIALS_SHOWN:
        say(f"{len(failed)} trials failed in all; metrics.json lists them.")
    say("")
