"""Ridge regression (Hoerl and Kennard, 1970), from the normal equations: w = (XᵀX + alpha·I)⁻¹ Xᵀy."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from stiefel_torch.maths.cross_section import library

_LEAST_VARIANCE = 1e-14  # of the mean variance: below it, an eigenvalue is rounding error


@dataclass(frozen=True)
class NormalEquations:
    """All that a linear regression needs of its rows, in float64. Those of two sets of rows add up.

    They are NumPy arrays. Sums, `path` and its `weights` also work on tensors.

    Attributes:
        gram: XᵀX, (inputs, inputs).
        cross: Xᵀy, (inputs,); or (targets, inputs) for several targets at once.
        rows: The number of rows.
    """

    gram: Any
    cross: Any
    rows: float

    @classmethod
    def of(cls, inputs: np.ndarray, target: np.ndarray) -> "NormalEquations":
        """From `inputs` (rows, inputs) and `target` (rows,)."""
        inputs = inputs.astype(np.float64, copy=False)
        return cls(inputs.T @ inputs, target @ inputs, len(target))

    def __add__(self, other: "NormalEquations") -> "NormalEquations":
        return NormalEquations(self.gram + other.gram, self.cross + other.cross, self.rows + other.rows)

    def __sub__(self, other: "NormalEquations") -> "NormalEquations":
        return NormalEquations(self.gram - other.gram, self.cross - other.cross, self.rows - other.rows)

    def per_row(self) -> "NormalEquations":
        """The mean over the rows, in place of their sum."""
        return NormalEquations(self.gram / self.rows, self.cross / self.rows, 1)

    def among(self, chosen: np.ndarray) -> "NormalEquations":
        """The equations of the `chosen` inputs alone."""
        return NormalEquations(self.gram[np.ix_(chosen, chosen)], self.cross[..., chosen], self.rows)

    def in_basis(self, basis: np.ndarray) -> "NormalEquations":
        """The equations of the combinations X·basis."""
        return NormalEquations(basis.T @ self.gram @ basis, self.cross @ basis, self.rows)

    def ridge(self, alpha: float) -> np.ndarray:
        """The weights for one penalty, shaped as `cross`."""
        return np.linalg.solve(self.gram + alpha * np.eye(len(self.gram)), self.cross.T).T

    def path(self) -> "RidgePath":
        """The ridge for many penalties, at the cost of one eigendecomposition."""
        variances, axes = library(self.gram).linalg.eigh(self.gram)
        variances = variances.clip(min=max(_LEAST_VARIANCE * float(variances.mean()), 1e-300))
        return RidgePath(variances, axes, self.cross @ axes, self.rows)


@dataclass(frozen=True)
class RidgePath:
    """Normal equations along the principal `axes` of the inputs, where XᵀX is the diagonal of `variances`."""

    variances: Any
    axes: Any
    cross: Any
    rows: float

    def weights(self, alphas: Any) -> Any:
        """The weights for each penalty: (alphas, inputs), or (alphas, targets, inputs)."""
        return library(self.cross).stack([self.cross / (self.variances + alpha) for alpha in alphas]) @ self.axes.T

    def leverages(self, inputs: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """(alphas, rows): how much each row of `inputs` moves its own fit, for leave-one-out errors."""
        return 1 / (self.variances + alphas[:, None]) @ (inputs @ self.axes).T ** 2

    def likeliest(self, alphas: np.ndarray, target_squares: float) -> float:
        """The penalty with the highest marginal likelihood (MacKay, 1992), for one target with yᵀy = `target_squares`.

        A penalty is the ratio of the noise's variance to that of a Gaussian prior on the weights.
        """
        explained = (self.cross**2 / (self.variances + alphas[:, None])).sum(1)
        misfit = self.rows * np.log((target_squares - explained).clip(min=1e-300))
        complexity = np.log1p(self.variances / alphas[:, None]).sum(1)
        return float(alphas[np.argmin(misfit + complexity)])


def pooled(parts: Iterable[NormalEquations]) -> NormalEquations:
    """The equations of all the parts' rows together. Only one part is in memory at a time."""
    return reduce(operator.add, parts)
