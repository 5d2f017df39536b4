"""What a model of channels or features adds to A and beta: a whitening before them, and a small network beside beta."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import silu


class NetworkHead(nn.Module):
    """One hidden layer on the factors z: Uᵀ silu(Vᵀ z + c).

    Args:
        hidden: V, (models, factors, units).
        bias: c, (models, units, 1).
        output: U, (models, units, outputs).
    """

    def __init__(self, hidden: Tensor, bias: Tensor, output: Tensor) -> None:
        super().__init__()
        self.hidden = nn.Parameter(hidden)
        self.bias = nn.Parameter(bias)
        self.output = nn.Parameter(output)

    def forward(self, factors: Tensor) -> Tensor:
        """From (models, periods, factors, stocks) to (models, periods, outputs, stocks)."""
        units = (self.hidden.mT[:, None] @ factors).add_(self.bias[:, None])
        return self.output.mT[:, None] @ silu(units)


class UserHead(nn.Module):
    """A user's module for each model: Uᵀ module(Vᵀ z).

    V and U are not trained. They start as identities, and let an ensemble turn its factors and rescale its scores
    without knowing what is inside a module.

    Args:
        members: Each takes (rows, factors) to (rows, outputs).
        hidden: V, (models, factors, factors).
        output: U, (models, outputs, outputs).
    """

    hidden: Tensor
    output: Tensor

    def __init__(self, members: Iterable[nn.Module], hidden: Tensor, output: Tensor) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.register_buffer("hidden", hidden)
        self.register_buffer("output", output)

    def forward(self, factors: Tensor) -> Tensor:
        """From (models, periods, factors, stocks) to (models, periods, outputs, stocks)."""
        rows = factors.mT.flatten(1, 2) @ self.hidden
        scores = torch.stack([member(own) for member, own in zip(self.members, rows, strict=True)]) @ self.output
        return scores.unflatten(1, (factors.shape[1], factors.shape[3])).mT


class Whitening(nn.Module):
    """The fixed map W (x - centre), which standardises the inputs and takes out some of their correlation.

    Args:
        centre: (inputs,).
        whitening: W, (inputs, inputs).
    """

    centre: Tensor
    whitening: Tensor

    def __init__(self, centre: Tensor, whitening: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("whitening", whitening)

    def forward(self, loadings: Tensor, inputs: Tensor) -> Tensor:
        """`loadings` · W (inputs - centre). W is multiplied into the loadings, which are far smaller than the data."""
        loadings = loadings @ self.whitening
        return loadings @ inputs - loadings @ self.centre[:, None]
