"""Everything that decides a fit."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from stiefel_torch.config.base import Section
from stiefel_torch.config.book import BookSettings
from stiefel_torch.config.goals import ForecastSettings, TransferSettings
from stiefel_torch.config.registry import Registry
from stiefel_torch.config.training import HEADS, Device, TrainingSettings


class Goal(NamedTuple):
    """What a model is for. Code is named as "module:name".

    Attributes:
        protocol: What is held out to judge it: "later_dates", "other_stocks" or "in_sample".
        prepare: The function that makes the plain filter's training data.
        on_returns: The goal's method on returns alone.
        on_channels: Its method on channels of bars, if it has one.
    """

    protocol: str
    prepare: str = "stiefel_torch.methods.goals.training_set:plain_set"
    on_returns: str = "stiefel_torch.methods.goals.method:StiefelFilter"
    on_channels: str | None = None

    def home(self, channels: bool) -> str:
        return self.on_channels if channels and self.on_channels else self.on_returns


_TRADE = "stiefel_torch.methods.trade:TradeModel"
GOALS = Registry(
    "stiefel_torch.goals",
    {
        "forecast": Goal(
            "later_dates",
            prepare="stiefel_torch.methods.goals.forecast:prepare",
            on_channels="stiefel_torch.methods.bars.method:ChannelModel",
        ),
        "transfer": Goal("other_stocks", prepare="stiefel_torch.methods.goals.transfer:prepare"),
        "in_sample": Goal("in_sample"),
        "trade": Goal("later_dates", on_returns=_TRADE, on_channels=_TRADE),
    },
)
USER_CHANNELS = Registry("stiefel_torch.channels", {})  # read only where `inputs` names them


class ModelSettings(Section):
    """The top-level keys of a training config, and the tables that shape the model."""

    goal: Annotated[str, GOALS] = Field(
        "forecast", description="What the model is for: later dates, other stocks, the plain optimum, or net profit."
    )
    depth: int = Field(250, ge=1, le=2500, description="How many past returns a prediction uses: the rows of A.")
    factors: int = Field(10, ge=1, description="The columns of A.")
    horizons: list[Annotated[int, Field(ge=1)]] = Field(
        [1],
        min_length=1,
        max_length=64,
        description="Forward returns, in periods, that share A with a beta each; [1, 5, 21] under `trade`.",
    )
    delay: int = Field(
        0, ge=0, le=1000, description="Periods between the last input and the start of the target; 1 under `trade`."
    )
    inputs: list[str] | None = Field(
        None,
        min_length=1,
        description='The fields to learn from; if unset, all of the bars. `["returns"]` is the plain filter, and '
        '`["bars", "pe"]` adds a column, or a registered channel of that name.',
    )
    head: Annotated[str, HEADS] = Field(
        "auto",
        description="What turns factors of channels into a score: a `linear` beta, a small `network` too, or `auto` "
        "to weigh the two by held-out evidence. Naming one makes channels of closes alone, too.",
    )
    cost_bps: float = Field(
        10.0, ge=0, le=10_000, description="The cost that `trade` trains for, in basis points of the value traded."
    )
    market: Literal["auto", "none", "mean", "beta"] = Field(
        "auto",
        description="How the market's move is removed; `auto` is `mean` for later dates, otherwise `none`.",
    )
    neutral: Literal["none", "groups"] = Field(
        "none", description="`groups` makes training, scores and books neutral within each of `data.groups`."
    )
    min_history: float = Field(0.5, ge=0, le=1, description="The share of its lags that a stock needs to be scored.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds the folds, the random search and a random start.")
    device: Device = Field(
        "auto", description="`cpu`, `cuda`, a card such as `cuda:1`, or `auto`: a GPU for large work that fits on it."
    )
    dtype: Literal["float32", "float64"] = Field("float32", description="For training; results are always float64.")
    log_every: int = Field(5, ge=1, description="TensorBoard gets the first ten steps, the last, and one in this many.")
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    transfer: TransferSettings = Field(default_factory=TransferSettings)
    forecast: ForecastSettings = Field(default_factory=ForecastSettings)
    book: BookSettings = Field(default_factory=BookSettings)

    @model_validator(mode="before")
    @classmethod
    def _trade_defaults(cls, values: Any) -> Any:
        is_trade = isinstance(values, dict) and values.get("goal") == "trade"
        return {"delay": 1, "horizons": [1, 5, 21], **values} if is_trade else values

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
        return "mean" if GOALS[self.goal].protocol == "later_dates" else "none"

    @property
    def traded_book(self) -> BookSettings:
        """`book`, with what the goal and `neutral` imply."""
        implied: dict[str, Any] = {"neutral": True} if self.neutral == "groups" else {}
        if self.goal == "trade" and self.book.kind != "top":
            implied |= {"kind": "optimal", "holding": "auto"}
        return self.book.model_copy(update=implied)

    def uses_channels(self, fields: Collection[str]) -> bool:
        """Whether the model reads channels of data that have these `fields`, rather than filtering their returns."""
        goal = GOALS[self.goal]
        if goal.on_channels == goal.on_returns:
            return True
        if goal.on_channels is None or self.inputs == ["returns"]:
            return False
        return self.inputs is not None or self.head != "auto" or bool(set(fields) - {"close"})
