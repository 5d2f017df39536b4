"""qlib's own top-K backtest. It runs in qlib's environment, where trading.py starts it.

    python qlib_top.py QLIB_FOLDER SCORES.parquet OUT_FOLDER TOP REPLACE COST

Price limits, lots, a least fee and spare cash are switched off, as they are in the book that it is set beside.
"""

import os
import sys
import time
from pathlib import Path

import pandas as pd
import qlib
from qlib.contrib.evaluate import backtest_daily
from qlib.contrib.strategy import TopkDropoutStrategy


def main(folder: str, scores: str, out: str, top: str, replace: str, cost: str) -> None:
    os.chdir(out)  # qlib leaves its logs where it runs
    qlib.init(provider_uri=folder, kernels=1, expression_cache=None, dataset_cache=None)
    signal = pd.read_parquet(scores).rename_axis(index="datetime", columns="instrument").stack().dropna()
    dates = signal.index.unique("datetime")
    strategy = TopkDropoutStrategy(signal=signal, topk=int(top), n_drop=int(replace), risk_degree=1.0)
    fees = {"open_cost": float(cost), "close_cost": float(cost), "min_cost": 0}
    exchange = fees | {"deal_price": "close", "limit_threshold": None, "trade_unit": None}
    exchange["codes"] = list(signal.index.unique("instrument"))

    start = time.process_time()
    nothing = pd.Series(0.0, dates)
    report, positions = backtest_daily(dates[1], dates[-1], strategy, benchmark=nothing, exchange_kwargs=exchange)
    report.assign(seconds=time.process_time() - start).to_parquet(Path("report.parquet"))
    weights = {date: held.get_stock_weight_dict(only_stock=False) for date, held in positions.items()}
    pd.DataFrame(weights).T.fillna(0).to_parquet(Path("weights.parquet"))


if __name__ == "__main__":
    main(*sys.argv[1:])
