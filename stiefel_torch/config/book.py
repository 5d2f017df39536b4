"""How scores become positions in the backtest, and what trading them costs."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stiefel_torch.config.base import Section


class BookSettings(Section):
    """The `[book]` table. The main cost and the number of quantiles are in `[report]`."""

    kind: Literal["quantile", "proportional", "top"] = Field(
        "quantile",
        description="Top quantile against bottom, weights in proportion to the score, or long the `top` best stocks.",
    )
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
    neutral: bool = Field(False, description="Choose stocks within each of `data.groups`, so that no group is a bet.")

    @model_validator(mode="after")
    def _one_holding_rule(self) -> Self:
        if self.rebalance != "period" and self.holding != "auto":
            raise ValueError(
                f"book.rebalance = {self.rebalance!r} holds each book until the next, so book.holding cannot be set too"
            )
        return self

    def tranches(self, horizon: int) -> int:
        """How many overlapping books are held at once, each for as many periods."""
        if self.holding != "auto":
            return self.holding
        return 1 if self.kind == "top" or self.rebalance != "period" else horizon


class ReportSettings(Section):
    """The `[report]` table."""

    quantiles: int = Field(5, ge=2, le=100, description="How many portfolios the ranking is cut into.")
    cost_bps: float = Field(
        5.0,
        ge=0,
        le=10_000,
        description="The main cost of trading, in basis points of the value traded; under `trade`, `cost_bps`.",
    )
