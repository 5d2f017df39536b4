"""The HTML report's settings."""

from pydantic import Field

from stiefel_torch.config.base import Section


class ReportSettings(Section):
    """The `[report]` table."""

    quantiles: int = Field(5, ge=2, le=100, description="How many portfolios the ranking is cut into.")
    cost_bps: float = Field(5.0, ge=0, description="The cost of trading, in basis points of the value traded.")
