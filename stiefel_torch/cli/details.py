"""A run's tables in the terminal. Each is printed if the result holds it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from stiefel_torch.cli.display import interval, number, say, show_table
from stiefel_torch.config.run import RANDOM_SEARCH
from stiefel_torch.text import delay_text
from stiefel_torch.validation.books.result import Books, estimate_in
from stiefel_torch.validation.estimates import ProtocolScores
from stiefel_torch.validation.readings import interval_text
from stiefel_torch.validation.result import DOUBTFUL, Result, Standing, Sweep
from stiefel_torch.validation.splits import IN_SAMPLE, OTHER_STOCKS

BOOK_HEADERS = ["return a year", "Sharpe ratio", "turnover", "drawdown", "break-even bp"]
_TRIALS_SHOWN = 5


def show_details(result: Result) -> None:
    """All that `--verbose` prints after the verdict."""
    say(*result.facts.data_lines(), "")
    if result.sweep is not None:
        show_trials(result.sweep)
    if training := result.facts.training_line():
        say(training, "")
    if standings := result.facts.standings():
        _show_leaderboard(standings, guided=OTHER_STOCKS in result.protocols)
        say(*result.facts.held_out_lines())
    else:
        _show_scores(result)
    if result.books is not None and has_profits(result.books):
        say("")
        show_books(result.books, result.books.headline.index)
        if result.books.fund:
            _show_years(result.books)


def show_books(books: Books, methods: Collection[str]) -> None:
    rows = [[f" {method}", *book_cells(row)] for method, row in books.headline.iterrows() if method in methods]
    show_table([f"Traded {book_terms(books)}", *BOOK_HEADERS], [rows])
    if fund := books.fund:

        def figure(name: str, form: str) -> str:
            return f"{number(fund[name], form)} ({interval_text(estimate_in(fund, name), form)})"

        say(
            f"Against {fund['benchmark']}: an excess return of {figure('excess_return', '.1%')} a year, a tracking "
            f"error of {figure('tracking_error', '.1%')}, and an information ratio of "
            f"{figure('information_ratio', '.2f')}."
        )


def has_profits(books: Books) -> bool:
    return books.in_money and not books.table.empty


def book_terms(books: Books) -> str:
    delay = books.headline["delay"].iloc[0]
    return f"{delay_text(delay)}, at {books.cost_bps:g} bp"


def book_cells(row: pd.Series) -> list[str]:
    """A row of `Books.headline`, under `BOOK_HEADERS`."""
    known = row.astype(object).where(row.notna(), None)

    def with_margin(name: str, form: str) -> str:
        margin = "" if known[f"{name}_high"] is None else f" ±{known[f'{name}_high'] - known[name]:{form}}"
        return number(known[name], form) + margin

    return [
        with_margin("yearly_return", ".1%"),
        with_margin("sharpe", ".2f"),
        number(known["turnover"], ".1%"),
        number(known["drawdown"], ".1%"),
        number(known["break_even_bps"], ".1f"),
    ]


def settings_text(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}" for key, value in settings.items()
    )


def _show_years(books: Books) -> None:
    """The model's book beside its benchmark, by year and by size."""
    say("")
    columns = ["fund", "benchmark", "excess", "tracking_error", "turnover"]
    years = [
        [f" {row['year']}", *(number(row[name], ".1%") for name in columns)] for row in books.years.to_dict("records")
    ]
    show_table(["Year", "fund", "benchmark", "excess", "tracking error", "summed turnover"], [years])
    if not books.capacity.empty:
        sizes = (f"{row.excess_return:.1%} at {row.capital:,.0f}" for row in books.capacity.itertuples())
        say(f"Excess return by capital: {'; '.join(sizes)}.")


def _show_scores(result: Result) -> None:
    """The model and its baselines under each protocol."""
    scored = [protocol for protocol in result.protocols.values() if protocol.treatments]
    sections = []
    for protocol in scored:
        # Beside held-out scores, the baselines' in-sample ones only show how far each overfits. metrics.json has them.
        is_brief = protocol.name == IN_SAMPLE and protocol is not scored[0]
        sections.append(_score_rows(protocol, {result.model, RANDOM_SEARCH} if is_brief else protocol.scores))
    show_table(["", "mean cosine", "ICIR", ">0", "IC", "rank IC", "model's lead"], sections)
    say("", *(f"{protocol.title.capitalize()}: {protocol.meaning}" for protocol in result.protocols.values()))
    say("±: 95% interval. ICIR: mean over standard deviation. >0: share of periods. Lead: the paired difference.")
    if any(len(protocol.treatments) > 1 for protocol in scored):
        say(f"Each figure is the least favourable with and without the doubtful returns in {DOUBTFUL}.")
    for protocol in scored:
        if protocol.by_horizon and protocol.name != IN_SAMPLE:
            scores = ", ".join(f"{horizon}: {interval(score)}" for horizon, score in protocol.by_horizon.items())
            say(f"{protocol.title.capitalize()}, mean cosine by horizon: {scores}")


def _score_rows(protocol: ProtocolScores, methods: Collection[str]) -> list[list[str]]:
    rows = [[protocol.title.capitalize()]]
    for method, scores in protocol.scores.items():
        if method in methods:
            cosine = scores["cosine"]
            spread = [number(cosine.information_ratio, ".2f"), number(cosine.positive, ".0%")]
            correlations = [number(scores["ic"].mean), number(scores["rank_ic"].mean)]
            rows.append([f" {method}", interval(cosine), *spread, *correlations, interval(scores.get("cosine_edge"))])
    return rows


def _show_leaderboard(standings: Sequence[Standing], guided: bool) -> None:
    """Methods that competed. If labelled rows `guided` them, a column says how each used those."""
    rows = []
    for standing in standings:
        scores = map(interval, (standing.spearman, standing.ndcg, standing.behind))
        row = [standing.method, *scores, number(standing.final_score, ".2f"), f"{standing.seconds:.1f}"]
        rows.append([*row, standing.guide_rows] if guided else row)
    headers = ["method", "Spearman", "NDCG", "behind", "final", "CPU s"]
    show_table([*headers, "guide"] if guided else headers, [rows])
    say(
        "",
        "±: the 95% interval. Behind: the paired gap in Spearman to the first. Final: the challenge's mean of four "
        "ranks, lower is better."
        + (" Guide: whether a method fits on the guide rows or selects with them." if guided else ""),
    )


def show_trials(sweep: Sweep) -> None:
    scored = sorted((trial for trial in sweep.results if trial.error is None), key=lambda trial: -(trial.score or 0))
    failed = [trial for trial in sweep.results if trial.error is not None]
    rows = [[f"{trial.trial}: {settings_text(trial.settings)}", number(trial.score)] for trial in scored]
    show_table([f"The best of {sweep.trials} trials", sweep.metric], [rows[:_TRIALS_SHOWN]])
    say("The winner was picked by this score, which therefore flatters it. The verdict has its own score.")
    for trial in failed[:_TRIALS_SHOWN]:
        say(f"Trial {trial.trial} ({settings_text(trial.settings)}) failed: {trial.error}")
    if len(failed) > _TRIALS_SHOWN:
        say(f"{len(failed)} trials failed in all; metrics.json lists them.")
    say("")
