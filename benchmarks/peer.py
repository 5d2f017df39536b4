"""The peer: the recipe that the repository Yleo-Aubry/ens-qrt-challenge-2022 describes for the QRT challenge.

It averages two unit filters: a ridge regression in which calm days count for more, and the maximum of the mean cosine
under a small penalty on roughness, found by L-BFGS from the ridge. Returns are (stocks, days) arrays with no gaps.
"""

import numpy as np
from alternatives import DEPTH, lag_tensor
from scipy.optimize import minimize

RIDGE_PENALTY = 1e4
ROUGHNESS_PENALTY = 3e-5 * DEPTH


class Recipe:
    def __init__(self, returns: np.ndarray) -> None:
        self.rows = lag_tensor(returns).reshape(-1, DEPTH)  # one for each stock and day
        self.targets = returns[:, DEPTH:]
        self.day_lengths = np.linalg.norm(self.targets, axis=0)
        self.directions = self.targets / self.day_lengths

    def ridge(self) -> np.ndarray:
        day_weights = 1 / self.day_lengths
        weighted = self.rows.T * np.tile(day_weights / day_weights.mean(), len(self.targets))
        normal_matrix = weighted @ self.rows + RIDGE_PENALTY * np.eye(DEPTH)
        return normalised(np.linalg.solve(normal_matrix, weighted @ self.targets.ravel()))

    def ascend(self, start: np.ndarray, penalty: float) -> np.ndarray:
        return normalised(minimize(self.objective, start, args=(penalty,), jac=True, method="L-BFGS-B").x)

    def objective(self, weights: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        """penalty · Σ (w[k + 1] - w[k])² / |w|² less the mean cosine, and its gradient."""
        scores = (self.rows @ weights).reshape(self.targets.shape)
        inverse = 1 / np.linalg.norm(scores, axis=0)
        scores *= inverse
        cosines = np.einsum("sd,sd->d", scores, self.directions)
        cosine_slope = ((self.directions - scores * cosines) * inverse).ravel() @ self.rows / len(cosines)
        jumps, energy = np.diff(weights), weights @ weights
        roughness = jumps @ jumps / energy
        roughness_slope = -2 * (np.diff(jumps, prepend=0, append=0) + roughness * weights) / energy
        return penalty * roughness - cosines.mean(), penalty * roughness_slope - cosine_slope


def normalised(weights: np.ndarray) -> np.ndarray:
    return weights / np.linalg.norm(weights)


def peer(returns: np.ndarray) -> np.ndarray:
    """The published filter; entry k weighs the return k + 1 days back."""
    recipe = Recipe(returns)
    ridge = recipe.ridge()
    return ridge + recipe.ascend(ridge, ROUGHNESS_PENALTY)


def peer_optimum(returns: np.ndarray) -> np.ndarray:
    """The same search with no penalty and no averaging: the in-sample optimum."""
    recipe = Recipe(returns)
    return recipe.ascend(recipe.ridge(), 0.0)
