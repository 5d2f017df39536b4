"""Time the readers against `pandas.read_csv`, on clean files of 3,000 stocks by 5,000 days and a folder of 2,000 files.

Usage: python benchmarks/reading.py [STOCKS DAYS]

pandas only parses; the readers also find the layout, make returns and mark the doubtful ones. Each figure is the
best of three turns. The folder has two thirds as many stocks and half as many days.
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

from stiefel_torch.data.reader import read_bars, read_returns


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


def write_folder(folder: Path, stocks: int, days: int) -> None:
    """A file of bars for each stock, with Yahoo's columns."""
    random = np.random.default_rng(0)
    dates = pd.bdate_range("2000-01-03", periods=days).strftime("%Y-%m-%d")
    for number in range(stocks):
        close = 100 * np.exp(random.normal(0, 0.01, days).cumsum())
        prices = {"Open": 1.001, "High": 1.01, "Low": 0.99, "Close": 1, "Adj Close": 0.9}
        bars = {name: (close * ratio).round(4) for name, ratio in prices.items()}
        volume = random.integers(10**4, 10**7, days)
        write(pd.DataFrame({"Date": dates, **bars, "Volume": volume}), folder / f"S{number}.csv")


def read_each(folder: Path) -> list[pd.DataFrame]:
    return [pd.read_csv(path) for path in folder.iterdir()]


def seconds(read: Callable[[Path], object], path: Path) -> tuple[float, float]:
    cpu, wall = time.process_time(), time.perf_counter()
    read(path)
    return time.process_time() - cpu, time.perf_counter() - wall


def compare(theirs: Callable[[Path], object], ours: Callable[[Path], object], path: Path) -> list[float]:
    """The CPU seconds of each, and the ratios of CPU time and of wall time."""
    pandas, reader = np.min([(seconds(theirs, path), seconds(ours, path)) for _ in range(3)], axis=0)
    return [pandas[0], reader[0], *(reader / pandas)]


def main(stocks: int = 3000, days: int = 5000) -> None:
    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "market.csv")
        for name, make in files(stocks, days).items():
            write(make(), path)
            rows[name] = compare(pd.read_csv, read_returns, path)
        path.unlink()
        write_folder(Path(scratch), 2 * stocks // 3, days // 2)
        rows[f"bars, {2 * stocks // 3:,} files of {days // 2:,} days"] = compare(read_each, read_bars, Path(scratch))
    columns = ["pandas, CPU s", "reader, CPU s", "CPU ratio", "wall ratio"]
    print(f"{stocks:,} stocks x {days:,} days, pandas {pd.__version__}")
    print(pd.DataFrame.from_dict(rows, orient="index", columns=columns).round(2).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
