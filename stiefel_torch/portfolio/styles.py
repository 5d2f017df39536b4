"""The styles that a book may lean on without meaning to."""

import numpy as np
import torch

from stiefel_torch.maths.time_series import past_betas, trailing_sum
from stiefel_torch.portfolio.market import HISTORY_ROWS, Market
from stiefel_torch.portfolio.skill import standardised


def styles_of(market: Market) -> dict[str, np.ndarray]:
    """Each style's z-scores among the eligible stocks, (periods, stocks), from the rows before each period.

    Prices do not tell a company's size, so the value that it trades stands for that.
    """
    returns, periods = market.outlook.returns, len(market.dates)
    year = min(max(round(market.periods_per_year), 2), HISTORY_ROWS)
    logs = np.log1p(np.nan_to_num(returns).clip(min=-0.9))
    momentum = trailing_sum(logs, year) - trailing_sum(logs, max(year // 12, 1))  # a year, less its last month
    styles = {
        "volatility": market.outlook.volatility,
        "beta": past_betas(torch.from_numpy(returns).double(), year).numpy()[-periods - 1 : -1],
        "momentum": np.vstack([0 * momentum[:1], momentum[:-1]])[-periods:],
    }
    if market.traded_value is not None:
        styles["size"] = np.log(np.where(market.traded_value > 0, market.traded_value, np.nan))
    return {name: standardised(np.where(market.eligible, values, np.nan)) for name, values in styles.items()}
