"""The fund's figures in docs/evidence.md.

    python benchmarks/fund.py results PANEL_FOLDER...    a long-only fund and a long-short book, on the test years;
                                                         writes the README's picture as fund.png
    python benchmarks/fund.py speed CVXPORTFOLIO_PYTHON  a backtest beside cvxportfolio's, on the same problems

PANEL_FOLDER is as for trading.py. CVXPORTFOLIO_PYTHON has cvxportfolio installed. Run it on one thread.
"""

import math
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.dates import YearLocator
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from stiefel_torch import StiefelFactors, read_bars, simulate_bars, validate
from stiefel_torch.config.book import BookSettings
from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.portfolio.accounts import accounts_of
from stiefel_torch.portfolio.books import Terms, policy_for
from stiefel_torch.portfolio.market import HISTORY_ROWS, Market
from stiefel_torch.portfolio.positions import simulate
from stiefel_torch.portfolio.skill import Skill
from stiefel_torch.report.charts import BLUE, GREY

MANDATE = {"long_only": True, "max_weight": 0.02, "tracking_error": 0.05}
CAPITAL = 0.0025  # of what the members trade in a day
DAYS = {300: 250, 2000: 60}  # for each number of stocks
SOLVERS = ("CLARABEL", "ECOS")  # SCS takes twenty times as long


def capital_of(panel, row: int) -> float:
    value = (panel.fields["close"] * panel.fields["volume"])[row - 21 : row].mean()
    return float(f"{CAPITAL * value[slice(None) if panel.members is None else panel.members[row]].sum():.1e}")


def results(*folders: str) -> None:
    """One fit before the test years, traded by the product's own backtester."""
    rows, gains = {}, {}
    for folder in map(Path, folders):
        panel = read_bars(folder / "bars.parquet", universe=folder / "universe.csv")
        test_from = (folder / "test_from.txt").read_text().strip()
        hedged = validate(
            panel, StiefelFactors("trade"), baselines=False, validation={"test_from": test_from, "refits": 1}
        )
        capital = capital_of(panel, panel.returns.index.searchsorted(test_from))
        books = hedged.traded_again(book=MANDATE | {"capital": capital}).books
        flat = {hedged.model: 0 * hedged.predictions[hedged.model]}
        passive = replace(hedged, predictions=flat).traded_again(book=MANDATE | {"capital": capital}).books
        long_short = hedged.books.headline.reindex([hedged.model], columns=["sharpe", "sharpe_high"]).iloc[0]
        figures = {name: value for name, value in books.fund.items() if name != "benchmark" and "_low" not in name}
        rows[folder.name] = figures | dict(long_short) | {"pays": books.pays, "no view": passive.fund["excess_return"]}
        gains[folder.name] = pd.DataFrame({"fund": gain_of(books), "the same fund with no view": gain_of(passive)})
        print(folder.name, books.capacity.round(4).to_string(), sep="\n", flush=True)
    print(pd.DataFrame(rows).T.infer_objects().round(3).to_string())
    draw(gains).savefig("fund.png", dpi=110)


def gain_of(books) -> pd.Series:
    """The fund's net value over its benchmark's, less one."""
    values = books.net_value.set_index(pd.to_datetime(books.net_value["date"]))
    return values["fund"] / values["benchmark"] - 1


def draw(gains: dict[str, pd.DataFrame]) -> Figure:
    figure = Figure((9, 4.6), layout="constrained")
    grid = figure.subplots(2, math.ceil(len(gains) / 2), sharey=True, squeeze=False)
    for axes, (name, lines) in zip(grid.T.flat, gains.items(), strict=False):
        for (label, line), colour in zip(lines.items(), (BLUE, GREY), strict=True):
            axes.plot(line, label=label, color=colour, lw=1.3)
        axes.axhline(0, color="black", lw=0.6)
        axes.set_title(f"{name.split('_')[0].upper()}, from {lines.index[0].year}", loc="left", fontsize=10)
        axes.xaxis.set_major_locator(YearLocator())
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.spines[["top", "right"]].set_visible(False)
    grid[0, -1].legend(frameon=False)
    figure.suptitle(
        "A long-only fund's gain over its benchmark, after costs and impact, on held-out years", fontsize=11
    )
    return figure


def timed_beside_cvxportfolio(stocks: int, days: int, python: str) -> dict[str, float]:
    """Our time includes estimating risk and costs, which cvxportfolio is handed. It gets its fastest solver."""
    panel, draw = simulate_bars(stocks, HISTORY_ROWS + days), np.random.default_rng(0)
    scores = pd.DataFrame(draw.normal(size=(days, stocks))).ewm(alpha=0.15).mean().to_numpy(np.float32)
    book = BookSettings(**MANDATE, capital=capital_of(panel, HISTORY_ROWS), half_spread_bps=0.0)

    def backtest():
        market = Market(panel, days, book)
        policy = policy_for(scores, market, Terms(5, 1, 10.0, 0, Skill(0.1, 8)))
        holdings = simulate(policy, market, market.blocked, AS_READ, 0)
        accounts_of(holdings, market)
        return policy, holdings.positions

    backtest()  # imports are not timed
    start = time.process_time()
    policy, positions = backtest()
    seconds = time.process_time() - start

    problems = [policy.problem(row, positions[row], np.arange(stocks)) for row in range(days)]
    factors = max(len(problem.risk.loadings) for problem in problems)
    with tempfile.TemporaryDirectory() as scratch:
        given, found = Path(scratch, "problems.npz"), Path(scratch, "result.npz")
        np.savez(
            given,
            alpha=[problem.alpha for problem in problems],
            loadings=[np.pad(one.risk.loadings, [(0, factors - len(one.risk.loadings)), (0, 0)]) for one in problems],
            specific=[problem.risk.specific for problem in problems],
            impact=[problem.costs.impact for problem in problems],
            returns=panel.returns[-days:],
            linear=problems[0].costs.linear,
            risk_aversion=problems[0].risk_aversion,
            variance=problems[0].limits.variance,
            max_weight=book.max_weight,
            capital=book.capital,
        )
        theirs = {}
        for solver in SOLVERS:
            script = Path(__file__).resolve().with_name("cvxportfolio_fund.py")
            if not subprocess.run([python, script, given, found, solver], check=False).returncode:
                with np.load(found) as result:
                    theirs[solver] = float(result["seconds"]), np.abs(result["weights"] - positions).sum(1).mean()
    their_seconds, difference = min(theirs.values())
    return {
        "ms a day, here": 1e3 * seconds / days,
        "ms a day, cvxportfolio": 1e3 * their_seconds / days,
        "ratio": their_seconds / seconds,
        "summed difference in weights": difference,
        "summed active weights": np.abs(positions - 1 / stocks).sum(1).mean(),
    }


def speed(python: str) -> None:
    found = {stocks: timed_beside_cvxportfolio(stocks, days, python) for stocks, days in DAYS.items()}
    print(pd.DataFrame(found).round(3).to_string())


if __name__ == "__main__":
    commands = {"results": results, "speed": speed}
    if len(sys.argv) < 3 or sys.argv[1] not in commands:
        raise SystemExit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
