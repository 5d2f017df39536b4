"""The terminal: plain text, tables and progress. Nothing printed here is read as markup, or can steer the terminal."""

import io
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from stiefel_torch.text import csv_text, printable

if TYPE_CHECKING:
    import pandas as pd

    from stiefel_torch.validation.significance import Estimate

_QUIET_SECONDS = 5.0  # between progress lines, where there is no terminal to redraw
_FILE_WIDTH = 200  # of a table that goes to a file or a pipe: wide enough to fold nothing


def say(*lines: str, stderr: bool = False) -> None:
    """Print each argument as one line."""
    for line in lines:
        print(printable(line), file=sys.stderr if stderr else sys.stdout, flush=True)


def show_table(headers: Sequence[str], sections: Iterable[Iterable[Sequence[str]]]) -> None:
    """The first column is text and the others are numbers. A rule parts the sections."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, header in enumerate(headers):
        table.add_column(printable(header), justify="right" if position else "left", overflow="fold")
    for section in sections:
        for row in section:
            table.add_row(*map(printable, row))
        table.add_section()
    width = None if sys.stdout.isatty() else _FILE_WIDTH
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def show_csv(frame: "pd.DataFrame") -> None:
    """Write `frame` to standard output. A file or a pipe gets every name as it is, in UTF-8 whatever the locale."""
    text = csv_text(frame)
    if sys.stdout.isatty():
        say(*text.removesuffix("\n").split("\n"))
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    print(text, end="", flush=True)


def number(value: float | None, form: str = ".4f") -> str:
    return "-" if value is None or math.isnan(value) else format(value, form)


def interval(estimate: "Estimate | None") -> str:
    """A mean and the half-width of its 95% interval."""
    if estimate is None:
        return ""
    margin = "" if estimate.high is None or estimate.mean is None else f" ±{estimate.high - estimate.mean:.4f}"
    return number(estimate.mean) + margin


class TimeLeft:
    """Adds the time left to a stage's name, from the pace since its count began. A new total begins a new count."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._total, self._done = clock, -1, 0
        self._began, self._done_before, self._seconds_each = 0.0, 0, 0.0

    def label(self, stage: str, done: int, total: int) -> str:
        now = self._clock()
        if total != self._total or done < self._done:
            self._began, self._done_before, self._seconds_each = now, done, 0.0
        elif done > self._done:
            self._seconds_each = (now - self._began) / (done - self._done_before)
        self._total, self._done = total, done
        left = round(self._seconds_each * (total - done))
        return f"{stage}, about {timedelta(seconds=left)} left" if left > 0 else stage


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yields `report(stage, done, total)`, which shows progress and the time left on standard error."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    errors, label = Console(stderr=True), TimeLeft().label
    if errors.is_terminal:
        columns = TimeElapsedColumn(), BarColumn(), TextColumn("{task.description}", markup=False)
        with Progress(*columns, console=errors, transient=True, refresh_per_second=4) as bar:
            errors.show_cursor()  # or Ctrl-C, which ends the process at once, would leave it hidden
            task = bar.add_task("starting", total=None)

            def redraw(stage: str, done: int, total: int) -> None:
                bar.update(task, description=printable(label(stage, done, total)), completed=done, total=total)

            yield redraw
        return
    last = time.monotonic()

    def report(stage: str, done: int, total: int) -> None:
        nonlocal last
        line = f"{label(stage, done, total)} ({done} of {total} done)"
        if time.monotonic() - last >= _QUIET_SECONDS:
            last = time.monotonic()
            say(line, stderr=True)

    yield report
