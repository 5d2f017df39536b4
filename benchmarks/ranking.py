"""The figures on tables in docs/evidence.md. Times are CPU seconds on one thread; brackets hold standard errors.

python -m benchmarks.ranking daily FOLDER   FOLDER/PANEL/table.parquet beside qlib's scores; needs STIEFEL_DATA
python -m benchmarks.ranking half_years     `stiefel` against `ridge` on six tables; needs STIEFEL_DATA
python -m benchmarks.ranking months         `stiefel` against LightGBM on monthly characteristics; needs STIEFEL_DATA
python -m benchmarks.ranking methods        all ten methods under both protocols; needs STIEFEL_DATA
python -m benchmarks.ranking fair_games     how often noise gets a `yes`
python -m benchmarks.ranking speed          against LightGBM, on 38,000 x 420 simulated values
python -m benchmarks.ranking large FOLDER   the whole command on 3,000 x 500 x 150 values, which it writes in FOLDER
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from benchmarks.half_years import half_year_table
from stiefel_torch import backtest
from stiefel_torch.config.loading import load
from stiefel_torch.config.ranking import METHODS, RankConfig
from stiefel_torch.data.ranking_simulated import simulated_table
from stiefel_torch.validation import runner
from stiefel_torch.validation.significance import estimate

PROTOCOLS = ("strict", "same_period")
STAND_IN = "ranking/nyse_half_years.csv.gz"


def real(name: str) -> Path:
    if "STIEFEL_DATA" not in os.environ:
        raise SystemExit(f"point STIEFEL_DATA at a folder that holds {name}")
    return Path(os.environ["STIEFEL_DATA"], name)


def with_error(values: Any, horizon: int = 1, digits: int = 3) -> str:
    found = estimate(values, horizon)
    return "" if found.mean is None else f"{found.mean:.{digits}f} ({found.error or np.nan:.{digits}f})"


def by_period(result: Any) -> pd.DataFrame:
    return result.scores.pivot(index="period", columns="method", values="spearman")


def daily(folder: str) -> None:
    """One fit before each panel's test years, as qlib's has."""
    config, means = load(RankConfig, "qlib_table"), {}
    for panel in sorted(real("bars").iterdir()):
        path, first = Path(folder, panel.name, "table.parquet"), (panel / "test_from.txt").read_text().strip()
        windows = {"gap": 2, "first": first, "refit_every": 10_000}
        result = backtest(path, ["stiefel", "ridge"], columns=config.table.model_dump(), windows=windows)
        labels = pd.read_parquet(path, columns=["date", "stock", "label"])
        peers = pd.read_parquet(panel / "peer.parquet").merge(labels).dropna().set_index("date")
        theirs = peers[["qlib", "tuned", "label"]].groupby("date").corr("spearman").xs("label", level=1)
        scores = by_period(result).join(theirs.set_axis(theirs.index.astype(str))[["qlib", "tuned"]]).dropna()
        means[panel.name], seconds = scores.mean(), result.leaderboard["seconds"].round(1).to_dict()
        leads = {name: with_error(scores["stiefel"] - scores[name], 2, 4) for name in ("ridge", "qlib", "tuned")}
        print(panel.name, "stiefel leads by", leads, "seconds", seconds, flush=True)
    table = pd.DataFrame(means)
    print(table.assign(mean=table.mean(axis=1)).round(4))


def half_years() -> None:
    """The first three tables served to choose the linear head's form. The last served for the guided form alone."""
    closes = {path.stem: pd.read_parquet(path) for path in real("markets").glob("*.parquet")}
    bars = pd.read_parquet(real("bars/csi300_2010_2020/bars.parquet"))
    closes["csi300_2010_2020"] = bars.pivot(index="date", columns="stock", values="close")
    tables: dict[str, tuple[Any, dict[str, Any]]] = {"NYSE stand-in": (real(STAND_IN), {})}
    for name in ("ftse100_1988_2015", "nse_2003_2011", "sp500_2013_2018", "csi300_2010_2020"):
        tables[name] = half_year_table(closes[name]), {}
    preset = load(RankConfig, "us_fundamentals")
    columns = {"columns": preset.table.model_dump(), "windows": preset.windows.model_dump()}
    tables["us_fundamentals"] = real("ranking/us_fundamentals.csv"), columns
    for name, (table, settings) in tables.items():
        for protocol in PROTOCOLS:
            result = backtest(table, ["stiefel", "ridge"], protocol=protocol, **settings)
            scores, networks = by_period(result).dropna(), result.scores["choice"].str.startswith("network").sum()
            lead = with_error(scores["stiefel"] - scores["ridge"], result.details["horizon"])
            means = scores.mean().round(3).to_dict()
            print(name, protocol, f"{len(scores)} periods", means, "lead", lead, f"{networks} networks", flush=True)


def months() -> None:
    """Monthly characteristics, with a refit each year. LightGBM is the best of four settings on these very months."""
    from lightgbm import LGBMRegressor

    usual = {"learning_rate": 0.03, "colsample_bytree": 0.3, "min_child_samples": 500, "max_bin": 31, "verbose": -1}
    rivals = {
        f"LightGBM, {trees} trees of {leaves} leaves": LGBMRegressor(n_estimators=trees, num_leaves=leaves, **usual)
        for trees in (200, 500)
        for leaves in (15, 63)
    }
    columns = {"period": "month", "id": "stock", "target": "return", "features": ["f_*"]}
    table, settings = (
        real("ranking/a_share_months.parquet"),
        {"columns": columns, "windows": {"gap": 0, "refit_every": 12}},
    )
    result = backtest(table, {"stiefel": "stiefel", "ridge": "ridge", **rivals}, **settings)
    scores = by_period(result).assign(
        linear=by_period(backtest(table, "stiefel", stiefel={"head": "linear"}, **settings))
    )
    print(f"{len(scores)} months from {scores.index[0]}", result.leaderboard["seconds"].round().to_dict())
    for name in scores:
        print(
            name,
            with_error(scores[name], digits=4),
            "stiefel leads by",
            with_error(scores["stiefel"] - scores[name], digits=4),
        )


def methods() -> None:
    for protocol in PROTOCOLS:
        for name in METHODS:  # one at a time, so that none gains from features that another has cached
            result = backtest(real(STAND_IN), [name], protocol=protocol)
            scores = [with_error(result.scores[metric]) for metric in ("spearman", "ndcg")]
            print(protocol, name, *scores, f"{result.scores['seconds'].sum():.1f}", sep=" | ", flush=True)


def fair_games(runs: int = 100) -> None:
    """Five years of months with six-month labels and steady features; and half-years with every stock listed twice."""
    from tests.ranking_tables import fair_game

    quick = {"methods": ["ridge", "subset_bayes", "forest"], "trees": {"count": 10}, "windows": {"refit_every": 2}}
    overlapping = [backtest(fair_game(60, 40, 6, seed), **quick).answers["forecasts"] for seed in range(runs)]
    twins = []
    for seed in range(runs):
        table = simulated_table(10, 50, 2, signal=0, seed=seed).drop(columns="Train")
        table = pd.concat([table, table.assign(index=table["index"] + "b")])
        twins.append(backtest(table, protocol="same_period", **quick).answers["transfers"])
    print(f"yes in {runs} runs: overlapping labels {overlapping.count('yes')}, twins {twins.count('yes')}")


def speed() -> None:
    from lightgbm import LGBMRegressor

    table, seconds = simulated_table(periods=42, stocks=905, variables=70), {}
    for name, method in {"stiefel": "stiefel", "LightGBM": LGBMRegressor(n_jobs=1, verbose=-1)}.items():
        start = time.process_time()
        backtest(table, [method])
        seconds[name] = time.process_time() - start
        print(f"{name}: {seconds[name]:.1f} s, {seconds[name] / seconds['stiefel']:.0f}x", flush=True)


def large(folder: str) -> None:
    if not (path := Path(folder, "large.parquet")).exists():
        random = np.random.default_rng(0)
        values = random.standard_normal((150, 3000 * 500), np.float32)
        table = pd.DataFrame(values.T, copy=False).add_prefix("f_")
        table["label"] = 0.02 * (0.03 * values[0] + 0.03 * values[1] * values[2] + random.standard_normal(len(table)))
        table["date"], table["stock"] = pd.bdate_range("2010", periods=3000).repeat(500), np.tile(range(500), 3000)
        table.to_parquet(path, use_dictionary=False)
        del table, values
    command = [sys.executable, "-m", "stiefel_torch", "rank", "qlib_table", "--data", str(path.resolve())]
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder).pid, 0)
    print("failed" if status else f"{usage.ru_utime + usage.ru_stime:.0f} s, {usage.ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    commands = {each.__name__: each for each in (daily, half_years, months, methods, fair_games, speed, large)}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        raise SystemExit(__doc__)
    runner.POOL_FROM_SECONDS = np.inf  # all the CPU time is then this process's
    torch.set_num_threads(1)
    with threadpool_limits(1):
        backtest(simulated_table(8, 50), ["stiefel"])  # torch imports more on its first optimiser
        commands[sys.argv[1]](*sys.argv[2:])
