"""A small ensemble of factor models, each with a linear or a network head."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from stiefel_torch.engine.device import working_set
from stiefel_torch.engine.manifold import CholeskyStiefel, ManifoldModule, ManifoldParameter


class FactorNetwork(ManifoldModule):
    """Each member turns inputs x into factors z = Aᵀ W (x - centre), and scores betaᵀ z + Uᵀ silu(Vᵀ z + c).

    With no hidden units that is the linear head. The whitening W is fixed, and is multiplied into A rather than into
    the data. A head is a target with a beta and a U of its own, such as a horizon.

    Attributes:
        centre: (inputs,).
        whitening: W, (inputs, inputs).
        A: (members, inputs, factors), with orthonormal columns.
        beta: (members, factors, heads).
        hidden: V, (members, factors, units).
        bias: c, (members, units, 1).
        output: U, (members, units, heads).

    Example:
        >>> network = fit_network(examples, settings).network
        >>> network.predict(inputs)  # (inputs, rows) to (heads, rows)
    """

    centre: Tensor
    whitening: Tensor
    hidden: Tensor
    bias: Tensor
    output: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        """`tensors` has each attribute, as `state_dict` gives them."""
        super().__init__()
        self.register_buffer("centre", tensors["centre"])
        self.register_buffer("whitening", tensors["whitening"])
        self.A = ManifoldParameter(tensors["A"], manifold=CholeskyStiefel())
        self.beta = nn.Parameter(tensors["beta"])
        self.units = tensors["hidden"].shape[-1]
        for name in ("hidden", "bias", "output"):
            if self.units:
                self.register_parameter(name, nn.Parameter(tensors[name]))
            else:  # optimisers are not shown empty parameters
                self.register_buffer(name, tensors[name])

    def with_tensors(self, **changed: Tensor) -> Self:
        """A copy, in which the named attributes are replaced."""
        tensors = self.state_dict() | changed
        return type(self)({name: values.detach().clone() for name, values in tensors.items()})

    def on(self, device: torch.device) -> Self:
        """The network on `device`: itself if it is there, or else a copy."""
        return self if self.A.device == device else self.with_tensors().to(device)

    @property
    def loadings(self) -> Tensor:
        """Aᵀ W, the factors' weights on the inputs as they are given: (members, factors, inputs)."""
        return self.A.mT @ self.whitening

    def forward(self, inputs: Tensor) -> Tensor:
        """Scores (members, periods, heads, stocks) of each member's own inputs (members, periods, inputs, stocks)."""
        loadings = self.loadings[:, None]
        return self.head(loadings @ inputs - loadings @ self.centre[:, None])

    def head(self, factors: Tensor) -> Tensor:
        """Scores (members, periods, heads, stocks) of factors (members, periods, factors, stocks)."""
        scores = self.beta.mT[:, None] @ factors
        if not self.units:
            return scores
        units = silu((self.hidden.mT[:, None] @ factors).add_(self.bias[:, None]))
        return scores + self.output.mT[:, None] @ units

    @torch.no_grad()
    def factors(self, inputs: Tensor, chosen: slice = slice(None)) -> Tensor:
        """The part (members, factors, rows) of the factors that is due to the `chosen` of `inputs` (inputs, rows)."""
        loadings = self.loadings[..., chosen]
        weights = loadings.flatten(0, 1)
        factors = torch.addmm(-weights @ self.centre[chosen, None], weights, inputs[chosen])
        return factors.unflatten(0, loadings.shape[:2])

    @torch.no_grad()
    def mean_score(self, factors: Tensor) -> Tensor:
        """The members' mean score (heads, rows) of `factors` (members, factors, rows)."""
        rows = working_set(factors.device) // (len(factors) * max(1, self.units))
        return torch.cat([self.head(part[:, None]).mean(0)[0] for part in factors.split(rows, -1)], -1)

    @torch.no_grad()
    def predict(self, inputs: Tensor) -> Tensor:
        """The members' mean score (heads, rows) of `inputs` (inputs, rows)."""
        if self.units:
            return self.mean_score(self.factors(inputs))
        weights = (self.beta.mT @ self.loadings).mean(0)
        return torch.addmm(-weights @ self.centre[:, None], weights, inputs)

    def member(self, position: int) -> Self:
        """One member alone."""
        own = ("A", "beta", "hidden", "bias", "output")
        return self.with_tensors(**{name: getattr(self, name)[position, None] for name in own})

    def linear_part(self) -> Self:
        """A copy without the hidden units."""
        return self.with_tensors(hidden=self.hidden[..., :0], bias=self.bias[:, :0], output=self.output[:, :0])

    def scaled(self, sizes: Tensor) -> Self:
        """A copy whose scores are multiplied by `sizes` (members, heads)."""
        return self.with_tensors(beta=self.beta * sizes[:, None], output=self.output * sizes[:, None])

    def averaged(self, means: Mapping[str, Tensor]) -> Self:
        """The network with these mean values of its parameters over some steps (Izmailov et al., 2018).

        A mean of orthonormal matrices is Q·R for an orthonormal Q. The head takes R over, which changes no score.
        """
        a = self.A.manifold.projx(means["A"])
        r = torch.linalg.solve_ex(a.mT @ a, a.mT @ means["A"]).result
        heads = {name: r @ means[name] for name in ("beta", "hidden") if name in means}
        return self.with_tensors(**{**means, **heads, "A": a})
