"""Per-period Gram matrices: a linear model on any set of periods then costs a sum and a small solve."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from stiefel_torch.inputs.features import ranked
from stiefel_torch.inputs.memory import remembered_lately
from stiefel_torch.methods.tables.base import Sample


@dataclass(frozen=True)
class NormalEquations:
    """XᵀX (features, features), Xᵀy (features,) and the number of rows."""

    gram: np.ndarray
    cross: np.ndarray
    rows: float

    @classmethod
    def of(cls, inputs: np.ndarray, target: np.ndarray) -> "NormalEquations":
        inputs = inputs.astype(np.float64, copy=False)
        return cls(inputs.T @ inputs, target @ inputs, len(target))

    def __add__(self, other: "NormalEquations") -> "NormalEquations":
        return NormalEquations(self.gram + other.gram, self.cross + other.cross, self.rows + other.rows)

    def __sub__(self, other: "NormalEquations") -> "NormalEquations":
        return NormalEquations(self.gram - other.gram, self.cross - other.cross, self.rows - other.rows)

    def among(self, chosen: np.ndarray) -> "NormalEquations":
        """Those of the `chosen` features alone."""
        return NormalEquations(self.gram[np.ix_(chosen, chosen)], self.cross[chosen], self.rows)

    def ridge(self, alpha: float) -> np.ndarray:
        """The weights (XᵀX + alpha·I)⁻¹ Xᵀy."""
        system = self.gram.copy()
        system.flat[:: len(system) + 1] += alpha
        return cho_solve(cho_factor(system.T, overwrite_a=True, check_finite=False), self.cross, check_finite=False)

    def ridge_path(self, alphas: np.ndarray) -> np.ndarray:
        """The ridge weights (features, alphas), from one eigendecomposition."""
        variances, axes = np.linalg.eigh(self.gram)
        return axes @ ((self.cross @ axes)[:, None] / (variances[:, None] + alphas))


def total(parts: Iterable[NormalEquations]) -> NormalEquations:
    """The sum, with one part in memory at a time."""
    return reduce(operator.add, parts)


def centred(values: np.ndarray) -> np.ndarray:
    """Columns less their means, in float64. Within one period that stands for an intercept."""
    return values - values.mean(0, dtype=np.float64)


@remembered_lately
def rank_equations(sample: Sample) -> NormalEquations:
    """One period's ranked features against its ranked returns, both centred."""
    return NormalEquations.of(centred(sample.take(ranked)), sample.ranks)
