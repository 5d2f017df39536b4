"""The settings that the backtest and the HTML report share."""

from typing import Any

from pydantic import Field

from stiefel_torch.config.base import Section
from stiefel_torch.config.model import ModelSettings


class ReportSettings(Section):
    """The `[report]` table."""

    quantiles: int = Field(5, ge=2, le=100, description="How many portfolios the ranking is cut into.")
    cost_bps: float = Field(
        5.0,
        ge=0,
        le=10_000,
        description="The main cost of trading, in basis points of the value traded; under `trade`, `cost_bps`.",
    )


def with_trade_cost(values: Any) -> Any:
    """A run's unparsed settings, in which a `trade` model is by default charged the cost that it trains for."""
    if not isinstance(values, dict) or values.get("goal") != "trade":
        return values
    report, cost = values.get("report", {}), values.get("cost_bps", ModelSettings.model_fields["cost_bps"].default)
    return {**values, "report": {"cost_bps": cost, **report}} if isinstance(report, dict) else values
