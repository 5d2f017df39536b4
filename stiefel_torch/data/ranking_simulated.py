"""A simulated table in the IEEE challenge's layout, with planted factors."""

import numpy as np
import pandas as pd

from stiefel_torch.config.ranking import TableSettings
from stiefel_torch.data.tables.table import RANK

_MONTHS = 6
_MEAN_BETA = np.array([0.12, -0.06, 0.0])
_BETA_SPREAD = np.array([0.15, 0.15, 0.2])


def simulated_table(
    periods: int = 30, stocks: int = 300, variables: int = 8, *, signal: float = 1.0, seed: int = 0
) -> pd.DataFrame:
    """Half-years from `1996_2`, the last unlabelled, with 60% training rows and 2% of the features missing.

    A return is `signal` · Σ_k beta_k · factor_k plus heavy-tailed noise of variance one. The three factors are fixed
    combinations of the variables' six-month means; each period draws its betas around a fixed mean.
    """
    random = np.random.default_rng(seed)
    mixing = np.eye(variables) + 0.4 * random.standard_normal((variables, variables)) / np.sqrt(variables)
    loadings = random.standard_normal((variables, 3)) * random.exponential(size=(variables, 1))
    columns = [f"X{variable + 1}_{month + 1}" for variable in range(variables) for month in range(_MONTHS)]
    names, parts = TableSettings(), []
    for position in range(periods):
        period = f"{1996 + (position + 1) // 2}_{(position + 1) % 2 + 1}"
        level = random.standard_normal((stocks, variables)) @ mixing
        monthly = 0.8 * level[..., None] + 0.6 * random.standard_normal((stocks, variables, _MONTHS))
        factors = monthly.mean(-1) @ loadings
        beta = signal * (_MEAN_BETA + _BETA_SPREAD * random.standard_normal(3))
        returns = pd.Series(factors / factors.std(0) @ beta + random.standard_t(5, stocks) * np.sqrt(3 / 5))
        labelled = position < periods - 1
        returns = ((returns - returns.mean()) / returns.std()).where(np.full(stocks, labelled))
        monthly[random.random(monthly.shape) < 0.02] = np.nan
        labels = {
            names.period: period,
            names.id: [f"{period}_{stock:04d}" for stock in range(stocks)],
            names.split: ((random.random(stocks) < 0.6) & labelled).astype(int),
            names.target: returns,
            RANK: returns.rank(ascending=False),
        }
        features = pd.DataFrame(monthly.reshape(stocks, -1).astype(np.float32), columns=columns)
        parts.append(pd.DataFrame(labels).join(features))
    return pd.concat(parts, ignore_index=True)
