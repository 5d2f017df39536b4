"""What a validation found, as typed data. The terminal, the run folder and the report all show this."""

import html
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from stiefel_torch.data.panel import Panel
from stiefel_torch.validation.books.result import Books
from stiefel_torch.validation.estimates import ProtocolScores
from stiefel_torch.validation.readings import NOT_SHOWN, YES
from stiefel_torch.validation.significance import Estimate
from stiefel_torch.validation.views.timeline import Timeline

SCORE_COLUMNS = ["protocol", "method", "metric", "treatment", "period", "value"]

# The keys of `Result.tables`, which are their files' names. docs/details/runs.md says what each holds.
DAILY, DOUBTFUL, LAG_SHAPES = "daily.parquet", "doubtful.csv", "lag_shapes.parquet"
FACTORS = "factors.parquet"
SCORES, LOADINGS, BETAS, TRADED = "scores.csv", "loadings.csv", "betas.csv", "traded.parquet"


@dataclass(frozen=True)
class Facts(ABC):
    """What a result records of its dataset, and all that can still be asked of that dataset once the run has ended."""

    folds_reuse_stocks: ClassVar[bool]  # whether a held-out stock is trained on in another split, on the same dates

    @abstractmethod
    def data_lines(self, source: str | None = None) -> list[str]:
        """What was read. `source` replaces the name of the file."""

    @abstractmethod
    def description(self, result: "Result") -> list[str]:
        """What was run, in a few short phrases."""

    @abstractmethod
    def targets(self, result: "Result") -> dict[str, Any]:
        """What decides the targets and which of them are scored, under the words that a comparison uses."""

    @abstractmethod
    def timeline(self, periods: pd.Index) -> Timeline:
        """Some of the periods, grouped for a chart."""

    @abstractmethod
    def trade(self, result: "Result") -> Books | None:
        """Every method's book under the result's settings; None if it has nothing to trade."""

    def brief_data_lines(self) -> list[str]:
        """Enough of `data_lines` to notice a file that was misread."""
        return self.data_lines()

    def training_line(self) -> str:
        """How the model was trained, if there is one fit on all the data."""
        return ""

    def held_out_lines(self) -> list[str]:
        """What was predicted and scored, where a protocol's one line does not say enough."""
        return []

    def ic_is_cosine(self) -> bool:
        """Whether the market's move was removed, so that the two metrics are one."""
        return False

    def leads_with_profit(self) -> bool:
        """Whether the model is for trading, and so is judged first by its profit."""
        return False

    def standings(self) -> "list[Standing]":
        """If the methods competed, a row for each, the leader first."""
        return []


@dataclass(frozen=True)
class Standing:
    """A method's row of a leaderboard.

    Attributes:
        behind: The leader's Spearman less this method's, paired by period.
        final_score: The challenge's mean of four ranks; None if no period was scored.
        guide_rows: Whether it "fits" on any guide rows, or only "selects" with them.
        seconds: Its CPU time.
    """

    method: str
    spearman: Estimate
    ndcg: Estimate
    behind: Estimate
    final_score: float | None
    guide_rows: str
    seconds: float


@dataclass(frozen=True)
class TrialScore:
    """A sweep's trial: its number, the settings that it changed, and its score or else its error."""

    trial: int
    settings: dict[str, Any]
    score: float | None
    error: str | None


@dataclass(frozen=True)
class Sweep:
    """How many `trials` competed, the number of the `winner`, each one's result, and the `metric` that chose."""

    trials: int
    winner: int
    results: list[TrialScore]
    metric: str = "selection score"


@dataclass(repr=False)
class Result:
    """The outcome of `validate`, `backtest` or a command, and what `load_run` gives back.

    Attributes:
        kind: `train`, `baseline`, `sweep` or `rank`.
        model: The method that the answers are about.
        metric: The metric that leads: `cosine`, or for a feature table `spearman`.
        horizon: How many periods a target spans.
        protocols: Each protocol's means and intervals, the leading one first.
        scores: The long table, with a row for each protocol, method, metric, treatment and period.
        answers: `forecasts`, `transfers` and `pays`, each `yes`, `no`, `not shown` or `not tested`.
        verdict: The answers' grounds, in sentences.
        facts: What was read and how the model was trained or, for a feature table, its leaderboard.
        config: The run's settings.
        caveats: Why the scores cannot be trusted, if they cannot.
        notes: What else a reader should know.
        predictions: Each method's predictions for later dates, with dates down and stocks across. For a feature table,
            its ranks and scores, a row for each period and stock.
        books: What trading those predictions would have earned.
        market: The panel that the books trade on: the predicted dates, and a few before them.
        arrays: What the model learnt from all the data.
        refits: For each protocol, the filters (splits, horizons, depth) of a model that is one.
        tables: Further tables that are saved as they are, by file name.
        sweep: The trials, if a sweep chose the settings.
    """

    kind: str
    model: str
    metric: str
    horizon: int
    protocols: dict[str, ProtocolScores]
    scores: pd.DataFrame
    answers: dict[str, str]
    verdict: list[str]
    facts: Facts
    config: dict[str, Any]
    caveats: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    predictions: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    books: Books | None = None
    market: Panel | None = None
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    refits: Mapping[str, np.ndarray] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    sweep: Sweep | None = None

    @property
    def table(self) -> pd.DataFrame:
        """Each mean with its 95% interval, under the least favourable treatment of doubtful values."""
        rows = [
            (name, method, metric, score.mean, score.low, score.high)
            for name, protocol in self.protocols.items()
            for method, metrics in protocol.scores.items()
            for metric, score in metrics.items()
            if not metric.endswith("_edge")
        ]
        table = pd.DataFrame(rows, columns=["protocol", "method", "metric", "mean", "low", "high"])
        return table.astype({"mean": float, "low": float, "high": float})

    @property
    def leading_scores(self) -> pd.DataFrame:
        """The rows of `scores` that `table` sums up: those under each mean's least favourable treatment."""
        if all(len(protocol.treatments) <= 1 for protocol in self.protocols.values()):
            return self.scores
        leads = self.table[["protocol", "method", "metric"]]
        treatments = [self.protocols[name].leading(method, metric)[0] for name, method, metric in leads.to_numpy()]
        return self.scores.merge(leads.assign(treatment=treatments))

    @property
    def details(self) -> dict[str, Any]:
        """`facts`, `horizon`, `caveats` and any `sweep` as plain JSON, as metrics.json has them."""
        facts = {key: value for key, value in asdict(self.facts).items() if value is not None}
        sweep = {} if self.sweep is None else {"sweep": asdict(self.sweep)}
        return facts | {"horizon": self.horizon, "caveats": list(self.caveats)} | sweep

    def series(self, protocol: str, metric: str) -> pd.DataFrame:
        """Each period's leading score, with a column for each method."""
        scores = self.leading_scores
        scores = scores[(scores["protocol"] == protocol) & (scores["metric"] == metric)]
        table = scores.pivot(index="period", columns="method", values="value")
        if pd.api.types.is_string_dtype(table.index):  # names need not sort in time order
            table = table.reindex(scores["period"].unique())
        return table.reindex(columns=list(self.protocols[protocol].scores))

    def traded(self) -> Self:
        """The same result with its predictions traded as its config says: the books, `pays`, and its sentence."""
        books = self.facts.trade(self)
        if books is None:
            return self
        if self.books is not None:
            verdict = [books.sentence if line == self.books.sentence else line for line in self.verdict]
        elif self.facts.leads_with_profit():
            verdict = [books.sentence, *self.verdict]
        else:
            verdict = [*self.verdict, books.sentence]
        pays = NOT_SHOWN if books.pays == YES and self.caveats else books.pays
        return replace(self, books=books, answers=self.answers | {"pays": pays}, verdict=verdict)

    def with_caveats(self, *sentences: str | None) -> Self:
        """The same result, for scores that cannot be trusted for these reasons, if any: no answer stays `yes`."""
        caveats = [sentence for sentence in sentences if sentence]
        if not caveats:
            return self
        answers = {question: NOT_SHOWN if answer == YES else answer for question, answer in self.answers.items()}
        return replace(self, answers=answers, verdict=[*caveats[::-1], *self.verdict], caveats=self.caveats + caveats)

    def __repr__(self) -> str:
        return "\n".join([self._overview().to_string(), "", *self._sentences()])

    def _repr_html_(self) -> str:
        return self._overview().to_html() + "".join(f"<p>{html.escape(line)}</p>" for line in self._sentences())

    def _overview(self) -> pd.DataFrame:
        """The table with a column for each metric, and each mean beside its interval's half-width."""
        table = self.table
        cells = [f"{row.mean:.4f} ±{row.high - row.mean:.4f}".removesuffix(" ±nan") for row in table.itertuples()]
        return table.assign(score=cells).set_index(["protocol", "method", "metric"])["score"].unstack(sort=False)

    def _sentences(self) -> list[str]:
        answers = ", ".join(f"{question}: {answer}" for question, answer in self.answers.items())
        meanings = [f"{protocol.title.capitalize()}: {protocol.meaning}" for protocol in self.protocols.values()]
        return [answers, *self.verdict, *meanings, *self.notes]
