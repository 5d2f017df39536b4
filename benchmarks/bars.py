"""The figures on bars in docs/evidence.md.

    python benchmarks/bars.py rivals     the model beside qlib's LightGBM and a tuned one
    python benchmarks/bars.py ideas      what each idea adds
    python benchmarks/bars.py noise 40   how often a fair game is said to be forecast
    python benchmarks/bars.py size 3000 5000

STIEFEL_DATA/bars has a folder for each market, with bars.parquet, universe.csv, test_from.txt and peer.parquet (date,
stock, and the rivals' scores at that close as `qlib` and `tuned`). Set OMP_NUM_THREADS=1 to time as the page does.
"""

import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from stiefel_torch import StiefelFactors, read_bars, validate
from stiefel_torch.data.simulated import simulate_bars
from stiefel_torch.validation.significance import estimate

LARGEST_RETURN = 0.2  # the vendors' files have unadjusted splits

# Each row changes one thing in the row before it.
NO_WHITENING = {"forecast": {"whitening": 0.0}}
IDEAS = {
    "The plain filter of returns": {"inputs": ["returns"]},
    "Channels of closes, linear": {"inputs": ["close"], "head": "linear", **NO_WHITENING},
    "With open, high and low": {"inputs": ["open", "high", "low"], "head": "linear", **NO_WHITENING},
    "With volume": {"head": "linear", **NO_WHITENING},
    "Shared moves cut from the target": {"head": "linear"},
    "A network on 2 factors": {"head": "network", "factors": 2},
    "On 10 factors": {"head": "network"},
}


class Market:
    """One fit before the test period. Scores are traded at the next close, and only members are scored."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.bars = folder, self.read(folder)
        dates = self.bars.returns.index
        self.first = dates.searchsorted(pd.Timestamp((folder / "test_from.txt").read_text().strip()))
        # Straight from the file, so that the product's reader has no say in what is earned.
        close = pd.read_parquet(folder / "bars.parquet").pivot(index="date", columns="stock", values="close")
        earned = close.astype(float).pct_change(fill_method=None).shift(-1).where(close.notna().shift(fill_value=False))
        earned = earned.reindex_like(self.bars.returns).clip(-LARGEST_RETURN, LARGEST_RETURN)
        self.earned = earned.where(self.bars.eligible[:-1])[self.first + 1 : -1]

    @staticmethod
    def read(folder: Path):
        return read_bars(folder / "bars.parquet", universe=folder / "universe.csv")

    def ours(self, **settings) -> tuple[pd.DataFrame, float]:
        """The daily scores, and the CPU seconds to read, fit and predict."""
        start = time.process_time()
        bars = self.read(self.folder)
        scores = StiefelFactors(delay=1, **settings).fit(bars.cut(range(self.first))).predict(bars)
        seconds = time.process_time() - start
        return self.daily(scores), seconds

    def rival(self, name: str) -> pd.DataFrame:
        scores = pd.read_parquet(self.folder / "peer.parquet").pivot(index="date", columns="stock", values=name)
        return self.daily(scores.reindex_like(self.bars.returns).shift())

    def daily(self, scores: pd.DataFrame) -> pd.DataFrame:
        """IC and rank IC for each day. A stock with no score gets the day's median."""
        scores = scores.reindex_like(self.earned).where(self.earned.notna())
        scores = scores.mask(scores.isna(), scores.median(axis=1), axis=0).where(self.earned.notna())
        ranks = scores.rank(axis=1).corrwith(self.earned.rank(axis=1), axis=1)
        return pd.DataFrame({"IC": scores.corrwith(self.earned, axis=1), "rank IC": ranks}).fillna(0)


def markets() -> list[Market]:
    StiefelFactors(steps=1).fit(simulate_bars(10, 200))  # so that imports are not timed
    return [Market(folder) for folder in sorted((Path(os.environ["STIEFEL_DATA"]) / "bars").iterdir())]


def levels(daily: list[pd.DataFrame]) -> str:
    return " / ".join(f"{value:.4f}" for value in np.mean([each.mean() for each in daily], axis=0))


def lead(ours: list[pd.DataFrame], theirs: list[pd.DataFrame]) -> str:
    """The mean over markets of the paired daily difference, with a 95% interval that takes them as independent."""
    cells = []
    for metric in ("IC", "rank IC"):
        leads = [estimate(own[metric] - other[metric]) for own, other in zip(ours, theirs, strict=True)]
        margin = np.linalg.norm([(each.high - each.low) / 2 for each in leads]) / len(leads)
        cells.append(f"{np.mean([each.mean for each in leads]):+.4f} ± {margin:.4f}")
    return " / ".join(cells)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def rivals() -> None:
    tested = markets()
    daily, seconds = {name: [market.rival(name) for market in tested] for name in ("qlib", "tuned")}, {}
    for head in ("linear", "auto"):
        daily[head], times = zip(*(market.ours(head=head) for market in tested), strict=True)
        seconds[head] = f"{np.mean(times):.1f}"
    row("IC / rank IC", *(market.folder.name for market in tested), "Mean", "CPU seconds")
    for name, own in daily.items():
        row(name, *(levels([each]) for each in own), levels(own), seconds.get(name, ""))
    for name in ("qlib", "tuned"):
        leads = [lead([own], [other]) for own, other in zip(daily["auto"], daily[name], strict=True)]
        row(f"Lead over {name}", *leads, lead(daily["auto"], daily[name]), "")
    for seed in (1, 2):
        own = [market.ours(seed=seed)[0] for market in tested]
        row(f"auto, seed {seed}", *(levels([each]) for each in own), levels(own), "")


def ideas() -> None:
    tested, before = markets(), None
    row("Idea", "IC / rank IC", "Gain over the row before")
    for name, settings in IDEAS.items():
        daily = [market.ours(**settings)[0] for market in tested]
        row(name, levels(daily), lead(daily, before) if before else "")
        before = daily


def noise(runs: str) -> None:
    games = (simulate_bars(30, 756, seed, volume=0, overnight=0, interaction=0) for seed in range(int(runs)))
    print(pd.Series([validate(game, baselines=False).answers["forecasts"] for game in games]).value_counts())


def size(stocks: str, days: str) -> None:
    bars = simulate_bars(int(stocks), int(days))
    StiefelFactors(steps=1).fit(simulate_bars(10, 200))
    start = time.process_time()
    StiefelFactors(delay=1).fit(bars)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{time.process_time() - start:.1f} CPU seconds to fit; {peak:.1f} GB at most, with the data")


if __name__ == "__main__":
    commands = {each.__name__: each for each in (rivals, ideas, noise, size)}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        raise SystemExit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
