"""A run's result in the terminal: the verdict first, and then the few rows that bear on it."""

import shlex
from pathlib import Path

from stiefel_torch.cli.details import has_profits, settings_text, show_books, show_details
from stiefel_torch.cli.display import interval, number, say, show_table
from stiefel_torch.config.run import RANDOM_SEARCH
from stiefel_torch.validation.estimates import ProtocolScores
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.splits import LATER_DATES
from stiefel_torch.validation.verdict import METRIC_TITLES, QUESTIONS
from stiefel_torch.workflows.runs.storage import SUBMISSION


def show_run(folder: Path, result: Result, verbose: bool = False) -> None:
    """The protocol that leads says what the reader came for. Unless that is later dates, trading is left out."""
    protocols = [protocol for protocol in result.protocols.values() if protocol.treatments]
    leading = protocols[0] if protocols else next(iter(result.protocols.values()))
    is_traded = (verbose or leading.name == LATER_DATES) and result.books is not None and has_profits(result.books)

    say(" ".join(f"{question.capitalize()}: {answer}." for question, answer in result.answers.items()))
    say(*(result.verdict if verbose else _sentences(result, leading.name)), *result.notes)
    if is_traded and result.books is not None:
        say(result.books.limits)
    say("")
    if verbose:
        show_details(result)
    else:
        _show_leading_rows(result, leading, is_traded)
    say("", f"Saved in {folder}", f"Every table and chart: stiefel report {shlex.quote(str(folder))}")
    if (folder / SUBMISSION).exists():
        say(f"Submission, read back and checked: {folder / SUBMISSION}")


def _sentences(result: Result, leading: str) -> list[str]:
    """The verdict, without what it says of the other protocols."""
    others = [
        f"On {result.protocols[name].title},"
        for name in QUESTIONS.values()
        if name in result.protocols.keys() - {leading}
    ]
    if leading != LATER_DATES and result.books is not None:
        others += [result.books.sentence, "Whether it forecasts"]
    return [sentence for sentence in result.verdict if not sentence.startswith(tuple(others))]


def _show_leading_rows(result: Result, leading: ProtocolScores, is_traded: bool) -> None:
    methods = _worth_a_row(result, leading)
    if is_traded and result.books is not None and (result.facts.leads_with_profit() or result.books.fund):
        show_books(result.books, methods)
        say("")
    if methods:
        headers = [leading.title.capitalize(), METRIC_TITLES[result.metric]]
        second = next(metric for metric in ("rank_ic", "ndcg") if metric in leading.scores[result.model])
        rows = [
            [
                f" {method}",
                interval(scores[result.metric]),
                number(scores[second].mean),
                interval(scores.get(f"{result.metric}_edge")),
            ]
            for method, scores in leading.scores.items()
            if method in methods
        ]
        show_table([*headers, METRIC_TITLES[second], f"lead of {result.model}"], [rows])
    say(f"± is a 95% interval. {leading.meaning[0].upper()}{leading.meaning[1:]}")
    if (first := next(iter(result.protocols.values()))) is not leading:  # the goal's own could not be run
        say(f"{first.title.capitalize()}: {first.meaning}")
    if result.kind == "baseline":
        say(result.facts.training_line())
    if (sweep := result.sweep) is not None:
        failed = sum(trial.error is not None for trial in sweep.results)
        winner = f"The winner, trial {sweep.winner}: {settings_text(sweep.results[sweep.winner].settings)}."
        say(winner + (f" {failed} of the trials failed; metrics.json says why." if failed else ""))
    say(*result.facts.brief_data_lines())


def _worth_a_row(result: Result, protocol: ProtocolScores) -> list[str]:
    """All methods if they competed. Otherwise the model, its best rival, the random search and a user's scores."""
    means = {method: scores[result.metric].mean or 0.0 for method, scores in protocol.scores.items()}
    if result.facts.standings():
        return list(means)
    best_rival = max(means.keys() - {result.model}, key=lambda method: (means[method], method), default=None)
    return [method for method in means if method in (result.model, best_rival, RANDOM_SEARCH, *protocol.added)]
