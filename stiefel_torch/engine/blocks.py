"""Work on a panel (stocks, days) a few stocks at a time.

A temporary the size of a large panel is mapped afresh by the system, which costs more than the arithmetic on it. Small
ones are reused, and stay in the cache.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from stiefel_torch.engine.device import working_set


def blocks(*panels: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Views of the same stocks from each of `panels`."""
    rows = max(1, working_set(panels[0].device) // max(1, panels[0].shape[1]))
    return zip(*(panel.split(rows) for panel in panels), strict=True)


def total(function: Callable[..., Tensor], *panels: Tensor, dim: int) -> Tensor:
    """The sum of the elementwise `function(*panels)` along `dim`, which is kept."""
    parts = [function(*block).sum(dim, keepdim=True) for block in blocks(*panels)]
    if len(parts) == 1:
        return parts[0]
    return torch.cat(parts) if dim else torch.cat(parts).sum(0, keepdim=True)


def sum_of_squares(values: Tensor, dim: int) -> Tensor:
    """The sum of squares along `dim`, which is kept."""
    return total(torch.square, values, dim=dim)


def count(flags: Tensor, dim: int) -> Tensor:
    """How many `flags` are set along `dim`, which is kept. Floats are added ten times as fast as integers."""
    return total(Tensor.float, flags, dim=dim)


def inverse_root(squares: Tensor) -> Tensor:
    """1 / √squares, and zero where there is nothing to scale."""
    return squares.rsqrt().nan_to_num_(posinf=0.0)
