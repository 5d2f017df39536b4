"""cvxportfolio's backtest of the problems that `fund.py` saved. Run by an interpreter that has it installed.

python cvxportfolio_fund.py PROBLEMS.npz RESULT.npz SOLVER
"""

import sys
import time

import cvxportfolio as cvx
import numpy as np
import pandas as pd

given = np.load(sys.argv[1])
days, factors, stocks = given["loadings"].shape
dates, names = pd.bdate_range("2020-01-01", periods=days + 1), [f"S{stock}" for stock in range(stocks)]


def frame(name):
    return pd.DataFrame(np.vstack([given[name], given[name][-1:]]), dates, names)


loadings = pd.DataFrame(given["loadings"].reshape(-1, stocks), pd.MultiIndex.from_product([dates[:-1], range(factors)]))
capital = float(given["capital"])
volumes = frame("impact") * 0 + capital  # so that the coefficient of impact takes the place of the volatility


def risk():
    return cvx.FactorModelCovariance(F=loadings.set_axis(names, axis=1), d=frame("specific"))


def cost(**forecasts):
    return cvx.TransactionCost(a=float(given["linear"]), b=1.0, sigma=frame("impact"), **forecasts)


policy = cvx.SinglePeriodOptimization(
    cvx.ReturnsForecast(frame("alpha")) - float(given["risk_aversion"]) / 2 * risk() - cost(volume_hat=volumes),
    [cvx.LongOnly(), cvx.NoCash(), cvx.MaxWeights(float(given["max_weight"])), risk() <= float(given["variance"])],
    include_cash_return=False,
    benchmark=cvx.Uniform,
    solver=sys.argv[3],
)
market = cvx.UserProvidedMarketData(
    frame("returns").assign(cash=0.0), volumes, cash_key="cash", min_history=pd.Timedelta(0)
)
simulator = cvx.MarketSimulator(market_data=market, costs=[cost()], base_location=sys.argv[2] + ".cache")
holdings = pd.Series(capital / stocks, names).reindex([*names, "cash"], fill_value=0.0)
start = time.process_time()
result = simulator.backtest(policy, dates[0], dates[-1], h=holdings)
np.savez(sys.argv[2], seconds=time.process_time() - start, weights=result.w_plus[names].to_numpy()[:days])
