"""Each recipe of docs/extending.md, installed as a package of its own."""

import configparser
import json
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stiefel_torch import load_run, simulate_bars, simulate_market
from stiefel_torch.data.ranking_simulated import simulated_table

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/extending.md").read_text(encoding="utf-8").partition("## By name")[2]
SMALL = "--set depth=30 --set validation.folds=0 --set validation.refits=2 --set baseline.draws=10"
RUN_EACH = """
import json, sys
from stiefel_torch.cli.main import app
for arguments in json.loads(sys.argv[1]):
    app(arguments, standalone_mode=False)
"""


def install_recipes(folder):
    """Leave in `folder` what pip would: the module, and its entry points in a dist-info folder."""
    (folder / "my_ideas.py").write_text("\n\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), "utf-8")
    project = tomllib.loads("".join(re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)))["project"]
    entry_points = configparser.ConfigParser()
    entry_points.read_dict(project["entry-points"])
    (info := folder / "my_ideas-0.1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-ideas\nVersion: 0.1\n")
    with (info / "entry_points.txt").open("w") as file:
        entry_points.write(file)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("extended")


@pytest.fixture(scope="module")
def runs(folder):
    """The result of each command on the page, on small data."""
    install_recipes(folder)
    simulate_market(60, 700).to_csv(folder / "returns.csv")
    bars = simulate_bars(20, 250)
    pd.DataFrame({name: field.stack() for name, field in bars.fields.items()}).to_csv(folder / "bars.csv")
    table = simulated_table(20, 100, 3, signal=0)
    table["Norm_Ret_F6M"] += 0.5 * table["X1_6"].fillna(0)
    table.to_csv(folder / "table.csv", index=False)
    on_returns = f"--data returns.csv {SMALL}"
    options = dict.fromkeys(["loss", "optimizer", "goal"], on_returns)
    on_bars = f"--data bars.csv {SMALL} --set training.steps=20"
    options |= {"channel": f"{on_bars} --set head=linear", "head": on_bars, "method": "--data table.csv"}
    commands = zip(re.findall(r"```sh\nstiefel (.*)", PAGE), options.items(), strict=True)
    arguments = [shlex.split(f"{command} {more} --out {name}") for command, (name, more) in commands]
    arguments += [["predict", name, "--data", "bars.csv"] for name in ("channel", "head")]
    # `python -c` looks in the working folder first, so it finds that package.
    subprocess.run([sys.executable, "-c", RUN_EACH, json.dumps(arguments)], cwd=folder, check=True)
    return {name: load_run(folder / name) for name in options}


@pytest.mark.parametrize("recipe", ["loss", "optimizer", "goal", "method"])
def test_it_finds_the_planted_signal(runs, recipe):
    assert runs[recipe].answers["forecasts"] == "yes"


def test_each_changes_the_fit(runs):
    assert len({runs[recipe].table["mean"].iloc[0] for recipe in ("loss", "optimizer", "goal")}) == 3


def test_the_head_is_used(runs):
    assert "aten.tanh" in runs["head"].arrays["head 0/graph"].tobytes().decode()


def test_the_channel_is_read(runs):
    assert runs["channel"].protocols["later_dates"].by_channel["volume_on_falls"].mean != 0


def test_a_run_whose_package_is_gone_still_opens_and_names_what_it_lacks(runs, folder, stiefel):
    assert "huber" in stiefel("compare", folder / "goal", folder / "loss")
    assert "'huber'" in stiefel("report", folder / "loss", fails=True)
    assert "volume_on_falls" in stiefel("predict", folder / "channel", "--data", folder / "bars.csv", fails=True)


def test_a_baseline_gets_all_the_history_that_it_reads_though_the_depth_is_less(runs, folder):
    volatility = pd.read_csv(folder / "returns.csv", index_col=0).rolling(60).std().shift()
    predicted = runs["loss"].predictions["low_volatility"]
    expected = volatility.rsub(volatility.mean(axis=1), axis=0)[-len(predicted) :]
    np.testing.assert_allclose(predicted, expected, atol=1e-8)


def test_the_methods_are_scored(runs):
    assert runs["loss"].table.query("method == 'momentum'")["mean"].abs().min() > 0
    assert runs["method"].table.query("method == 'lasso' and metric == 'spearman'")["mean"].item() > 0.05
