"""The weights of an index of which only the returns are known."""

import numpy as np

_PULL = 20  # equal weights count for as much as this many periods of a stock's own moves


def replicating_weights(returns: np.ndarray, index: np.ndarray) -> np.ndarray:
    """The long-only mix of the stocks' `returns` (periods, stocks) that best follows `index` (Sharpe, 1992)."""
    from scipy.optimize import Bounds, minimize  # which a run without an index should not wait for

    equal = np.full(returns.shape[1], 1 / returns.shape[1])
    moves, wanted = returns - returns.mean(1, keepdims=True), index - returns.mean(1)
    if not (size := np.square(moves).mean() ** 0.5 if len(returns) else 0):
        return equal
    moves, wanted = moves / size, wanted / size

    def error(weights: np.ndarray) -> tuple[float, np.ndarray]:
        missed, tilt, uninvested = moves @ weights - wanted, weights - equal, len(moves) * (weights.sum() - 1)
        value = missed @ missed + _PULL * tilt @ tilt + uninvested**2 / len(moves)
        return value, 2 * (missed @ moves + _PULL * tilt + uninvested)

    weights = minimize(error, equal, jac=True, method="L-BFGS-B", bounds=Bounds(0, 1)).x
    return weights / weights.sum()
