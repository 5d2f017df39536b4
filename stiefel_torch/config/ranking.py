"""The settings of `stiefel rank`."""

from collections.abc import Callable, Iterator
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, model_serializer, model_validator

from stiefel_torch.config.base import Section
from stiefel_torch.config.book import BookSettings, ReportSettings
from stiefel_torch.config.data import DataSettings
from stiefel_torch.config.registry import Registry
from stiefel_torch.config.training import HEADS, Device, TrainingSettings

Share = Annotated[float, Field(ge=0, lt=1)]

METHODS = Registry(
    "stiefel_torch.ranking_methods",
    {
        "stiefel": "stiefel_torch.methods.tables.stiefel:Stiefel",
        "ridge": "stiefel_torch.methods.tables.ridge:Ridge",
        "forest": "stiefel_torch.methods.tables.forest:Forest",
        "subset_bayes": "stiefel_torch.methods.tables.ieee.subset_bayes:SubsetBayes",
        "stepwise_ridge": "stiefel_torch.methods.tables.ieee.stepwise_ridge:StepwiseRidge",
        "deep_mlp": "stiefel_torch.methods.tables.ieee.deep_mlp:DeepMlp",
        "boosted": "stiefel_torch.methods.tables.ieee.boosted:Boosted",
        "linear_scenarios": "stiefel_torch.methods.tables.ieee.linear_scenarios:LinearScenarios",
        "stable_svr": "stiefel_torch.methods.tables.ieee.stable_svr:StableSvr",
        "cnn_lstm": "stiefel_torch.methods.tables.ieee.cnn_lstm:CnnLstm",
    },
)

# The keys of [data] that say how to read a table. The others are about prices.
DATA_KEYS = (
    "path", "table", "where", "encoding", "separator", "short_rows", "decimal", "missing", "date_format",
    "periods_per_year", "max_cells",
)  # fmt: skip


class TableDataSettings(DataSettings):
    """The `[data]` table of a ranking. It refuses the keys that are about prices, and saves none of them."""

    max_cells: int = Field(1_000_000_000, gt=0, description="The size limit, in rows times columns.")

    @classmethod
    def settings(cls, prefix: str = "") -> Iterator[tuple[str, Any]]:
        return ((key, field) for key, field in super().settings(prefix) if key.removeprefix(prefix) in DATA_KEYS)

    @model_validator(mode="after")
    def _only_used_keys(self) -> Self:
        for key, field in type(self).model_fields.items():
            if key not in DATA_KEYS and getattr(self, key) != field.default:
                raise ValueError(f"data.{key} is for price files; a ranking's [data] takes {', '.join(DATA_KEYS)}")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key in DATA_KEYS}


class TableSettings(Section):
    """The `[table]` table: which column is which. The defaults are the IEEE challenge's layout."""

    period: str = Field("time_period", description="The column of periods or dates.")
    id: str = Field("index", description="The column that names the stock.")
    target: str = Field("Norm_Ret_F6M", description="The column of forward returns; higher is better.")
    split: str = Field("Train", description="The column that is 1 for training rows and 0 for test rows, if any.")
    features: list[str] | None = Field(
        None, min_length=1, description="Feature columns, by name or `*` pattern; if unset, those named like `X1_1`."
    )
    every: Literal["day", "week", "month", "quarter", "half", "year"] | None = Field(
        None, description="Group dates into periods of this length, keeping each stock's latest row in each."
    )
    units: Literal["auto", "returns", "percent", "normalised"] = Field(
        "auto", description="What the target is in. Only `returns` and `percent` can show a profit."
    )
    delay: Literal["auto"] | Annotated[int, Field(ge=0, le=1000)] = Field(
        "auto",
        description="0 if a label starts at the close that made its features, and 1 if later, as qlib's does. "
        "`auto` is 0, unless the features show a late start.",
    )

    @property
    def is_challenge(self) -> bool:
        """Whether this is the challenge's layout, whose returns are normalised and span six months."""
        return (self.period, self.target, self.every) == ("time_period", "Norm_Ret_F6M", None)


class WindowSettings(Section):
    """The `[windows]` table: which periods are predicted, and from which."""

    first: str | int | date | None = Field(
        None, description="The first period to predict; if unset, `2002_1`, or else a third of the way through."
    )
    length: int | None = Field(None, ge=1, description="Slide a window of this many past periods; unset, it expands.")
    gap: int | None = Field(
        None,
        ge=0,
        description="Periods left out before the predicted one, since their labels overlap it; "
        "inferred only in the challenge's layout.",
    )
    refit_every: int | None = Field(
        None, ge=1, description="Periods predicted from each fit; if unset, 1, or a quarter of over 100 periods."
    )
    validation: int = Field(4, ge=1, description="Without guide rows, methods select on this many latest periods.")


class StiefelSettings(Section):
    """The `[stiefel]` table."""

    head: Annotated[str, HEADS] = Field(
        "auto",
        description="What turns factors into a score; `auto` weighs `linear` and `network` by held-out evidence.",
    )
    ridge_share: float = Field(
        0.5, ge=0, le=1, description="Without guide rows, the share of the linear head's score that is a pooled ridge."
    )
    shrinkage: float = Field(1.0, gt=0, description="Added to each ranked feature's unit variance in the cosine.")
    remainder: Literal["similarity", "linear", "none"] = Field(
        "similarity", description="What guide rows fit beside beta: a ridge and similar stocks, a ridge, or nothing."
    )


class RankTrainingSettings(TrainingSettings):
    """The `[training]` table. A's last columns lie in a flat valley, where smaller gains only fit noise."""

    tolerance: float = Field(1e-4, ge=0, description="Stop when the estimated gain in mean cosine is below this.")
    init: Literal["covariance", "random"] = Field(
        "covariance", description="The start: the leading directions of the periods' own ridge fits, or `random`."
    )


class TreeSettings(Section):
    """The `[trees]` table, for `forest` and `boosted`."""

    count: int = Field(100, ge=1, description="Trees in each forest or boosted model.")
    rows: int = Field(800, ge=1, description="The most rows that a tree of a forest draws.")


class NeuralSettings(Section):
    """The `[neural]` table, for `deep_mlp` and `cnn_lstm`."""

    epochs: int = Field(2, ge=1, description="Passes over the history; the weights after each are a candidate.")
    seeds: int = Field(2, ge=1, description="The starts that `deep_mlp` chooses among.")
    folds: int = Field(4, ge=2, description="The folds of `cnn_lstm`'s cross-validation; their networks are averaged.")
    refit_every: int = Field(4, ge=1, description="Train anew once the history has grown by this many periods.")
    dropout: Share | Annotated[list[Share], Field(min_length=1)] = Field(
        [0.3, 0.1],
        description="The share of units dropped. `deep_mlp` chooses from a list; `cnn_lstm` takes the first.",
    )
    weight_decay: NonNegativeFloat | Annotated[list[NonNegativeFloat], Field(min_length=1)] = Field(
        [0.1, 10.0], description="AdamW's weight decay; a list is used as `dropout`'s is."
    )


class SvrSettings(Section):
    """The `[stable_svr]` table."""

    model: Literal["svr", "linear", "ridge", "ridge_cv", "bayesian_ridge", "huber"] = Field(
        "svr", description="The linear model that is fitted to the chosen features."
    )
    top: int | None = Field(None, ge=1, description="The most features to keep; if unset, 26, or 24 for `huber`.")


class RankConfig(Section):
    """A backtest of ranking methods on one table."""

    methods: list[Annotated[str, METHODS]] = Field(
        ["stiefel", "ridge", "forest", "subset_bayes", "stable_svr"], min_length=1, description="What to compare."
    )
    protocol: Literal["strict", "same_period"] = Field(
        "strict", description="`same_period` lets the predicted period's training rows guide, so it is no forecast."
    )
    factors: int = Field(10, ge=1, description="The columns of A, or fewer if features or past periods are fewer.")
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds the methods, the guide rows and the simulated table.")
    device: Device = Field(
        "auto", description="`cpu`, `cuda`, a card such as `cuda:1`, or `auto`: a GPU for large work that fits on it."
    )
    data: TableDataSettings = Field(default_factory=TableDataSettings)
    table: TableSettings = Field(default_factory=TableSettings)
    windows: WindowSettings = Field(default_factory=WindowSettings)
    training: RankTrainingSettings = Field(default_factory=RankTrainingSettings)
    stiefel: StiefelSettings = Field(default_factory=StiefelSettings)
    trees: TreeSettings = Field(default_factory=TreeSettings)
    neural: NeuralSettings = Field(default_factory=NeuralSettings)
    stable_svr: SvrSettings = Field(default_factory=SvrSettings)
    book: BookSettings = Field(default_factory=BookSettings)
    report: ReportSettings = Field(default_factory=ReportSettings)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.methods)) < len(self.methods):
            raise ValueError(f"methods {self.methods} names one method twice")
        if self.training.loss != "cosine" and self.stiefel.head in ("auto", "linear"):
            raise ValueError(f"training.loss = {self.training.loss!r} needs stiefel.head = 'network'")
        return self
