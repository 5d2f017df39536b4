"""Prints the plain filter's tables for docs/evidence.md, in a few minutes.

    STIEFEL_DATA=FOLDER python benchmarks/generalisation.py [transfer] [forecast] [ideas]

FOLDER holds challenge/X_train.csv, wide tables of daily prices as markets/*.parquet, and Kenneth French's
forms/french_49_Industry_Portfolios.CSV; whatever is absent is left out. Scores are mean cosines, times 1,000.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from peer import DEPTH, peer
from scipy.signal import fftconvolve

from stiefel_torch import StiefelFactors, read_returns, simulate_market

LAG = np.arange(1, DEPTH + 1)
DAYS, LATER = 754, 126
SEED = 2024


class Case(NamedTuple):
    """Returns to fit on and to score on. Cases of one `period` are scored on the same dates."""

    train: np.ndarray
    test: np.ndarray
    period: int = 0
    dates: pd.Index | None = None  # of `train`, where they are not days


Method = Callable[[Case], np.ndarray]  # gives a filter
Suites = dict[str, list[Case]]


def ours(goal: str, **settings: Any) -> Method:
    def method(case: Case) -> np.ndarray:
        model = StiefelFactors(goal, **{goal: settings}).fit(pd.DataFrame(case.train.T, case.dates))
        return model.A_ @ model.beta_

    return method


def the_peer(case: Case) -> np.ndarray:
    return peer(case.train)


def scores(method: Method, cases: list[Case]) -> np.ndarray:
    def score(returns: np.ndarray, weights: np.ndarray) -> float:
        predicted, actual = fftconvolve(returns[:, :-1], weights[None], "valid", axes=1), returns[:, DEPTH:]
        lengths = np.linalg.norm(predicted, axis=0) * np.linalg.norm(actual, axis=0)
        return 1000 * np.mean((predicted * actual).sum(0) / lengths)

    return np.array([score(case.test, method(case)) for case in cases])


def files(pattern: str) -> list[Path]:
    if "STIEFEL_DATA" not in os.environ:
        raise SystemExit(__doc__)
    return sorted(Path(os.environ["STIEFEL_DATA"]).glob(pattern))


@cache
def markets() -> dict[str, pd.DataFrame]:
    """Each market's returns, on the days when most of its stocks move."""
    found = {path.stem.partition("_")[0]: read_returns(path) for path in files("markets/*.parquet")}
    return {name: each[each.abs().gt(0).sum(axis=1) > each.count(axis=1) / 2] for name, each in found.items()}


def shuffled_stocks(window: pd.DataFrame, generator: np.random.Generator, largest_move: float = 0.6) -> np.ndarray:
    """The stocks that trade throughout, with zeros in their few gaps, since the peer can take no other."""
    traded = window.count().ge(0.99 * len(window)) & window.eq(0).mean().lt(0.15) & window.abs().max().lt(largest_move)
    return generator.permutation(np.nan_to_num(window.to_numpy().T[traded]))


def other_stocks(returns: pd.DataFrame, neutral: bool) -> Iterator[Case]:
    generator = np.random.default_rng(SEED)
    for start in np.linspace(0, len(returns) - DAYS, 24).astype(int):
        stocks = shuffled_stocks(returns[start : start + DAYS], generator)
        if len(stocks) >= 70:
            if neutral:
                market = stocks.mean(0, keepdims=True)
                stocks = stocks - np.linalg.lstsq(market.T, stocks.T)[0].T * market
            yield Case(stocks[:50], stocks[50:100])


def later_dates(returns: pd.DataFrame, size: int, days: int = DAYS, largest_move: float = 0.6) -> Iterator[Case]:
    generator = np.random.default_rng(SEED)
    for period, end in enumerate(range(len(returns), days + LATER - 1, -LATER)):
        window = returns[end - days - LATER : end]
        stocks = shuffled_stocks(window, generator, largest_move)
        for first in range(0, min(len(stocks) - size + 1, 100), size):
            drawn = stocks[first : first + size] - stocks[first : first + size].mean(0)
            yield Case(drawn[:, :days], drawn[:, days - DEPTH :], period, None if days == DAYS else window.index[:days])


def filled(suites: dict[str, Iterator[Case]]) -> Suites:
    return {name: cases for name, each in suites.items() if (cases := list(each))}


def transfer_groups() -> dict[str, Suites]:
    def folds(returns: np.ndarray) -> Iterator[Case]:
        generator = np.random.default_rng(SEED)
        for _ in range(20):
            fold_of = generator.permutation(len(returns)) % 5
            yield from (Case(returns[fold_of != fold], returns[fold_of == fold]) for fold in range(5))

    groups: dict[str, dict[str, Iterator[Case]]] = {"challenge": {}}
    for path in files("challenge/X_train.csv"):
        groups["challenge"]["challenge"] = folds(read_returns(path).to_numpy().T)
    for kind in ("market-neutral", "raw"):
        groups[kind] = {f"{name}, {kind}": other_stocks(each, kind != "raw") for name, each in markets().items()}
    return {name: filled(suites) for name, suites in groups.items()}


def forecast_groups() -> dict[str, Suites]:
    daily = {
        f"{name}, {size} stocks": later_dates(each, size) for name, each in markets().items() for size in (50, 200)
    }
    slower = {}
    for name, returns in markets().items():
        weekly = np.expm1(np.log1p(returns).resample("W").sum(min_count=1))
        slower[f"{name}, weekly, 40 stocks"] = later_dates(weekly, 40, days=400, largest_move=1.5)
    for path in files("forms/french_49_Industry_Portfolios.CSV"):
        for table, name in enumerate(("value", "equal"), 1):
            monthly = read_returns(path, table=table)
            slower[f"35 {name}-weighted industries, monthly"] = later_dates(monthly, 35, days=400, largest_move=1.5)
    planted = {"momentum fading as 1 / lag": 0.02 / LAG, "momentum at lags 100 to 119": 0.012 * (LAG // 20 == 5)}
    planted["reversal at lags 150 to 229"] = -0.005 * ((LAG >= 150) & (LAG < 230))
    planted["momentum at lag 63 alone"] = 0.05 * (LAG == 63)
    simulated = {
        f"simulated, {name}": later_dates(simulate_market(100, DAYS + 16 * LATER, SEED, weights), 100)
        for name, weights in planted.items()
    }
    return {"daily": filled(daily), "weekly and monthly": filled(slower), "simulated": filled(simulated)}


def show(rows: list[dict[str, object]]) -> None:
    table = (
        pd.DataFrame(rows).map(lambda cell: f"{cell:.1f}" if isinstance(cell, float) else str(cell)).replace("nan", "")
    )
    lines = [list(table), ["---"] * table.shape[1], *table.to_numpy()]
    print(*(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)


def comparison(goal: str, groups: dict[str, Suites], rivals: dict[str, Method]) -> None:
    rows: list[dict[str, object]] = []
    for group, suites in groups.items():
        means = []
        for name, cases in suites.items():
            found = pd.DataFrame({key: scores(each, cases) for key, each in {goal: ours(goal), **rivals}.items()})
            means.append(found.mean())
            rows.append({"Panel": name, "Fits": str(len(cases)), **summary(means[-1], goal)})
            if goal == "forecast":
                lead = (found[goal] - found["Fading reversal"]).groupby([case.period for case in cases]).mean()
                rows[-1]["Lead over reversal"] = f"{lead.mean():.1f}" + (f" ± {lead.sem():.1f}" * (len(lead) > 2))
        if len(suites) > 1:
            rows.append({"Panel": f"**Mean, {group}**", **summary(pd.DataFrame(means).mean(), goal)})
    show(rows)


def summary(means: pd.Series, goal: str) -> dict[str, object]:
    ratio = f"{means[goal] / means['Peer']:.2f}" if means["Peer"] > 0 else ""
    return {**means.rename({goal: f"`{goal}`"}), "Ratio to peer": ratio}


IDEAS: dict[str, dict[str, dict[str, Any]]] = {
    "transfer": {
        "Scaling stocks": {"scale_stocks": False},
        "Clipping": {"clip": "off"},
        "Shared components": {"noise_edge": 1e6, "noise_weight": 1.0},
        "Raw weights": {"raw_weights": False},
        "Neighbouring lags": {"neighbours": 0.0},
        "The prior": {"prior": False},
    },
    "forecast": {
        "Scaling stocks": {"scale_stocks": False},
        "Scaling days": {"scale_days": False},
        "Clipping": {"clip": "off"},
        "Whitening": {"whitening": 0.0},
        "Recency": {"half_life": "off"},
        "The prior": {"prior": False},
    },
}
PRIOR_IDEAS = {
    "Its centre": {"reversal": 0.0, "momentum": 0.0},
    "Its curve": {"spread": 1e-4},
    "Its spikes": {"spikes": 0.0},
}


def ideas() -> None:
    """The default's score in each group of panels, then what is lost when one idea is switched off."""
    rows: dict[str, dict[str, object]] = {}
    for goal, groups in (("transfer", transfer_groups()), ("forecast", forecast_groups())):
        for group, suites in groups.items():
            if not suites:
                continue
            for idea, settings in {"Score": {}, **IDEAS[goal], **PRIOR_IDEAS}.items():
                score = np.mean([scores(ours(goal, **settings), cases).mean() for cases in suites.values()])
                cell = f"{rows['Score'][f'`{goal}`, {group}'] - score:+.1f}" if settings else score
                rows.setdefault(idea, {"Idea": idea})[f"`{goal}`, {group}"] = cell
    show(list(rows.values()))


TABLES = {
    "transfer": lambda: comparison("transfer", transfer_groups(), {"Peer": the_peer}),
    "forecast": lambda: comparison(
        "forecast", forecast_groups(), {"Peer": the_peer, "Fading reversal": lambda _: -1 / LAG}
    ),
    "ideas": ideas,
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(TABLES):
        raise SystemExit(__doc__)
    for chosen in sys.argv[1:] or TABLES:
        TABLES[chosen]()
