"""A panel run's predictions, handed to the backtester."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stiefel_torch.config.book import BookSettings, ReportSettings
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.panel import Panel
from stiefel_torch.portfolio.books import Terms
from stiefel_torch.portfolio.market import FIELDS, HISTORY_ROWS, Market
from stiefel_torch.portfolio.optimal import check_mandate
from stiefel_torch.portfolio.skill import Skill
from stiefel_torch.validation.books.backtest import trade_all
from stiefel_torch.validation.books.result import Books
from stiefel_torch.validation.dataset import Refit
from stiefel_torch.validation.splits import Split


def traded_market(panel: Panel, periods: range) -> Panel:
    """As much of `panel` as books over `periods` need. A run saves it, so that a report can trade them again."""
    cut = panel.cut(range(max(0, periods.start - HISTORY_ROWS), periods.stop))
    fields = {name: values for name, values in cut.fields.items() if name in FIELDS}
    return replace(cut, fields=fields, doubts_on_the_day=None)


def check_book(panel: Panel, book: BookSettings) -> None:
    """Refuse settings that the data cannot serve, before anything is fitted."""
    check_mandate(Market(panel, 1, book))


def check_benchmark(panel: Panel, periods: range) -> None:
    if panel.benchmark is not None:
        Market(panel.cut(range(periods.stop)), len(periods), BookSettings()).check_benchmark()


def terms_of(settings: ModelSettings, skill: Skill | None) -> Terms:
    """How a model's scores are traded, today as in its backtest."""
    report = settings.report if isinstance(settings, TrainConfig) else ReportSettings()
    tranches = settings.traded_book.tranches(settings.horizons[0])
    return Terms(report.quantiles, tranches, _expected_cost(settings, report), settings.delay, skill)


def skill_by_row(refits: Sequence[Refit], splits: Sequence[Split]) -> list[tuple[int, float, float]]:
    """For each refit that measured its `Skill`: how many rows it predicts, and that skill."""
    if "skill" not in refits[0].training:
        return []
    skills = [Skill(*refit.training["skill"]) for refit in refits]
    return [(len(split.score_periods), *skill) for split, skill in zip(splits, skills, strict=True)]


def books_of(
    predictions: Mapping[str, pd.DataFrame],
    market: Panel,
    model: str,
    config: TrainConfig,
    skills: Mapping[str, Sequence[tuple[int, float, float]]],
    weights: Collection[str] = (),
    in_detail: bool = True,
) -> Books:
    """Every method's book. `skills` are as `skill_by_row` gives them, and the methods in `weights` predict weights."""
    by_row = {name: np.array(rows) for name, rows in skills.items() if rows}
    return trade_all(
        predictions,
        market,
        model=model,
        book=(config.model_copy(update={"goal": "forecast"}) if weights else config).traded_book,
        report=config.report,
        horizon=config.horizons[0],
        delay=config.delay,
        weights=weights,
        skills={name: rows[:, 1:].repeat(rows[:, 0].astype(int), axis=0) for name, rows in by_row.items()},
        expected_cost_bps=_expected_cost(config, config.report),
        in_detail=in_detail,
    )


def _expected_cost(settings: ModelSettings, report: ReportSettings) -> float:
    return settings.cost_bps if settings.goal == "trade" else report.cost_bps
