"""The optimiser's settings."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from stiefel_torch.config.base import Section
from stiefel_torch.config.registry import Registry

LOSSES = Registry(
    "stiefel_torch.losses",
    {
        "cosine": "stiefel_torch.engine.losses:cosine",
        "mse": "stiefel_torch.engine.losses:mse",
        "rank": "stiefel_torch.engine.losses:rank_correlation",
    },
    takes_own=True,
)
OPTIMIZERS = Registry(
    "stiefel_torch.optimizers",
    {
        "adam": "stiefel_torch.engine.optimizers:adam",
        "sgd": "stiefel_torch.engine.optimizers:sgd",
        "line_search": "stiefel_torch.engine.optimizers:line_search",
    },
    takes_own=True,
)
MANIFOLDS = Registry(
    "stiefel_torch.manifolds",
    {
        "euclidean": "stiefel_torch.engine.manifold:CholeskyStiefel",
        "canonical": "stiefel_torch.engine.manifold:CanonicalStiefel",
    },
    takes_own=True,
)
HEADS = Registry("stiefel_torch.heads", dict.fromkeys(("auto", "linear", "network")), takes_own=True)


def _checked_device(name: str) -> str:
    assert re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", name), "'auto', 'cpu', 'cuda', or a card such as 'cuda:1'"
    return name


Device = Annotated[str, AfterValidator(_checked_device)]


class TrainingSettings(Section):
    """The `[training]` table."""

    loss: Annotated[str, LOSSES] = Field(
        "cosine",
        description="The mean cosine, the mean squared error, or a smooth rank correlation. "
        "A run writes `own` for a part that was given in Python.",
    )
    optimizer: Annotated[str, OPTIMIZERS] = Field(
        "adam", description="geoopt's RiemannianAdam, RiemannianSGD or RiemannianLineSearch."
    )
    manifold: Annotated[str, MANIFOLDS] = Field("euclidean", description="The metric on the Stiefel manifold.")
    batch_periods: int | None = Field(
        None, ge=1, description="Periods drawn for each step; if unset, a filter takes all, and a network chooses."
    )
    steps: int = Field(500, ge=0, le=1_000_000, description="The most steps to take.")
    tolerance: Literal["auto"] | Annotated[float, Field(ge=0)] = Field(
        "auto",
        description="Stop when the estimated gain in mean cosine is below this; `auto` finds the plain optimum to "
        "about five decimals, and is 2e-5 under a prior. On channels it is the held-out gain from doubling the steps, "
        "and `auto` stops only at a loss.",
    )
    learning_rate: float = Field(
        0.9, ge=0, description="A's first step, as a multiple of the estimated angle from the start to the optimum."
    )
    beta_learning_rate: float = Field(0.9, ge=0, description="The same for beta.")
    schedule: Literal["adaptive", "constant", "cosine", "plain"] = Field(
        "adaptive",
        description="`adaptive` lengthens steps while gradients agree; `cosine` fades to zero at `steps`; "
        "`plain` hands geoopt the rates as they are.",
    )
    adam_betas: list[Annotated[float, Field(ge=0, lt=1)]] = Field(
        [0.5, 0.999], min_length=2, max_length=2, description="Adam's decay rates; the first builds up over 16 steps."
    )
    init: str = Field(
        "covariance", description="The start: `covariance` (with the target), `random`, or the folder of a saved run."
    )
