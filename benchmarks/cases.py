"""One measurement in a process of its own: python cases.py NAME STOCKS DAYS FOLDER prints its best time in seconds."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import alternatives
import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

import stiefel_torch as product

# These alternatives can be faster on one thread, and get the better of both times.
ON_BLAS = ("peer", "peer_optimum", "pymanopt_fit", "search_loop", "sklearn_ridge")


def work(name: str, returns: pd.DataFrame, folder: Path) -> Callable[[], object]:
    """Whatever the case needs beforehand is done here, and is not timed."""
    values = np.ascontiguousarray(returns.to_numpy().T)
    match name.split():
        case ["fit", goal]:
            return lambda: product.StiefelFactors(goal, device="cpu").fit(returns)
        case ["steps", loss]:
            own = {"built_in": "cosine", "own": lambda s, y, mask: -torch.cosine_similarity(s, y, dim=1).mean()}[loss]
            return lambda: product.StiefelFactors("in_sample", loss=own, steps=100, tolerance=0.0).fit(returns)
        case ["peer" | "peer_optimum" as recipe]:
            import peer

            return lambda: getattr(peer, recipe)(values)
        case ["dense_geoopt" | "pymanopt_fit" as other]:
            goal = product.StiefelFactors("in_sample").fit(returns).score(returns) - 2e-5
            return lambda: getattr(alternatives, other)(values, goal)
        case ["bare_ffts"]:
            steps, panel = product.StiefelFactors("in_sample").fit(returns).n_iter_, torch.tensor(values).float()
            return lambda: alternatives.bare_ffts(panel, steps)
        case ["predict" | "score" as method]:
            model = product.StiefelFactors().fit(returns)
            return lambda: getattr(model, method)(returns)
        case ["scipy_convolve"]:
            from scipy.signal import fftconvolve

            return lambda: fftconvolve(values, np.ones((1, 250)), "valid", axes=1)
        case ["random_search" | "ridge" as baseline]:
            from stiefel_torch.config.run import TrainConfig
            from stiefel_torch.data.frames import as_panel
            from stiefel_torch.inputs.panel import PanelInputs
            from stiefel_torch.methods.baselines import classic, random_search

            method = classic.LagRidge if baseline == "ridge" else random_search.RandomSearch
            config = TrainConfig(goal="in_sample", device="cpu")
            return lambda: method(config).fit(PanelInputs(as_panel(returns, marks=False)))
        case ["search_loop"]:
            return lambda: alternatives.search_loop(values)
        case ["sklearn_ridge"]:
            from sklearn.linear_model import Ridge

            ridge = Ridge(fit_intercept=False, copy_X=False)
            return lambda: ridge.fit(alternatives.lag_tensor(values).reshape(-1, 250), values[:, 250:].ravel())
        case ["write"]:
            dated = returns.set_axis(pd.bdate_range("2000-01-03", periods=len(returns))).add_prefix("S")
            (100 * (1 + dated).cumprod()).to_csv(folder / "prices.csv", float_format="%.6g")
            return lambda: None
        case ["write_table"]:
            feature_table(returns).to_parquet(folder / "table.parquet")
            return lambda: None
        case ["write_bars"]:
            bars = product.simulate_bars(*returns.shape[::-1], seed=7)
            long = pd.DataFrame({field: each.stack() for field, each in bars.fields.items()})
            long.rename_axis(["date", "stock"]).reset_index().to_parquet(folder / "bars.parquet")
            return lambda: None
        case ["read_bars"]:
            return lambda: product.read_bars(folder / "bars.parquet")
        case ["pandas_pivot"]:
            return lambda: pd.read_parquet(folder / "bars.parquet").pivot(index="date", columns="stock")
        case ["bars", kind]:
            return on_bars(kind, product.read_bars(folder / "bars.parquet"))
        case ["validate"]:
            return lambda: product.validate(returns)
        case ["ranker" | "sklearn_ranked_ridge" as ranker]:
            from sklearn.linear_model import Ridge

            table = feature_table(returns).dropna(subset="Norm_Ret_F6M")
            features, target, periods = table.filter(like="X"), table["Norm_Ret_F6M"], table["time_period"]
            if ranker == "ranker":
                return lambda: product.StiefelRanker().fit(features, target, periods)
            return lambda: Ridge().fit(features.groupby(periods).rank(pct=True).fillna(0.5), target)
        case ["read_returns"]:
            return lambda: product.read_returns(folder / "prices.csv")
        case ["read_csv"]:
            return lambda: pd.read_csv(folder / "prices.csv", index_col=0)
    raise SystemExit(f"no case {name!r}")


def on_bars(kind: str, bars: "product.Bars") -> Callable[[], object]:
    if kind in ("predict", "explain", "transform"):
        model = product.StiefelFactors(delay=1, device="cpu").fit(bars)
        return lambda: getattr(model, kind)(bars)
    settings = {"goal": "trade"} if kind == "trade" else {"head": kind, "delay": 1}
    return lambda: product.StiefelFactors(device="cpu", **settings).fit(bars)


def feature_table(returns: pd.DataFrame) -> pd.DataFrame:
    """As many stocks, 96 features, and 14 to 56 periods."""
    from stiefel_torch.data.ranking_simulated import simulated_table

    return simulated_table(max(14, len(returns) // 90), returns.shape[1], 16, seed=7)


def best_time(function: Callable[[], object]) -> float:
    """The best of up to 20 runs, in about two seconds. The first, which warms caches, counts only if it is long."""
    times: list[float] = []
    while len(times) < 20 and sum(times[1:]) < 2 and (not times or times[-1] < 8):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    case, stocks, days, scratch = sys.argv[1:]
    saved = Path(scratch, "returns.npy")
    if case == "simulate":  # apart, so that the simulator's memory counts in no other case
        np.save(saved, np.ascontiguousarray(product.simulate_market(int(stocks), int(days), seed=7).to_numpy().T))
        raise SystemExit
    function = work(case, pd.DataFrame(np.load(saved).T, copy=False), Path(scratch))
    seconds = best_time(function)
    if case in ON_BLAS:
        with threadpool_limits(1, "blas"):
            seconds = min(seconds, best_time(function))
    print(seconds)
