"""Everything that decides a fit."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stiefel_torch.config.base import Section
from stiefel_torch.config.goals import ForecastSettings, TransferSettings
from stiefel_torch.config.training import TrainingSettings


class ModelSettings(Section):
    """The top-level keys of a training config, and the tables that shape the model."""

    goal: Literal["forecast", "transfer", "in_sample"] = Field(
        "forecast", description="What the model is for: later dates, other stocks, or the plain optimum."
    )
    depth: int = Field(250, ge=1, le=2500, description="How many past returns a prediction uses: the rows of A.")
    factors: int = Field(10, ge=1, description="The columns of A.")
    horizons: list[Annotated[int, Field(ge=1)]] = Field(
        [1], min_length=1, max_length=64, description="Forward returns, in periods, that share A with a beta each."
    )
    market: Literal["auto", "none", "mean", "beta"] = Field(
        "auto", description="How the market's move is removed; `auto` is `mean` under `forecast`, otherwise `none`."
    )
    min_history: float = Field(0.5, ge=0, le=1, description="The share of its lags that a stock needs to be scored.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds the folds, the random search and a random start.")
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="`auto` takes a GPU, if there is one, for large or batched work."
    )
    dtype: Literal["float32", "float64"] = Field("float32", description="For training; results are always float64.")
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    transfer: TransferSettings = Field(default_factory=TransferSettings)
    forecast: ForecastSettings = Field(default_factory=ForecastSettings)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.factors > self.depth:
            raise ValueError(f"factors ({self.factors}) cannot exceed depth ({self.depth})")
        if len(set(self.horizons)) < len(self.horizons):
            raise ValueError(f"horizons {self.horizons} names one horizon twice")
        return self

    @property
    def market_removal(self) -> str:
        """`market`, with `auto` settled."""
        if self.market != "auto":
            return self.market
        return "mean" if self.goal == "forecast" else "none"
