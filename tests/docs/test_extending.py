"""Each recipe of docs/extending.md, applied to a copy of the package."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from stiefel_torch import load_run, simulate_bars, simulate_market
from stiefel_torch.data.ranking_simulated import simulated_table

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
SMALL = "--set depth=30 --set validation.folds=0 --set validation.refits=2 --set baseline.draws=10"
RUN_EACH = """
import json, sys
from stiefel_torch.cli.main import app
for arguments in json.loads(sys.argv[1]):
    app(arguments, standalone_mode=False)
"""


def apply_recipes(folder):
    shutil.copytree(ROOT / "stiefel_torch", folder / "stiefel_torch")
    shutil.copytree(ROOT / "configs", folder / "configs")
    for path, code in re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        with (folder / path).open("a", encoding="utf-8") as file:
            file.write(code)
    for path, registry, line in re.findall(r"```diff\n--- (\S+)\n (.*\n)\+(.*\n)```", PAGE):
        source = (folder / path).read_text(encoding="utf-8")
        (folder / path).write_text(source.replace(f"\n{registry}", f"\n{registry}{line}"), encoding="utf-8")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The result of each command on the page, on small data."""
    folder = tmp_path_factory.mktemp("extended")
    apply_recipes(folder)
    simulate_market(60, 700).to_csv(folder / "returns.csv")
    bars = simulate_bars(20, 250)
    pd.DataFrame({name: field.stack() for name, field in bars.fields.items()}).to_csv(folder / "bars.csv")
    table = simulated_table(20, 100, 3, signal=0)
    table["Norm_Ret_F6M"] += 0.5 * table["X1_6"].fillna(0)
    table.to_csv(folder / "table.csv", index=False)
    on_returns = f"--data returns.csv {SMALL}"
    options = dict.fromkeys(["loss", "optimizer", "goal"], on_returns)
    options |= {"channel": f"--data bars.csv {SMALL} --set head=linear", "method": "--data table.csv"}
    commands = zip(re.findall(r"```sh\nstiefel (.*)", PAGE), options.items(), strict=True)
    arguments = [shlex.split(f"{command} {more} --out {name}") for command, (name, more) in commands]
    # `python -c` looks in the working folder first, so this is the extended copy.
    subprocess.run([sys.executable, "-c", RUN_EACH, json.dumps(arguments)], cwd=folder, check=True)
    return {name: load_run(folder / name) for name in options}


@pytest.mark.parametrize("recipe", ["loss", "optimizer", "goal", "method"])
def test_it_finds_the_planted_signal(runs, recipe):
    assert runs[recipe].answers["forecasts"] == "yes"


def test_each_changes_the_fit(runs):
    assert len({runs[recipe].table["mean"].iloc[0] for recipe in ("loss", "optimizer", "goal")}) == 3


def test_the_channel_is_read(runs):
    assert runs["channel"].protocols["later_dates"].by_channel["volume on falls"].mean != 0


def test_the_methods_are_scored(runs):
    assert runs["loss"].table.query("method == 'momentum'")["mean"].abs().min() > 0
    assert runs["method"].table.query("method == 'lasso' and metric == 'spearman'")["mean"].item() > 0.05
