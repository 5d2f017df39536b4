"""Tables in the IEEE challenge's layout, computed from daily closes.

A period is a half-year. Its variables are measured at the end of each of its six months, and its label is the return
over the next half-year, normalised within the period. Six in ten rows are training rows.
"""

import numpy as np
import pandas as pd

_MONTHS = 6
_WILD = 0.6  # a daily move of this size or more is taken for a bad price
_TRAINING_SHARE = 0.6


def half_year_table(closes: pd.DataFrame, first_month: int = 1) -> pd.DataFrame:
    """`closes` has dates down and stocks across. Half-years start in `first_month`, and six months later."""
    closes = closes.where(closes > 0).dropna(thresh=closes.shape[1] // 5)
    daily = closes.pct_change()
    daily = np.log1p(daily.where(daily.abs() < _WILD))
    monthly = daily.resample("ME").sum(min_count=10)
    variables = [each.resample("ME").last().reindex(monthly.index) for each in _variables(daily)]
    random, parts = np.random.default_rng(0), []
    for start in range(_MONTHS, len(monthly) - 2 * _MONTHS + 1):
        date, middle = monthly.index[start], start + _MONTHS
        if (date.month - first_month) % _MONTHS:
            continue
        forward = np.expm1(monthly.iloc[middle : middle + _MONTHS].sum(min_count=_MONTHS))
        forward = forward[forward.notna() & monthly.iloc[start:middle].notna().all()]
        period = f"{date.year}_{1 + (date.month > _MONTHS)}"
        columns = {
            "time_period": period,
            "index": period + "_" + forward.index,
            "Train": (random.random(len(forward)) < _TRAINING_SHARE).astype(int),
            "Norm_Ret_F6M": _normalised(forward),
        }
        for number, variable in enumerate(variables, 1):
            for month in range(_MONTHS):
                columns[f"X{number}_{month + 1}"] = _normalised(variable.iloc[start + month][forward.index]).clip(-4, 4)
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def _variables(daily: pd.DataFrame) -> list[pd.DataFrame]:
    """Momentum, risk, the shape of the returns, the place in the past range, and trading activity."""

    def window(values: pd.DataFrame, days: int) -> "pd.api.typing.Rolling":
        return values.rolling(days, min_periods=days // 2)

    market, level = daily.mean(axis=1), daily.cumsum()
    beta = window(daily.mul(market, axis=0), 126).mean().div(window(market**2, 126).mean(), axis=0)
    return [
        *(window(daily, days).mean() for days in (21, 63, 126, 252)),
        *(window(daily, days).std() for days in (21, 126)),
        beta,
        window(daily - beta.mul(market, axis=0), 63).std(),
        window(daily, 63).skew(),
        window(daily, 21).max(),
        window(daily, 21).min(),
        level - window(level, 252).max(),
        level - window(level, 126).mean(),
        window(daily * daily.shift(), 126).mean() / window(daily**2, 126).mean(),
        window(np.sign(daily), 63).mean(),
        window(np.sign(daily).abs(), 63).mean(),
    ]


def _normalised(values: pd.Series) -> pd.Series:
    return (values - values.mean()) / values.std()
