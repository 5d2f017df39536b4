"""The terminal: plain text, tables and progress. Nothing printed here is read as markup."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

_QUIET_SECONDS = 5.0  # between progress lines, where there is no terminal to redraw


def console(stderr: bool = False) -> Console:
    terminal = Console(stderr=stderr).is_terminal
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if terminal else 200)


def say(*lines: str, stderr: bool = False) -> None:
    for line in lines:
        console(stderr).print(line, soft_wrap=True)


def show_table(headers: Sequence[str], sections: Iterable[Iterable[Sequence[str]]]) -> None:
    """The first column is text and the others are numbers. A rule parts the sections."""
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, header in enumerate(headers):
        table.add_column(header, justify="right" if position else "left", overflow="fold")
    for section in sections:
        for row in section:
            table.add_row(*row)
        table.add_section()
    console().print(table)


def number(value: float | None, form: str = ".4f") -> str:
    return "-" if value is None else format(value, form)


def interval(estimate: Mapping[str, Any] | None) -> str:
    """A mean and the half-width of its 95% interval, from an Estimate as a dict."""
    if estimate is None:
        return ""
    margin = "" if estimate["high"] is None else f" ±{estimate['high'] - estimate['mean']:.4f}"
    return number(estimate["mean"]) + margin


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yields `report(stage, done, total)`, which shows progress on standard error."""
    errors = console(stderr=True)
    if errors.is_terminal:
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        with Progress(*columns, console=errors, transient=True, refresh_per_second=4) as bar:
            task = bar.add_task("starting", total=None)
            yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)
        return
    last = time.monotonic()

    def report(stage: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _QUIET_SECONDS:
            last = time.monotonic()
            errors.print(f"{stage} ({done} of {total} done)")

    yield report
