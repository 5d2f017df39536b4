"""Time `read_returns` against `pandas.read_csv` on clean files of 3,000 stocks by 5,000 days.

Usage: python benchmarks/reading.py [STOCKS DAYS]

pandas only parses; `read_returns` also finds the layout, makes returns and cleans them. Each figure is the best
of three turns, in CPU seconds over all threads.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from stiefel_torch import read_returns


def write(frame: pd.DataFrame, path: Path) -> None:
    """Arrow writes these files many times faster than pandas."""
    with path.open("wb") as file:
        file.write((",".join(map(str, frame.columns)) + "\n").encode())
        table = pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
        csv.write_csv(table, file, csv.WriteOptions(include_header=False, quoting_style="none", batch_size=len(frame)))


def files(stocks: int, days: int) -> dict[str, Callable[[], pd.DataFrame]]:
    returns = np.random.default_rng(0).normal(0, 0.01, (days, stocks))
    dates = pd.bdate_range("2000-01-03", periods=days, name="Date").strftime("%Y-%m-%d").rename("Date")
    tickers = pd.Index([f"S{number}" for number in range(stocks)], name="Ticker")
    prices = pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), dates, tickers).round(2)
    return {
        "prices to 2 decimals, dates down": prices.reset_index,
        "returns to 17 digits, stocks down": pd.DataFrame(returns.T).rename_axis("stocksID").reset_index,
        "prices to 2 decimals, long": lambda: prices.stack().rename("Close").reset_index(),
    }


def seconds(read: Callable[[Path], pd.DataFrame], path: Path) -> float:
    start = time.process_time()
    read(path)
    return time.process_time() - start


def main(stocks: int = 3000, days: int = 5000) -> None:
    print(f"{f'{stocks:,} stocks x {days:,} days':36}{'MB':>6}{'pandas':>9}{'stiefel':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "market.csv")
        for name, make in files(stocks, days).items():
            write(make(), path)
            theirs, ours = np.min([(seconds(pd.read_csv, path), seconds(read_returns, path)) for _ in range(3)], axis=0)
            print(f"{name:36}{path.stat().st_size / 1e6:6.0f}{theirs:9.2f}{ours:9.2f}{ours / theirs:7.2f}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
