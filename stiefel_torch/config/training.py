"""The optimiser's settings."""

from typing import Annotated, Literal

from pydantic import Field

from stiefel_torch.config.base import Section


class TrainingSettings(Section):
    """The `[training]` table."""

    steps: int = Field(500, ge=0, le=1_000_000, description="The most RiemannianAdam steps to take.")
    tolerance: float = Field(5e-7, ge=0, description="Stop when the estimated gain in mean cosine is below this.")
    learning_rate: float = Field(
        0.9, ge=0, description="A's first step, as a multiple of the estimated angle from the start to the optimum."
    )
    beta_learning_rate: float = Field(0.9, ge=0, description="The same for beta.")
    schedule: Literal["adaptive", "constant", "cosine"] = Field(
        "adaptive", description="`adaptive` lengthens steps while gradients agree; `cosine` fades to zero at `steps`."
    )
    adam_betas: list[Annotated[float, Field(ge=0, lt=1)]] = Field(
        [0.5, 0.999], min_length=2, max_length=2, description="Adam's decay rates; the first builds up over 16 steps."
    )
    init: str = Field(
        "covariance", description="The start: `covariance` (with the target), `random`, or the folder of a saved run."
    )
