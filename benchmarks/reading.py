"""Time `read_returns` against `pandas.read_csv` on clean files of 3,000 stocks by 5,000 days.

Usage: python benchmarks/reading.py [STOCKS DAYS]

pandas only parses; `read_returns` also finds the layout, makes returns and cleans them. Each figure is the best
of three turns. Both readers may use several threads.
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


def seconds(read: Callable[[Path], pd.DataFrame], path: Path) -> tuple[float, float]:
    cpu, wall = time.process_time(), time.perf_counter()
    read(path)
    return time.process_time() - cpu, time.perf_counter() - wall


def main(stocks: int = 3000, days: int = 5000) -> None:
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "market.csv")
        for name, make in files(stocks, days).items():
            write(make(), path)
            theirs, ours = np.min([(seconds(pd.read_csv, path), seconds(read_returns, path)) for _ in range(3)], axis=0)
            rows[name] = [path.stat().st_size / 1e6, theirs[1], ours[1], *(ours / theirs)[::-1]]
    columns = ["MB", "pandas, s", "read_returns, s", "wall ratio", "CPU ratio"]
    print(f"{stocks:,} stocks x {days:,} days, pandas {pd.__version__}")
    print(pd.DataFrame.from_dict(rows, orient="index", columns=columns).round(2).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
