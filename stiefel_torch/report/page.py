"""One self-contained page for any Result. The templates choose its sections by what the result holds."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import jinja2
import tomli_w

from stiefel_torch.config.loading import PATH_KEYS, parse_overrides
from stiefel_torch.report import plots
from stiefel_torch.report.numbers import interval_scale, number, scale_of
from stiefel_torch.validation.books.result import estimate_in
from stiefel_torch.validation.result import DOUBTFUL, SCORES, Result
from stiefel_torch.validation.verdict import METRIC_TITLES, QUESTIONS
from stiefel_torch.validation.views import learnt, profits, scores
from stiefel_torch.workflows.runs import record
from stiefel_torch.workflows.runs.folder import SavedRun, write_atomically

REPORT = "report.html"
_PATH_SETTINGS = {"training.init", *PATH_KEYS}


def write_report(run: SavedRun, overrides: Sequence[str] = ()) -> Path:
    """Write RUN/report.html. `overrides` of `[report]` and `[book]` trade again, for this page alone."""
    changes = parse_overrides(overrides, only=profits.TRADING_TABLES)
    result = record.load(run)
    write_atomically(run.path / REPORT, page(profits.traded_again(result, changes) if changes else result, run))
    return run.path / REPORT


def page(result: Result, run: SavedRun | None = None) -> str:
    """The page's HTML, in which all but the charts is escaped. A saved `run` is named at its foot."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, scale=scale_of, interval_scale=interval_scale)
    environment.filters.update(estimate=estimate_in, without_folders=without_folders, toml=tomli_w.dumps)
    environment.globals.update(plots=plots, scores=scores, learnt=learnt, profits=profits)
    environment.globals.update(QUESTIONS=QUESTIONS, METRIC_TITLES=METRIC_TITLES, SCORES=SCORES, DOUBTFUL=DOUBTFUL)
    config = without_folders(result.config)
    file_name = config["data"].get("path")
    return environment.get_template("page.html").render(
        result=result,
        facts=result.facts,
        standings=result.facts.standings(),
        books=result.books,
        config=config,
        run=run,
        file_name=file_name,
        summary=result.facts.data_lines(file_name),
        held_out=scores.held_out(result),
        metrics=scores.metrics_of(result),
        traded=profits.has_positions(result.books),
    )


def without_folders(value: Any, key: str = "") -> Any:
    """Settings in which each path is only its last name, since the page is made to be sent on."""
    if isinstance(value, Mapping):
        return {name: without_folders(item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list):
        return [without_folders(item, key) for item in value]
    is_path = isinstance(value, str) and ".".join(key.split(".")[-2:]) in _PATH_SETTINGS  # in a sweep's space too
    return PureWindowsPath(value).name if is_path else value  # which splits at either kind of slash
