"""Stock-return factors on the Stiefel manifold.

The model is in `engine/`. `validation/experiment.py` is the way from data to a verdict, and docs/architecture.md maps
the rest. The public names below load on first use, so importing the package is instant.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from stiefel_torch.errors import StiefelError

if TYPE_CHECKING:
    from stiefel_torch.api.backtest import backtest
    from stiefel_torch.api.factors import StiefelFactors, make_channels, mean_cosine_loss
    from stiefel_torch.api.ranker import StiefelRanker
    from stiefel_torch.api.validation import load_run, validate
    from stiefel_torch.data.panel import Panel as Bars
    from stiefel_torch.data.reader import read_bars, read_returns
    from stiefel_torch.data.simulated import simulate_bars, simulate_market
    from stiefel_torch.engine.canonical import canonical_form
    from stiefel_torch.engine.model import FactorModel

_HOMES = {
    "Bars": "data.panel:Panel",
    "FactorModel": "engine.model:FactorModel",
    "StiefelFactors": "api.factors:StiefelFactors",
    "StiefelRanker": "api.ranker:StiefelRanker",
    "backtest": "api.backtest:backtest",
    "canonical_form": "engine.canonical:canonical_form",
    "load_run": "api.validation:load_run",
    "make_channels": "api.factors:make_channels",
    "mean_cosine_loss": "api.factors:mean_cosine_loss",
    "read_bars": "data.reader:read_bars",
    "read_returns": "data.reader:read_returns",
    "simulate_bars": "data.simulated:simulate_bars",
    "simulate_market": "data.simulated:simulate_market",
    "validate": "api.validation:validate",
}

__all__ = [
    "Bars",
    "FactorModel",
    "StiefelError",
    "StiefelFactors",
    "StiefelRanker",
    "backtest",
    "canonical_form",
    "load_run",
    "make_channels",
    "mean_cosine_loss",
    "read_bars",
    "read_returns",
    "simulate_bars",
    "simulate_market",
    "validate",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}.{_HOMES[name]}")


def __dir__() -> list[str]:
    return __all__
