"""The optimiser as a policy: from scores, a mandate and a market to each period's `Problem`."""

import numpy as np

from stiefel_torch.errors import StiefelError
from stiefel_torch.portfolio.costs import Costs
from stiefel_torch.portfolio.market import BASIS_POINT, Market
from stiefel_torch.portfolio.optimiser import Limits, Problem, best_weights
from stiefel_torch.portfolio.policy import Policy
from stiefel_torch.portfolio.risk import Risk
from stiefel_torch.portfolio.skill import Skill, standardised

TRACKING_ERROR = 0.05  # of a long-only fund whose mandate names none
_GROSS = 2.0  # long 1 and short 1
# These were chosen on the years before the tests of six panels; see docs/evidence.md.
_FULL_RISK_AT = 1.4  # the information ratio before costs at which a book takes all the risk that it may
_RISK_MARGIN = 1.1  # an optimiser leans on its risk model's errors, so its real risk is this much higher
_USUAL_RISK = 2.25  # a book of n stocks, long 1 and short 1, has this over √n of a stock's own volatility
_BREACH = 1e-3  # of a weight, or of the ceiling on variance: more than the optimiser's own error
_CASH = 0.01  # of the capital, which may lie idle
_ROUNDING = 1e-6


class Optimal(Policy):
    """Weighs the forecast against risk and costs, within the mandate of `[book]`.

    Args:
        scores: (periods, stocks), NaN where there is none.
        skill: (periods, 2): each row's `Skill`.
        market: The same periods and stocks.
        cost_bps: The linear cost, beside the tax, spreads and impact that the market charges.

    Attributes:
        breaches: For each row in which it last ordered, the limits that the book was left outside.
    """

    in_shares = True

    def __init__(self, scores: np.ndarray, skill: np.ndarray, market: Market, cost_bps: float) -> None:
        super().__init__(market)
        self._signal, self._skill, self._cost = standardised(scores), skill, cost_bps * BASIS_POINT
        # A fund holds an unscored member for the sake of its benchmark.
        self._can_hold = market.eligible if market.book.long_only else ~np.isnan(scores)
        self._sets, self._leeway = _sets(market)
        self._prices: np.ndarray | None = None
        self._last_order: tuple[int, np.ndarray, Problem] | None = None
        self.breaches: dict[int, list[str]] = {}

    def start(self, returns: np.ndarray) -> np.ndarray:
        """A long-only fund starts from its benchmark, and a long-short one from cash."""
        self._prices, self.breaches = None, {}
        return self._benchmark(0)

    def weights(self, row: int, held: np.ndarray) -> np.ndarray:
        weights = np.zeros(len(held))
        if not self._can_hold[row].any():
            return held * ~self.market.quoted[row]
        stocks = np.flatnonzero(self._can_hold[row] | (held != 0) | (self._benchmark(row) > 0))
        problem = self.problem(row, held, stocks)
        weights[stocks], self._prices = best_weights(problem, self._prices)
        self._last_order = row, stocks, problem
        self._note_breaches(row, weights)
        return weights

    def must_close(self, fills_all: bool) -> np.ndarray:
        """It sells leavers by itself. A stock is given up after a month without a price, unless it will trade again."""
        return ~self.market.quoted & ~self.market.halted & (fills_all or self.market.delisted)

    def settled(self, row: int, held: np.ndarray, filled: np.ndarray) -> np.ndarray:
        """A long-only fund does not borrow, so where a sale fails, all its purchases are cut alike."""
        bought, borrowed = np.maximum(filled - held, 0), filled.sum() - 1
        if self.market.book.long_only and borrowed > _ROUNDING and bought.any():
            filled = filled - bought * min(borrowed / bought.sum(), 1)
        self._note_breaches(row, filled)
        return filled

    def _note_breaches(self, row: int, weights: np.ndarray) -> None:
        if self._last_order is not None and self._last_order[0] == row:
            _, stocks, problem = self._last_order
            self.breaches[row] = _broken(weights[stocks], problem, self.market.book.max_weight, _RISK_MARGIN)

    def drifted(self, weights: np.ndarray, returns: np.ndarray) -> np.ndarray:
        """As shares of the fund's new value. A fund that has lost all holds nothing."""
        value = 1 + weights @ returns
        return super().drifted(weights, returns) / value if value > 0 else 0 * weights

    def problem(self, row: int, held: np.ndarray, stocks: np.ndarray) -> Problem:
        """The choice among some `stocks`, which include all that are held."""
        market, (size, periods) = self.market, self._skill[row]
        risk = market.outlook.risk(row, stocks)
        low, high = self._bounds(row, held[stocks], stocks)
        variance, gross = self._ceilings(risk, self._can_hold[row, stocks])
        return Problem(
            alpha=size * market.outlook.volatility[row, stocks] * self._signal[row, stocks],  # Grinold's (1994) rule
            held=held[stocks],
            benchmark=self._benchmark(row)[stocks],
            risk=risk,
            risk_aversion=periods * _FULL_RISK_AT / (variance * market.periods_per_year) ** 0.5,
            costs=market.expected_costs(row, stocks, self._cost),
            borrowing=periods * market.book.borrow_bps * BASIS_POINT / market.periods_per_year,
            limits=Limits(low, high, self._sets[:, stocks], self._leeway, variance, gross),
        )

    def _benchmark(self, row: int) -> np.ndarray:
        market = self.market
        return market.outlook.benchmark[row] if market.book.long_only else np.zeros(len(market.stocks))

    def _bounds(self, row: int, held: np.ndarray, stocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each stock's least and greatest weight, as far as it can be reached in one period."""
        market, book = self.market, self.market.book
        high = self._can_hold[row, stocks] * (book.max_weight or 1.0)
        low = 0 * high if book.long_only else -high
        reach = np.where(market.quoted[row, stocks], np.inf, 0)
        if book.max_participation and book.capital:
            reach = np.minimum(reach, book.max_participation * market.outlook.value[row, stocks] / book.capital)
        return low.clip(held - reach, held + reach), high.clip(held - reach, held + reach)

    def _ceilings(self, risk: Risk, can_hold: np.ndarray) -> tuple[float, float | None]:
        """On one period's variance, and on the gross position."""
        book = self.market.book
        if book.long_only or book.tracking_error:
            return ((book.tracking_error or TRACKING_ERROR) / _RISK_MARGIN) ** 2 / self.market.periods_per_year, None
        return _USUAL_RISK**2 * risk.specific[can_hold].mean() / can_hold.sum(), _GROSS


def check_mandate(market: Market) -> None:
    """Refuse a mandate that no book of the last period's stocks can meet, even if trading were free. Cash meets any
    that is not long-only.
    """
    book, row = market.book, len(market.dates) - 1
    if not (book.is_optimal and book.long_only):
        return
    if not (members := int(market.eligible[row].sum())):
        raise StiefelError(
            "the mandate cannot be met: book.long_only invests all the capital, and no stock can be bought in the last "
            "period; check data.universe and book.min_traded_value"
        )
    if book.max_weight and book.max_weight * members < 1 - 1e-9:
        raise StiefelError(
            f"the mandate cannot be met: {members:,} stocks at book.max_weight = {book.max_weight:g} hold only "
            f"{book.max_weight * members:.1%} of the capital, and book.long_only invests it all; "
            f"raise book.max_weight above {1 / members:.3g}"
        )
    scores = np.where(market.eligible, np.float32(0), np.nan)
    policy = Optimal(scores, np.tile(Skill(), (row + 1, 1)), market, 0)
    benchmark, stocks = market.outlook.benchmark[row], np.arange(len(market.stocks))
    problem = policy.problem(row, benchmark, stocks)
    high = (market.eligible[row] | market.halted[row]) * (book.max_weight or 1.0)
    problem = problem._replace(costs=Costs(), limits=problem.limits._replace(low=0 * high, high=high))
    if broken := _broken(best_weights(problem)[0], problem, book.max_weight):
        cause = f"book.max_weight = {book.max_weight:g}" if book.max_weight else "the stocks that can be held"
        raise StiefelError(
            f"the mandate cannot be met: no book keeps both to {cause} and to {' and '.join(broken)}, with a benchmark "
            f"whose largest weight is {benchmark.max():.1%}; loosen one of them"
        )


def _sets(market: Market) -> tuple[np.ndarray, np.ndarray]:
    """`Limits.sets` and their leeway: the budget, and then each group."""
    book, everyone = market.book, np.ones((1, len(market.stocks)))
    if (leeway := 0.0 if book.neutral else book.max_group_weight) is None:
        return everyone, np.zeros(1)
    groups = np.array([np.isin(np.arange(len(market.stocks)), columns) for columns in market.needed_groups()])
    return np.vstack([everyone, groups]), np.r_[0, np.full(len(groups), leeway)]


def _broken(weights: np.ndarray, problem: Problem, max_weight: float | None, risk_margin: float = 1.0) -> list[str]:
    """The limits that these weights do not keep."""
    active, limits = weights - problem.benchmark, problem.limits
    is_over = np.abs(limits.sets @ active) > limits.leeway + _BREACH
    breaches = {
        "the budget": abs(active.sum()) > _CASH,
        "book.max_weight": np.abs(weights).max() > (max_weight or np.inf) + _BREACH,
        "neutral or book.max_group_weight": is_over[1:].any(),
        "book.tracking_error": problem.risk.variance(active) > limits.variance * risk_margin**2 * (1 + _BREACH),
    }
    return [name for name, is_broken in breaches.items() if is_broken]
