"""What the `transfer` and `forecast` goals may do to the data and the loss."""

from typing import Annotated, Literal

from pydantic import Field

from stiefel_torch.config.base import Section

_Correlation = Annotated[float, Field(ge=-1, le=1)]
_Clip = Annotated[float, Field(ge=0.1, le=1000)] | Literal["off"]
_CLIP = "The soft limit on a return, in standard deviations for its stock and day."


class GoalSettings(Section):
    """What both goals have: the scaling of stocks, the bound on noise, and the prior on the filter."""

    scale_stocks: bool = Field(True, description="Divide each stock by its volatility, so that all count alike.")
    noise_edge: Literal["auto"] | Annotated[float, Field(ge=0.1, le=1e6)] = Field(
        "auto", description="The eigenvalue of the stocks' correlation above which a component is shared."
    )
    prior: bool = Field(True, description="Use the prior on the filter, which the next four settings describe.")
    reversal: Literal["auto"] | _Correlation = Field(
        "auto", description="The prior's centre has minus this, over k, at lag k; `auto` weighs 0, 0.02 and 0.04."
    )
    momentum: Literal["auto"] | _Correlation = Field(
        "auto", description="The prior's centre has this at each of 252 lags; `auto` weighs 0 and 0.0008."
    )
    spread: Literal["auto"] | Annotated[float, Field(ge=1e-4, le=1)] = Field(
        "auto", description="The prior's standard deviation at lag 1, as a correlation; `auto` weighs many."
    )
    spikes: Literal["auto"] | Annotated[float, Field(ge=0, le=1)] = Field(
        "auto", description="The share of lags expected to stand apart from their neighbours; `auto` weighs many."
    )


class TransferSettings(GoalSettings):
    """The `[transfer]` table."""

    clip: _Clip = Field(2.5, description=_CLIP)
    noise_weight: Literal["auto"] | Annotated[float, Field(ge=0.001, le=1)] = Field(
        "auto", description="The weight of what stocks do not share; 1 keeps it all, which leaves the prior no part."
    )
    raw_weights: bool = Field(True, description="Weigh components and days as unscaled stocks would weigh them.")
    neighbours: float = Field(0.12, ge=0, le=0.5, description="How much each lag borrows from the lag on either side.")


class ForecastSettings(GoalSettings):
    """The `[forecast]` table."""

    clip: _Clip = Field(30.0, description=_CLIP)
    scale_days: bool = Field(True, description="Divide each day by its dispersion, so that all count alike.")
    whitening: Literal["auto"] | Annotated[float, Field(ge=0, le=1)] = Field(
        "auto",
        description="How far the target's shared components are cut: 1 is to the noise edge, and `auto` is "
        "days / (days + stocks), or 0 for weekly and slower data. On channels, `auto` is periods / stocks, up to 1.",
    )
    half_life: Literal["auto", "off"] | Annotated[float, Field(ge=1)] = Field(
        "auto", description="The age at which a day counts half; `auto` is a sixth of the days, and at least 170."
    )
