"""What a model of channels or features adds to A and beta: a whitening before them, and a small network beside beta."""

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
