"""The long-short figures in docs/evidence.md.

    python benchmarks/trading.py goal PANEL_FOLDER...                       the trade goal beside its rivals' scores
    python benchmarks/trading.py fair RUNS DEPTH                            how often it pays on fair games
    python benchmarks/trading.py qlib PANEL_FOLDER QLIB_FOLDER QLIB_PYTHON  the top-K book beside qlib's

PANEL_FOLDER holds bars.parquet, universe.csv, test_from.txt and peer.parquet (date, stock, and the scores of
qlib's LightGBM and a tuned one, as `qlib` and `tuned`). QLIB_FOLDER holds the same bars in qlib's format, and
QLIB_PYTHON has pyqlib installed.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from stiefel_torch import StiefelFactors, validate
from stiefel_torch.config.book import BookSettings, ReportSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.data.reader import read_bars
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.validation.books.backtest import trade_all
from stiefel_torch.validation.books.result import Books

TOP, REPLACE, COST_BPS, DAYS = 50, 5, 10.0, 252


def read_panel(folder: Path) -> tuple[Panel, int]:
    """The bars, and the first row of the test period."""
    panel = read_bars(folder / "bars.parquet", universe=folder / "universe.csv")
    return panel, panel.returns.index.searchsorted(pd.Timestamp((folder / "test_from.txt").read_text().strip()))


def peer_scores(folder: Path, name: str, panel: Panel) -> pd.DataFrame:
    """Dated by the close that they were made from, as in qlib."""
    scores = pd.read_parquet(folder / "peer.parquet").pivot(index="date", columns="stock", values=name)
    return scores.reindex_like(panel.returns)


def goal_on(folder: Path) -> pd.DataFrame:
    """One fit before the test period. The rivals' scores go through the same optimiser, by their record so far."""
    panel, first = read_panel(folder)
    model = StiefelFactors("trade", cost_bps=COST_BPS).fit(panel.cut(range(first))).method_
    scores = {"trade": pd.DataFrame(model.predict(PanelInputs(panel))[:-1], panel.returns.index, panel.returns.columns)}
    scores |= {name: peer_scores(folder, name, panel).shift() for name in ("qlib", "tuned")}
    scores = {name: each[first + 1 :] for name, each in scores.items()}
    book, report = BookSettings(kind="optimal", costs_bps=[]), ReportSettings(cost_bps=COST_BPS)
    terms = {"horizon": 1, "delay": 1, "skills": {"trade": model.skill}, "in_detail": False}
    books = trade_all(scores, panel, model="trade", book=book, report=report, **terms)
    return books.headline[["sharpe", "sharpe_low", "sharpe_high", "yearly_return", "turnover", "treatment"]]


def goal(*folders: str) -> None:
    found = pd.concat({Path(folder).name: goal_on(Path(folder)) for folder in folders}, names=["panel"])
    means = found["sharpe"].groupby("method").sum() / len(folders)  # a book that stays in cash counts as zero
    print(found.swaplevel().sort_index().round(3).to_string(), means.round(2).to_string(), sep="\n")


def fair(runs: str, depth: str) -> None:
    """At no cost, which is the hardest case. A small depth leaves more of these short markets to score."""
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from tests.fair_games import GAMES

    model = StiefelFactors(goal="trade", cost_bps=0, depth=int(depth))
    for name, game in GAMES.items():
        markets = (read_bars(game(np.random.default_rng(seed)), values="prices") for seed in range(int(runs)))
        answers = [validate(each, model, baselines=False).answers for each in markets]
        print(name, pd.Series([each["pays"] for each in answers]).value_counts().to_dict(), flush=True)


def qlib_backtest(scores: pd.DataFrame, folder: str, python: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """qlib's daily report, and its weights after each close."""
    with tempfile.TemporaryDirectory() as scratch:
        scores.to_parquet(path := Path(scratch) / "scores.parquet")
        script = Path(__file__).resolve().with_name("qlib_top.py")
        arguments = (script, Path(folder).resolve(), path, scratch, TOP, REPLACE, COST_BPS / 1e4)
        subprocess.run([python, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
        return tuple(pd.read_parquet(Path(scratch) / name) for name in ("report.parquet", "weights.parquet"))


def trade(scores: pd.DataFrame, panel: Panel, delay: int, own: bool = False) -> Books:
    """`scores` are dated by the close that they were made from, as in qlib."""
    rows = scores.reindex_like(panel.returns).shift().loc[scores.index[0] :]
    as_in_qlib = {"price_limit": "off", "half_spread_bps": 0.0, "delisting_return": 0.0}
    book = BookSettings(kind="proportional" if own else "top", top=TOP, replace=REPLACE, **as_in_qlib)
    report = ReportSettings(cost_bps=COST_BPS)
    return trade_all(
        {"top": rows}, panel, model="top", book=book, report=report, horizon=1, delay=delay, weights=["top"] * own
    )


def beside_qlib(scores: pd.DataFrame, panel: Panel, folder: str, python: str) -> dict[str, float]:
    report, weights = qlib_backtest(scores, folder, python)
    days = report.index[1:]

    def on_time(books: Books) -> pd.DataFrame:
        return books.series.query("timing == 'on time' and treatment == 'as read'").set_index("date").loc[days]

    start = time.process_time()
    ours = trade(scores, panel, delay=1)
    seconds = time.process_time() - start
    earned = (ours.positions * panel.returns).sum(axis=1)[days]  # with the universe's mean left in, as qlib reports it
    theirs_here = on_time(trade(weights, panel, delay=0, own=True))
    held, theirs = ours.positions.loc[days] > 0, weights.shift().reindex_like(ours.positions).loc[days] > 0
    return {
        "stocks": scores.shape[1],
        "names in common": (held & theirs).sum(axis=1).sum() / theirs.sum(axis=1).sum(),
        "days with the same names": (held == theirs).all(axis=1).mean(),
        "yearly return, qlib": report["return"][days].mean() * DAYS,
        "yearly return, here": earned.mean() * DAYS,
        "yearly return, qlib's weights here": theirs_here["gross"].mean() * DAYS,
        "correlation of daily returns": earned.corr(report["return"]),
        "daily turnover, qlib": report["turnover"][days].mean() / 2,
        "daily turnover, here": on_time(ours)["turnover"].mean(),
        "daily turnover, qlib's weights here": theirs_here["turnover"].mean() * 2,  # its one side counts as two
        "CPU seconds, qlib": report["seconds"].iloc[0],
        "CPU seconds, here": seconds,
    }


def qlib(folder: str, qlib_folder: str, python: str) -> None:
    """On all members, and on those that stay in the index and trade every day, where only the weighting can differ."""
    panel, first = read_panel(Path(folder))
    scores = peer_scores(Path(folder), "qlib", panel).iloc[first:-1].dropna(axis=1, how="all")
    scores = scores.rank(axis=1, method="first")  # trees give ties, which each program would break in its own way
    trades_daily = (panel.returns.notna() & (panel.doubts == 0) & panel.members).iloc[first:].all()
    steady = scores.loc[:, trades_daily[scores.columns] & scores.notna().all()]
    cases = {"all members": scores, "steady members": steady}
    found = {name: beside_qlib(each, panel, qlib_folder, python) for name, each in cases.items()}
    print(pd.DataFrame(found).round(4).to_string())


if __name__ == "__main__":
    commands = {"goal": goal, "fair": fair, "qlib": qlib}
    if len(sys.argv) < 3 or sys.argv[1] not in commands:
        raise SystemExit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
