"""Small runs, and their pages as a reader sees them."""

import html
import re

import numpy as np
import pandas as pd

from stiefel_torch.config.loading import load
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import trials_of
from stiefel_torch.data.simulated import simulate_market
from stiefel_torch.report.page import write_report
from stiefel_torch.workflows import rank, train
from stiefel_torch.workflows.runs.folder import SavedRun
from stiefel_torch.workflows.sweep.command import sweep

MARKUP = "<img src=x onerror=alert(1)>$x^{$&amp;"
SMALL = ["depth=10", "factors=3", "baseline.draws=5", "validation.folds=0", "validation.refits=1"]


def quiet(*_):
    pass


def market(stocks=12, days=300):
    """A strong reversal, under tickers that look like markup."""
    return simulate_market(stocks, days, weights=np.full(6, -0.25)).rename(columns=lambda name: MARKUP + name)


def trained(folder, returns, *overrides, kind="train"):
    (100 * (1 + returns).cumprod()).to_parquet(data := folder / f"{MARKUP}.parquet")
    config = load(TrainConfig, None, data, [*SMALL, *overrides])
    if kind == "sweep":
        return SavedRun.open(sweep(config, trials_of(config), folder / "run", None, quiet)[0])
    return SavedRun.open(getattr(train, kind)(config, folder / "run", quiet)[0])


def feature_table(periods=7, stocks=60):
    """Monthly, and its first feature forecasts the gain."""
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(periods * stocks, 3)), columns=[MARKUP, "=b", "NA"])
    table["when"] = pd.date_range("2001-01-31", periods=periods, freq="ME").repeat(stocks)
    table["stock"] = np.arange(len(table)) % stocks
    return table.assign(gain=0.02 * (table[MARKUP] + generator.normal(size=len(table))))


def ranked(folder, table, *overrides):
    table.to_parquet(data := folder / "table.parquet")
    columns = f"table={{period='when', id='stock', target='gain', delay=1, features=['{MARKUP}', '=b', 'NA']}}"
    config = load(RankConfig, None, data, [columns, "windows.gap=0", "factors=2", *overrides])
    rank.rank(config, folder / "run", None, quiet)
    return SavedRun.open(folder / "run")


def page_of(run, *overrides):
    return write_report(run, overrides).read_text(encoding="utf-8")


def text(page, start=None):
    """All the words, or those from the element with the id `start` to the next that has an id."""
    part = page.partition("<body>")[2]
    if start is not None:
        end = "</section>" if f'<section id="{start}"' in page else '<(?:div|details|section)[^>]* id="'
        part = re.search(f'id="{start}">(.*?){end}', page, re.S)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", part)).replace("\N{MINUS SIGN}", "-").split())


def shown(estimate):
    return f"{estimate['mean']:.4f} ±{estimate['high'] - estimate['mean']:.4f}"
