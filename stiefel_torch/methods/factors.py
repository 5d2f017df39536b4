"""The factors that a researcher reads: one orthonormal basis for a whole model, in order of importance.

Each model of an ensemble has its own A, in an arbitrary rotation. What they share is the directions in which the score
changes most: the leading eigenvectors of the mean outer product of its gradient (Constantine, 2015).
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from stiefel_torch.engine.canonical import NEGLIGIBLE
from stiefel_torch.maths.cross_section import reciprocal

# Factors on which the halves agree by this much came back with another seed, with a correlation of 0.8 or more.
_STEADY = 0.7
CLEAR_SKILL = 3.5  # standard errors; the held-out blocks also made every choice, so a fair game reaches about 1


class Basis(NamedTuple):
    """A model's factors, as a run keeps them.

    Attributes:
        loadings: (inputs, factors), orthonormal. The first factor rises with the score, and the others with their
            largest loadings.
        importance: Each factor's share of the score's squared gradient.
        steadiness: How well two halves of the model agree on each factor, from 0 to 1.
        steady: Whether each is more than noise.
    """

    loadings: np.ndarray
    importance: np.ndarray
    steadiness: np.ndarray
    steady: np.ndarray

    @property
    def names(self) -> list[str]:
        return [f"factor {number}" for number in range(1, len(self.importance) + 1)]

    def labelled_loadings(self, inputs: Sequence[str]) -> pd.DataFrame:
        return pd.DataFrame(self.loadings, pd.Index(inputs, name="input"), self.names)

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame(dict(zip(self._fields[1:], self[1:], strict=True)), self.names)

    def arrays(self) -> dict[str, np.ndarray]:
        return {f"factor_{name}": values for name, values in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(*(arrays[f"factor_{name}"] for name in cls._fields))


class Factors(NamedTuple):
    """Their values are loadingsᵀ · whitening · (inputs - centre)."""

    basis: Basis
    centre: np.ndarray
    whitening: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        """(factors, inputs), on the inputs as they are given."""
        return self.basis.loadings.T @ self.whitening

    def values(self, inputs: np.ndarray) -> np.ndarray:
        """From (inputs, rows) to (factors, rows)."""
        weights = self.weights
        return weights.astype(inputs.dtype) @ inputs - (weights @ self.centre)[:, None]


def leading_factors(
    span: np.ndarray,
    gradients_of: Callable[[list[int]], np.ndarray],
    models: int,
    covariance: np.ndarray,
    score_covariance: np.ndarray,
    count: int,
    has_skill: bool,
) -> Basis:
    """The `count` directions in which a score changes most.

    Args:
        span: (inputs, directions), orthonormal. All gradients lie in it, and the other arguments are in its terms.
        gradients_of: The score's gradients (rows, directions), by some of the models that are averaged.
        models: How many there are.
        covariance: That of the inputs.
        score_covariance: The inputs' covariance with the score.
        has_skill: Whether the model did better than chance where it was held out. Models that share their dates also
            share their luck, so without skill no factor is steady.
    """

    def axes_of(some: list[int]) -> tuple[np.ndarray, np.ndarray]:
        gradients = gradients_of(some)
        sizes, axes = np.linalg.eigh(gradients.T @ gradients)
        return (sizes[::-1].clip(min=0) / (sizes.sum() or 1))[:count], axes[:, ::-1][:, :count]

    def like_the_whole(some: list[int]) -> np.ndarray:
        sizes, own = axes_of(some)
        own = own * (sizes > NEGLIGIBLE**2)  # the rest only complete the basis
        order, cosines = matched(axes, own)
        return own[:, order] * np.sign(cosines)

    def correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        both, one, other = (
            np.diag(a.T @ covariance @ b) for a, b in ((first, second), (first, first), (second, second))
        )
        return both * reciprocal(np.sqrt((one * other).clip(min=0)))

    everyone = list(range(models))
    importance, axes = axes_of(everyone)
    halves = [list(half) for half in combinations(everyone, models // 2) if 0 in half]
    agreements = [
        correlations(like_the_whole(half), like_the_whole([model for model in everyone if model not in half]))
        for half in halves
    ]
    steadiness = np.mean(agreements or [0 * importance], axis=0).clip(0, 1) * (importance > NEGLIGIBLE**2)
    loadings = span @ axes
    first_sign = score_covariance @ axes[:, 0]
    other_signs = np.power(loadings[:, 1:], 3).sum(0)  # cubing lets the largest loadings decide
    signs = np.r_[first_sign, other_signs]
    return Basis(np.where(signs < 0, -loadings, loadings), importance, steadiness, (steadiness > _STEADY) & has_skill)


def matched(loadings: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column of `loadings`, the column of `others` that is its counterpart, and their cosine.

    The most important factor chooses first. One for which no column is left has a cosine of zero.
    """
    cosines, order = loadings.T @ others, []
    for position, row in enumerate(cosines):
        order.append(np.abs(row).argmax())
        cosines[position + 1 :, order[-1]] = 0
    return np.array(order), cosines[np.arange(len(order)), order]
