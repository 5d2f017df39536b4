"""How scores become positions in the backtest, and what trading them costs."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stiefel_torch.config.base import Section

_MANDATE = ("long_only", "max_weight", "tracking_error", "max_group_weight", "max_participation")


class BookSettings(Section):
    """The `[book]` table. The main cost and the number of quantiles are in `[report]`."""

    kind: Literal["quantile", "proportional", "top", "optimal"] = Field(
        "quantile",
        description="Top quantile against bottom, weights in proportion to the score, long the `top` best stocks, or "
        "the optimiser's. A mandate implies `optimal`, and so does the goal `trade`, unless this is `top`.",
    )
    long_only: bool = Field(
        False, description="Mandate: be fully invested, sell nothing short, and track the benchmark."
    )
    max_weight: float | None = Field(None, gt=0, le=1, description="Mandate: the largest position, long or short.")
    tracking_error: float | None = Field(
        None,
        ge=0.001,
        le=1,
        description="Mandate: the ceiling on the yearly tracking error, 0.05 if unset. For a long-short book, on its "
        "volatility; if unset, that book is at most long 1 and short 1.",
    )
    max_group_weight: float | None = Field(
        None, ge=0, le=1, description="Mandate: how far each group's weight may lie from the benchmark's, or from zero."
    )
    max_participation: float | None = Field(
        None, gt=0, le=1, description="Mandate: the most that an order may be of its stock's usual volume in a period."
    )
    capital: float | None = Field(
        None, gt=0, le=1e16, description="The fund's size, in the prices' currency. With it, trades pay market impact."
    )
    impact: float = Field(
        1.0, ge=0, le=100, description="Trading a period's whole volume moves the price by this many volatilities."
    )
    lot: int = Field(1, ge=1, le=1_000_000, description="With `capital`, orders come in multiples of this many shares.")
    sale_tax_bps: float = Field(0.0, ge=0, le=10_000, description="A further cost on sales alone, such as stamp duty.")
    top: int = Field(50, ge=1, description="How many stocks the `top` book holds.")
    replace: int = Field(5, ge=1, description="The most stocks that the `top` book swaps at one time.")
    holding: Literal["auto"] | Annotated[int, Field(ge=1, le=2500)] = Field(
        "auto", description="Periods that each overlapping tranche is held; `auto` is the horizon, or 1 for `top`."
    )
    rebalance: Literal["period", "weekly", "monthly"] = Field(
        "period", description="Trade every period, or replace the whole book once a week or month."
    )
    delay: Literal["auto"] | Annotated[int, Field(ge=0, le=1000)] = Field(
        "auto", description="Periods from a score's last input to its trade; `auto` is the model's `delay`."
    )
    costs_bps: list[Annotated[float, Field(ge=0, le=10_000)]] = Field(
        [0.0, 10.0, 20.0], max_length=20, description="Costs to show beside `report.cost_bps`."
    )
    borrow_bps: float = Field(
        0.0, ge=0, le=100_000, description="The yearly fee on short positions, in basis points of their value."
    )
    most_traded: int | None = Field(
        None, ge=2, description="Open positions only in this many stocks, by mean value traded over 21 periods."
    )
    min_traded_value: float | None = Field(
        None, gt=0, description="Open positions only where close x volume, over 21 periods, averages this much."
    )
    price_limit: Literal["auto", "off"] | Annotated[float, Field(gt=0)] = Field(
        "auto",
        description="Buy nothing after a rise of this size, and sell nothing after such a fall: 0.095 where prices may "
        "move by 10%. `auto` finds each stock's limits in the data.",
    )
    half_spread_bps: Literal["auto"] | Annotated[float, Field(ge=0, le=10_000)] = Field(
        "auto",
        description="Half the bid-ask spread, paid on each trade beside the cost. `auto` charges each stock what its "
        "prices clearly show, which for a liquid one is nothing.",
    )
    delisting_return: float = Field(
        -1.0,
        ge=-1,
        le=0,
        description="What a stock that vanishes after a fall may have returned. An answer must hold both with this "
        "and with a sale at the last price.",
    )
    neutral: bool = Field(False, description="Keep each of `data.groups` at its neutral weight, so that none is a bet.")

    @model_validator(mode="after")
    def _one_holding_rule(self) -> Self:
        if self.rebalance != "period" and self.holding != "auto":
            raise ValueError(
                f"book.rebalance = {self.rebalance!r} holds each book until the next, so book.holding cannot be set too"
            )
        return self

    @model_validator(mode="after")
    def _mandate_fits(self) -> Self:
        broken = [key for key in self.mandate if (self.kind, key) != ("top", "long_only")]
        if broken and self.kind in ("proportional", "top"):
            raise ValueError(f"book.{broken[0]} needs the optimiser, so book.kind cannot be {self.kind!r}")
        if self.max_participation and not self.capital:
            raise ValueError("book.max_participation needs book.capital, to tell an order's size")
        if self.is_optimal and self.holding != "auto":
            raise ValueError("the optimiser decides how long to hold, so book.holding cannot be set")
        return self

    @property
    def mandate(self) -> dict[str, float]:
        """The constraints that are set."""
        return {key: value for key in _MANDATE if (value := getattr(self, key)) is not None and value is not False}

    @property
    def is_optimal(self) -> bool:
        return self.kind == "optimal" or (self.kind == "quantile" and bool(self.mandate))

    @property
    def is_long_only(self) -> bool:
        return self.long_only or self.kind == "top"

    @property
    def needs_volume(self) -> bool:
        return bool(self.most_traded or self.min_traded_value or self.capital)

    def tranches(self, horizon: int) -> int:
        """How many overlapping books are held at once, each for as many periods."""
        if self.holding != "auto":
            return self.holding
        return 1 if self.kind == "top" or self.is_optimal or self.rebalance != "period" else horizon


class ReportSettings(Section):
    """The `[report]` table."""

    quantiles: int = Field(5, ge=2, le=100, description="How many portfolios the ranking is cut into.")
    cost_bps: float = Field(
        5.0,
        ge=0,
        le=10_000,
        description="The main cost of trading, in basis points of the value traded; under `trade`, `cost_bps`.",
    )
