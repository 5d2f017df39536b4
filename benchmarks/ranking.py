"""The figures of docs/ranking.md. Times are CPU seconds on one thread.

python benchmarks/ranking.py table    all ten methods under both protocols; needs STIEFEL_DATA
python benchmarks/ranking.py parts    what each part of `stiefel` adds, on three tables; needs STIEFEL_DATA
python benchmarks/ranking.py speed    against LightGBM and scikit-learn, on 38,000 x 420 simulated values
python benchmarks/ranking.py memory   each method's peak on that table
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from stiefel_torch import backtest
from stiefel_torch.config.loading import load
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.ranking_simulated import simulated_table
from stiefel_torch.data.tables.table import ranking_table
from stiefel_torch.inputs.features import months_and_averages, zero_filled
from stiefel_torch.methods.tables import stepwise_ridge, subset_bayes
from stiefel_torch.methods.tables.moments import centred
from stiefel_torch.methods.tables.problem import mean_spearman, stacked
from stiefel_torch.methods.tables.search import toggle_search
from stiefel_torch.validation.significance import estimate
from stiefel_torch.validation.tables.backtest import Outcome, Study, Task, run_task
from stiefel_torch.validation.tables.protocol import gap_of, pose, predicted_positions
from stiefel_torch.validation.tables.results import collect
from stiefel_torch.workflows.rank import load_table

PROTOCOLS = ("strict", "same_period")
ALL = load(RankConfig, "rank_all").methods


def real(name: str) -> Path:
    if "STIEFEL_DATA" not in os.environ:
        raise SystemExit(f"point STIEFEL_DATA at a folder that holds ranking/{name}")
    return Path(os.environ["STIEFEL_DATA"], "ranking", name)


def large_table() -> pd.DataFrame:
    return simulated_table(periods=42, stocks=905, variables=70)


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def outcomes_of(config: RankConfig, method: str) -> dict[Task, Outcome]:
    """On a table read anew, so that no method gains from the features that another has cached."""
    study = Study(load_table(config), config, (method,))
    return {task: run_task(study, task) for task in study.tasks()}


def with_error(values: dict[str, Any]) -> str:
    return "" if values["mean"] is None else f"{values['mean']:.3f} ({values['error']:.3f})"


def table() -> None:
    for protocol in PROTOCOLS:
        config = load(RankConfig, "rank_all", real("nyse_half_years.csv.gz"), [f"protocol={protocol}"])
        outcomes = {task: each for method in ALL for task, each in outcomes_of(config, method).items()}
        print(
            f"{protocol}: method | Spearman | NDCG | behind the first | final | seconds (standard errors in brackets)"
        )
        for entry in collect(Study(load_table(config), config, tuple(ALL)), outcomes).summary["leaderboard"]:
            scores = [with_error(entry[name]) for name in ("spearman", "ndcg", "behind")]
            print(entry["method"], *scores, entry["final_score"], f"{entry['seconds']:.1f}", sep=" | ", flush=True)


def parts() -> None:
    sources = {
        "stand-in": (None, real("nyse_half_years.csv.gz")),
        "us_fundamentals": ("us_fundamentals", real("us_fundamentals.csv")),
        "simulated": (None, None),
    }
    for name, source in sources.items():

        def spearman(method: str, *overrides: str, source: Any = source) -> np.ndarray:
            config = load(RankConfig, *source, overrides)
            study = Study(load_table(config), config, (method,))
            return collect(study, {task: run_task(study, task) for task in study.tasks()}).scores["spearman"].to_numpy()

        span = gap_of(load(RankConfig, *source)) + 1
        for protocol, remainders in zip(PROTOCOLS, (["none"], ["none", "linear", "similarity"]), strict=True):
            ridge = spearman("ridge", f"protocol={protocol}")
            print(f"{name}, {protocol}: ridge {np.nanmean(ridge):.3f}")
            for remainder in remainders:
                ours = spearman("stiefel", f"protocol={protocol}", f"stiefel.remainder={remainder}")
                edge = with_error(vars(estimate(ours - ridge, span)))
                print(f"  stiefel, remainder {remainder}: {np.nanmean(ours):.3f}, above ridge by {edge}", flush=True)


def speed() -> None:
    from lightgbm import LGBMRegressor

    frame, config = large_table(), RankConfig()

    def refit_lightgbm() -> None:
        data = ranking_table(frame, config.table, config.data)
        for position in predicted_positions(data, config):
            problem = pose(data, position, config)
            target = np.concatenate([sample.returns for sample in problem.history])
            model = LGBMRegressor(n_jobs=1, verbose=-1).fit(stacked(problem.history, lambda each: each.values), target)
            model.predict(problem.stocks.values)

    theirs = timed(refit_lightgbm)[1]
    for protocol in PROTOCOLS:

        def whole_backtest(protocol: Any = protocol) -> None:
            settings = RankConfig(protocol=protocol)
            study = Study(ranking_table(frame, config.table, config.data), settings, ("stiefel",))
            collect(study, {task: run_task(study, task) for task in study.tasks()})

        ours = timed(whole_backtest)[1]
        print(f"stiefel, {protocol}: {ours:.1f} s; LightGBM {theirs:.1f} s; {theirs / ours:.1f}x", flush=True)
    searches(frame)


def searches(frame: pd.DataFrame) -> None:
    """One mid-table period's searches, from cold caches, against the same searches with a refit for each candidate."""
    config = RankConfig(protocol="same_period")
    fit, checks = pose(ranking_table(frame, config.table, config.data), 25, config).selection(1)
    for sample in (*fit, *checks):  # both sides start from finished features
        months_and_averages(sample.stocks)

    def refit_periods() -> np.ndarray:
        inputs = [centred(sample.take(zero_filled)) for sample in fit]

        def score(chosen: np.ndarray) -> float:
            kept = np.flatnonzero(chosen)
            model = Ridge(1000.0, fit_intercept=False, copy_X=False)
            model.fit(
                np.vstack([inputs[each] for each in kept]), np.concatenate([fit[each].normalised for each in kept])
            )
            return float(mean_spearman(checks, [model.predict(check.take(zero_filled)) for check in checks]))

        return toggle_search(np.ones(len(fit), bool), range(len(fit)), score)

    def refit_features() -> np.ndarray:
        inputs = np.asfortranarray(stacked(fit, months_and_averages), float)
        target, held = stepwise_ridge.time_weighted_ranks(fit), checks[0].take(months_and_averages)

        def score(chosen: np.ndarray) -> float:
            model = Ridge(stepwise_ridge.ALPHA, fit_intercept=False, copy_X=False).fit(inputs[:, chosen], target)
            return float(mean_spearman(checks, [model.predict(held[:, chosen])]))

        order = np.argsort(-np.abs(target @ inputs) / inputs.std(0))
        return toggle_search(np.zeros(len(order), bool), order, score)

    for name, ours, theirs in (
        ("subset_bayes", lambda: subset_bayes.choose_periods(fit, checks, 1000.0), refit_periods),
        ("stepwise_ridge", lambda: stepwise_ridge.choose_features(fit, checks), refit_features),
    ):
        (chosen, fast), (expected, slow) = timed(ours), timed(theirs)
        same = np.array_equal(chosen, expected)
        print(f"{name}: {fast:.2f} s; scikit-learn {slow:.1f} s; {slow / fast:.1f}x; same choices: {same}", flush=True)


def memory() -> None:
    """The whole command on the last two periods, which have the longest history and fill every cache."""
    with tempfile.TemporaryDirectory() as folder:
        large_table().to_csv(data := Path(folder, "table.csv"), index=False, float_format="%.4f")
        for method in ALL:
            settings = [f'methods=["{method}"]', "protocol=same_period", 'windows.first="2016_2"']
            command = [Path(sys.executable).with_name("stiefel"), "rank", "--data", data, "--out", Path(folder, method)]
            process = subprocess.Popen([*command, *(f"--set={each}" for each in settings)], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            print(f"{method}: " + ("failed" if status else f"{usage.ru_maxrss / 2**20:.2f} GB"), flush=True)


if __name__ == "__main__":
    commands = {each.__name__: each for each in (table, parts, speed, memory)}
    if len(sys.argv) != 2 or sys.argv[1] not in commands:
        raise SystemExit(__doc__)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        backtest(simulated_table(8, 50), ["stiefel"])  # torch imports more on its first optimiser
        commands[sys.argv[1]]()
