"""The settings of `stiefel rank`."""

from datetime import date
from typing import Literal, Self

from pydantic import Field, model_validator

from stiefel_torch.config.base import Section
from stiefel_torch.config.data import DataSettings
from stiefel_torch.config.training import TrainingSettings

MethodName = Literal[
    "stiefel",
    "ridge",
    "forest",
    "subset_bayes",
    "stepwise_ridge",
    "deep_mlp",
    "boosted",
    "linear_scenarios",
    "stable_svr",
    "cnn_lstm",
]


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

    @property
    def is_challenge(self) -> bool:
        """Whether this is the challenge's layout, whose returns are normalised and end with the next period."""
        return (self.period, self.target, self.every) == ("time_period", "Norm_Ret_F6M", None)


class WindowSettings(Section):
    """The `[windows]` table: which periods are predicted, and from which."""

    first: str | int | date | None = Field(
        None, description="The first period to predict; if unset, `2002_1`, or else a third of the way through."
    )
    length: int | None = Field(None, ge=1, description="Slide a window of this many past periods; unset, it expands.")
    gap: int | None = Field(
        None, ge=0, description="Periods left out before the predicted one, since their labels overlap it."
    )
    validation: int = Field(4, ge=1, description="Without guide rows, methods select on this many latest periods.")


class StiefelSettings(Section):
    """The `[stiefel]` table."""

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


class NeuralSettings(Section):
    """The `[neural]` table, for `deep_mlp` and `cnn_lstm`."""

    epochs: int = Field(2, ge=1, description="Passes over the history; the weights after each are a candidate.")
    seeds: int = Field(2, ge=1, description="Networks trained from different starts; each is a candidate.")
    refit_every: int = Field(4, ge=1, description="Train anew once the history has grown by this many periods.")
    dropout: float = Field(0.3, ge=0, lt=1, description="The share of units dropped in training.")
    weight_decay: float = Field(0.1, ge=0, description="AdamW's weight decay.")


class SvrSettings(Section):
    """The `[stable_svr]` table."""

    model: Literal["svr", "linear", "ridge", "ridge_cv", "bayesian_ridge", "huber"] = Field(
        "svr", description="The linear model that is fitted to the chosen features."
    )
    top: int = Field(26, ge=1, description="The most features to keep.")


class RankConfig(Section):
    """A backtest of ranking methods on one table."""

    methods: list[MethodName] = Field(
        ["stiefel", "ridge", "forest", "subset_bayes", "stable_svr"], min_length=1, description="What to compare."
    )
    protocol: Literal["strict", "same_period"] = Field(
        "strict", description="`same_period` lets the predicted period's training rows guide, so it is no forecast."
    )
    factors: int = Field(10, ge=1, description="The columns of A, or fewer if features or past periods are fewer.")
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds the methods, the guide rows and the simulated table.")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="`auto` takes a GPU for large work only.")
    data: DataSettings = Field(default_factory=DataSettings)
    table: TableSettings = Field(default_factory=TableSettings)
    windows: WindowSettings = Field(default_factory=WindowSettings)
    training: RankTrainingSettings = Field(default_factory=RankTrainingSettings)
    stiefel: StiefelSettings = Field(default_factory=StiefelSettings)
    trees: TreeSettings = Field(default_factory=TreeSettings)
    neural: NeuralSettings = Field(default_factory=NeuralSettings)
    stable_svr: SvrSettings = Field(default_factory=SvrSettings)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.methods)) < len(self.methods):
            raise ValueError(f"methods {self.methods} names one method twice")
        if self.data.values != "auto":
            raise ValueError(f"data.values ({self.data.values!r}) is for price files; a ranking reads table.target")
        return self
