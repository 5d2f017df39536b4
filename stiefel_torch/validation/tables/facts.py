"""What a result keeps of a feature table and its methods."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.validation.books.result import Books
from stiefel_torch.validation.result import TRADED, Facts, Result, Standing
from stiefel_torch.validation.splits import LATER_DATES, OTHER_STOCKS
from stiefel_torch.validation.views.timeline import Timeline, table_timeline, timeline

PROTOCOLS = {"strict": LATER_DATES, "same_period": OTHER_STOCKS}  # what each of a table's protocols holds out


@dataclass(frozen=True)
class TableSummary:
    """What was read: `lines` for the terminal, of which the first names the source, and the `features`' names."""

    lines: list[str]
    features: list[str]


@dataclass(frozen=True)
class LabelFacts:
    """What trading needs to know of the labels.

    Attributes:
        units: "returns", "percent" or "normalised".
        linked: Whether a stock keeps its id from one period to the next.
        span: How many periods a label spans.
        delay: The periods from a row's features to the start of its label.
    """

    units: str
    linked: bool
    span: int
    delay: int = 0


@dataclass(frozen=True)
class TableFacts(Facts):
    """A run on a feature table.

    Attributes:
        protocol: "strict" or "same_period".
        data: What was read.
        leaderboard: The methods, the leader first.
        held_out: What was predicted and scored, in sentences.
        scored_rows_hash: Equal for runs that scored the same rows.
        labels: None if nothing was traded.
    """

    folds_reuse_stocks = False

    protocol: str
    data: TableSummary
    leaderboard: list[Standing]
    held_out: list[str]
    scored_rows_hash: str | None = None
    labels: LabelFacts | None = None

    def data_lines(self, source: str | None = None) -> list[str]:
        return [f"Source: {source}", *self.data.lines[1:]] if source else self.data.lines

    def description(self, result: Result) -> list[str]:
        methods = len(self.leaderboard)
        return ["Ranking backtest", f"protocol {self.protocol}", f"{methods} {'methods' if methods > 1 else 'method'}"]

    def targets(self, result: Result) -> dict[str, Any]:
        return {"which stocks are scored": self.scored_rows_hash, "horizon": result.horizon}

    def timeline(self, periods: pd.Index) -> Timeline:
        return timeline(periods, 1) if isinstance(periods, pd.DatetimeIndex) else table_timeline(periods)

    def trade(self, result: Result) -> Books | None:
        from stiefel_torch.validation.tables.books import TableMarket  # opening a run should not wait for PyTorch

        if self.labels is None:
            return None
        return TableMarket(result.tables[TRADED], self.labels, RankConfig.parse(result.config)).books(result.model)

    def held_out_lines(self) -> list[str]:
        return self.held_out

    def standings(self) -> list[Standing]:
        return self.leaderboard
