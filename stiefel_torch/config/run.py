"""The config of `stiefel train`, `baseline` and `sweep`."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from stiefel_torch.config.base import Section
from stiefel_torch.config.book import ReportSettings
from stiefel_torch.config.data import DataSettings
from stiefel_torch.config.dates import Date, Every
from stiefel_torch.config.loading import parse_overrides, with_changes
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.registry import Registry

MAX_DRAWN_VALUES = 250_000_000

RANDOM_SEARCH = "random search"
BASELINES = Registry(
    "stiefel_torch.baselines",
    {
        RANDOM_SEARCH: "stiefel_torch.methods.baselines.random_search:RandomSearch",
        "AR(10)": "stiefel_torch.methods.baselines.classic:Autoregression",
        "mean + momentum": "stiefel_torch.methods.baselines.classic:MeanAndMomentum",
        "ridge": "stiefel_torch.methods.baselines.classic:LagRidge",
        "reversal": "stiefel_torch.methods.baselines.classic:Reversal",
        "fading reversal": "stiefel_torch.methods.baselines.classic:FadingReversal",
        "channel ridge": "stiefel_torch.methods.bars.baselines:ChannelRidge",
        "LightGBM": "stiefel_torch.methods.bars.baselines:ChannelLightGBM",
    },
)


class ValidationSettings(Section):
    """The `[validation]` table."""

    folds: Literal["auto"] | Annotated[int, Field(ge=0, le=100)] = Field(
        "auto", description="Folds of held-out stocks; 0 skips them. `auto` is 5, and 0 for a model of channels."
    )
    repeats: int = Field(1, ge=1, le=100, description="How many times the stocks are dealt into folds.")
    refits: Literal["auto"] | Annotated[int, Field(ge=0, le=1000)] = Field(
        "auto", description="The most walk-forward refits; 0 skips them. `auto` is 8, and 4 for a model of channels."
    )
    test_from: Date | None = Field(
        None,
        description="The date, month, quarter or year from which the walk-forward, or a sweep's winner, is scored.",
    )
    refit_every: Every | None = Field(
        None, description="Refit at the start of each `month`, `quarter`, `year` or `2 years`; or after so many rows."
    )
    window: Literal["expanding", "rolling"] = Field(
        "expanding", description="Whether a refit uses all earlier dates, or only the last `train_days`."
    )
    train_days: Literal["auto"] | Annotated[int, Field(ge=10)] = Field(
        "auto", description="Predicted periods in the first refit; `auto` is half of them, and at most 504."
    )
    gap: int = Field(0, ge=0, description="Periods left out before each scored block, beyond what the horizon needs.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.folds == 1:
            raise ValueError("validation.folds cannot be 1: use 2 or more, or 0 to skip held-out stocks")
        if self.refit_every is not None and self.refits != "auto":
            raise ValueError("validation.refit_every sets the number of refits, so validation.refits cannot be set too")
        return self


class BaselineSettings(Section):
    """The `[baseline]` table."""

    methods: list[Annotated[str, BASELINES]] | None = Field(
        None, description="The baselines to fit; if unset, all that suit the data. `[]` is none."
    )
    scores: str | None = Field(
        None,
        min_length=1,
        description="A file of your own scores to set beside the model, dated by the close at which each was known.",
    )
    draws: int = Field(1000, ge=1, description="Candidates in the random search.")
    ridge: Literal["auto"] | Annotated[float, Field(ge=0)] = Field(
        "auto", description="The ridge penalty over a lag's mean energy; `auto` is by marginal likelihood."
    )


class SweepSettings(Section):
    """The `[sweep]` table."""

    space: dict[str, Any] = Field(
        {}, description="For each setting to vary, a list of values or a range `{low, high, log}`."
    )
    samples: int = Field(0, ge=0, description="How many trials to draw at random; 0 tries the whole grid.")
    reserve: float = Field(
        0.25, gt=0, le=0.5, description="The share of dates or stocks kept from the choice, to score the winner."
    )


class ChosenOn(Section):
    """The `[chosen_on]` table, which a sweep writes into its winner's config.

    It records the data that chose the settings. A run that is scored on them says so, and does not answer yes.
    """

    trials: int = Field(ge=1, description="How many trials the settings won among.")
    last_date: str = Field(description="The last date that the trials saw.")
    fingerprints: str = Field(pattern=r"^([0-9a-f]{1,13}( |$))*$", description="Samples of the ups and downs they saw.")


class TrainConfig(ModelSettings):
    """A model's settings, and those of the run around it."""

    needs_data: str | None = Field(
        None, description="If set, a run with no data file stops with this text, and does not simulate a market."
    )
    penalty: Literal["own"] | None = Field(None, description="Written by a run whose penalty was given in Python.")
    data: DataSettings = Field(default_factory=DataSettings)
    validation: ValidationSettings = Field(default_factory=ValidationSettings)
    baseline: BaselineSettings = Field(default_factory=BaselineSettings)
    report: ReportSettings = Field(default_factory=ReportSettings)
    sweep: SweepSettings = Field(default_factory=SweepSettings)
    chosen_on: ChosenOn | None = Field(
        None, description="Written by `sweep` into its winner's config, to recognise the data that chose it."
    )

    @model_validator(mode="before")
    @classmethod
    def _charge_the_trade_cost(cls, values: Any) -> Any:
        """A `trade` model is by default charged the cost that it trains for."""
        if not isinstance(values, dict) or values.get("goal") != "trade":
            return values
        report = values.get("report", {})
        cost = values.get("cost_bps", cls.model_fields["cost_bps"].default)
        return {**values, "report": {"cost_bps": cost, **report}} if isinstance(report, dict) else values

    @model_validator(mode="after")
    def _runnable(self) -> Self:
        if self.needs_data and self.data.path is None:
            raise ValueError(f"this config needs --data FILE: {self.needs_data}")
        if self.baseline.draws * self.depth * self.factors > MAX_DRAWN_VALUES:
            raise ValueError(f"baseline.draws x depth x factors is over {MAX_DRAWN_VALUES:,}: lower baseline.draws")
        return self


def data_settings(overrides: Iterable[str]) -> DataSettings:
    """The `[data]` table from `data.KEY=VALUE` overrides alone."""
    return TrainConfig.parse(with_changes({}, parse_overrides(overrides, only=("data",)))).data
