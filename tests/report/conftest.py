import numpy as np
import pandas as pd
import pytest

from stiefel_torch import StiefelFactors, simulate_bars, validate
from tests.report.pages import MARKUP, feature_table, market, page_of, ranked, trained


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """With late listings, a gap, a universe, and groups that leave one stock out."""
    folder, returns = tmp_path_factory.mktemp("private"), market()
    returns.iloc[:100, 0] = returns.iloc[220:, 1] = returns.iloc[200, 2] = np.nan
    stocks = returns.columns
    pd.DataFrame({"stock": stocks}).to_parquet(folder / "members.parquet", index=False)
    pd.DataFrame({"stock": stocks[:-1], "sector": [MARKUP] * 6 + ["b"] * 5}).to_csv(folder / "sectors.csv", index=False)
    files = f"data.universe={folder / 'members.parquet'}", f"data.groups={folder / 'sectors.csv'}"
    return trained(folder, returns, "validation.folds=2", "validation.refits=2", "report.cost_bps=7.5", *files)


@pytest.fixture(scope="session")
def page(run):
    return page_of(run)


@pytest.fixture(scope="session")
def ranking(tmp_path_factory):
    return ranked(tmp_path_factory.mktemp("private"), feature_table(14), "methods=['stiefel', 'ridge']")


@pytest.fixture(scope="session")
def ranking_page(ranking):
    return page_of(ranking)


@pytest.fixture(scope="session")
def on_bars():
    bars = simulate_bars(40, 260, volume=0.3, overnight=0, interaction=0)
    return validate(bars, StiefelFactors(depth=20, head="linear"), baselines=False, validation={"refits": 1})


@pytest.fixture(scope="session")
def bars_page(on_bars, tmp_path_factory):
    return on_bars.report(tmp_path_factory.mktemp("pages") / "bars.html").read_text(encoding="utf-8")
