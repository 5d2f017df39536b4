"""A book's returns in yearly terms, with their intervals."""

from collections.abc import Mapping, Sequence

import numpy as np

from stiefel_torch.portfolio.accounts import Account
from stiefel_torch.validation.books.result import Rows, with_interval
from stiefel_torch.validation.books.verdict import least_favourable
from stiefel_torch.validation.significance import estimate


def performance(returns: np.ndarray, periods_per_year: float, holding: int) -> dict[str, float | None]:
    """The yearly return, Sharpe ratio, volatility and drawdown. Returns are summed, since the capital is constant.

    The 95% intervals are Newey and West's (1987), with lags that cover `holding`. The Sharpe ratio's is the yearly
    return's over the volatility.
    """
    yearly = with_interval("yearly_return", estimate(returns * periods_per_year, holding))
    later_half = with_interval("later_half", estimate(returns[len(returns) // 2 :] * periods_per_year, holding))
    volatility = float(returns.std(ddof=1)) * periods_per_year**0.5 if len(returns) > 1 else None
    sharpe = {
        name.replace("yearly_return", "sharpe"): value / volatility if volatility and value is not None else None
        for name, value in yearly.items()
    }
    curve = np.cumsum(np.append(0.0, returns))
    drawdown = float((np.maximum.accumulate(curve) - curve).max())
    return yearly | sharpe | {"volatility": volatility, "drawdown": drawdown} | later_half


def performance_rows(
    accounts: Mapping[str, Account],
    costs: Sequence[float],
    delay: int,
    periods_per_year: float,
    holding: int,
    in_money: bool,
) -> Rows:
    """A row for each cost and treatment. The first `delay` periods, before any trade could be made, are left out."""
    by_cost: dict[float, Rows] = {cost: [] for cost in costs}
    for treatment, account in accounts.items():
        gross = performance(account.gross[delay:], periods_per_year, holding)
        before_costs = {
            "gross_return": gross["yearly_return"],
            "gross_return_low": gross["yearly_return_low"],
            "gross_return_high": gross["yearly_return_high"],
            "gross_sharpe": gross["sharpe"],
            "turnover": float(account.turnover[delay:].mean()),
            "break_even_bps": account.break_even_bps if in_money else None,
        }
        for cost, rows in by_cost.items():
            net = performance(account.net(cost)[delay:], periods_per_year, holding)
            rows.append({"treatment": treatment, "cost_bps": cost} | net | before_costs)
    return [row | {"leads": row is least_favourable(rows)} for rows in by_cost.values() for row in rows]
