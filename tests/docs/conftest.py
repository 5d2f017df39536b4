import shutil

import pandas as pd
import pytest

from stiefel_torch import simulate_bars, simulate_market


@pytest.fixture(scope="session")
def small_bars():
    return simulate_bars(20, 400)


@pytest.fixture(scope="session")
def sample_files(tmp_path_factory, small_bars):
    """Small simulated files, under the names that the manual and the docstrings use."""
    folder, stocks = tmp_path_factory.mktemp("samples"), small_bars.returns.columns
    table = pd.DataFrame({name.title(): field.stack() for name, field in small_bars.fields.items()})
    table.to_csv(folder / "prices.csv")
    (folder / "prices").mkdir()
    for stock, rows in table.groupby("stock"):
        rows.droplevel("stock").to_csv(folder / f"prices/{stock}.csv")
    spells = pd.DataFrame({"start": "2010-01-01", "end": "2030-01-01"}, stocks[2:])
    spells.to_csv(folder / "members.csv")
    pd.DataFrame({"sector": ["banks", "mines"] * 10}, stocks).to_csv(folder / "sectors.csv")
    pd.DataFrame(simulate_market(50, 754).to_numpy().T).rename_axis("stocksID").to_csv(folder / "X_train.csv")
    return folder


@pytest.fixture
def among_samples(sample_files, tmp_path, monkeypatch):
    """Work in a copy of that folder."""
    shutil.copytree(sample_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
