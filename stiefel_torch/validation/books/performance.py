"""A book's returns in yearly terms, with their intervals."""

from collections.abc import Mapping, Sequence

import numpy as np

from stiefel_torch.portfolio.accounts import Account
from stiefel_torch.validation.books.result import Rows, with_interval
from stiefel_torch.validation.significance import Estimate, estimate


def performance(returns: np.ndarray, periods_per_year: float, holding: int, span: int = 1) -> dict[str, float | None]:
    """The yearly return, Sharpe ratio, volatility and drawdown. Returns are summed, since the capital is constant.

    The 95% intervals are Newey and West's (1987), with lags that cover `holding`. Each of `returns` is a mean over
    `span` periods if it comes from a table's labels. That smooths them, which the risk figures undo.
    """
    yearly = with_interval("yearly_return", estimate(returns * periods_per_year, holding))
    later_half = with_interval("later_half", estimate(returns[len(returns) // 2 :] * periods_per_year, holding))
    deviations = returns - returns.mean()
    smoothing = _smoothing(deviations, span)
    volatility = float(returns.std(ddof=1)) * (smoothing * periods_per_year) ** 0.5 if len(returns) > 1 else None

    sharpe = Estimate()
    if volatility:
        # Each period moves the ratio through the mean, and through the volatility (Lo, 2002).
        ratio = returns.mean() * periods_per_year / volatility
        squares = deviations * _with_neighbours(deviations, span)
        through_volatility = (squares - squares.mean()) / (smoothing * deviations.var()) * ratio / 2
        sharpe = estimate(returns * periods_per_year / volatility - through_volatility, holding)

    # The second term puts back the swings of the open positions, which the labels spread out (Geltner, 1993).
    curve = np.append(0.0, returns.cumsum() + (smoothing - 1) / 2 * deviations)
    drawdown = float((np.maximum.accumulate(curve) - curve).max())
    return yearly | with_interval("sharpe", sharpe) | {"volatility": volatility, "drawdown": drawdown} | later_half


def _smoothing(deviations: np.ndarray, span: int) -> float:
    """The true variance over that of the series: 1 if its periods are independent, and `span` for a steady book.

    It is the sum of the autocorrelations within a span (Hansen and Hodrick, 1980).
    """
    reach = (2 * span - 1) / len(deviations)  # taking out the mean takes this share of that sum with it
    if span == 1 or reach > 0.5 or not deviations.any():
        return span
    summed = deviations @ _with_neighbours(deviations, span) / (deviations @ deviations)
    return float(np.clip(summed / (1 - reach), 1, span))


def _with_neighbours(values: np.ndarray, span: int) -> np.ndarray:
    """Each value plus those that lie less than `span` rows from it."""
    return np.convolve(values, np.ones(2 * span - 1))[span - 1 : span - 1 + len(values)]


def performance_rows(
    accounts: Mapping[str, Account],
    costs: Sequence[float],
    periods_per_year: float,
    holding: int,
    span: int,
    in_money: bool,
) -> Rows:
    """A row for each cost and treatment. At each cost, the one with the lowest return `leads`."""
    by_cost: dict[float, Rows] = {cost: [] for cost in costs}
    for treatment, account in accounts.items():
        gross = performance(account.gross, periods_per_year, holding, span)
        before_costs = {
            "gross_return": gross["yearly_return"],
            "gross_return_low": gross["yearly_return_low"],
            "gross_return_high": gross["yearly_return_high"],
            "gross_sharpe": gross["sharpe"],
            "turnover": float(account.turnover.mean()),
            "spread_cost": float(account.spread.mean()) * periods_per_year,
            "impact_cost": float(account.impact.mean()) * periods_per_year,
            "break_even_bps": account.break_even_bps if in_money else None,
        }
        for cost, rows in by_cost.items():
            net = performance(account.net(cost), periods_per_year, holding, span)
            rows.append({"treatment": treatment, "cost_bps": cost} | net | before_costs)
    for rows in by_cost.values():
        lowest = min(rows, key=lambda row: row["yearly_return"])
        for row in rows:
            row["leads"] = row is lowest
    return [row for rows in by_cost.values() for row in rows]
