"""Stock-return factors on the Stiefel manifold. Names load on first use, so importing the package is instant."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from stiefel_torch.errors import StiefelError

if TYPE_CHECKING:
    from stiefel_torch.api.factors import StiefelFactors, mean_cosine_loss
    from stiefel_torch.api.ranker import StiefelRanker, backtest
    from stiefel_torch.data.reader import read_returns
    from stiefel_torch.data.simulated import simulate_market
    from stiefel_torch.engine.canonical import canonical_form
    from stiefel_torch.engine.model import FactorModel

# If it has allocated nothing yet, PyTorch then asks Linux for huge pages, as NumPy does by default. Page faults are
# otherwise a third of a large fit's time.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

__all__ = [
    "FactorModel",
    "StiefelError",
    "StiefelFactors",
    "StiefelRanker",
    "backtest",
    "canonical_form",
    "mean_cosine_loss",
    "read_returns",
    "simulate_market",
]

_HOMES = {
    "FactorModel": "engine.model",
    "StiefelFactors": "api.factors",
    "StiefelRanker": "api.ranker",
    "backtest": "api.ranker",
    "canonical_form": "engine.canonical",
    "mean_cosine_loss": "api.factors",
    "read_returns": "data.reader",
    "simulate_market": "data.simulated",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
