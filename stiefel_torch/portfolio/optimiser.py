"""The best trade in one period: the forecast against risk and costs, within limits.

From the holdings h, with a benchmark b, it finds the weights w that maximise

    alpha · w  -  (risk aversion / 2) · variance(w - b)  -  costs(w - h)  -  borrowing fee on the shorts

Only a few sums tie the stocks together: the exposure to each risk factor, the budget, each group's weight, the variance
and the gross position. Put a price on each of those (a Lagrange multiplier), and every stock can choose its own weight,
by a formula. So SciPy searches for a dozen prices, and not for thousands of weights.
"""

from typing import NamedTuple

import numpy as np

from stiefel_torch.portfolio.costs import Costs
from stiefel_torch.portfolio.risk import Risk

# No price may pass these. A limit that cannot be kept, as when stocks are halted, is then broken as little as possible.
_HIGHEST_PRICE = 1.0  # of a unit of weight: no forecast or cost comes near 100%
_MOST_RISK_AVERSION = 100.0  # times the least
_PRECISION = 1e-4  # of each sum, in units of the ceiling on risk
_SEARCHES = 3
_STUCK = 0.02  # the chance, for the choice of units alone, that a stock which does not trade soon will


class Limits(NamedTuple):
    """What the weights must keep to.

    Attributes:
        low: Each stock's least weight.
        high: Its greatest.
        sets: (sets, stocks), with a 1 for each member: all the stocks, say, or a group.
        leeway: How far each set's summed weight may lie from the benchmark's.
        variance: The ceiling on the variance of w - b.
        gross: The ceiling on Σ |w|, if there is one.
    """

    low: np.ndarray
    high: np.ndarray
    sets: np.ndarray
    leeway: np.ndarray
    variance: float
    gross: float | None = None


class Problem(NamedTuple):
    """One period's choice. `alpha` and `borrowing` are over the whole time that a position is expected to be held."""

    alpha: np.ndarray
    held: np.ndarray
    benchmark: np.ndarray
    risk: Risk
    risk_aversion: float
    costs: Costs
    borrowing: float
    limits: Limits


class Prices(NamedTuple):
    """The multipliers. A set has one price for being over its leeway, and one for being under."""

    factors: np.ndarray
    over: np.ndarray
    under: np.ndarray
    risk_aversion: float
    gross: float

    @classmethod
    def of(cls, vector: np.ndarray, problem: Problem) -> "Prices":
        """The vector holds them in this order, but only the part of the risk aversion that the ceiling adds."""
        factors, sets = len(problem.risk.loadings), len(problem.limits.sets)
        over, under = vector[factors : factors + sets], vector[factors + sets : -2]
        return cls(vector[:factors], over, under, problem.risk_aversion + vector[-2], vector[-1])


def best_weights(problem: Problem, start: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The optimal weights, and their prices as one vector, from which the next period's search can `start`."""
    from scipy.optimize import Bounds, minimize  # which a run without the optimiser should not wait for

    size = len(problem.risk.loadings) + 2 * len(problem.limits.sets) + 2
    prices = start if start is not None and len(start) == size else np.zeros(size)
    options = {"ftol": 0, "gtol": _PRECISION, "maxcor": 20, "maxls": 40}
    for _ in range(_SEARCHES):  # now and then a search stalls at a kink, and a new one goes on from there
        dual = _Dual(problem, prices)
        found = minimize(
            dual, prices / dual.units, jac=True, method="L-BFGS-B", bounds=Bounds(*dual.bounds), options=options
        )
        prices = found.x * dual.units
        if np.abs((found.x - found.jac).clip(*dual.bounds) - found.x).max() < 10 * _PRECISION:
            break
    return _settled(weights_at(Prices.of(prices, problem), problem), problem), prices


def weights_at(prices: Prices, problem: Problem) -> np.ndarray:
    """Each stock's best weight at these prices."""
    limits = problem.limits
    reward = problem.alpha - prices.factors @ problem.risk.loadings - (prices.over - prices.under) @ limits.sets
    curvature = prices.risk_aversion * problem.risk.specific
    gain = reward - curvature * (problem.held - problem.benchmark)  # of a first small purchase

    weights = problem.held + problem.costs.best_trade(gain - prices.gross, curvature)
    if prices.gross or problem.borrowing:  # a short position then meets other prices than a long one
        short = problem.held + problem.costs.best_trade(gain + prices.gross + problem.borrowing, curvature)
        weights = np.maximum(weights, 0) + np.minimum(short, 0)
    return np.minimum(np.maximum(weights, limits.low), limits.high)


def _settled(weights: np.ndarray, problem: Problem) -> np.ndarray:
    """What the search leaves of a sum that must be exact, such as the budget, is spread over the stocks that trade."""
    limits = problem.limits
    room = np.minimum(weights - limits.low, limits.high - weights) * (weights != problem.held)
    for members in limits.sets[limits.leeway == 0]:
        left, shares = members @ (weights - problem.benchmark), members * room
        if abs(left) < shares.sum():
            weights = weights - left * shares / shares.sum()
    return weights


class _Dual:
    """The best that the stocks can do at given prices. It is convex in them, and lowest where every limit holds.

    SciPy sees each price in `units` in which they all matter about alike.
    """

    def __init__(self, problem: Problem, near: np.ndarray) -> None:
        self._problem, limits, risk = problem, problem.limits, problem.risk
        self._scale = problem.risk_aversion * limits.variance  # the size of the objective

        # How far each weight moves with its reward, near these prices: hardly at all, unless the stock trades.
        prices = Prices.of(near, problem)
        weights, curvature = weights_at(prices, problem), prices.risk_aversion * risk.specific
        size, active = np.abs(weights - problem.held), weights - problem.benchmark
        is_free = (size > 0) & (weights > limits.low) & (weights < limits.high)
        ease = is_free / (curvature + 0.75 * problem.costs.impact / np.sqrt(size + 1e-12)) + _STUCK / curvature

        by_factor = np.square(risk.loadings) @ ease + 1 / prices.risk_aversion
        by_set = np.maximum(limits.sets @ ease, ease.min())
        by_aversion = np.square(risk.specific * active) @ ease + _STUCK * limits.variance / prices.risk_aversion
        by_aversion += prices.factors @ prices.factors / prices.risk_aversion**3
        self.units = np.sqrt(self._scale / np.concatenate([by_factor, by_set, by_set, [by_aversion, ease.sum()]]))

        # A sum that must be exact needs only one price, of either sign.
        is_exact, unbounded = limits.leeway == 0, np.full(len(by_factor), np.inf)
        lowest = np.concatenate([-unbounded, -_HIGHEST_PRICE * is_exact, 0 * by_set, [0, 0]])
        highest = np.concatenate([
            unbounded,
            _HIGHEST_PRICE + 0 * by_set,
            _HIGHEST_PRICE * ~is_exact,
            [_MOST_RISK_AVERSION * problem.risk_aversion, _HIGHEST_PRICE if limits.gross else 0],
        ])  # fmt: skip
        self.bounds = lowest / self.units, highest / self.units

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and its gradient, which is how much room each limit has left."""
        problem, limits, vector = self._problem, self._problem.limits, point * self.units
        prices = Prices.of(vector, problem)
        weights = weights_at(prices, problem)
        active, gross = weights - problem.benchmark, np.abs(weights).sum()
        sums = limits.sets @ active
        exposures = prices.factors / prices.risk_aversion  # those that the factors' prices stand for
        variance = exposures @ exposures + problem.risk.specific @ np.square(active)

        room = np.concatenate([
            exposures - problem.risk.loadings @ active,
            limits.leeway - sums,
            limits.leeway + sums,
            [(limits.variance - variance) / 2, (limits.gross or gross) - gross],
        ])  # fmt: skip
        shorts = (gross - weights.sum()) / 2
        objective = problem.alpha @ active - problem.costs.of(weights - problem.held).sum() - problem.borrowing * shorts
        value = objective - problem.risk_aversion / 2 * variance + room @ vector
        return value / self._scale, room * self.units / self._scale
