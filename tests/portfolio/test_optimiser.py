"""The optimiser's weights against those of CVXPY, which is given the problem as the manual states it."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from stiefel_torch.portfolio.costs import Costs
from stiefel_torch.portfolio.optimiser import Limits, Problem, best_weights
from stiefel_torch.portfolio.risk import Risk

STOCKS = 40
BP = 1e4  # CVXPY is given the objective in basis points, to suit its tolerances


def problem_of(seed, long_only, impact, groups, reach, strength):
    draw = np.random.default_rng(seed)
    volatility = draw.uniform(0.01, 0.03, STOCKS)
    risk = Risk(draw.normal(0, 0.3, (3, STOCKS)) * volatility, volatility**2)
    benchmark = draw.dirichlet(np.full(STOCKS, 20)) * long_only
    tilt = draw.normal(0, 0.003, STOCKS)
    held = benchmark + tilt - tilt.mean()
    low, high = np.full(STOCKS, 0 if long_only else -0.06), np.full(STOCKS, 0.06)
    sets = np.vstack([np.ones(STOCKS), *(np.arange(STOCKS) % 3 == group for group in range(3 * (groups is not None)))])
    leeway = np.r_[0, np.full(len(sets) - 1, groups or 0)]
    gross = None if long_only else 0.5
    limits = Limits(
        low.clip(held - reach, held + reach), high.clip(held - reach, held + reach), sets, leeway, 4e-6, gross
    )
    costs = Costs(draw.uniform(0, 1e-3, STOCKS), 5e-4, impact * draw.uniform(0.5, 2, STOCKS))
    alpha = strength * volatility * draw.normal(size=STOCKS)
    return Problem(alpha, held, benchmark, risk, 150.0, costs, 0 if long_only else 2e-4, limits)


def by_cvxpy(problem):
    weights, limits, costs = cp.Variable(STOCKS), problem.limits, problem.costs
    active, trade = weights - problem.benchmark, weights - problem.held
    covariance = problem.risk.loadings.T @ problem.risk.loadings + np.diag(problem.risk.specific)
    risk = cp.norm(BP**0.5 * np.linalg.cholesky(covariance).T @ active)
    cost = costs.linear @ cp.abs(trade) + costs.tax * cp.sum(cp.neg(trade)) + costs.impact @ cp.abs(trade) ** 1.5
    gain = problem.alpha @ active - cost - problem.borrowing * cp.sum(cp.neg(weights))
    constraints = [
        weights >= limits.low,
        weights <= limits.high,
        cp.abs(limits.sets @ active) <= limits.leeway,
        risk <= (BP * limits.variance) ** 0.5,
        cp.norm1(weights) <= (limits.gross or 100),
    ]
    cp.Problem(cp.Maximize(BP * gain - problem.risk_aversion / 2 * cp.square(risk)), constraints).solve(cp.CLARABEL)
    return weights.value


@pytest.mark.parametrize("long_only", [True, False])
@given(
    seed=st.integers(0, 1000),
    impact=st.sampled_from([0, 0.01]),
    groups=st.sampled_from([None, 0, 0.01]),
    reach=st.sampled_from([1, 0.01]),
    strength=st.sampled_from([0, 0.05, 0.5]),
)
def test_the_weights_are_those_of_cvxpy(long_only, seed, impact, groups, reach, strength):
    problem = problem_of(seed, long_only, impact, groups, reach, strength)
    assert_allclose(best_weights(problem)[0], by_cvxpy(problem), atol=2e-5)


def test_the_ceilings_on_risk_and_on_the_gross_position_are_reached():
    fund, hedged = (problem_of(0, long_only, 0, None, 1, 0.5) for long_only in (True, False))
    assert fund.risk.variance(best_weights(fund)[0] - fund.benchmark) == pytest.approx(4e-6, rel=1e-3)
    hedged = hedged._replace(limits=hedged.limits._replace(variance=1e-4))
    assert np.abs(best_weights(hedged)[0]).sum() == pytest.approx(0.5, rel=1e-3)


def test_where_the_search_starts_does_not_matter():
    first, second = (problem_of(seed, True, 0.01, 0.01, 1, 0.5) for seed in (0, 1))
    assert_allclose(best_weights(second, best_weights(first)[1])[0], best_weights(second)[0], atol=1e-5)


def test_a_budget_that_cannot_be_reached_is_approached_as_fast_as_is_allowed():
    problem = problem_of(0, True, 0.01, None, 1, 0.05)
    limits = problem.limits._replace(high=np.full(STOCKS, 0.001))
    assert_allclose(best_weights(problem._replace(held=np.zeros(STOCKS), limits=limits))[0], 0.001)
